"""Keeps learning on one core, and out of the way of a fork.

The matrices are too small to gain from BLAS's threads, which would spin on the host's cores. And
a fork in the middle of a threaded product hangs OpenBLAS, in the parent and in the child.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

# The limit is the whole process's, so two learners at once would restore each other's.
_turn = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_turn.acquire, after_in_parent=_turn.release, after_in_child=_turn.release
    )


@contextmanager
def one_thread() -> Iterator[None]:
    with _turn, _libraries().limit(limits=1):
        yield


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
