"""Turns the full state that a compiled graph returns into an update with only its changes.

A reducer cannot be inverted in general. So likely updates are tried on a copy of the channel,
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

    def between(
        self, before: Mapping[str, Any], after: Mapping[str, Any], outer: Mapping[str, object]
    ) -> dict[str, Any]:
        """`outer` has the channels of the graph that is updated, as far as they are known."""
        update = {}
        for key, value in after.items():
            if key not in before or key not in self._channels:
                update[key] = value
            elif not _same(before[key], value):
                update[key] = _update(self._channels[key], outer.get(key), before[key], value)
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


def _update(own: Channel, outer: object, before: Any, after: Any) -> Any:
    channel = outer if isinstance(outer, BaseChannel) else own
    if isinstance(channel, LastValue):
        return after
    if isinstance(own, LastValue):
        # The arm wrote either a whole list or only what the outer reducer is to add.
        extends = isinstance(after, list) and isinstance(before, list)
        return after[len(before) :] if extends and _same(after[: len(before)], before) else after
    if _are_messages(after) or (_same(after, []) and _are_messages(before)):
        before = _with_ids(as_messages(before), after)
        if after[: len(before)] == before:
            return after[len(before) :]
        earlier = {message.id: message for message in before}
        written = [message for message in after if earlier.get(message.id) != message]
        kept = {message.id for message in after}
        removed = [RemoveMessage(id=id) for id in earlier if id and id not in kept]
        if not removed:
            return written
        # Only a rewrite can put new messages before kept ones, as a summary needs.
        candidates = [written, removed + written, [RemoveMessage(id=REMOVE_ALL_MESSAGES), *after]]
    else:
        candidates = [*_differences(before, after), after]
    for candidate in candidates:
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
