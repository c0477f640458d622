"""Turns the full state that a compiled graph returns into an update with only its changes.

A reducer cannot be inverted in general. So likely updates are tried on the graph's own channel,
and the first that reproduces its result is taken.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from numbers import Number
from typing import Any, TypedDict

from langchain_core.messages import BaseMessage, RemoveMessage
from langgraph.channels import BaseChannel, BinaryOperatorAggregate, LastValue, UntrackedValue
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Overwrite

from langgraph_bandit.graph.state import as_messages, copied

Channel = BaseChannel[Any, Any, Any]


class Received(TypedDict):
    """Enough of a graph's input to tell its changes from edits made while it was paused."""

    values: dict[str, Any]
    message_ids: dict[str, list[str | None]]


class Changes:
    def __init__(self, graph: CompiledStateGraph[Any, Any, Any, Any]) -> None:
        accepted = graph.builder.schemas[graph.builder.input_schema]
        self._channels = {
            key: channel for key, channel in accepted.items() if isinstance(channel, BaseChannel)
        }

    def between(self, before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
        update = {}
        for key, value in after.items():
            if key not in before or key not in self._channels:
                update[key] = value
            elif not _same(before[key], value):
                update[key] = _update(self._channels[key], before[key], value)
        return update

    def remember(self, fields: Mapping[str, Any]) -> Received:
        received = Received(values={}, message_ids={})
        for key, channel in self._channels.items():
            if key not in fields or isinstance(channel, UntrackedValue):
                continue
            if _are_messages(value := fields[key]) and all(message.id for message in value):
                received["message_ids"][key] = [message.id for message in value]
            else:
                received["values"][key] = value
        return received

    @staticmethod
    def recall(received: Received, fields: Mapping[str, Any]) -> dict[str, Any]:
        before = {**fields, **received["values"]}
        for key, ids in received["message_ids"].items():
            known = set(ids)
            before[key] = [each for each in as_messages(fields.get(key, [])) if each.id in known]
        return before


def _update(channel: Channel, before: Any, after: Any) -> Any:
    if isinstance(channel, LastValue):
        return after
    if _are_messages(after):
        return _message_update(channel, _with_ids(as_messages(before), after), after)
    for candidate in (*_differences(before, after), after):
        if _reproduces(channel, before, candidate, after):
            return candidate
    return Overwrite(after) if isinstance(channel, BinaryOperatorAggregate) else after


def _differences(before: Any, after: Any) -> Iterator[Any]:
    """What may have been added to `before`."""
    with suppress(TypeError, ValueError):  # values that cannot be subtracted or compared
        if isinstance(after, Number | set | frozenset) and not isinstance(after, bool):
            yield after - before
        elif isinstance(after, list | tuple | str):
            yield after[len(before) :]
            yield after[: len(after) - len(before)]
            yield type(after)(item for item in after if item not in before)
        elif isinstance(after, dict) and isinstance(before, dict):
            changed = {k: v for k, v in after.items() if k not in before or not _same(before[k], v)}
            yield changed
            yield {
                key: next(_differences(before[key], value), value) if key in before else value
                for key, value in changed.items()
            }


def _message_update(
    channel: Channel, before: list[BaseMessage], after: list[BaseMessage]
) -> list[BaseMessage]:
    if after[: len(before)] == before:
        return after[len(before) :]
    earlier = {message.id: message for message in before}
    written = [message for message in after if earlier.get(message.id) != message]
    kept = {message.id for message in after}
    removed = [RemoveMessage(id=id) for id in earlier if id and id not in kept]
    if not removed or _reproduces(channel, before, written, after):
        return written
    if _reproduces(channel, before, [*removed, *written], after):
        return [*removed, *written]
    # New messages stand before kept ones, as a summary does. Only a rewrite keeps that order.
    return [RemoveMessage(id=REMOVE_ALL_MESSAGES), *after]


def _with_ids(before: list[BaseMessage], after: list[BaseMessage]) -> list[BaseMessage]:
    """Messages in a `Send` may lack ids, which the graph then gives them."""
    if all(message.id for message in before):
        return before
    rest = iter(after)
    found = (
        message if message.id else next((m for m in rest if _alike(m, message)), None)
        for message in before
    )
    return [message for message in found if message]


def _alike(one: BaseMessage, other: BaseMessage) -> bool:
    return one.type == other.type and one.content == other.content


def _are_messages(value: Any) -> bool:
    return bool(isinstance(value, list) and value and isinstance(value[-1], BaseMessage)) and all(
        isinstance(item, BaseMessage) for item in value
    )


def _reproduces(channel: Channel, before: Any, update: Any, after: Any) -> bool:
    try:
        trial = channel.from_checkpoint(copied(before))
        trial.update([copied(update)])
        result = trial.get()
    except Exception:  # the user's reducer refuses this kind of update
        return False
    if isinstance(result, float) and isinstance(after, float):
        return math.isclose(result, after)
    return _same(result, after)


def _same(one: Any, other: Any) -> bool:
    try:
        return one is other or bool(one == other)
    except (TypeError, ValueError):  # arrays compare element by element
        return False
