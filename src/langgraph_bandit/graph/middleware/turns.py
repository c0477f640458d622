"""One turn of an agent: from the user's message, over its model and tool calls, to its answer."""

from collections.abc import Callable, Mapping
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import Any, NotRequired, TypedDict, TypeVar

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from langgraph_bandit.events import WHOLE, derived_id
from langgraph_bandit.graph.attempt import Job, Outcome, attempt
from langgraph_bandit.graph.middleware.variants import Handler
from langgraph_bandit.graph.modes import Mode
from langgraph_bandit.graph.position import Position
from langgraph_bandit.graph.stamps import (
    ARM_KEY,
    DECISION_EVENT,
    decision_event,
    stamped,
    trace_metadata,
)
from langgraph_bandit.graph.state import last_request
from langgraph_bandit.graph.visit import OUTER_DECISION
from langgraph_bandit.graph.wiring import Wiring
from langgraph_bandit.records import Decision
from langgraph_bandit.runtime import Run

T = TypeVar("T")


class Turn(TypedDict):
    """Kept in the agent's state, so a resume goes on with the same arm whatever the store has."""

    decision_id: str
    is_follow_up: bool
    after: str | None
    """The id of the last message before the turn."""
    arm: NotRequired[str]
    probability: NotRequired[float]
    tried: NotRequired[list[str]]
    priced: NotRequired[bool]
    counted: NotRequired[bool]


def metadata_of(turn: Turn, router: str, config: RunnableConfig) -> dict[str, Any]:
    around = config.get("metadata", {})
    ours = trace_metadata(router, turn["decision_id"], turn["arm"], turn["probability"], around)
    return {**around, **ours}


def end_turn(wiring: Wiring, turn: Turn, state: Mapping[str, Any]) -> None:
    """Log the answer, whose model calls are logged already, and queue it for the judges."""
    messages: list[BaseMessage] = state["messages"]
    ids = [message.id for message in messages]
    # Summarising can remove the message that the turn began after.
    after = turn["after"]
    if after not in ids and (request := last_request(messages)):
        after = request.id
    start = ids.index(after) + 1 if after in ids else 0
    inputs = {**state, "messages": messages[:start]}
    outputs = {"messages": messages[start:]}
    if (structured := inputs.pop("structured_response", None)) is not None:
        outputs["structured_response"] = structured
    tokens = 0 if turn["counted"] else None
    run = Run(turn["arm"], "answered", 0.0 if turn["priced"] else None, tokens, tokens, 0.0)
    wiring.router.record(turn["decision_id"], [run], inputs=inputs, outputs={WHOLE: outputs})


class ModelCall:
    """Runs one of a turn's model calls on the turn's arm, which the first of them draws."""

    def __init__(
        self,
        wiring: Wiring,
        mode: Mode,
        position: Position,
        request: ModelRequest[Any],
        handler: Handler,
    ) -> None:
        self._wiring, self._router = wiring, wiring.router
        self._mode, self._position, self._request, self._handler = mode, position, request, handler
        self._state = request.state

    async def run(self, turn: Turn) -> tuple[ModelResponse[Any], Turn]:
        if turn.get("arm") not in self._wiring.agents:
            if "arm" in turn:  # it was removed while the turn was paused
                turn = {**turn, "decision_id": derived_id(turn["decision_id"], "again")}
            turn = await self._adopt(turn, await self._block(partial(self._decide, turn)), [])
        while True:
            outcome = await self._attempt(turn)
            run = await self._block(partial(self._record, turn, outcome))
            if outcome.error is None:
                break
            if outcome.status != "failed" or not outcome.is_harmless(seen_from_start=True):
                raise outcome.error
            turn = await self._fail_over(turn, outcome.error)
        update: Any = outcome.answer[0].update
        stamp = {self._wiring.id_key: turn["decision_id"], ARM_KEY: turn["arm"]}
        response = replace(update["response"], result=stamped(update, {}, stamp)["messages"])
        return response, {
            **turn,
            "priced": turn["priced"] and run.cost is not None,
            "counted": turn["counted"] and run.input_tokens is not None,
        }

    def _decide(self, turn: Turn) -> Decision:
        wiring, state = self._wiring, self._state
        return self._router.decide(
            wiring.text(state),
            id=turn["decision_id"],
            eligible=wiring.eligible(state),
            thread_id=self._position.thread_id,
            features=wiring.features(state),
            baseline=wiring.router.baseline_for(state),
            follow_up=turn["is_follow_up"],
            within=self._position.config["configurable"].get(OUTER_DECISION),
        )

    async def _adopt(self, turn: Turn, decision: Decision, tried: list[str]) -> Turn:
        event = decision_event(self._router.options.name, decision)
        self._position.runtime.stream_writer(event)
        await self._mode.dispatch(DECISION_EVENT, event, self._position.config)
        return {
            **turn,
            "decision_id": decision.id,
            "arm": decision.arm,
            "probability": decision.propensity,
            "tried": tried,
            "priced": True,
            "counted": True,
        }

    async def _attempt(self, turn: Turn) -> Outcome:
        agent, config = self._wiring.agents[turn["arm"]], self._position.config
        config = {**config, "metadata": metadata_of(turn, self._router.options.name, config)}
        job = Job((self._request, self._handler), {}, lambda: None, on_the_side=False)
        return await attempt(self._mode, agent, job, config, copy_context())

    def _record(self, turn: Turn, outcome: Outcome) -> Run:
        """At once, because no hook runs when a later step raises or waits for a person."""
        run = outcome.priced(self._wiring.prices, self._wiring.cost)
        stretch = run._replace(status="paused") if run.status == "answered" else run
        self._router.record(turn["decision_id"], [stretch])
        return run

    async def _fail_over(self, turn: Turn, error: BaseException) -> Turn:
        """Safe even after a tool has run: the next arm goes on from the tool's result."""
        tried = [*turn["tried"], turn["arm"]]
        wiring, failed_id = self._wiring, turn["decision_id"]
        successor = await self._block(
            lambda: wiring.successor(
                failed_id, turn["arm"], tried, wiring.eligible(self._state), error
            )
        )
        if successor is None:
            raise error
        return await self._adopt(turn, successor, tried)

    async def _block(self, fn: Callable[[], T]) -> T:
        return await self._mode.block(self._router, fn)
