"""Keeps one worker's engine in step with the log."""

import threading
import time
from collections.abc import Sequence

from sqlalchemy import Connection

from langgraph_bandit.engine import Engine
from langgraph_bandit.engine.traffic import RECENT_DECISIONS
from langgraph_bandit.events import Event, Routed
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
        self.stale = False
        """Whether the engine has counted something that the log does not hold."""

    def read_up_to(self, conn: Connection, head: Head) -> None:
        seen = self.head
        if self.stale or not (
            seen and seen.epoch == head.epoch and 0 <= head.seq - seen.seq < FAR_BEHIND
        ):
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

    def take_back(self, events: Sequence[Event]) -> None:
        """These were counted but will never be logged."""
        with self.lock:
            for event in events:
                self._engine.traffic.disown(event)
                self.stale = True

    def fetch(self, conn: Connection, decision_id: str) -> Routed | None:
        """One that we have yet to read is counted now, so that it comes before its runs."""
        found = self._reader.decision(conn, decision_id)
        if found and self.head and found[0] > self.head.seq:
            self.observe(found[1:])
        return found[1] if found else None

    def wrote(self, before: Head, events: Sequence[Event]) -> bool:
        """Our own events need no reading back, unless another worker's came in between."""
        if self.stale or before != self.head:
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
        for seats in traffic.seats:
            for run in self._reader.under_way(conn, time.time() - seats.lease, start):
                seats.take(*run)
        traffic.resume(self._reader.events(conn, start, head.seq))
        with self.lock:
            traffic.observe(self._outbox.events())
            self._engine.traffic = traffic
            self.texts.drop_unless(traffic.recall)
        self.stale = False
        self._advance(head.seq, head, ())
