"""Works off a router's queue of judge jobs, in any number of processes at once."""

import math
import sys
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from datetime import timedelta
from statistics import fmean
from typing import NamedTuple

from sqlalchemy import Connection

from langgraph_bandit.errors import InvalidInput, StoreUnavailable, UnknownDecision
from langgraph_bandit.events import WHOLE
from langgraph_bandit.judges import Judge, Verdict
from langgraph_bandit.judges.background import in_thread
from langgraph_bandit.runtime.background import Background
from langgraph_bandit.store import jobs
from langgraph_bandit.store.append import reserve
from langgraph_bandit.store.credit import Credit, append_credits, credits_for
from langgraph_bandit.store.database import Store

LEASE_SECONDS = 6.0
"""How long a dead worker's jobs wait. A live one renews after a third of this."""

POLL_SECONDS = 1.0
"""How often an idle worker looks for jobs that other processes queued or lost."""

LINGER_SECONDS = 0.05
"""How long work may gather, to share its transactions. A backlog or a `drain` cuts it short."""

SUSPECT_AFTER = 2
"""Lost leases after which a job runs apart from other such jobs: it may be killing workers."""

GIVE_UP_AFTER = 5

_DRAIN_POLL_SECONDS = 0.05  # only for jobs that another process holds


class _Running(NamedTuple):
    verdict: Future[Verdict]
    suspect: bool


