"""Opens a router on first use, and lets go of it at close, collection, exit or a fork."""

import asyncio
import atexit
import contextvars
import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, Protocol, TypeVar

REQUEST_THREADS = 16


class Closable(Protocol):
    def close(self, wait_for_judges: float = 0) -> None: ...


Opened = TypeVar("Opened", bound=Closable)
T = TypeVar("T")


class Lifetime(Generic[Opened]):
    def __init__(self, owner: object) -> None:
        self.opened: Opened | None = None
        self.forked = False
        self._renew()
        _all.add(self)
        weakref.finalize(owner, self._abandon).atexit = False

    def open(self, opener: Callable[[], Opened]) -> Opened:
        with self._lock:
            if self.opened is None:
                self.opened = opener()
            return self.opened

    def close(self, wait_for_judges: float = 0) -> None:
        with self._closing:
            if opened := self.opened:
                # Judges that are still at work may call the router.
                opened.close(wait_for_judges)
                self.opened = None
            # A pool starts threads only when it is used.
            pool, self._pool = self._pool, _new_pool()
            pool.shutdown(wait=False)

    async def off_loop(self, call: Callable[[], T]) -> T:
        """On threads of our own: the loop's few are shared with the graph's sync nodes."""
        run = contextvars.copy_context().run
        return await asyncio.get_running_loop().run_in_executor(self._pool, run, call)

    def after_fork(self) -> None:
        """The parent's threads do not exist here, and its unwritten events are its own."""
        self.opened, self.forked = None, True
        self._renew()

    def _renew(self) -> None:
        self._lock = threading.Lock()
        self._closing = threading.Lock()
        self._pool: ThreadPoolExecutor = _new_pool()

    def _abandon(self) -> None:
        # The collector may run in any thread, even one that closing must wait for.
        if self.opened:
            threading.Thread(target=self.close, name="bandit-close", daemon=True).start()


def _new_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(REQUEST_THREADS, "bandit-request")


_all: "weakref.WeakSet[Lifetime[Any]]" = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    for lifetime in list(_all):
        lifetime.close()


def _after_fork() -> None:
    for lifetime in list(_all):
        lifetime.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
