"""Runs a visit's orders: by plain calls, or as the nodes of a private graph.

The graph gives each arm its own checkpoints, so a resume reaches the arm that paused, whatever
has become of the store, and members of a subset can pause side by side. It also shows the arms
to `get_graph(xray=True)` and `get_state(subgraphs=True)`. It costs about as much as a small agent
does, so a single arm with no thread, which cannot be resumed, is called without it.
"""

import operator
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar, copy_context
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.channels import UntrackedValue
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.constants import START, TAG_HIDDEN
from langgraph.errors import EmptyChannelError
from langgraph.graph import StateGraph
from langgraph.types import Command, Send

from langgraph_bandit.graph.agents import Agent, Commands
from langgraph_bandit.graph.modes import AnyRunnable, Mode, Step
from langgraph_bandit.graph.orders import Answer, Order
from langgraph_bandit.graph.position import READER_KEY, runtimes
from langgraph_bandit.graph.visit import Visit

_visit: ContextVar[Visit] = ContextVar("visit")
_serializer = JsonPlusSerializer()
_RESERVED = str.maketrans({"%": "%25", ":": "%3A", "|": "%7C"})


def node_name(name: str) -> str:
    """`name` without what LangGraph reserves, which names such as "openai:gpt-5" have."""
    return name.translate(_RESERVED).replace("__", "_%5F")


async def call_directly(visit: Visit) -> None:
    orders = await visit.begin()
    while orders:
        orders = await visit.run(orders[0], visit.position.config["configurable"])


class PrivateGraph:
    def __init__(self, name: str, agents: Mapping[str, Agent]) -> None:
        builder = StateGraph(_PrivateState)
        for arm, agent in agents.items():
            node = Step(partial(_run, arm), inside=[agent.runnable])
            builder.add_node(node_name(arm), node, input_schema=_Orders)
        builder.add_conditional_edges(START, Step(_begin), list(builder.nodes))
        self.compiled = builder.compile(name=name)
        self._triggers = {arm: self.compiled.nodes[node_name(arm)].triggers[0] for arm in agents}
        # The same graph, entered at the arms: that saves a step and its checkpoint.
        self._shortcut = self.compiled.copy(
            {"input_channels": ["orders", *self._triggers.values()]}
        )

    async def run(self, visit: Visit) -> None:
        if visit.position.is_first_try:
            orders = _storable_orders(visit, await visit.begin())
            given = {"orders": orders, **{self._triggers[arm]: None for arm in orders}}
            await self._invoke(self._shortcut, visit, given, stream_mode=())
            return
        # The graph asks for a decision only if it finds no checkpoint to go on from.
        checkpoints = await self._invoke(self.compiled, visit, {}, stream_mode="checkpoints")
        for answer in checkpoints[-1]["values"].get("answers", ()) if checkpoints else ():
            visit.answers.setdefault(answer["arm"], answer)  # given before a pause

    async def _invoke(self, graph: AnyRunnable, visit: Visit, given: Any, **options: Any) -> Any:
        outer, draws = visit.position.config, visit.router.options.draws
        config: RunnableConfig = {
            **outer,
            "tags": [TAG_HIDDEN],
            "recursion_limit": len(self._triggers) + 2,
        }
        if draws > 1:  # the default pool has few threads
            config["max_concurrency"] = outer.get("max_concurrency") or draws + 1
        context = copy_context()
        context.run(_visit.set, visit)
        return await visit.mode.invoke(
            graph, given, config, context, output_keys="state", **options
        )


class _OuterState(UntrackedValue[Any]):
    """The graph's output. With `subgraphs=True` it shows in a "values" stream on each resume."""

    def get(self) -> Any:
        if visit := _visit.get(None):
            return visit.fields
        raise EmptyChannelError


class _Orders(TypedDict):
    orders: dict[str, Order]


class _PrivateState(_Orders):
    answers: Annotated[list[Answer], operator.add]
    state: Annotated[Any, _OuterState]


async def _begin(mode: Mode, _: Any, config: RunnableConfig) -> list[Send]:
    visit = _visit.get()
    return _sends(visit, await visit.begin())


async def _run(arm: str, mode: Mode, state: _Orders, config: RunnableConfig) -> Any:
    visit, configurable = _visit.get(), config["configurable"]
    # A subgraph's writer is mute without `subgraphs=True`, but that of a plain node is not.
    writer = visit.position.runtime.stream_writer
    configurable = configurable | {
        key: runtime.override(stream_writer=writer)
        for key, runtime in runtimes(configurable).items()
    }
    configurable[READER_KEY] = visit.position.config["configurable"].get(READER_KEY)
    orders = await visit.run(state["orders"][arm], configurable)
    answer = visit.answers.get(arm)
    saved = [{**answer, "commands": _storable(visit, answer["commands"])}] if answer else []
    return Command(goto=_sends(visit, orders)) if orders else {"answers": saved}


def _sends(visit: Visit, orders: list[Order]) -> list[Send]:
    storable = _storable_orders(visit, orders)
    return [Send(node_name(arm), {"orders": {arm: order}}) for arm, order in storable.items()]


def _storable_orders(visit: Visit, orders: list[Order]) -> dict[str, Order]:
    for order in orders:
        if changes := visit.wiring.agents[order["arm"]].changes:
            order["received"] = changes.remember(visit.fields)
        order["draft"] = _storable(visit, order["draft"])
    return {order["arm"]: order for order in orders}


def _storable(visit: Visit, commands: Commands) -> Commands:
    """Without the values that the outer graph keeps out of checkpoints, or that none can hold."""

    def can_store(key: str, value: Any) -> bool:
        if isinstance(visit.position.channels.get(key), UntrackedValue):
            return False
        with suppress(TypeError):
            return key == "messages" or bool(_serializer.dumps_typed(value))
        return False

    return [
        replace(each, update={k: v for k, v in (each.update or {}).items() if can_store(k, v)})
        for each in commands
    ]
