"""Waits for a place under a `Limit`. An async caller waits on its loop and holds no thread."""

from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

from tenacity import (
    AsyncRetrying,
    Retrying,
    retry_if_exception_type,
    stop_after_delay,
    wait_random_exponential,
)

from langgraph_bandit.errors import LimitExceeded
from langgraph_bandit.settings import Constraint, Limit

T = TypeVar("T")

_loop_is_waiting: ContextVar[bool] = ContextVar("loop_is_waiting", default=False)


class Patience:
    def __init__(self, constraints: Sequence[Constraint]) -> None:
        waits = [limit.wait for limit in constraints if isinstance(limit, Limit)]
        self._rule: dict[str, Any] = {}
        if waits:
            self._rule = {
                "retry": retry_if_exception_type(LimitExceeded),
                "stop": stop_after_delay(min(waits)),
                "wait": wait_random_exponential(0.01, max=0.5),
                "reraise": True,
            }

    def call(self, attempt: Callable[[], T]) -> T:
        if not self._rule or _loop_is_waiting.get():
            return attempt()
        return Retrying(**self._rule)(attempt)

    async def acall(self, attempt: Callable[[], Awaitable[T]]) -> T:
        if not self._rule:
            return await attempt()
        token = _loop_is_waiting.set(True)
        try:
            async for trying in AsyncRetrying(**self._rule):
                with trying:
                    result = await attempt()
        finally:
            _loop_is_waiting.reset(token)
        return result
