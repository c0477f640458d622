"""What a replay found."""

import os
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from langgraph_bandit.arrays import Floats
from langgraph_bandit.replay.simulation import Combine
from langgraph_bandit.settings import Constraint, Payoff

CURVE_POINTS = 100


@dataclass(frozen=True)
class Interval:
    """A mean over seeds with its 95% interval, which one seed does not give."""

    mean: float
    low: float | None
    high: float | None

    @classmethod
    def of(cls, values: ArrayLike) -> "Interval":
        runs = np.asarray(values, dtype=float)
        mean = float(runs.mean())
        if len(runs) < 2:
            return cls(mean, None, None)
        margin = float(stdtrit(len(runs) - 1, 0.975) * runs.std(ddof=1) / np.sqrt(len(runs)))
        return cls(mean, mean - margin, mean + margin)

    @classmethod
    def if_known(cls, values: Floats) -> "Interval | None":
        return None if np.isnan(values).any() else cls.of(values)


@dataclass(frozen=True)
class Performance:
    """How one way of routing did.

    Attributes:
        score: The mean score of a task.
        cost: The mean USD of a task; `None` if the table lacks a cost that it needs.
        payoff: The mean score less the price of money and time.
        regret: The payoff lost over the horizon against the best fixed choice in hindsight.
            It is negative for a router that beats every single arm.
        refused: The share of tasks that a `Cap` refused.
        shares: The share of tasks that each arm ran on.
        curve: The cumulative regret after each of the replay's `steps`.
    """

    score: Interval
    cost: Interval | None
    payoff: Interval
    regret: Interval
    refused: float
    shares: dict[str, float]
    curve: tuple[Interval, ...] = field(repr=False)


@dataclass(frozen=True)
class ArmSummary:
    """An arm's description, and its mean score and USD over all tasks."""

    description: str
    score: float
    cost: float | None


@dataclass(frozen=True)
class Mix:
    """Fixed shares of traffic, and their expected score and USD a task."""

    score: float
    cost: float | None
    payoff: float
    shares: dict[str, float]


@dataclass(frozen=True)
class FrontierPoint:
    """The router under one budget, and the score of the best fixed mix that meets it."""

    budget: float
    score: Interval
    cost: Interval
    best_mix: float | None


@dataclass(frozen=True)
class Replay:
    """A replay's settings and results.

    Attributes:
        horizon: How many tasks each run routed.
        steps: The numbers of tasks at which the regret curves are given.
        router: The engine, with the given settings.
        round_robin: The arms in turn.
        best_fixed: `best_arms` on every task. It ignores the constraints.
        best_arms: The best arm in hindsight; with several draws, the best set found.
        oracle: The best single arm for each task, luck included.
        best_mix: The best fixed shares that meet the budget and shares, if there are any.
        frontier: The router under each of a range of budgets, if that was asked for.
    """

    table: str
    arms: dict[str, ArmSummary]
    horizon: int
    seeds: int
    delay: int
    policy: str
    encoder: str
    audit_rate: float | None
    payoff: Payoff
    constraints: tuple[Constraint, ...]
    draws: int
    combine: Combine
    steps: tuple[int, ...] = field(repr=False)
    router: Performance
    round_robin: Performance
    best_fixed: Performance
    best_arms: tuple[str, ...]
    oracle: Performance
    best_mix: Mix | None
    frontier: tuple[FrontierPoint, ...]

    def as_dict(self) -> dict[str, Any]:
        """Everything as JSON types. A period is in seconds."""
        from pydantic import TypeAdapter

        adapter: TypeAdapter[Any] = TypeAdapter(Any, config={"ser_json_timedelta": "float"})
        constraints = [{"type": type(c).__name__, **asdict(c)} for c in self.constraints]
        return dict(adapter.dump_python({**asdict(self), "constraints": constraints}, mode="json"))

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw the cumulative regret, and the frontier if there is one, to a PNG, SVG or PDF."""
        from langgraph_bandit.replay.image import save_image

        save_image(self, path)
