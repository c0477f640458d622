"""A task and its answer as JSON, so that reading a job never runs code from the store."""

import dataclasses
import json
from collections import deque
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

import numpy as np
from langchain_core.messages import BaseMessage, convert_to_messages, messages_from_dict
from langgraph.types import Overwrite
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

_MESSAGE = "__bandit_message__"
_SCALARS = (date, time, timedelta, Decimal, UUID, PurePath, bytes)


def pack(inputs: Any, outputs: Any) -> bytes:
    """Serialise what a judge will see. A value with no JSON form becomes `"<its type>"`."""
    return f"[{_dump_state(inputs)},{_dump_state(outputs)}]".encode()


def unpack(payload: bytes) -> tuple[Any, Any]:
    """A fresh copy of the inputs and outputs, with `messages` as LangChain messages."""
    inputs, outputs = json.loads(payload, object_hook=_revive)
    return _with_messages(inputs), _with_messages(outputs)


def _dump_state(state: Any) -> str:
    try:
        return _dump(state)
    except Exception:
        # One value is circular, or changes or raises while it is read. The rest is still good.
        fields = state if isinstance(state, dict) else _plain(state)
        if not isinstance(fields, dict):
            return _dump(_placeholder(state))
        pairs = (f"{_dump(str(key))}:{_dump_value(value)}" for key, value in list(fields.items()))
        return "{" + ",".join(pairs) + "}"


def _dump_value(value: Any) -> str:
    try:
        return _dump(value)
    except Exception:
        return _dump(_placeholder(value))


def _placeholder(value: object) -> str:
    # Not its repr, which can be slow and can show a client's key.
    return f"<{type(value).__name__}>"


def _plain(value: Any) -> Any:
    if isinstance(value, BaseMessage):
        return {_MESSAGE: {"type": value.type, "data": dict(value)}}
    if isinstance(value, Overwrite | Enum):
        return value.value
    if isinstance(value, BaseModel | Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, set | frozenset | deque):
        return list(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, _SCALARS):
        return to_jsonable_python(value, bytes_mode="base64")
    return _placeholder(value)


_dump = json.JSONEncoder(default=_plain, skipkeys=True, separators=(",", ":")).encode


def _revive(value: dict[str, Any]) -> Any:
    return messages_from_dict([value[_MESSAGE]])[0] if _MESSAGE in value else value


def _with_messages(state: Any) -> Any:
    """Read `messages` as `add_messages` does: one or many; objects, pairs, dicts or strings."""
    if not isinstance(state, dict) or state.get("messages") is None:
        return state
    messages = state["messages"]
    try:
        state["messages"] = convert_to_messages(
            messages if isinstance(messages, list) else [messages]
        )
    except (ValueError, NotImplementedError):
        state["messages"] = messages  # the key holds something else in this graph
    return state
