"""Real ReAct agents around a stub model."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.tools import tool as as_tool
from langgraph.graph.state import CompiledStateGraph

from langgraph_bandit.testing.models import Reply, StubChatModel, tool_call


def stub_agent(
    answer: Reply | Callable[[list[BaseMessage]], Reply] = "Done.",
    *,
    tools: Sequence[BaseTool | Callable[..., Any]] = (),
    model_name: str = "stub",
    delay: float = 0.0,
    usage: tuple[int, int] | None = None,
    **options: Any,
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """A `create_agent` graph that calls each of its tools once a turn, in order, then answers.

    It keeps no state of its own, so it can serve many threads and resume in another process.

    Args:
        answer: The final reply, or a function from the messages to it.
        tools: Each gets the user's last message for every argument that it requires.
        model_name: As for `StubChatModel`, like `delay` and `usage`.
        options: Passed to `create_agent`: `name`, `middleware`, `checkpointer` and so on.
    """
    from langchain.agents import create_agent

    toolbox = [tool if isinstance(tool, BaseTool) else as_tool(tool) for tool in tools]
    required = [
        [name for name, schema in tool.args.items() if "default" not in schema] for tool in toolbox
    ]

    def react(messages: list[BaseMessage]) -> Reply:
        request, called = "", 0
        for message in reversed(messages):
            if isinstance(message, HumanMessage):
                request = message.text
                break
            called += isinstance(message, ToolMessage)
        if called < len(toolbox):
            return tool_call(toolbox[called].name, **dict.fromkeys(required[called], request))
        return answer(messages) if callable(answer) else answer

    model = StubChatModel(react, model_name=model_name, delay=delay, usage=usage)
    return create_agent(model, toolbox, **options)
