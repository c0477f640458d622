"""One way to call each kind of arm: what it is given, and what its result means for the state."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.output_parsers import BaseOutputParser
from langchain_core.prompts import BasePromptTemplate
from langchain_core.runnables import (
    Runnable,
    RunnableConfig,
    RunnableLambda,
    RunnableSequence,
    RunnableWithFallbacks,
)
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.configurable import DynamicRunnable
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command
from pydantic import BaseModel

from langgraph_bandit.errors import InvalidInput, InvalidSettings
from langgraph_bandit.graph.changes import Changes
from langgraph_bandit.graph.modes import AnyRunnable
from langgraph_bandit.graph.state import copied, fields_of, messages_of, own_copy
from langgraph_bandit.settings import Arm

Commands = list[Command[Any]]
"""An arm's answer. Nearly always one command, and each one's `update` is a dict."""


class Effects(IntEnum):
    """What a run may have done to the world."""

    NONE = 0
    THROUGH_TOOLS = 1
    UNKNOWN = 2


class Job(NamedTuple):
    """What an arm is to work on."""

    state: Any
    before: Mapping[str, Any]
    """The state by key, as the arm first received it."""
    text: Callable[[], str | None]
    on_the_side: bool
    """Other arms work on the same state, and this one's answer may be dropped."""
    channels: Mapping[str, object] = {}
    """Those of the graph that gets the update."""


class Agent:
    """An `Arm` that has an agent, ready to be run."""

    def __init__(self, arm: Arm) -> None:
        agent = arm.agent
        if isinstance(agent, StateGraph):
            raise InvalidSettings(f"The graph of arm {arm.name!r} needs `.compile()`.")
        if not (isinstance(agent, Runnable) or callable(agent)):
            raise InvalidSettings(
                f"The agent of arm {arm.name!r} must be a compiled graph, a Runnable, a chat "
                f"model or a function, not {agent!r:.60}."
            )
        self.arm = arm
        self.runnable = agent if isinstance(agent, Runnable) else node_function(agent, arm.name)
        steps = list(_steps(self.runnable))
        self._first = steps[0]
        is_graph = len(steps) == 1 and isinstance(self._first, CompiledStateGraph)
        self.changes = Changes(self._first) if is_graph else None
        self.effects = _effects(arm, self.runnable)
        self.needs_messages = isinstance(steps[-1], BaseChatModel) and not arm.output
        """Whether its answer can go nowhere but to the state's `messages`."""

    def input(self, job: Job) -> Any:
        """What the agent is called with."""
        state = job.state
        if _is_chat_model(self._first):
            return messages_of(state) or job.text() or ""
        if self.changes or isinstance(self._first, BasePromptTemplate):
            return copied(dict(fields_of(state)))
        return own_copy(state) if job.on_the_side else state

    def answer(self, job: Job, result: Any) -> Commands:
        """The state update that the agent's result stands for."""
        if self.arm.output:
            result = self.arm.output(job.state, result)
        elif self.changes and isinstance(result, Mapping):
            result = self.changes.between(job.before, result, job.channels)
        elif isinstance(result, str) and "messages" in job.before:
            result = AIMessage(result)
        return as_commands(result, f"Arm {self.arm.name!r}")


def node_function(fn: Callable[..., Any], name: str) -> AnyRunnable:
    """Call `fn` as LangGraph calls a node: with the `config`, `runtime`, ... that it asks for."""
    spec = StateGraph[Any, Any, Any, Any](_Unannotated).add_node("function", fn).nodes["function"]
    node: Any = spec.runnable
    schema: Any = spec.input_schema
    is_class = issubclass(schema, BaseModel) or dataclasses.is_dataclass(schema)

    def typed(state: Any) -> Any:
        if not is_class or isinstance(state, schema):
            return state
        keys = inspect.signature(schema).parameters
        return schema(**{key: value for key, value in fields_of(state).items() if key in keys})

    def call(state: Any, config: RunnableConfig) -> Any:
        return node.invoke(typed(state), config)

    async def acall(state: Any, config: RunnableConfig) -> Any:
        return await node.ainvoke(typed(state), config)

    is_async = any(map(inspect.iscoroutinefunction, (fn, type(fn).__call__)))
    runnable: RunnableLambda[Any, Any]
    runnable = RunnableLambda(acall, name=name) if is_async else RunnableLambda(call, acall, name)
    runnable.deps = [node]  # so that LangGraph finds a graph that the function calls
    return runnable


def as_commands(result: Any, who: str) -> Commands:
    if isinstance(result, list | tuple) and any(isinstance(item, Command) for item in result):
        return [command for item in result for command in as_commands(item, who)]
    if isinstance(result, Command):
        update = dict(result.update) if isinstance(result.update, list | tuple) else result.update
        return [replace(result, update=_as_update(update, who))]
    return [Command(update=_as_update(result, who))]


def update_of(commands: Commands) -> dict[str, Any]:
    return {key: value for command in commands for key, value in (command.update or {}).items()}


class _Unannotated(dict[str, Any]):
    """The schema of a function that names none."""


def _as_update(result: Any, who: str) -> dict[str, Any]:
    if result is None:
        return {}
    if isinstance(result, BaseMessage):
        return {"messages": [result]}
    if isinstance(result, BaseModel):
        return {k: v for k, v in result if v is not None or k in result.model_fields_set}
    if isinstance(result, Mapping) or dataclasses.is_dataclass(result):
        return dict(fields_of(result))
    raise InvalidInput(
        f"{who} returned a {type(result).__name__}, which is no state update. Return a dict, a "
        "message or a Command, or give the Arm an output= that makes one."
    )


def _steps(runnable: Any) -> Iterator[Any]:
    """What really runs, in order, without the wrappers around it."""
    if isinstance(runnable, RunnableBindingBase):
        yield from _steps(runnable.bound)
    elif isinstance(runnable, DynamicRunnable):
        yield from _steps(runnable.default)
    elif isinstance(runnable, RunnableWithFallbacks):
        for each in runnable.runnables:
            yield from _steps(each)
    elif isinstance(runnable, RunnableSequence):
        for each in runnable.steps:
            yield from _steps(each)
    else:
        yield runnable


def _is_chat_model(step: Any) -> bool:
    # `init_chat_model` returns a proxy, of no public type, for a configurable model.
    return isinstance(step, BaseChatModel) or hasattr(type(step), "with_structured_output")


def _effects(arm: Arm, runnable: AnyRunnable) -> Effects:
    if arm.side_effects is not None:
        return Effects.UNKNOWN if arm.side_effects else Effects.NONE
    return max(map(_effects_of_step, _steps(runnable)))


def _effects_of_step(step: Any) -> Effects:
    if _is_chat_model(step) or isinstance(step, BasePromptTemplate | BaseOutputParser):
        return Effects.NONE
    if isinstance(step, CompiledStateGraph):
        if (step.config or {}).get("metadata", {}).get(
            "ls_integration"
        ) != "langchain_create_agent":
            return Effects.UNKNOWN
        return Effects.THROUGH_TOOLS if "tools" in step.nodes else Effects.NONE
    nested = getattr(step, "_effects", None)  # another router
    return nested if isinstance(nested, Effects) else Effects.UNKNOWN
