"""Gives a node that is called outside any graph a graph of its own, and so a runtime."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.constants import START
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph

from langgraph_bandit.graph.modes import Mode, Step, StepFunction
from langgraph_bandit.graph.state import as_messages


def one_node_graph(name: str, node: StepFunction) -> CompiledStateGraph[Any, Any, Any, Any]:
    """A graph with no schema: it gives `node` any input, and returns what `node` returns."""

    async def run(mode: Mode, state: Any, config: RunnableConfig) -> Any:
        if isinstance(state, Mapping) and (messages := as_messages(state.get("messages") or [])):
            state = {**state, "messages": messages}  # as a graph's reducer would have done
        return await node(mode, state, config)

    builder = StateGraph[Any, Any, Any, Any](dict).add_node(name, Step(run))
    return builder.add_edge(START, name).compile(name=name)
