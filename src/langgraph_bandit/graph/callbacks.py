"""Turns what happens in a run, a tool's result or a custom event, into rewards."""

import json
import logging
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, ToolMessage

from langgraph_bandit.errors import InvalidSettings
from langgraph_bandit.graph.stamps import DECISION_EVENT, DECISION_KEY, PATH_KEY
from langgraph_bandit.graph.state import as_list, fields_of
from langgraph_bandit.records import Source
from langgraph_bandit.rewards import SOURCES, RewardValue
from langgraph_bandit.runtime import LiveRouter

logger = logging.getLogger("langgraph_bandit")

Scorer: TypeAlias = Callable[[Any], RewardValue]
Scorers: TypeAlias = str | Collection[str] | Mapping[str, Scorer]


@dataclass
class _Scope:
    """What a run knows of the router's decisions that came before it."""

    made: dict[str, object] = field(default_factory=dict)
    """Those of the whole top-level run, in order, each with the step that it was made in."""
    in_state: tuple[str, ...] = ()


class RewardCallback(BaseCallbackHandler):
    """Rewards a router's decisions with the results of named tools, and with custom events.

    Inside an arm, the reward goes to the decision that chose the arm. In a later node, it goes
    to the latest decision of this run whose id is in that node's state. One handler can serve
    any number of runs at once.

    Args:
        router: Whose decisions to reward.
        tools: Names of tools that return a bool, a number from 0 to 1 or a dict with a `score`.
            Or a dict from name to a function that scores the tool's result; `None` skips it.
        events: The same for the data of custom events. A `decision_id` in it is honoured.
        source: The source of the rewards. Their name is that of the tool or event.
    """

    run_inline = True

    def __init__(
        self,
        router: LiveRouter,
        *,
        tools: Scorers = (),
        events: Scorers = "reward",
        source: Source = "outcome",
    ) -> None:
        if not isinstance(router, LiveRouter):
            raise InvalidSettings(f"RewardCallback needs a Router, not {router!r:.60}.")
        if source not in SOURCES:
            raise InvalidSettings(f"source must be one of {SOURCES}, not {source!r:.60}.")
        self._router, self._name = router, router.options.name
        self._tools, self._events = _scorers("tools", tools), _scorers("events", events)
        self._source: Source = source
        self._scopes: dict[UUID | None, _Scope] = {}
        self._tool_runs: dict[UUID, tuple[str, Mapping[str, Any]]] = {}

    def on_chain_start(
        self,
        serialized: Any,
        inputs: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        **_: Any,
    ) -> None:
        around = self._scopes.get(parent_run_id) or _Scope()
        in_state = _ids_in(inputs, around.made) if around.made else ()
        self._scopes[run_id] = _Scope(around.made, in_state) if in_state else around

    def on_chain_end(self, *_: Any, run_id: UUID, **__: Any) -> None:
        self._scopes.pop(run_id, None)
        self._tool_runs.pop(run_id, None)

    on_chain_error = on_tool_error = on_chain_end

    def on_tool_start(
        self,
        serialized: dict[str, Any],
        *_: Any,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        metadata: dict[str, Any] | None = None,
        **__: Any,
    ) -> None:
        self._scopes[run_id] = self._scopes.get(parent_run_id) or _Scope()
        if serialized.get("name") in self._tools:
            self._tool_runs[run_id] = serialized["name"], metadata or {}

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        if run_id in self._tool_runs:
            name, metadata = self._tool_runs[run_id]
            result = output.content if isinstance(output, ToolMessage) else output
            self._reward(name, self._tools[name], result, run_id, metadata)
        self.on_chain_end(run_id=run_id)

    def on_custom_event(
        self,
        name: str,
        data: Any,
        *,
        run_id: UUID,
        metadata: dict[str, Any] | None = None,
        **_: Any,
    ) -> None:
        metadata = metadata or {}
        if name == DECISION_EVENT and data["router"] == self._name and run_id in self._scopes:
            self._scopes[run_id].made[data[DECISION_KEY]] = metadata.get("langgraph_step")
        elif name in self._events:
            named = data.get(DECISION_KEY) if isinstance(data, Mapping) else None
            self._reward(name, self._events[name], data, run_id, metadata, named)

    def _reward(
        self,
        name: str,
        scorer: Scorer,
        result: Any,
        run_id: UUID,
        metadata: Mapping[str, Any],
        decision_id: str | None = None,
    ) -> None:
        inside_id, arm = metadata.get(PATH_KEY, {}).get(self._name, (None, None))
        decision_id = decision_id or inside_id or self._latest_in_state(run_id)
        if decision_id is None:
            logger.info("%r belongs to no single decision of %r.", name, self._name)
            return
        try:
            if (value := scorer(result)) is not None:
                member = arm if decision_id == inside_id else None
                self._router.reward_soon(
                    decision_id, value, source=self._source, name=name, arm=member
                )
        except Exception as error:
            logger.warning(
                "%r gave no reward (%s). Map its name to a function that returns a bool or a "
                "number from 0 to 1.",
                *(name, type(error).__name__),
            )

    def _latest_in_state(self, run_id: UUID) -> str | None:
        scope = self._scopes.get(run_id)
        if not (scope and scope.in_state):
            return None
        *earlier, latest = scope.in_state
        side_by_side = any(scope.made[id] == scope.made[latest] for id in earlier)
        return None if side_by_side else latest


def _ids_in(state: Any, made: Mapping[str, object]) -> tuple[str, ...]:
    """Which of `made` the state holds, under any key or on a message."""
    held = {
        item.response_metadata.get(DECISION_KEY) if isinstance(item, BaseMessage) else item
        for value in fields_of(state).values()
        for item in as_list(value)
        if isinstance(item, str | BaseMessage)
    }
    return tuple(id for id in tuple(made) if id in held)


def _scorers(setting: str, given: Scorers) -> dict[str, Scorer]:
    pairs: list[tuple[str, Scorer]]
    if not isinstance(given, Mapping):
        pairs = [(name, _read_score) for name in ([given] if isinstance(given, str) else given)]
    else:
        pairs = list(given.items())
    if not all(isinstance(name, str) and callable(fn) for name, fn in pairs):
        raise InvalidSettings(f"{setting}= takes names, or a dict from name to a scoring function.")
    return dict(pairs)


def _read_score(result: Any) -> RewardValue:
    if isinstance(result, str):  # a model is shown a tool's result as JSON
        result = json.loads(result)
    value: RewardValue = result["score"] if isinstance(result, Mapping) else result
    return value
