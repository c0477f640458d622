"""The router as a node of a graph."""

from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextvars import copy_context
from functools import cached_property, partial
from types import new_class
from typing import Any, Unpack

from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langgraph.constants import START
from langgraph.graph import MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph

from langgraph_bandit.events import derived_id
from langgraph_bandit.graph.agents import Effects, as_commands, update_of
from langgraph_bandit.graph.base import GraphRouter, Settings
from langgraph_bandit.graph.dispatch import PrivateGraph, call_directly, node_name
from langgraph_bandit.graph.modes import Async, Mode, Sync, run_now
from langgraph_bandit.graph.position import Position
from langgraph_bandit.graph.standalone import one_node_graph
from langgraph_bandit.graph.trials import Trials
from langgraph_bandit.graph.visit import Visit
from langgraph_bandit.settings import Arm
from langgraph_bandit.twins import waiting


class Router(GraphRouter, RunnableLambda[Any, Any]):
    """A node that sends each task to one of its arms, and learns from the rewards which one.

    Building one does no I/O. Outside a graph, `invoke` returns the chosen arm's state update.

    Args:
        name: Identifies the router in the log, so keep it across deploys.
        arms: A list of `Arm`, or a dict from name to agent.
        settings: See `RouterSettings` and `NodeSettings`.
    """

    def __init__(
        self, name: str, arms: Sequence[Arm] | Mapping[str, Any], **settings: Unpack[Settings]
    ) -> None:
        GraphRouter.__init__(self, name, arms, settings)
        RunnableLambda.__init__(self, self.invoke, self.ainvoke, name=name)
        self._trials = Trials()

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        """Route one task. Outside a graph, `kwargs` are those of a graph's, such as `context`."""
        if position := Position.of(config):
            return run_now(self._serve(Sync(), position, input))
        return self._alone.invoke(input, config, **kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if position := Position.of(config):
            return await self._serve(Async(), position, input)
        return await self._alone.ainvoke(input, config, **kwargs)

    def stream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[Any]:
        """With `stream_mode=`, stream as a graph does. Without, yield the one state update."""
        if "stream_mode" in kwargs:
            yield from self._alone.stream(input, config, **kwargs)
        else:
            yield self.invoke(input, config, **kwargs)

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        if "stream_mode" in kwargs:
            async for chunk in self._alone.astream(input, config, **kwargs):
                yield chunk
        else:
            yield await self.ainvoke(input, config, **kwargs)

    # The plain versions gather the input and call `stream`.
    transform = Runnable.transform
    atransform = Runnable.atransform

    def as_graph(
        self,
        state_schema: type[Any] | None = None,
        context_schema: type[Any] | None = None,
        **compile_options: Any,
    ) -> CompiledStateGraph[Any, Any, Any, Any]:
        """A graph whose only node is this router, as `langgraph dev` needs.

        Args:
            state_schema: Default: `messages` and the decision's id.
            context_schema: As for `StateGraph`.
            compile_options: Passed to `compile`, such as `checkpointer`.
        """
        if state_schema is None:
            keys = {"__annotations__": {self._wiring.id_key: str}}
            state_schema = new_class(
                "RouterState", (MessagesState,), {"total": False}, lambda body: body.update(keys)
            )
        name = node_name(self.options.name)
        builder = StateGraph(state_schema, context_schema).add_node(name, self)
        return builder.add_edge(START, name).compile(**{"name": name, **compile_options})

    def flush(self, timeout: float | None = None) -> None:
        """Wait until trials and queued judging are done and all that is in the log is learned."""
        self._trials.join_threads(timeout)
        super().flush(timeout)

    async def aflush(self, timeout: float | None = None) -> None:
        await self._trials.join_tasks(timeout)
        await waiting(partial(self.flush, timeout))

    def close(self, timeout: float = 30) -> None:
        """Give trials, then judges, up to `timeout` seconds; release threads and connections."""
        self._trials.join_threads(timeout)
        super().close(timeout)

    async def aclose(self, timeout: float = 30) -> None:
        await self._trials.join_tasks(timeout)
        await waiting(partial(self.close, timeout))

    @cached_property
    def deps(self) -> list[Runnable[Any, Any]]:
        """Where LangGraph looks for a node's subgraph."""
        return [self._graph.compiled] if self._wiring.agents else []

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.options.name!r}, {list(self.options.names)})"

    __eq__ = object.__eq__
    __hash__ = object.__hash__  # type: ignore[assignment]  # RunnableLambda has none

    @property
    def _effects(self) -> Effects:
        """What a run of this router may do, as an arm of another."""
        return max((agent.effects for agent in self._wiring.agents.values()), default=Effects.NONE)

    @cached_property
    def _graph(self) -> PrivateGraph:
        return PrivateGraph(self.options.name, self._wiring.agents)

    def _call_site(
        self, text: str | None, eligible: Collection[str] | None
    ) -> tuple[str | None, str | None]:
        position = Position.ambient()
        if position is None:
            return None, None
        # Calls that run side by side in one node have no stable order, but their tasks differ.
        asked = derived_id(self.options.name, text, eligible and sorted(map(str, eligible)))
        return position.decision_id(asked), position.thread_id

    def _visit(self, mode: Mode, position: Position, state: Any) -> Visit:
        return Visit(self._wiring, self._turns, self._trials, mode, position, state)

    async def _serve(self, mode: Mode, position: Position, state: Any) -> Any:
        self._wiring.check_runnable()
        visit = self._visit(mode, position, state)
        try:
            if position.thread_id is None and self.options.draws == 1:
                await call_directly(visit)
            else:
                await self._graph.run(visit)
        finally:
            await visit.release()
        return await visit.finish()

    @cached_property
    def _alone(self) -> CompiledStateGraph[Any, Any, Any, Any]:
        async def node(mode: Mode, state: Any, config: RunnableConfig) -> Any:
            result = await mode.invoke(self, state, config, copy_context())
            return update_of(as_commands(result, repr(self)))

        return one_node_graph(node_name(self.options.name), node)
