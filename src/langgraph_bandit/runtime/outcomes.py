"""Logs what became of decisions: runs, work for the judges, and rewards."""

import logging
import secrets
import time
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection

from langgraph_bandit.errors import InvalidInput, UnknownDecision
from langgraph_bandit.events import Ran, Rewarded, Routed
from langgraph_bandit.judges import pack
from langgraph_bandit.rewards import Reward, credited_arm
from langgraph_bandit.runtime import telemetry
from langgraph_bandit.runtime.outbox import Parcel
from langgraph_bandit.runtime.runs import Run
from langgraph_bandit.runtime.worker import Worker
from langgraph_bandit.settings import storable
from langgraph_bandit.store.credit import append_reward
from langgraph_bandit.store.history import unknown_decision
from langgraph_bandit.store.jobs import Job

logger = logging.getLogger("langgraph_bandit")


class Outcomes:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def require(self, decision_id: str) -> Routed:
        worker = self._worker
        routed = worker.find(storable(decision_id))
        if routed is None:
            # It may still be in the outbox, or the store may only have been slow.
            worker.journal.sync(read=False)
            with worker.store.read() as conn:
                routed = worker.fetch(conn, storable(decision_id))
        if routed is None or routed.kind == "forgotten":
            raise unknown_decision(worker.store, decision_id)
        return routed

    def record(
        self,
        decision_id: str,
        runs: Sequence[Run],
        inputs: Any,
        outputs: Mapping[str, Any] | None,
        once: bool = False,
    ) -> None:
        """With `once`, a report that is repeated counts once even if it is of a failure."""
        worker, now = self._worker, time.time()
        routed = worker.find(decision_id)
        # A resumed subset's decision is drawn anew if the store lost it while it was paused.
        known = [run for run in runs if routed is None or run.arm in routed.draws]
        if once:
            known = [self._unless_timed(decision_id, run) for run in known]
        events = [_logged(decision_id, run, now, once) for run in known]
        jobs = []
        if outputs and routed and routed.judges:
            for arm, update in outputs.items():
                payload = pack(inputs, update)
                jobs += [Job(decision_id, arm, judge, now, payload) for judge in routed.judges]

        worker.log(Parcel(events, jobs))
        telemetry.ran(worker.router, events)
        worker.make_durable()

    def reward(self, reward: Reward) -> None:
        """Returns once the reward is in the store."""
        worker = self._worker
        if not self._reward_from_memory(reward):
            worker.journal.sync(read=False)
            with worker.store.write() as conn:
                append_reward(worker.store, conn, *reward)
            worker.after_reward()
        telemetry.rewarded(worker.router, reward.source, reward.score)

    def reward_soon(self, reward: Reward) -> None:
        def write(conn: Connection) -> None:
            try:
                append_reward(self._worker.store, conn, *reward)
            except (UnknownDecision, InvalidInput) as error:
                conn.rollback()
                logger.warning("A reward was not recorded: %s", error)

        self._worker.log(Parcel(write=write))
        telemetry.rewarded(self._worker.router, reward.source, reward.score)

    def _unless_timed(self, decision_id: str, run: Run) -> Run:
        """A cost that is reported after the answer adds no time to the run."""
        timed = self._worker.engine.traffic.last_status(decision_id, run.arm) == "answered"
        return run._replace(seconds=None) if timed else run

    def _reward_from_memory(self, reward: Reward) -> bool:
        """A recent decision from `choose` has no relatives to look for in the store."""
        worker = self._worker
        routed = worker.engine.traffic.recall(reward.decision_id)
        if routed is None or not routed.standalone or routed.kind == "forgotten":
            return False
        if worker.outbox.dropped:
            return False  # The decision itself may never reach the store.
        arm = credited_arm(routed.id, routed.draws, reward.arm, reward.score)
        events = [Rewarded(routed.id, arm, reward.source, reward.name, reward.score, time.time())]
        if worker.store.ephemeral:
            worker.log(Parcel(events))
            return True
        return worker.journal.commit_now(events)


def _logged(decision_id: str, run: Run, now: float, once: bool) -> Ran:
    if once:
        # A cost may follow in a later call than the outputs.
        part = run.status if run.cost is None else f"{run.status} and priced"
    else:
        part = run.status if run.status == "answered" else secrets.token_hex(8)
    return Ran(
        decision_id,
        run.arm,
        part,
        now,
        run.status,
        run.cost,
        run.input_tokens,
        run.output_tokens,
        run.seconds,
        run.model and storable(run.model),
        run.error and storable(run.error),
    )
