"""A thread that repeats one chore, whatever goes wrong in it."""

import contextvars
import logging
import threading
from collections.abc import Callable

from langgraph_bandit.errors import StoreUnavailable

logger = logging.getLogger("langgraph_bandit")

SECONDS_AFTER_FAILURE = 0.25


class Background:
    def __init__(self, name: str, chore: Callable[[], object], interval: float) -> None:
        self._chore = chore
        self._interval = interval
        self._woken = threading.Event()
        self._stopped = threading.Event()
        # An empty context keeps the work out of the stream of whichever request came first.
        self._thread = threading.Thread(
            target=contextvars.Context().run, args=(self._repeat,), name=name, daemon=True
        )

    @property
    def stopped(self) -> bool:
        return self._stopped.is_set()

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self, timeout: float = 30) -> None:
        self._stopped.set()
        self._woken.set()
        if self._thread.is_alive():
            self._thread.join(timeout)

    def _repeat(self) -> None:
        last_failure = None
        while True:
            self._woken.wait(self._interval)
            self._woken.clear()
            if self.stopped:
                return
            try:
                self._chore()
                last_failure = None
            except Exception as error:
                # The journal reports an outage, once.
                if not isinstance(error, StoreUnavailable) and type(error) is not last_failure:
                    logger.exception("%s failed and will try again.", self._thread.name)
                last_failure = type(error)
                self._stopped.wait(SECONDS_AFTER_FAILURE)
