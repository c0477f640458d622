"""The few operations that differ between `invoke` and `ainvoke`.

The node's logic is written once, as coroutines that await only a `Mode`. The sync mode never
suspends, so those coroutines run to their end without an event loop.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future, wait
from contextvars import Context
from typing import Any, TypeVar

from langchain_core.callbacks import adispatch_custom_event, dispatch_custom_event
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.runnables.config import var_child_runnable_config

from langgraph_bandit.judges.background import in_thread, on_loop
from langgraph_bandit.runtime import LiveRouter

T = TypeVar("T")
AnyRunnable = Runnable[Any, Any]


class Overdue(Exception):
    """A call passed its time limit. A thread cannot be stopped, so it may still be running."""


class Mode(ABC):
    @abstractmethod
    async def block(self, router: LiveRouter, fn: Callable[[], T]) -> T:
        """Call a function that may block."""

    @abstractmethod
    async def result(self, future: Future[T]) -> T: ...

    @abstractmethod
    async def dispatch(self, name: str, data: Any, config: RunnableConfig) -> None: ...

    @abstractmethod
    async def invoke(
        self,
        runnable: AnyRunnable,
        input: Any,
        config: RunnableConfig,
        context: Context,
        timeout: float | None = None,
        **options: Any,
    ) -> Any:
        """Run in a copy of `context` in which `config` is the ambient one."""


class Sync(Mode):
    async def block(self, router: LiveRouter, fn: Callable[[], T]) -> T:
        return fn()

    async def result(self, future: Future[T]) -> T:
        return future.result()

    async def dispatch(self, name: str, data: Any, config: RunnableConfig) -> None:
        dispatch_custom_event(name, data, config=config)

    async def invoke(
        self,
        runnable: AnyRunnable,
        input: Any,
        config: RunnableConfig,
        context: Context,
        timeout: float | None = None,
        **options: Any,
    ) -> Any:
        if isinstance(runnable, RunnableLambda) and not hasattr(runnable, "func"):
            awaited = Async().invoke(runnable, input, config, context, timeout, **options)
            return on_loop(awaited).result()
        run = with_ambient(config, context).run
        if timeout is None:
            return run(runnable.invoke, input, config, **options)
        future = in_thread(lambda: run(runnable.invoke, input, config, **options))
        if not wait([future], timeout).done:
            raise Overdue
        return future.result()


class Async(Mode):
    async def block(self, router: LiveRouter, fn: Callable[[], T]) -> T:
        return await router.off_loop(fn)

    async def result(self, future: Future[T]) -> T:
        return await asyncio.wrap_future(future)

    async def dispatch(self, name: str, data: Any, config: RunnableConfig) -> None:
        await adispatch_custom_event(name, data, config=config)

    async def invoke(
        self,
        runnable: AnyRunnable,
        input: Any,
        config: RunnableConfig,
        context: Context,
        timeout: float | None = None,
        **options: Any,
    ) -> Any:
        call = runnable.ainvoke(input, config, **options)
        try:
            async with asyncio.timeout(timeout) as limit:
                return await asyncio.create_task(call, context=with_ambient(config, context))
        except TimeoutError:
            if limit.expired():
                raise Overdue from None
            raise


StepFunction = Callable[[Mode, Any, RunnableConfig], Coroutine[Any, Any, Any]]


def run_now(coroutine: Coroutine[Any, Any, T]) -> T:
    """Finish a coroutine that awaits only `Sync`."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    coroutine.close()
    raise AssertionError("A step of the sync node tried to suspend.")


class Step(RunnableLambda[Any, Any]):
    """Makes such a coroutine a node, with no run of its own in traces.

    LangGraph looks for a node's subgraph only inside a few types, one of them `RunnableLambda`.
    """

    def __init__(
        self,
        run: StepFunction,
        inside: Sequence[AnyRunnable] = (),
    ) -> None:
        super().__init__(self.invoke, self.ainvoke)
        self._run = run
        self.deps = list(inside)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return run_now(self._run(Sync(), input, config or {}))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self._run(Async(), input, config or {})


def with_ambient(config: RunnableConfig, context: Context) -> Context:
    context = context.copy()
    context.run(var_child_runnable_config.set, config)
    return context
