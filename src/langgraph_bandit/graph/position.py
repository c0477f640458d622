"""Where in a graph's run the router was called, and what follows from that."""

import itertools
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs, var_child_runnable_config
from langgraph.runtime import ExecutionInfo, Runtime

from langgraph_bandit.events import derived_id
from langgraph_bandit.graph.state import last_request, messages_of

REMEMBERED = 16_384
"""Node calls, and threads, whose last use of a router is kept in mind."""

READER_KEY = "__pregel_read"

_counting = threading.Lock()


@dataclass(frozen=True)
class Position:
    config: RunnableConfig
    runtime: Runtime[Any]
    task: ExecutionInfo

    @classmethod
    def of(cls, config: RunnableConfig | None) -> "Position | None":
        """`None` outside a graph."""
        ambient = var_child_runnable_config.get()
        if config is None or config is not ambient:
            config = merge_configs(ambient, config)
        for runtime in runtimes(config.get("configurable", {})).values():
            if runtime.execution_info:
                return cls(config, runtime, runtime.execution_info)
        return None

    @classmethod
    def ambient(cls) -> "Position | None":
        config = var_child_runnable_config.get()
        return cls.of(config) if config else None

    @property
    def thread_id(self) -> str | None:
        thread_id = self.config["configurable"].get("thread_id")
        return None if thread_id is None else str(thread_id)

    @property
    def is_retry(self) -> bool:
        return self.task.node_attempt > 1

    @property
    def is_first_try(self) -> bool:
        """Whether a subgraph would start afresh here. LangGraph has no public way to tell."""
        return not self.config["configurable"].get("__pregel_resuming")

    @property
    def channels(self) -> Mapping[str, object]:
        """The graph's channels by key, which only its private reader holds. Empty if not found."""
        held = getattr(self.config["configurable"].get(READER_KEY), "args", ())
        return next((each for each in held if isinstance(each, Mapping)), {})

    @property
    def is_send(self) -> bool:
        path = self.config.get("metadata", {}).get("langgraph_path") or [None]
        return path[-1] is False  # a node's path ends in its name, a `@task`'s in True

    def decision_id(self, router: str) -> str:
        """Names the next call of `router` in this task, alike on every resume and retry."""
        task = self.task
        with _counting:
            number = next(
                _calls(router, task.task_id, task.node_attempt, task.node_first_attempt_time)
            )
        return derived_id(task.task_id, router, str(number))


@lru_cache(REMEMBERED)
def _calls(*attempt: object) -> Iterator[int]:
    return itertools.count()


def runtimes(configurable: Mapping[str, Any]) -> dict[str, Runtime[Any]]:
    """LangGraph's runtime, under whichever private key it is kept."""
    return {key: value for key, value in configurable.items() if isinstance(value, Runtime)}


@dataclass
class _LastVisit:
    run: object = None
    request_id: str | None = None


class Turns:
    """Tells a user's new turn from another pass through the router within the same turn."""

    def __init__(self) -> None:
        self._last = lru_cache(REMEMBERED)(lambda thread: _LastVisit())

    def is_new(self, position: Position, state: Any) -> bool:
        if position.thread_id is None:
            return False
        last = self._last(hash(position.thread_id))
        messages = messages_of(state)
        request = last_request(messages)
        request_id = request.id if request else None
        # Each run has its own control, which its subgraphs share.
        run = position.runtime.control or object()
        # A loop that was paused goes on in a new run, but still works on the same request.
        continued = (
            bool(request_id) and request_id == last.request_id and request is not messages[-1]
        )
        is_new = run is not last.run and not continued and not position.is_send
        last.run, last.request_id = run, request_id
        return is_new