class JudgeWorker:
    """One thread that leases jobs, starts their judges and logs the verdicts."""

    def __init__(
        self,
        store: Store,
        router: str,
        judges: Sequence[Judge],
        *,
        expiry: timedelta,
        on_reward: Callable[[], None],
    ) -> None:
        self._store = store
        self._router = router
        self._judges = {judge.name: judge for judge in judges}
        self._expiry = expiry.total_seconds()
        self._on_reward = on_reward
        self._id = uuid.uuid4().hex
        self._running: dict[jobs.Key, _Running] = {}
        self._renewed = 0.0
        self._background = Background(f"bandit-judging-{router}", self._turn, POLL_SECONDS)
        self._turned = threading.Condition()
        self._turns = 0
        self._waiters = 0
        self._hurry = threading.Event()
        self._behind = False
        self._fault: Exception | None = None

    def start(self) -> None:
        self._background.start()
        self.wake()

    def wake(self) -> None:
        self._background.wake()

    def drain(self, timeout: float | None = None) -> bool:
        """Wait for the jobs that are queued now. Raises `StoreUnavailable` if they cannot end."""
        with self._turned:
            self._waiters += 1
            self._hurry.set()
        try:
            return self._drain(timeout)
        finally:
            with self._turned:
                self._waiters -= 1
                if not self._waiters:
                    self._hurry.clear()

    def stop(self) -> None:
        """Log the verdicts that are ready, and hand the other jobs back to the queue."""
        self._hurry.set()
        self._background.stop()
        with suppress(StoreUnavailable):  # their leases will run out
            self._settle()
            if self._running:
                jobs.release(self._store, self._router, self._id)

    def _drain(self, timeout: float | None) -> bool:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        first = seen = self._turns
        last_job = self._newest(until=sys.float_info.max)
        while last_job is not None:
            # The turn that was under way may have failed before the store came back.
            if seen > first + 1 and (fault := self._fault):
                raise fault
            left = deadline - time.monotonic()
            if left <= 0:
                return False
            with self._turned:
                if seen == first:
                    self.wake()
                if self._turns == seen:
                    self._turned.wait(min(left, _DRAIN_POLL_SECONDS))
                seen = self._turns
            last_job = self._newest(until=last_job)
        return True

    def _newest(self, until: float) -> float | None:
        with self._store.read() as conn:
            return jobs.newest(conn, self._router, list(self._judges), until)

    def _turn(self) -> None:
        """If the store is down, verdicts stay in memory until a later turn can write them."""
        self._hurry.wait(LINGER_SECONDS / 25 if self._behind else LINGER_SECONDS)
        try:
            self._renew()
            self._settle()
            self._take()
            self._fault = None
        except Exception as error:
            self._fault = error
            raise
        finally:
            with self._turned:
                self._turns += 1
                self._turned.notify_all()

    def _renew(self) -> None:
        now = time.time()
        if not self._running:
            self._renewed = now
        elif abs(now - self._renewed) > LEASE_SECONDS / 3:
            held = list(self._running)
            jobs.renew(self._store, self._router, self._id, held, now + LEASE_SECONDS)
            self._renewed = now

    def _settle(self) -> None:
        ready = {key: job.verdict for key, job in self._running.items() if job.verdict.done()}
        verdicts = {key: _verdict_of(future) for key, future in ready.items()}
        if not threading.main_thread().is_alive():
            # While Python exits it refuses new threads. That is no fault of the judge, so the
            # job is left for another process.
            verdicts = {key: each for key, each in verdicts.items() if each.error != "RuntimeError"}
        self._record(verdicts)
        for key in ready:
            del self._running[key]

    def _record(self, verdicts: Mapping[jobs.Key, Verdict]) -> None:
        """Log the rewards and end their jobs in one transaction, so that each counts once."""
        if not verdicts:
            return
        with self._store.write() as conn:
            scored = {key: self._credits(conn, key, verdict) for key, verdict in verdicts.items()}
            routers = {router for credits, _ in scored.values() for router, _ in credits}
            for router in sorted({self._router, *routers}):
                reserve(self._store, conn, router, 0)
            due: list[Credit] = []
            for key, (credits, error) in scored.items():
                status: jobs.Ending = "failed" if error else "done"
                # It may have been forgotten meanwhile, or finished by another worker.
                if jobs.end(conn, key, status, error, verdicts[key].cost, verdicts[key].model):
                    due += credits
            append_credits(self._store, conn, due)
        self._on_reward()

    def _credits(
        self, conn: Connection, key: jobs.Key, verdict: Verdict
    ) -> tuple[list[Credit], str | None]:
        """The verdict's rewards, or why there are none."""
        if verdict.score is None:
            return [], verdict.error
        score = (fmean(verdict.score),) if key.arm == WHOLE else verdict.score
        reward = key.decision_id, score, self._judges[key.judge].source, key.judge, key.arm
        try:
            return credits_for(self._store, conn, *reward), None
        except (UnknownDecision, InvalidInput) as refusal:
            return [], type(refusal).__name__

    def _take(self) -> None:
        now = time.time()
        due = {job.key: job for job in self._due(now)}
        wanted = Counter(key.judge for key in (*due, *self._running))
        self._behind = any(
            wanted[name] >= judge.concurrency for name, judge in self._judges.items()
        )
        ready = self._triage(list(due.values()), now)
        if not ready:
            return
        leased = jobs.lease(self._store, self._router, self._id, ready, now, now + LEASE_SECONDS)
        if len(leased) < len(ready):
            self.wake()  # another worker was faster, and more jobs may be waiting
        for key, arm, payload in leased:
            verdict = in_thread(self._judges[key.judge].evaluate, payload, arm, key.decision_id)
            self._running[key] = _Running(verdict, due[key].lost_leases >= SUSPECT_AFTER)
            verdict.add_done_callback(lambda _: self.wake())

    def _due(self, now: float) -> list[jobs.Due]:
        """Each judge has its own places, so a slow one does not hold up the others."""
        room = {name: judge.concurrency for name, judge in self._judges.items()}
        for key in self._running:
            room[key.judge] -= 1
        with self._store.read() as conn:
            return [
                job
                for name, count in room.items()
                if count > 0
                for job in jobs.due(conn, self._router, name, now, count)
                if job.key not in self._running
            ]

    def _triage(self, due: Sequence[jobs.Due], now: float) -> list[jobs.Key]:
        """End the jobs that are too old or have outlived too many workers. Returns the rest."""
        if any(job.at < now - self._expiry for job in due):
            with jobs.locked(self._store, self._router) as conn:
                jobs.expire(conn, self._router, before=now - self._expiry)
            self.wake()
            return []
        ready = []
        has_suspect = any(running.suspect for running in self._running.values())
        for job in due:
            if job.lost_leases >= GIVE_UP_AFTER:
                self._record({job.key: Verdict(None, "WorkerLost")})
                self.wake()
            elif job.lost_leases < SUSPECT_AFTER or not has_suspect:
                has_suspect |= job.lost_leases >= SUSPECT_AFTER
                ready.append(job.key)
        return ready


def _verdict_of(future: Future[Verdict]) -> Verdict:
    error = future.exception()
    return Verdict(None, type(error).__name__) if error else future.result()
