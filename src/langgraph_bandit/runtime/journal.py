"""The one writer of a worker's events. Requests share its commits and never hang on the store."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeAlias, TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import StatementError

from langgraph_bandit.errors import StoreUnavailable
from langgraph_bandit.events import Event, Setup
from langgraph_bandit.runtime.background import Background
from langgraph_bandit.runtime.follower import Follower
from langgraph_bandit.runtime.outbox import Outbox
from langgraph_bandit.store.append import read_head, register, reserve, write_events
from langgraph_bandit.store.database import Store

logger = logging.getLogger("langgraph_bandit")

WRITE_EVERY_SECONDS = 0.05
READ_EVERY_SECONDS = 0.25
PATIENCE_SECONDS = 0.25
"""A request waits this long for the store. Later ones do not wait until it answers again."""
LONGEST_WAIT_SECONDS = 15.0
"""For a call that cannot go on without the store."""

T = TypeVar("T")
_Turn: TypeAlias = tuple[Callable[[], None], Future[None]]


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
        self._slow = False
        self._lookups = ThreadPoolExecutor(8, "bandit-lookup")
        self.failure: StoreUnavailable | None = None
        self.background = Background(
            f"bandit-journal-{setup.router}", self._tick, WRITE_EVERY_SECONDS
        )

    def wake(self) -> None:
        """Write and read now, not at the next tick."""
        self._read_due = 0.0
        self.background.wake()

    def await_commit(self) -> None:
        """Give what is in the outbox a moment to become durable."""
        if self._outbox and not (self._slow or self.failure):
            self.background.wake()
            self._slow = not self._outbox.wait(PATIENCE_SECONDS)

    def look_up(self, query: Callable[[Connection], T]) -> T | None:
        """Read for a request, which goes on without the answer if the store has none soon."""

        def read() -> T:
            with self._store.read() as conn:
                return query(conn)

        try:
            if self._store.local and self._follower.head:
                return read()
            if not (self._slow or self.failure):
                return self._lookups.submit(read).result(2 * PATIENCE_SECONDS)
        except (StoreUnavailable, TimeoutError):
            self._slow = True
        return None

    def in_turn(self, decide: Callable[[], None]) -> None:
        """Run `decide` while no other worker can write, with all their events counted.

        What it puts in the outbox is committed before any other worker's turn.
        """
        if self.failure:
            raise StoreUnavailable(str(self.failure))
        done: Future[None] = Future()
        self._turns.append((decide, done))
        self.background.wake()
        try:
            done.result(LONGEST_WAIT_SECONDS)
        except TimeoutError:
            if done.cancel():
                raise self._no_answer() from None
            done.result()

    def commit_now(self, events: Sequence[Event]) -> bool:
        """Write the outbox and then these events, or raise and keep none of them.

        Returns False, without writing them, if something was forgotten since the last read.
        """
        with self._alone():
            seen = self._follower.head
            while self._outbox:
                self._attempt(self._write_outbox)
            with self._store.write() as conn:
                before = reserve(self._store, conn, self._setup.router, len(events))
                if seen is None or before.epoch != seen.epoch:
                    return False
                write_events(self._store, conn, self._setup.router, before.seq, events)
            self._follower.observe(events)
            if not self._follower.wrote(before, events):
                self.wake()
        return True

    def sync(self, *, read: bool = True) -> None:
        """Write all that waits and, with `read`, follow the log to its end."""
        with self._alone():
            mark, current = self._outbox.accepted, False
            if self._turns:
                self._attempt(self._take_turns)
            while self._outbox.delivered < mark:
                current = self._attempt(self._write_outbox)
            if read and not current:
                self._attempt(self._read)

    def stop(self) -> None:
        self.background.stop()
        self._lookups.shutdown(wait=False)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        if not self._syncing.acquire(timeout=LONGEST_WAIT_SECONDS):
            raise self._no_answer()
        try:
            yield
        finally:
            self._syncing.release()

    def _no_answer(self) -> StoreUnavailable:
        return StoreUnavailable(f"The store {self._store.label} does not answer.")

    def _tick(self) -> None:
        read_due = time.monotonic() >= self._read_due
        if read_due:
            self._read_due = time.monotonic() + READ_EVERY_SECONDS
        if read_due or self._outbox or self._turns:
            self.sync(read=read_due)

    def _attempt(self, step: Callable[[], bool]) -> bool:
        """Each step returns whether it left the engine up to date with the log."""
        try:
            current = step()
        except StoreUnavailable as error:
            if self.failure is None:
                logger.warning("%s. Routing goes on, and writes wait in memory.", error)
            self.failure = StoreUnavailable(str(error))
            while self._turns:
                if (done := self._turns.popleft()[1]).set_running_or_notify_cancel():
                    done.set_exception(StoreUnavailable(str(error)))
            raise
        if self.failure:
            logger.info("The store %s is back.", self._store.label)
        self.failure, self._slow = None, False
        return current

    def _read(self) -> bool:
        with self._store.read() as conn:
            self._follower.read_up_to(conn, read_head(conn, self._setup.router))
        return True

    def _write_outbox(self, count: int | None = None) -> bool:
        try:
            with self._store.write() as conn:
                confirm = self._write(conn, count)
        except (StatementError, OverflowError):
            if count is None:
                return self._write_outbox(count=1)
            logger.exception("The store refused a write, which is dropped.")
            self._outbox.remove(1, lost=True)
            return False
        return confirm()

    def _write(self, conn: Connection, count: int | None = None) -> Callable[[], bool]:
        """Returns what is left to do once the transaction has been committed."""
        router = self._setup.router
        parcels = self._outbox.oldest(count) if count else self._outbox.oldest()
        events = [event for parcel in parcels for event in parcel.events]
        before = reserve(self._store, conn, router, len(events))
        if not self._registered:
            register(self._store, conn, self._setup)
        all_new = write_events(self._store, conn, router, before.seq, events)
        others = [parcel.write for parcel in parcels if parcel.write]
        for write in others:
            write(conn)

        def confirm() -> bool:
            self._registered = True
            self._outbox.remove(len(parcels))
            in_step = all_new and self._follower.wrote(before, events)
            if not in_step:
                self._read_due = 0.0
            return in_step and not others

        return confirm

    def _take_turns(self) -> bool:
        granted: list[Future[None]] = []
        try:
            if self._follower.head is None:
                self._read()
            with self._store.write() as conn:
                self._follower.read_up_to(conn, reserve(self._store, conn, self._setup.router, 0))
                while self._turns:
                    decide, done = self._turns.popleft()
                    if done.set_running_or_notify_cancel():
                        try:
                            decide()
                            granted.append(done)
                        except Exception as refusal:
                            done.set_exception(refusal)
                confirm = self._write(conn, len(self._outbox))
        except BaseException as error:
            for done in granted:
                done.set_exception(StoreUnavailable(str(error)))
            raise
        current = confirm()
        for done in granted:
            done.set_result(None)
        return current
