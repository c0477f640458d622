"""Keeps database connections from crossing a fork.

A child that inherits a SQLite connection believes that it holds the parent's file locks, and
one that inherits a Postgres socket talks over the parent. So a fork waits for the transactions
under way and closes every connection first; both sides then connect anew.
"""

import os
import threading
import weakref

from sqlalchemy import Engine

LONGEST_WAIT_SECONDS = 10


class _Gate:
    def __init__(self) -> None:
        self.engines: weakref.WeakSet[Engine] = weakref.WeakSet()
        self.renew()

    def renew(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self._transactions = 0
        self._forks = 0

    def __enter__(self) -> None:
        with self._changed:
            while self._forks:
                self._changed.wait()
            self._transactions += 1

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._transactions -= 1
            if self._forks:
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._forks += 1
            self._changed.wait_for(lambda: not self._transactions, LONGEST_WAIT_SECONDS)
            for engine in list(self.engines):
                engine.dispose()

    def reopen(self) -> None:
        with self._changed:
            self._forks -= 1
            self._changed.notify_all()


gate = _Gate()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=gate.close, after_in_parent=gate.reopen, after_in_child=gate.renew)
