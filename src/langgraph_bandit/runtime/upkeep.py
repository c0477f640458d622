"""Chores that fall due with time: silence, expiry, retention and warnings."""

import logging
import time
from collections.abc import Callable, Sequence
from datetime import timedelta

from langgraph_bandit.events import Setup
from langgraph_bandit.runtime.background import Background
from langgraph_bandit.store import jobs
from langgraph_bandit.store.database import Store
from langgraph_bandit.store.erasure import forget
from langgraph_bandit.store.silence import count_silence

logger = logging.getLogger("langgraph_bandit")

JOB_EXPIRY = timedelta(hours=24)
EXPIRE_EVERY_SECONDS = 600
# Forgetting makes every worker rebuild its policy, so it is done in sweeps.
SWEEPS_PER_RETENTION = 30


class Upkeep:
    def __init__(
        self,
        store: Store,
        setup: Setup,
        retention: timedelta | None,
        infeasible: Callable[[], Sequence[str]],
    ) -> None:
        self._store = store
        self._setup = setup
        self._retention = retention.total_seconds() if retention else None
        self._infeasible = infeasible
        self._warned = False
        self._swept = -1.0
        self._expiry_due = 0.0
        self.background = Background(f"bandit-upkeep-{setup.router}", self._tick, interval=1.0)

    @property
    def changes_log(self) -> bool:
        return self._setup.silence == "success" or self._retention is not None

    def catch_up(self) -> None:
        now, router = time.time(), self._setup.router
        infeasible = self._infeasible()
        if infeasible and not self._warned:
            logger.warning(
                "Router %r cannot meet %s, and routes as close as it can.",
                router,
                " and ".join(infeasible),
            )
        self._warned = bool(infeasible)
        if self._setup.silence == "success":
            window = self._setup.reward_window.total_seconds()
            count_silence(self._store, router, now - window, now)
        if self._retention:
            # All workers sweep to the same cut-off, so only the first finds anything.
            cut_off = now - now % (self._retention / SWEEPS_PER_RETENTION) - self._retention
            if cut_off > self._swept:
                forget(
                    self._store, before=cut_off, router=router, since=self._swept - self._retention
                )
                self._swept = cut_off

    def _tick(self) -> None:
        self.catch_up()
        if (now := time.time()) >= self._expiry_due:
            self._expiry_due = now + EXPIRE_EVERY_SECONDS
            with self._store.write() as conn:
                jobs.expire(conn, self._setup.router, now - JOB_EXPIRY.total_seconds())
