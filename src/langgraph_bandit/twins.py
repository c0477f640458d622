"""Async twins of blocking methods, so that each call is written once."""

import asyncio
import contextvars
import os
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

THREADS = 16


async def in_pool(pool: ThreadPoolExecutor, call: Callable[[], T]) -> T:
    run = contextvars.copy_context().run
    return await asyncio.get_running_loop().run_in_executor(pool, run, call)


@cache
def _waiting_pool(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS, "bandit-waiting")


async def waiting(call: Callable[[], T]) -> T:
    """For a call that may wait long. It holds no thread that routing or the graph's nodes need."""
    return await in_pool(_waiting_pool(os.getpid()), call)


def async_twin(
    method: Callable[Concatenate[Any, P], T],
    run: Callable[[Any, Callable[[], T]], Awaitable[T]] = lambda _, call: waiting(call),
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """The same call for async code, off the event loop."""

    @wraps(method)
    async def twin(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await run(self, partial(method, self, *args, **kwargs))

    twin.__name__ = f"a{method.__name__}"
    return twin
