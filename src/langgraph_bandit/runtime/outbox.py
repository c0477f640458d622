"""Writes that wait in memory for the store."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from sqlalchemy import Connection

from langgraph_bandit.events import Event
from langgraph_bandit.store.jobs import Job

logger = logging.getLogger("langgraph_bandit")

CAPACITY = 50_000
"""In units of `UNIT_BYTES`, which is about one decision."""
UNIT_BYTES = 4096
PER_TRANSACTION = 2_000


class Parcel(NamedTuple):
    """What is committed together."""

    events: Sequence[Event] = ()
    jobs: Sequence[Job] = ()
    write: Callable[[Connection], None] | None = None
    """Instead of these: a write that takes its own locks, and so has a transaction to itself."""

    @property
    def units(self) -> int:
        return 1 + sum(len(job.payload) for job in self.jobs) // UNIT_BYTES


class Outbox:
    """Parcels stay here until they are committed, so a failed transaction loses none."""

    def __init__(self, on_jobs: Callable[[], None]) -> None:
        self._on_jobs = on_jobs
        self._parcels: deque[Parcel] = deque()
        self._changed = threading.Condition(threading.Lock())
        self._units = 0
        self._overflowing = False
        self.accepted = 0
        self.delivered = 0
        self.dropped = 0

    def __len__(self) -> int:
        return len(self._parcels)

    def add(self, parcel: Parcel) -> None:
        with self._changed:
            if self._units + parcel.units <= CAPACITY:
                self._parcels.append(parcel)
                self._units += parcel.units
                self.accepted += 1
                return
            self.dropped += 1
            first, self._overflowing = not self._overflowing, True
        if first:
            logger.error("The backlog of writes is full. New ones are dropped and counted.")

    def events(self) -> list[Event]:
        with self._changed:
            return [event for parcel in self._parcels for event in parcel.events]

    def next_batch(self) -> list[Parcel]:
        with self._changed:
            oldest = islice(self._parcels, PER_TRANSACTION)
            return [*takewhile(lambda parcel: not parcel.write, oldest)] or [self._parcels[0]]

    def remove(self, count: int, *, lost: bool = False) -> None:
        with self._changed:
            gone = [self._parcels.popleft() for _ in range(count)]
            self._units -= sum(parcel.units for parcel in gone)
            self._overflowing &= bool(self._parcels)
            self.delivered += count
            self.dropped += count * lost
            self._changed.notify_all()
        if any(parcel.jobs for parcel in gone):
            self._on_jobs()

    def wait(self, timeout: float) -> bool:
        """Whether all that is here now left in time."""
        with self._changed:
            mark = self.accepted
            return self._changed.wait_for(lambda: self.delivered >= mark, timeout)
