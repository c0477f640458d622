"""Threads and an event loop that the library owns.

The threads inherit no context, so their work stays out of the caller's stream, callbacks and
checkpoints. They are daemons, so work that hangs does not keep the process alive.
"""

import asyncio
import contextvars
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def in_thread(fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
    """Call `fn` on a new thread."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(contextvars.Context().run(fn, *args, **kwargs))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="bandit-judge", daemon=True).start()
    return future


def on_loop(awaitable: Awaitable[T]) -> Future[T]:
    """Await in this thread's context. The loop outlives the call, as async clients bind to it."""

    async def run() -> T:
        try:
            return await awaitable
        except (SystemExit, KeyboardInterrupt) as error:  # asyncio would stop the loop
            raise RuntimeError("The judge tried to exit the process.") from error

    return asyncio.run_coroutine_threadsafe(run(), _shared_loop())


class _DaemonExecutor(ThreadPoolExecutor):
    """Serves `asyncio.to_thread`. Python would wait for the standard pool's threads at exit."""

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return in_thread(fn, *args, **kwargs)


_loops: dict[int, asyncio.AbstractEventLoop] = {}


def _shared_loop() -> asyncio.AbstractEventLoop:
    process = os.getpid()  # a forked child has the loop but not its thread
    if process not in _loops:
        loop = asyncio.new_event_loop()
        loop.set_default_executor(_DaemonExecutor())
        if _loops.setdefault(process, loop) is loop:
            in_thread(loop.run_forever)
        else:
            loop.close()
    return _loops[process]
