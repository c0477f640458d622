"""Decides what a sample can honestly say: a value with its interval, only bounds, or nothing."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from langgraph_bandit.estimators.anytime import anytime_bounds
from langgraph_bandit.estimators.sample import Sample
from langgraph_bandit.estimators.weighted import doubly_robust

Status: TypeAlias = Literal["ok", "not enough data", "not identifiable"]

ENOUGH_TASKS = 30
TOLERATED_MISSING = 0.01
"""Up to this share of missing rewards only widens an interval, by their worst case."""


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """A mean per task, as far as the log can tell it.

    Attributes:
        value: The best estimate, or `None` if the log cannot give one.
        low: The lower end of a 95% interval. With a `value` it is good for one look; without,
            it is `anytime_low`.
        high: The upper end.
        anytime_low: The lower end of a 95% interval that holds however often you look.
        anytime_high: Its upper end.
        status: `"ok"`, `"not enough data"` (more traffic will help) or `"not identifiable"`
            (it will not).
        reason: Why there is no value, or what the value assumes.
        tasks: How many tasks it is a mean over.
        effective_tasks: How many tasks, all run and rewarded, would say as much.
    """

    value: float | None = None
    low: float | None = None
    high: float | None = None
    anytime_low: float | None = None
    anytime_high: float | None = None
    status: Status
    reason: str = ""
    tasks: int = 0
    effective_tasks: float = 0.0


def estimate(sample: Sample, *, missing_at_random: bool = False) -> Estimate:
    """Estimate a target. With `missing_at_random`, the weights must already make up for gaps."""
    (low,), (high,) = (bound.tolist() for bound in anytime_bounds(sample))
    if not sample.tasks:
        return Estimate(status="not enough data", reason="No task can be used yet.")
    bounds = Estimate(
        low=low,
        high=high,
        anytime_low=low,
        anytime_high=high,
        status="not identifiable",
        tasks=sample.tasks,
        effective_tasks=sample.effective,
    )
    if sample.blind:
        return replace(
            bounds,
            reason=f"On {sample.blind:,} of {sample.tasks:,} tasks an arm that this needs had "
            "no chance of being run and rewarded.",
        )
    if sample.missing > TOLERATED_MISSING:
        return replace(
            bounds,
            reason=f"{sample.missing:.0%} of the rewards never came, and the log cannot say why.",
        )
    if sample.effective < ENOUGH_TASKS:
        return replace(
            bounds,
            status="not enough data",
            reason=f"The log is worth {int(sample.effective)} fully rewarded tasks here, "
            f"and {ENOUGH_TASKS} are needed.",
        )
    value, low, high = doubly_robust(sample)
    reason = "Assumes that rewards are missing at random." if missing_at_random else ""
    return replace(bounds, value=value, low=low, high=high, status="ok", reason=reason)
