"""One process's running copy of a router: the engine, its store and its threads."""

import logging
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from langgraph_bandit.engine import Engine
from langgraph_bandit.errors import BanditError, StoreUnavailable
from langgraph_bandit.events import Routed
from langgraph_bandit.judges import Judge
from langgraph_bandit.records import RouterStatus
from langgraph_bandit.runtime.follower import Follower
from langgraph_bandit.runtime.journal import LONGEST_WAIT_SECONDS, Journal
from langgraph_bandit.runtime.judging import JudgeWorker
from langgraph_bandit.runtime.outbox import Outbox, Parcel
from langgraph_bandit.runtime.tutor import Tutor
from langgraph_bandit.runtime.upkeep import JOB_EXPIRY, Upkeep
from langgraph_bandit.store.append import reserve
from langgraph_bandit.store.database import Store
from langgraph_bandit.store.reader import Reader

logger = logging.getLogger("langgraph_bandit")

SEEDED_DECISIONS_PER_LESSON = 32
SEEDED_QUIET_SECONDS = 0.5


class Worker:
    def __init__(
        self,
        store: Store,
        engine: Engine,
        judges: Sequence[Judge],
        retention: timedelta | None,
        seeded: bool,
    ) -> None:
        self.store = store
        self.engine = engine
        self.router = engine.setup.router
        self.reader = Reader(engine.setup)
        self.outbox = Outbox(on_jobs=self._wake_judges)
        self._seeded = seeded
        self._decisions_since_lesson = 0
        self._tutor = Tutor(store, engine, self.reader)
        self._follower = Follower(engine, self.reader, self._tutor, self.outbox)
        self.lock, self.texts = self._follower.lock, self._follower.texts
        self.fetch = self._follower.fetch
        self.journal = Journal(store, engine.setup, self.outbox, self._follower)
        self._upkeep = Upkeep(store, engine.setup, retention, self._infeasible)
        self._judging = (
            JudgeWorker(store, self.router, judges, expiry=JOB_EXPIRY, on_reward=self.journal.wake)
            if judges
            else None
        )
        # A store that is down must not keep users waiting; one that is not ours raises here.
        with suppress(StoreUnavailable):
            self.journal.sync()
            self._tutor.start_up()
        for part in (self.journal, self._tutor, self._upkeep):
            part.background.start()
        if self._judging:
            self._judging.start()

    def claim_number(self) -> int:
        """A number that no other worker of this log has had: a place in it that stays empty."""
        try:
            with self.store.write() as conn:
                number = reserve(self.store, conn, self.router, 1).seq
            # Left to the journal's thread, reading past it would race with the first lesson.
            self.journal.sync()
        except StoreUnavailable:
            return secrets.randbits(64)
        return number

    def log(self, parcel: Parcel) -> None:
        """Count the parcel's events now, and write it soon."""
        with self.lock:
            self.engine.traffic.observe(parcel.events)
            self.outbox.add(parcel)
        self.journal.write_if_stopped()

    def make_durable(self) -> None:
        if not self.store.ephemeral:
            self.journal.await_commit()

    def find(self, decision_id: str) -> Routed | None:
        """A decision of this router, from memory or else from a store that answers quickly."""
        return self.engine.traffic.recall(decision_id) or self.journal.look_up(
            lambda conn: self.fetch(conn, decision_id)
        )

    def _wake_judges(self) -> None:
        if self._judging:
            self._judging.wake()

    def before_decision(self) -> None:
        """With a seed, learning happens at set points in a busy run, not when a thread wakes."""
        if not self._seeded:
            return
        self._tutor.held_until = time.monotonic() + SEEDED_QUIET_SECONDS
        self._decisions_since_lesson += 1
        if self._decisions_since_lesson > SEEDED_DECISIONS_PER_LESSON:
            self._decisions_since_lesson = 1
            self.journal.await_commit()
            self._tutor.learn_if_idle()

    def after_reward(self) -> None:
        """Follow a reward that went straight to the store."""
        if self._seeded:
            with suppress(StoreUnavailable):
                self.journal.sync()
        else:
            self.journal.wake()

    def flush(self, timeout: float | None) -> None:
        if self._judging or self._upkeep.changes_log:
            self.journal.sync(read=False)
        if self._judging and not self._judging.drain(timeout):
            raise TimeoutError(f"The judges of {self.router!r} still have work after {timeout} s.")
        self._upkeep.catch_up()
        self.learn()

    def learn(self) -> None:
        self.journal.sync()
        self._tutor.catch_up()
        self._decisions_since_lesson = 0

    def status(self) -> RouterStatus:
        with self.lock:
            broken = self.engine.traffic.health.broken
        return RouterStatus(
            store_ok=self.journal.answers_within(LONGEST_WAIT_SECONDS),
            backlog=len(self.outbox),
            dropped=self.outbox.dropped,
            broken=tuple(self.engine.setup.arms[arm] for arm in broken),
            infeasible=tuple(self._infeasible()),
        )

    def await_judges(self, timeout: float) -> None:
        with suppress(BanditError):
            if self._judging and timeout:
                self.journal.sync(read=False)
                self._judging.drain(timeout)

    def close(self) -> None:
        """Judging that is not done stays in the store for the next worker."""
        if self._judging:
            self._judging.stop()
        self._upkeep.background.stop()
        self._tutor.background.stop()
        self.journal.background.stop()
        try:
            self.journal.sync()
            self._tutor.learn_if_idle()
            self._tutor.save()
        except BanditError as error:
            if self.outbox:
                logger.error("%d writes are lost on closing: %s", len(self.outbox), error)
        self.store.close()

    def _infeasible(self) -> list[str]:
        spending = self.engine.traffic.spending
        if spending.pacer is None:
            return []
        with self.lock:
            return spending.pacer.infeasible()
