"""The router as middleware: one agent, whose model or prompt is chosen for each turn."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, NotRequired, TypedDict, Unpack, cast

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.agents.middleware.types import (
    ExtendedModelResponse,
    OmitFromInput,
    PrivateStateAttr,
    ToolCallRequest,
)
from langchain_core.messages import ToolMessage
from langgraph.types import Command

from langgraph_bandit.engine import Options
from langgraph_bandit.errors import InvalidSettings
from langgraph_bandit.graph.base import GraphRouter, Settings
from langgraph_bandit.graph.dispatch import node_name
from langgraph_bandit.graph.middleware.turns import (
    ModelCall,
    Turn,
    end_turn,
    metadata_of,
)
from langgraph_bandit.graph.middleware.variants import Handler, as_model_call
from langgraph_bandit.graph.modes import Async, Mode, Sync, run_now
from langgraph_bandit.graph.position import Position
from langgraph_bandit.settings import Arm, Limit

ToolResult = ToolMessage | Command[Any]

_TURN_KEY = "bandit_turn_"


class RouterMiddleware(GraphRouter, AgentMiddleware[Any, Any, Any]):
    """Learns which model or prompt a `create_agent` agent should use for each turn.

    It has the calls of a `Router`, such as `reward`, `flush` and `report`.

    Args:
        name: Identifies the router in the log, so keep it across deploys.
        arms: A list of `Arm`, or a dict by name. Each is a chat model, its `"provider:name"`,
            a `Variant`, or a function from `ModelRequest` to `ModelRequest`.
        settings: As for `Router`, but for `draws`, `trial_rate` and a `Limit`.
    """

    def __init__(
        self, name: str, arms: Sequence[Arm] | Mapping[str, Any], **settings: Unpack[Settings]
    ) -> None:
        GraphRouter.__init__(self, name, arms, settings)
        self._key = _TURN_KEY + name
        keys = {
            self._key: NotRequired[Annotated[Turn | None, PrivateStateAttr]],
            self._wiring.id_key: NotRequired[Annotated[str | None, OmitFromInput]],
        }
        self.state_schema = cast(Any, TypedDict)("RouterState", keys)

    @property
    def name(self) -> str:
        """Distinct for each router, so that an agent can have several."""
        return f"bandit_{node_name(self.options.name)}"

    def before_agent(self, state: Any, runtime: Any) -> dict[str, Any]:
        # The draw waits for the first model call, which other middleware may never let happen.
        return {self._key: self._new_turn(state), self._wiring.id_key: None}

    async def abefore_agent(self, state: Any, runtime: Any) -> dict[str, Any]:
        return self.before_agent(state, runtime)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        return run_now(self._call_model(Sync(), request, _awaitable(handler)))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Handler
    ) -> ExtendedModelResponse[Any]:
        return await self._call_model(Async(), request, handler)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]
    ) -> ToolResult:
        return run_now(self._call_tool(Sync(), request, _awaitable(handler)))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        return await self._call_tool(Async(), request, handler)

    def after_agent(self, state: Any, runtime: Any) -> dict[str, Any]:
        self._end_turn(state)
        return {self._key: None}

    async def aafter_agent(self, state: Any, runtime: Any) -> dict[str, Any]:
        return await self.off_loop(self.after_agent, state, runtime)

    def _adapted(self, options: Options) -> Options:
        if options.draws > 1 or options.trial_rate:
            raise InvalidSettings(
                "Middleware runs one arm a turn. For draws= or trial_rate=, give whole agents to "
                "a Router."
            )
        if any(isinstance(constraint, Limit) for constraint in options.constraints):
            raise InvalidSettings(
                "Middleware cannot see a turn pause, so it cannot hold a Limit. Give the model a "
                "rate_limiter=, or give whole agents to a Router."
            )
        return replace(options, arms=tuple(map(as_model_call, options.arms)))

    def _new_turn(self, state: Any) -> Turn:
        position, messages = _position(), state["messages"]
        return Turn(
            decision_id=position.decision_id(self.options.name),
            is_follow_up=self._turns.is_new(position, state),
            after=messages[-1].id if messages else None,
        )

    async def _call_model(
        self, mode: Mode, request: ModelRequest[Any], handler: Handler
    ) -> ExtendedModelResponse[Any]:
        state: Mapping[str, Any] = request.state
        # A thread that was paused before this middleware was added has no turn.
        turn = state.get(self._key) or self._new_turn(state)
        call = ModelCall(self._wiring, mode, _position(), request, handler)
        response, turn = await call.run(turn)
        update = {self._key: turn, self._wiring.id_key: turn["decision_id"]}
        return ExtendedModelResponse(response, Command(update=update))

    async def _call_tool(
        self,
        mode: Mode,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Awaitable[ToolResult]],
    ) -> ToolResult:
        if turn := self._drawn_turn(request.state):
            # Each tool call has its own config, and runs with this very object.
            config = request.runtime.config
            config["metadata"] = metadata_of(turn, self.options.name, config)
        result = await handler(request)
        if isinstance(result, Command) and result.graph == Command.PARENT:
            # A handoff skips `after_agent`.
            await mode.block(self, partial(self._end_turn, request.state))
        return result

    def _drawn_turn(self, state: Mapping[str, Any]) -> Turn | None:
        turn: Turn | None = state.get(self._key)
        return turn if turn and "arm" in turn else None

    def _end_turn(self, state: Mapping[str, Any]) -> None:
        if turn := self._drawn_turn(state):
            public = {key: value for key, value in state.items() if not key.startswith(_TURN_KEY)}
            end_turn(self._wiring, turn, public)


def _position() -> Position:
    position = Position.of(None)
    assert position, "Middleware hooks run inside the agent's graph."
    return position


def _awaitable(handler: Callable[[Any], Any]) -> Callable[[Any], Awaitable[Any]]:
    async def call(request: Any) -> Any:
        return handler(request)

    return call
