"""What an arm of the middleware changes in an agent's model calls."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage

from langgraph_bandit.errors import InvalidSettings
from langgraph_bandit.graph.modes import Step
from langgraph_bandit.graph.wiring import check_function
from langgraph_bandit.settings import Arm

Change: TypeAlias = Callable[[ModelRequest[Any]], ModelRequest[Any]]
Handler: TypeAlias = Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]


@dataclass(frozen=True, kw_only=True)
class Variant:
    """A model, a system prompt or both. What is left out stays as the agent has it.

    Attributes:
        model: A chat model, or its `"provider:name"`.
        prompt: Replaces the agent's system prompt.
    """

    model: BaseChatModel | str | None = None
    prompt: SystemMessage | str | None = None


def as_model_call(arm: Arm) -> Arm:
    """An arm whose run is one model call, so that it is timed, metered and watched like any."""
    change = _change_of(arm)

    async def call(mode: object, given: tuple[ModelRequest[Any], Handler], config: object) -> Any:
        request, handler = given
        return await handler(change(request))

    def update(_: object, response: ModelResponse[Any]) -> dict[str, Any]:
        return {"messages": response.result, "response": response}

    return replace(arm, agent=Step(call), output=update, side_effects=False)


def _change_of(arm: Arm) -> Change:
    agent = arm.agent
    if isinstance(agent, str) or hasattr(type(agent), "bind_tools"):
        agent = Variant(model=agent)
    if isinstance(agent, Variant):
        overrides = _overrides(arm.name, agent)
        return lambda request: request.override(**overrides)
    if not callable(agent):
        raise InvalidSettings(
            f"In middleware, arm {arm.name!r} must be a chat model, a Variant or a function from "
            f"ModelRequest to ModelRequest, not a {type(agent).__name__}. To choose between "
            "whole agents, use Router."
        )
    check_function(f"Arm {arm.name!r}: agent", agent)
    change: Change = agent
    return change


def _overrides(name: str, variant: Variant) -> dict[str, Any]:
    model, prompt = variant.model, variant.prompt
    try:
        model = init_chat_model(model) if isinstance(model, str) else model
    except ValueError as error:
        raise InvalidSettings(
            f"Arm {name!r} names no model that LangChain can load. For a prompt, use "
            "Variant(prompt=...)."
        ) from error
    given = {
        "model": model,
        "system_message": SystemMessage(prompt) if isinstance(prompt, str) else prompt,
    }
    return {key: value for key, value in given.items() if value is not None}
