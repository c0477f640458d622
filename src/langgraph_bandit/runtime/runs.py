"""What callers report about an arm's run."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from langchain_core.messages import AIMessage, BaseMessage

from langgraph_bandit.errors import InvalidInput
from langgraph_bandit.events import Routed, Status
from langgraph_bandit.settings import check_number


class Run(NamedTuple):
    """One stretch of an arm's work. What is unknown is `None`."""

    arm: str
    status: Status
    cost: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    seconds: float | None = None
    model: str | None = None
    error: str | None = None


def reported_runs(
    routed: Routed,
    arm: str | None,
    cost: float | Mapping[str, float] | None,
    seconds: float,
    error: object,
) -> list[Run]:
    """The runs that one call of `finish` describes."""
    arms = routed.arms if arm is None else (arm,)
    costs = _cost_by_arm(routed, arms, cost)
    if strangers := [name for name in (*arms, *costs) if name not in routed.arms]:
        raise InvalidInput(f"{strangers} did not run in decision {routed.id}; {routed.arms} did.")
    failed = error is not None and error is not False
    return [
        Run(
            name,
            "failed" if failed else "answered",
            cost=costs.get(name),
            seconds=check_number("seconds", seconds, error=InvalidInput),
            error=_error_type(error) if failed else None,
        )
        for name in arms
    ]


def as_update(outputs: Any) -> Any:
    """Judges expect a state update, so a bare answer becomes its one message."""
    if isinstance(outputs, str):
        outputs = AIMessage(outputs)
    return {"messages": [outputs]} if isinstance(outputs, BaseMessage) else outputs


def _cost_by_arm(
    routed: Routed, arms: tuple[str, ...], cost: float | Mapping[str, float] | None
) -> dict[str, float]:
    if cost is None:
        return {}
    if isinstance(cost, Mapping):
        return {name: check_number("cost", usd, error=InvalidInput) for name, usd in cost.items()}
    total = check_number("cost", cost, error=InvalidInput)
    if len(arms) == 1:
        return {arms[0]: total}
    expected = routed.per_arm["cost"][[routed.setup.index[name] for name in arms]]
    weights = expected if expected.sum() > 0 else np.ones(len(arms))
    return dict(zip(arms, (total * weights / weights.sum()).tolist(), strict=True))


def _error_type(error: object) -> str:
    """Never the error's message, which may quote the task."""
    if isinstance(error, BaseException):
        return type(error).__name__
    return error.__name__ if isinstance(error, type) else "Error"
