"""Keeps one worker's engine in step with the log."""

import threading
import time
from collections.abc import Sequence

from sqlalchemy import Connection

from langgraph_bandit.engine import Engine
from langgraph_bandit.engine.traffic import RECENT_DECISIONS
from langgraph_bandit.events import Event
from langgraph_bandit.runtime.outbox import Outbox
from langgraph_bandit.runtime.texts import Texts
from langgraph_bandit.runtime.tutor import Tutor
from langgraph_bandit.store.append import Head
from langgraph_bandit.store.reader import Reader

EVENTS_PER_READ = 1_000
FAR_BEHIND = 50_000
"""Past this many events, starting again from the latest is quicker than catching up."""


class Follower:
    """The journal calls it, one thread at a time."""

    def __init__(self, engine: Engine, reader: Reader, tutor: Tutor, outbox: Outbox) -> None:
        self._engine = engine
        self._reader = reader
        self._tutor = tutor
        self._outbox = outbox
        self.lock = threading.RLock()
        """Guards the engine's traffic, and its agreement with the outbox."""
        self.texts = Texts()
        self.head: Head | None = None
        """How far the engine has seen the log."""

    def read_up_to(self, conn: Connection, head: Head) -> None:
        seen = self.head
        if seen is None or seen.epoch != head.epoch or not 0 <= head.seq - seen.seq < FAR_BEHIND:
            self._start_over(conn, head)
            return
        for after in range(seen.seq, head.seq, EVENTS_PER_READ):
            upto = min(after + EVENTS_PER_READ, head.seq)
            events = self._reader.events(conn, after, upto)
            self.observe(events)
            self._advance(after, Head(upto, head.epoch), events)

    def observe(self, events: Sequence[Event]) -> None:
        with self.lock:
            self._engine.traffic.observe(events)

    def wrote(self, before: Head, events: Sequence[Event]) -> bool:
        """Our own events need no reading back, unless another worker's came in between."""
        if before != self.head:
            return False
        self._advance(before.seq, Head(before.seq + len(events), before.epoch), events)
        return True

    def _advance(self, after: int, head: Head, events: Sequence[Event]) -> None:
        self.head = head
        self._tutor.offer(after, head, events)

    def _start_over(self, conn: Connection, head: Head) -> None:
        traffic = self._engine.new_traffic()
        start = self._reader.seq_before_latest(conn, RECENT_DECISIONS, head.seq)
        for cap in traffic.spending.allowances:
            since = time.time() - cap.period - cap.slice_seconds
            for at, usd in self._reader.spend(conn, since, cap.slice_seconds, start):
                cap.add(at, usd)
        traffic.resume(self._reader.events(conn, start, head.seq))
        with self.lock:
            for parcel in self._outbox.oldest(None):
                traffic.observe(parcel.events)
            self._engine.traffic = traffic
            self.texts.drop_unless(traffic.recall)
        self._advance(head.seq, head, ())
