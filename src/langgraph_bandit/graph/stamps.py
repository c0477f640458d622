"""The places where a decision's id reaches the caller: state, messages, stream and traces."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage

from langgraph_bandit.graph.state import as_list, as_messages
from langgraph_bandit.records import Decision

DECISION_KEY = "decision_id"
ARM_KEY = "bandit_arm"
PATH_KEY = "bandit_path"
"""In run metadata: for each router around the run, its decision's id and the arm."""
DECISION_EVENT = "bandit_decision"


def collect_ids(ids: Sequence[str] | str | None, new: Sequence[str] | str | None) -> list[str]:
    """A reducer that gathers decision ids, for a router in parallel branches or a loop.

    Example:
        `decision_id: Annotated[list[str], collect_ids]`
    """
    parts = ([part] if isinstance(part, str) else part or () for part in (ids, new))
    return list(dict.fromkeys(id for part in parts for id in part))


def decision_event(router: str, decision: Decision) -> dict[str, Any]:
    return {
        "type": DECISION_EVENT,
        "router": router,
        DECISION_KEY: decision.id,
        "arm": decision.arm,
        "arms": list(decision.arms),
        "probability": decision.propensity,
        "kind": decision.kind,
    }


def trace_metadata(
    router: str,
    decision_id: str,
    arm: str,
    probability: float,
    around: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The metadata of an arm's runs. `around` is that of the run which they are part of."""
    return {
        DECISION_KEY: decision_id,
        "bandit_router": router,
        ARM_KEY: arm,
        "bandit_probability": probability,
        PATH_KEY: {**(around or {}).get(PATH_KEY, {}), router: [decision_id, arm]},
    }


def stamped(
    update: Mapping[str, Any], before: Mapping[str, Any], stamp: Mapping[str, str]
) -> dict[str, Any]:
    """`update` with `stamp` in the `response_metadata` of its new AI messages and its last one."""
    written = as_list(update.get("messages") or [])
    history = as_list(before.get("messages") or [])
    # A graph that keeps plain dicts or strings under this key must get the same back.
    if not any(isinstance(message, dict | str) for message in history[-1:]):
        written = as_messages(written)
    if not (written and all(isinstance(message, BaseMessage) for message in written)):
        return dict(update)
    earlier = {getattr(message, "id", None) or id(message) for message in history}

    def marked(message: BaseMessage) -> BaseMessage:
        is_answer = isinstance(message, AIMessage) or message is written[-1]
        is_new = (message.id or id(message)) not in earlier
        if not (is_answer and is_new) or isinstance(message, RemoveMessage):
            return message
        metadata = {**message.response_metadata, **stamp}
        return message.model_copy(update={"response_metadata": metadata})

    return {**update, "messages": [marked(message) for message in written]}
