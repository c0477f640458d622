"""Reads a graph's state, whatever its schema: a dict, a pydantic model or a dataclass."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages
from pydantic import BaseModel

TEXT_KEYS = ("task", "question", "query", "request", "prompt", "input", "text")


def fields_of(state: Any) -> Mapping[str, Any]:
    """The state by key. Bare text or messages, as in a standalone call, count as `messages`."""
    if isinstance(state, Mapping):
        return state
    if isinstance(state, str | BaseMessage | list):
        return {"messages": as_messages(state)}
    if isinstance(state, BaseModel):
        return dict(state)
    if dataclasses.is_dataclass(state):
        return {field.name: getattr(state, field.name) for field in dataclasses.fields(state)}
    return {}


def as_list(value: Any) -> list[Any]:
    """One or many, as LangGraph's message reducer reads them: a tuple is one message."""
    return value if isinstance(value, list) else [value]


def as_messages(value: Any) -> list[BaseMessage]:
    """`value` as message objects, or none if it holds something else."""
    try:
        return convert_to_messages(as_list(value))
    except (ValueError, NotImplementedError):
        return []


def messages_of(state: Any) -> list[BaseMessage]:
    return as_messages(fields_of(state).get("messages") or [])


def last_request(messages: list[BaseMessage]) -> BaseMessage | None:
    return next((each for each in reversed(messages) if isinstance(each, HumanMessage)), None)


def task_text(state: Any, ignore: str | None = None) -> str:
    """The user's last message, or else a key of `TEXT_KEYS`, or else all the state's strings."""
    messages = messages_of(state)
    if request := last_request(messages):
        return str(request.text)
    fields = fields_of(state)
    texts = {key: text for key, text in fields.items() if isinstance(text, str) and key != ignore}
    if named := next((texts[key] for key in TEXT_KEYS if texts.get(key)), None):
        return named
    return str(messages[-1].text) if messages else "\n".join(filter(None, texts.values()))


def copied(value: Any) -> Any:
    """A copy of the plain containers in `value`. Whatever else they hold is shared."""
    kind = type(value)
    if kind is dict:
        return {key: copied(item) for key, item in value.items()}
    if kind is list:
        return [copied(item) for item in value]
    return value.copy() if kind is set else value


def own_copy(state: Any) -> Any:
    """A state of the same type that one arm can change in place without another seeing it."""
    if isinstance(state, BaseMessage):
        return state
    if isinstance(state, BaseModel):
        return state.model_copy(update=copied(dict(state)))
    if dataclasses.is_dataclass(state) and not isinstance(state, type):
        given = (field.name for field in dataclasses.fields(state) if field.init)
        return dataclasses.replace(state, **{key: copied(getattr(state, key)) for key in given})
    return copied(state)
