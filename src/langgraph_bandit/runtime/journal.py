"""The one writer of a worker's events. Requests share its commits and never hang on the store."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import NamedTuple, TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import StatementError

from langgraph_bandit.errors import StoreUnavailable
from langgraph_bandit.events import Event, Setup
from langgraph_bandit.runtime.background import Background
from langgraph_bandit.runtime.follower import Follower
from langgraph_bandit.runtime.outbox import Outbox, Parcel
from langgraph_bandit.store.append import Head, read_head, register, reserve, write_events
from langgraph_bandit.store.database import Store
from langgraph_bandit.store.erasure import without_traces
from langgraph_bandit.store.jobs import Job, enqueue

logger = logging.getLogger("langgraph_bandit")

WRITE_EVERY_SECONDS = 0.05
READ_EVERY_SECONDS = 0.25
PATIENCE_SECONDS = 0.25
"""A request waits this long for the store, and not at all once the journal has."""
LONGEST_WAIT_SECONDS = 10.0
"""For a call that cannot go on without the store."""

T = TypeVar("T")


class _Turn(NamedTuple):
    decide: Callable[[], Sequence[Event]]
    done: Future[None]


class Journal:
    def __init__(self, store: Store, setup: Setup, outbox: Outbox, follower: Follower) -> None:
        self._store = store
        self._setup = setup
        self._outbox = outbox
        self._follower = follower
        self._syncing = threading.Lock()
        self._turns: deque[_Turn] = deque()
        self._registered = False
        self._read_due = 0.0
        self._busy_since: float | None = None
        self._failure: str | None = None
        """Why the store last failed. Only a commit clears it: a locked store can still be read."""
        self._lookups = ThreadPoolExecutor(8, "bandit-lookup")
        name = f"bandit-journal-{setup.router}"
        self.background = Background(name, self._tick, WRITE_EVERY_SECONDS)

    def answers_within(self, seconds: float) -> bool:
        since = self._busy_since
        return self._failure is None and (since is None or time.monotonic() - since < seconds)

    def wake(self) -> None:
        """Write and read now, not at the next tick."""
        self._read_due = 0.0
        self.background.wake()

    def write_if_stopped(self) -> None:
        """A request that overtook `close` has no thread left to write for it."""
        if self.background.stopped:
            with suppress(StoreUnavailable):
                self.sync(read=False)

    def await_commit(self) -> None:
        """Give what is in the outbox a moment to become durable."""
        if self._outbox and self.answers_within(PATIENCE_SECONDS):
            self.background.wake()
            self._outbox.wait(PATIENCE_SECONDS)

    def look_up(self, query: Callable[[Connection], T]) -> T | None:
        """Read for a request, which goes on without the answer if the store has none soon."""

        def read() -> T:
            with self._store.read() as conn:
                return query(conn)

        with suppress(StoreUnavailable, TimeoutError):
            if self._store.local and self._follower.head:
                return read()
            if self.answers_within(2 * PATIENCE_SECONDS):
                return self._lookups.submit(read).result(2 * PATIENCE_SECONDS)
        return None

    def in_turn(self, decide: Callable[[], Sequence[Event]], patience: float) -> None:
        """Run `decide` while no other worker can write, with all their events counted.

        Its events are committed before any other worker's turn, or else never.
        """
        if not self.answers_within(patience):
            raise self._unavailable()
        turn = _Turn(decide, Future())
        self._turns.append(turn)
        self.background.wake()
        self.write_if_stopped()
        try:
            turn.done.result(patience)
        except TimeoutError:
            turn.done.cancel()
            raise self._unavailable() from None

    def commit_now(self, events: Sequence[Event]) -> bool:
        """Write the outbox and then these events, or raise and keep none of them.

        Returns False, without writing them, if something was forgotten since the last read.
        """
        with self._alone():
            seen = self._follower.head
            self._drain_outbox()
            with self._attempt(write=True) as conn:
                before = self._reserve(conn, len(events))
                if seen is None or before.epoch != seen.epoch:
                    return False
                write_events(self._store, conn, self._setup.router, before.seq, events)
            self._follower.observe(events)
            self._follow_own(before, events)
        return True

    def sync(self, *, read: bool = True) -> None:
        """Write all that waits and, with `read`, follow the log to its end."""
        with self._alone():
            current = self._drain_outbox()
            if self._turns:
                current = self._take_turns()
            elif self._failure and read:
                current = self._commit([])
            if read and not current:
                self._read()

    def _tick(self) -> None:
        read_due = time.monotonic() >= self._read_due
        if read_due:
            self._read_due = time.monotonic() + READ_EVERY_SECONDS
        if read_due or self._outbox or self._turns:
            self.sync(read=read_due)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        # Behind an attempt on a store that is known to be down, a long wait gains nothing.
        acquire = self._syncing.acquire
        if not (
            acquire(timeout=1) or (not self._failure and acquire(timeout=LONGEST_WAIT_SECONDS))
        ):
            raise self._unavailable()
        try:
            yield
        finally:
            self._syncing.release()

    @contextmanager
    def _attempt(self, write: bool) -> Iterator[Connection]:
        """A transaction from which the journal learns how the store is doing."""
        self._busy_since = time.monotonic()
        try:
            with self._store.write() if write else self._store.read() as conn:
                yield conn
        except StoreUnavailable as error:
            if self._failure is None:
                logger.warning("%s. Routing goes on, and writes wait in memory.", error)
            self._failure = str(error)
            for turn in self._due_turns():
                turn.done.set_exception(self._unavailable())
            raise
        finally:
            self._busy_since = None
        if write and self._failure:
            logger.info("The store %s is back.", self._store.label)
            self._failure = None

    def _unavailable(self) -> StoreUnavailable:
        return StoreUnavailable(self._failure or f"The store {self._store.label} does not answer.")

    def _read(self) -> None:
        with self._attempt(write=False) as conn:
            self._follower.read_up_to(conn, read_head(conn, self._setup.router))

    # The methods below return whether they left the engine up to date with the log.

    def _drain_outbox(self) -> bool:
        mark, current = self._outbox.accepted, False
        while self._outbox.delivered < mark:
            current = self._deliver(self._outbox.next_batch())
        return current

    def _deliver(self, parcels: Sequence[Parcel]) -> bool:
        try:
            current = self._commit(parcels)
        except (StatementError, OverflowError):
            if len(parcels) > 1:
                return self._deliver(parcels[:1])
            logger.exception("The store refused a write, which is dropped.")
            self._outbox.remove(1, lost=True)
            return False
        self._outbox.remove(len(parcels))
        return current

    def _commit(self, parcels: Sequence[Parcel]) -> bool:
        if parcels and (write := parcels[0].write):
            with self._attempt(write=True) as conn:
                write(conn)
            self._read_due = 0.0
            return False
        events = [event for parcel in parcels for event in parcel.events]
        with self._attempt(write=True) as conn:
            before, as_given = self._write(conn, events, [j for p in parcels for j in p.jobs])
        self._registered = True
        return self._follow_own(before if as_given else None, events)

    def _take_turns(self) -> bool:
        granted: list[_Turn] = []
        events: list[Event] = []
        # A long read must not happen under the lock.
        self._read()
        try:
            with self._attempt(write=True) as conn:
                self._follower.read_up_to(conn, self._reserve(conn, 0))
                for turn in self._due_turns():
                    try:
                        events += turn.decide()
                        granted.append(turn)
                    except Exception as refusal:
                        turn.done.set_exception(refusal)
                before, as_given = self._write(conn, events, ())
        except BaseException as error:
            self._follower.take_back(events)
            for turn in granted:
                turn.done.set_exception(StoreUnavailable(str(error)))
            raise
        self._registered = True
        for turn in granted:
            turn.done.set_result(None)
        return self._follow_own(before if as_given else None, events)

    def _follow_own(self, before: Head | None, events: Sequence[Event]) -> bool:
        in_step = before is not None and self._follower.wrote(before, events)
        if not in_step:
            self._read_due = 0.0
        return in_step

    def _due_turns(self) -> Iterator[_Turn]:
        while self._turns:
            turn = self._turns.popleft()
            if turn.done.set_running_or_notify_cancel():
                yield turn

    def _reserve(self, conn: Connection, count: int) -> Head:
        return reserve(self._store, conn, self._setup.router, count)

    def _write(
        self, conn: Connection, events: Sequence[Event], jobs: Sequence[Job]
    ) -> tuple[Head, bool]:
        """The head before, and whether the log got exactly these events."""
        before, router = self._reserve(conn, len(events)), self._setup.router
        if not self._registered:
            register(self._store, conn, self._setup)
        kept = events
        if before.epoch:
            kept, jobs = without_traces(conn, events, jobs)
        if kept is not events:
            self._follower.stale = True
        all_new = write_events(self._store, conn, router, before.seq, kept)
        enqueue(self._store, conn, router, jobs)
        return before, all_new and kept is events
