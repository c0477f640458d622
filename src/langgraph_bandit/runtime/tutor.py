"""Teaches the policy from the log, off the request path: live, from a snapshot or from scratch."""

import logging
import threading
import time
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import version

from langgraph_bandit.engine import Engine
from langgraph_bandit.engine.learner import Learner
from langgraph_bandit.errors import StoreUnavailable
from langgraph_bandit.events import Case, Event
from langgraph_bandit.runtime.background import Background
from langgraph_bandit.store import snapshots
from langgraph_bandit.store.append import Head
from langgraph_bandit.store.database import Store
from langgraph_bandit.store.reader import Reader

logger = logging.getLogger("langgraph_bandit")

LEARN_EVERY_SECONDS = 0.05
EVENTS_PER_STEP = 1_000
MAX_OFFERED_EVENTS = 20_000
START_UP_EVENTS = 10_000
"""What a worker learns before its first decision. The rest follows in the background."""
EVENTS_PER_SNAPSHOT = 5_000
EVENTS_WORTH_A_SNAPSHOT = 200
REST_PER_REBUILD = 9
"""Rebuilds rest this many times as long as they work, however often rewards are corrected."""


class _Stopped(Exception):
    pass


class Tutor:
    def __init__(self, store: Store, engine: Engine, reader: Reader) -> None:
        self._store = store
        self._engine = engine
        self._reader = reader
        self._router = engine.setup.router
        guidance = [(arm.description, arm.examples) for arm in engine.options.arms]
        self._digest = engine.learner.digest(guidance, version("langgraph-bandit"))
        self._busy = threading.Lock()
        self._offered: deque[tuple[int, Head, Sequence[Event]]] = deque()
        self._target: Head | None = None
        self._learned: Head | None = None
        self._saved_seq = 0
        self._rebuild_due = 0.0
        self._partial = False
        """Whether the policy has seen only the end of the log."""
        self.held_until = 0.0
        """Background learning waits until this monotonic time."""
        self.background = Background(
            f"bandit-tutor-{self._router}", self._tick, LEARN_EVERY_SECONDS
        )

    def offer(self, after: int, head: Head, events: Sequence[Event]) -> None:
        """The log's events from `after` to `head`. What is not kept here is read again later."""
        self._target = head
        learned = self._learned
        if events and learned and head.seq - learned.seq <= MAX_OFFERED_EVENTS:
            self._offered.append((after, head, events))

    def start_up(self) -> None:
        with self._busy:
            if self._target:
                self._begin(self._target)

    def catch_up(self, *, rebuild: bool = True) -> None:
        with self._busy:
            target = self._target
            if target is None:
                return
            if self._learned is None:
                self._begin(target)
            assert self._learned is not None
            if self._learned.epoch != target.epoch or self._learned.seq > target.seq:
                self._rebuild(target)
            self._learn_offered(target)
            if rebuild and (self._partial or self._engine.learner.outdated):
                self._rebuild(target)

    def learn_if_idle(self) -> None:
        """Take in what was offered, but wait for no rebuild and no outage."""
        if not self._busy.acquire(timeout=0.5):
            return
        try:
            target, learned = self._target, self._learned
            if target and learned and learned.epoch == target.epoch:
                with suppress(StoreUnavailable, _Stopped):
                    self._learn_offered(target)
        finally:
            self._busy.release()

    def save(self, after_events: int = EVENTS_WORTH_A_SNAPSHOT) -> None:
        with self._busy:
            learner, learned = self._engine.learner, self._learned
            if learned is None or learned.seq - self._saved_seq < after_events:
                return
            if self._store.ephemeral or self._partial or learner.outdated or learner.faulty:
                return
            self._saved_seq = learned.seq
            state = learner.state()
        snapshots.save(self._store, self._router, self._digest, learned, state)

    def _tick(self) -> None:
        now = time.monotonic()
        if now >= self.held_until:
            with suppress(_Stopped):
                self.catch_up(rebuild=now >= self._rebuild_due)
        self.save(EVENTS_PER_SNAPSHOT)

    def _begin(self, target: Head) -> None:
        learner, seq = self._restored(target)
        if seq:
            upto = min(target.seq, seq + START_UP_EVENTS)
            self._study_log(learner, seq, upto)
            self._saved_seq = seq
            self._install(learner, Head(upto, target.epoch))
        elif target.seq <= START_UP_EVENTS:
            self._rebuild(target)
        else:
            learner = self._from_standing(target.seq - START_UP_EVENTS, target.seq)
            self._partial = True
            self._install(learner, target)

    def _restored(self, target: Head) -> tuple[Learner, int]:
        learner = self._engine.new_learner()
        try:
            if found := snapshots.load(self._store, self._router, self._digest, target.seq):
                learner.restore(found[1])
                return learner, found[0]
        except StoreUnavailable:
            raise
        except Exception as error:
            logger.warning("A snapshot of %r is damaged (%r); using the log.", self._router, error)
        return learner, 0

    def _rebuild(self, target: Head) -> None:
        started = time.monotonic()
        learner = self._engine.learner
        # Event by event, a rebuild ends exactly where live workers are. That needs unlearning.
        if not learner.outdated:
            learner = self._blank()
            self._study_log(learner, 0, target.seq)
        if learner.outdated:
            learner = self._from_standing(0, target.seq)
        self._saved_seq, self._partial = 0, False
        self._install(learner, target)
        self._rebuild_due = time.monotonic() + REST_PER_REBUILD * (time.monotonic() - started)

    def _install(self, learner: Learner, head: Head) -> None:
        self._engine.learner, self._learned = learner, head
        self._offered.clear()

    def _learn_offered(self, target: Head) -> None:
        assert self._learned is not None
        learner, seq = self._engine.learner, self._learned.seq
        events: list[Event] = []
        while (
            self._offered and self._offered[0][0] <= seq and self._offered[0][1].seq <= target.seq
        ):
            after, head, batch = self._offered.popleft()
            if after == seq and head.epoch == target.epoch:
                events += batch
                seq = head.seq
        learner.study(events, partial(self._recall, self._learned.seq))
        self._learned = Head(seq, target.epoch)
        for after, upto in self._steps(seq, target.seq):
            self._study_log(learner, after, upto)
            self._learned = Head(upto, target.epoch)

    def _study_log(self, learner: Learner, start: int, end: int) -> None:
        for after, upto in self._steps(start, end):
            with self._store.read() as conn:
                events = self._reader.lessons(conn, after, upto)
            learner.study(events, partial(self._recall, after))

    def _from_standing(self, start: int, end: int) -> Learner:
        learner = self._blank(start)
        for after, upto in self._steps(start, end):
            with self._store.read() as conn:
                cases = self._reader.cases(
                    conn, self._reader.first_rewarded(conn, after, upto), end
                )
            learner.adopt(cases)
        return learner

    def _blank(self, start: int = 0) -> Learner:
        learner = self._engine.new_learner()
        with self._store.read() as conn:
            counts = self._reader.rewards_by_version(conn, self._engine.setup, start)
        learner.weaken_old_versions(counts)
        return learner

    def _recall(self, upto: int, ids: Collection[str]) -> list[Case]:
        with self._store.read() as conn:
            return self._reader.cases(conn, ids, upto)

    def _steps(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        for after in range(start, end, EVENTS_PER_STEP):
            if self.background.stopped:
                raise _Stopped
            yield after, min(after + EVENTS_PER_STEP, end)
