"""Async twins of blocking methods, so that each call is written once."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def async_twin(
    method: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """The same call for async code. The object's `off_loop` runs it."""

    @wraps(method)
    async def twin(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        result: T = await self.off_loop(method, self, *args, **kwargs)
        return result

    twin.__name__ = f"a{method.__name__}"
    return twin
