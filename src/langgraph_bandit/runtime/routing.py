"""Makes and logs decisions for a live router."""

import logging
import time
from collections.abc import Collection, Sequence
from typing import Literal, TypeAlias

from sqlalchemy import Connection

from langgraph_bandit.arrays import Floats
from langgraph_bandit.engine import Task
from langgraph_bandit.errors import (
    BanditError,
    CapExceeded,
    LimitExceeded,
    NoEligibleArm,
    StoreUnavailable,
)
from langgraph_bandit.events import Ran, Routed, derived_id
from langgraph_bandit.features import Featurizer
from langgraph_bandit.features.extras import Extras
from langgraph_bandit.features.follow_up import FollowUps
from langgraph_bandit.runtime import telemetry
from langgraph_bandit.runtime.outbox import Parcel
from langgraph_bandit.runtime.worker import Worker

logger = logging.getLogger("langgraph_bandit")

Sticky: TypeAlias = Literal["auto"] | bool

SECONDS_BETWEEN_WARNINGS = 60


class Routing:
    def __init__(self, worker: Worker, featurizer: Featurizer, sticky: Sticky) -> None:
        self._worker = worker
        self._engine = worker.engine
        self._featurizer = featurizer
        self._sticky = sticky if worker.engine.setup.draws == 1 else False
        self._follow_ups = FollowUps(featurizer) if self._sticky == "auto" else None
        self._warning_due = 0.0

    def features(self, text: str | None, extra: Extras | None) -> Floats:
        try:
            return self._featurizer.features(text, extra)
        except BanditError:
            raise
        except Exception as error:
            if time.monotonic() >= self._warning_due:
                self._warning_due = time.monotonic() + SECONDS_BETWEEN_WARNINGS
                # The type alone: the message may quote the task.
                logger.error("The encoder raised %s; routing without text.", type(error).__name__)
            return self._featurizer.features(None, extra)

    def recall(
        self, decision_id: str | None, thread_id: str | None, follow_up: bool
    ) -> tuple[Routed | None, Routed | None]:
        """The decision with this id, if it has been made, and the one that it may stay with."""
        traffic, reader = self._engine.traffic, self._worker.reader
        made = traffic.recall(decision_id) if decision_id else None
        follow_up = follow_up and bool(self._sticky)
        # Only a checkpointed thread can bring an id back from another process.
        if made or thread_id is None or not (decision_id or follow_up):
            return made, None

        def query(conn: Connection) -> tuple[Routed | None, Routed | None]:
            return (
                reader.decision(conn, decision_id) if decision_id else None,
                reader.last_in_thread(conn, thread_id) if follow_up else None,
            )

        made, stored = self._worker.journal.look_up(query) or (None, None)
        known = [each for each in (traffic.last_in_thread(thread_id), stored) if each]
        return made, max(known, key=lambda each: each.at) if follow_up and known else None

    def stays(self, previous: Routed, text: str | None, features: Floats) -> bool:
        if self._follow_ups is None:
            return True
        comparable = previous.setup.encoder == self._engine.setup.encoder
        topic = previous.features if comparable else None
        return self._follow_ups.stays(text, features, topic)

    def decide(self, task: Task) -> Routed:
        self._worker.before_decision()
        if self._engine.traffic.ceilings and not self._worker.store.ephemeral:
            return self._decide_in_turn(task)
        return self._decide(task)[0]

    def fail_over(
        self, failed_id: str, tried: Collection[str], eligible: Collection[str] | None
    ) -> Routed | None:
        decision_id = derived_id(failed_id, "failover")
        if made := self._worker.find(decision_id):
            return made
        failed = self._worker.find(failed_id)
        if failed is None or failed.features is None:
            return None
        if eligible is None:
            eligible = [n for n, arm in failed.explanation().items() if arm.eligible]
        comparable = failed.setup.encoder == self._engine.setup.encoder
        task = Task(
            decision_id,
            failed.features if comparable else self.features(None, None),
            eligible=[
                name for name in self._engine.setup.arms if name in eligible and name not in tried
            ],
            kind="failover",
            parent_id=failed_id,
            within=failed.within,
            thread_id=failed.thread_id,
        )
        try:
            return self.decide(task)
        except (NoEligibleArm, CapExceeded, LimitExceeded):
            return None

    def trials(self, decision_id: str) -> list[Routed]:
        parent = self._worker.find(decision_id)
        if parent is None or not parent.on_trial:
            return []
        ids = (derived_id(decision_id, "trial", name) for name in self._engine.setup.arms)
        return [trial for each in ids if (trial := self._worker.find(each))]

    def _decide(self, task: Task) -> Sequence[Routed]:
        """The decision, then its trials."""
        with self._worker.lock:
            if made := self._engine.traffic.recall(task.id):
                return [made]
            now = time.time()
            routed = self._engine.decide(task, now)
            decisions = [routed, *self._engine.trials(routed, now)]
            self._worker.outbox.add(Parcel(decisions))
        telemetry.routed(routed)
        return decisions

    def _decide_in_turn(self, task: Task) -> Routed:
        """A ceiling is shared, so its check and the reservation are one transaction."""
        made: list[Routed] = []
        try:
            self._worker.journal.in_turn(lambda: made.extend(self._decide(task)))
        except StoreUnavailable as error:
            if not self._engine.traffic.spending.allowances:
                return self._decide(task)[0]  # A Limit then counts what this worker knows of.
            refunds = [
                Ran(each.id, arm, "refused", time.time(), "cancelled", cost=0.0)
                for each in made
                for arm in each.arms
            ]
            if refunds:
                self._worker.log(Parcel(refunds))
            raise CapExceeded(f"The Cap cannot be checked, so nothing is spent. {error}") from None
        return made[0]
