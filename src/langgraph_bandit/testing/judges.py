"""A judge that scores from a script."""

import threading
import time
from typing import Any


class StubJudge:
    """A judge that returns its results in order, then repeats the last one.

    Args:
        results: Each is a score, an exception to raise, or a function of `(inputs, outputs)`.
            With none, every answer scores 1.
        delay: Seconds that each call takes.

    Attributes:
        calls: The `(inputs, outputs)` of every call so far.
    """

    def __init__(self, *results: Any, delay: float = 0.0) -> None:
        self.calls: list[tuple[Any, Any]] = []
        self._results = results or (1.0,)
        self._delay = delay
        self._lock = threading.Lock()

    def __call__(self, inputs: Any, outputs: Any) -> Any:
        with self._lock:
            result = self._results[min(len(self.calls), len(self._results) - 1)]
            self.calls.append((inputs, outputs))
        time.sleep(self._delay)
        if isinstance(result, BaseException):
            raise result
        return result(inputs, outputs) if callable(result) else result
