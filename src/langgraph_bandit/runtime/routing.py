"""Makes and logs decisions for a live router."""

import logging
import secrets
import time
from collections.abc import Callable, Collection, Sequence
from typing import Literal, TypeAlias

from sqlalchemy import Connection

from langgraph_bandit.arrays import Floats
from langgraph_bandit.engine import Task, eligibility
from langgraph_bandit.errors import (
    BanditError,
    CapExceeded,
    LimitExceeded,
    NoEligibleArm,
    StoreUnavailable,
)
from langgraph_bandit.events import Event, Ran, Routed, derived_id
from langgraph_bandit.features import Featurizer
from langgraph_bandit.features.extras import Extras
from langgraph_bandit.features.follow_up import FollowUps
from langgraph_bandit.runtime import telemetry
from langgraph_bandit.runtime.journal import LONGEST_WAIT_SECONDS
from langgraph_bandit.runtime.outbox import Parcel
from langgraph_bandit.runtime.worker import Worker

logger = logging.getLogger("langgraph_bandit")

Sticky: TypeAlias = Literal["auto"] | bool

SECONDS_BETWEEN_WARNINGS = 60
LIMIT_PATIENCE_SECONDS = 2.0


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
                self._worker.fetch(conn, decision_id) if decision_id else None,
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
        made: list[Routed] = []

        def new_events() -> Sequence[Routed]:
            if known := self._engine.traffic.recall(task.id):
                made.append(known)
                return []
            now = time.time()
            made.append(self._engine.decide(task, now))
            return [made[-1], *self._engine.trials(made[-1], now)]

        self._admit(new_events)
        telemetry.routed(made[-1])
        return made[-1]

    def readmit(self, routed: Routed) -> None:
        """A retry or a resume needs its place under a `Limit` again."""

        def new_events() -> Sequence[Ran]:
            traffic, now = self._engine.traffic, time.time()
            runs = [
                Ran(routed.id, arm, secrets.token_hex(8), now, "resumed")
                for arm in eligibility.seats_to_retake(traffic, routed, now)
            ]
            traffic.observe(runs)
            return runs

        if self._engine.traffic.seats:
            self._admit(new_events)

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

    def _admit(self, new_events: Callable[[], Sequence[Event]]) -> None:
        """Log what the engine admits. Ceilings are shared, so their check is part of the commit."""
        worker, traffic = self._worker, self._engine.traffic

        def in_turn() -> Sequence[Event]:
            with worker.lock:
                return new_events()

        if traffic.ceilings and not worker.store.ephemeral:
            capped = traffic.spending.allowances
            try:
                worker.journal.in_turn(
                    in_turn, LONGEST_WAIT_SECONDS if capped else LIMIT_PATIENCE_SECONDS
                )
                return
            except StoreUnavailable as error:
                # A Limit goes on with the runs that this worker knows of.
                if capped:
                    raise CapExceeded(
                        f"The Cap cannot be checked, so nothing is spent. {error}"
                    ) from None
        with worker.lock:
            worker.outbox.add(Parcel(new_events()))
        worker.journal.write_if_stopped()
