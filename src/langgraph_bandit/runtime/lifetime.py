"""Opens a router on first use, and lets go of it at close, collection, exit or a fork."""

import atexit
import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from langgraph_bandit.twins import THREADS, in_pool

if TYPE_CHECKING:
    from langgraph_bandit.runtime.session import Session

T = TypeVar("T")


class Lifetime:
    def __init__(self, owner: object) -> None:
        self.opened: Session | None = None
        self.forked = False
        self._renew()
        _all.add(self)
        weakref.finalize(owner, self._abandon).atexit = False

    def open(self, opener: Callable[[], "Session"]) -> "Session":
        with self._lock:
            if self.opened is None:
                self.opened = opener()
            return self.opened

    def close(self, wait_for_judges: float = 0) -> None:
        with self._closing:
            if opened := self.opened:
                # Judges that are still at work may call the router.
                opened.worker.await_judges(wait_for_judges)
                self.opened = None
                opened.worker.close()
            # The old pool's threads end with it, and a new one starts none until it is used.
            self._pool = _new_pool()

    async def off_loop(self, call: Callable[[], T]) -> T:
        """On threads of our own: the loop's few are shared with the graph's sync nodes."""
        return await in_pool(self._pool, call)

    def after_fork(self) -> None:
        """The parent's threads do not exist here, and its unwritten events are its own."""
        self.opened, self.forked = None, True
        self._renew()

    def _renew(self) -> None:
        self._lock = threading.Lock()
        self._closing = threading.Lock()
        self._pool = _new_pool()

    def _abandon(self) -> None:
        # The collector may run in any thread, even one that closing must wait for.
        if self.opened:
            threading.Thread(target=self.close, name="bandit-close", daemon=True).start()


def _new_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS, "bandit-request")


_all: weakref.WeakSet[Lifetime] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    for lifetime in list(_all):
        lifetime.close()


def _after_fork() -> None:
    for lifetime in list(_all):
        lifetime.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
