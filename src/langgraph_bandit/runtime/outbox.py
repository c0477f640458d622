"""Writes that wait in memory for the store."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

from sqlalchemy import Connection

from langgraph_bandit.events import Event

logger = logging.getLogger("langgraph_bandit")

CAPACITY = 50_000
"""In units of `UNIT_BYTES`, which is about one decision."""
UNIT_BYTES = 4096
PER_TRANSACTION = 2_000


class Parcel(NamedTuple):
    """What is committed together: events, then any other write."""

    events: Sequence[Event] = ()
    write: Callable[[Connection], None] | None = None
    payload_bytes: int = 0
    committed: Callable[[], None] | None = None

    @property
    def units(self) -> int:
        return 1 + self.payload_bytes // UNIT_BYTES


class Outbox:
    """Parcels stay here until they are committed, so a failed transaction loses none."""

    def __init__(self) -> None:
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

    def oldest(self, count: int | None = PER_TRANSACTION) -> list[Parcel]:
        with self._changed:
            return list(islice(self._parcels, count))

    def remove(self, count: int, *, lost: bool = False) -> None:
        with self._changed:
            gone = [self._parcels.popleft() for _ in range(count)]
            self._units -= sum(parcel.units for parcel in gone)
            self._overflowing &= bool(self._parcels)
            self.delivered += count
            self.dropped += count * lost
            self._changed.notify_all()
        for committed in {parcel.committed for parcel in gone}:
            if committed:
                committed()

    def wait(self, timeout: float) -> bool:
        """Whether all that is here now left in time."""
        with self._changed:
            mark = self.accepted
            return self._changed.wait_for(lambda: self.delivered >= mark, timeout)
