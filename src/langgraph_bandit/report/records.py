"""The parts of a report. What is unknown is `None`, never 0."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

from langgraph_bandit.estimators import Estimate

Advice: TypeAlias = Literal["keep", "drop", "saves cost", "undecided"]
Problem: TypeAlias = Literal[
    "drift",
    "errors",
    "no feedback",
    "one-sided feedback",
    "missing feedback",
    "failing judge",
    "judge disagrees",
    "judge is an arm",
    "constraint",
]


@dataclass(frozen=True, kw_only=True)
class ArmReport(Estimate):
    """One arm. As an `Estimate`, its worth on all tasks for which its version was eligible.

    Attributes:
        name: The arm's name.
        version: The version that the estimate is for.
        active: Whether the router still has the arm.
        decisions: How many decisions served it, follow-ups and failovers included.
        rewarded: How many of those have a reward.
        errors: How many of those raised.
        naive: Its mean reward on the traffic that it got. It flatters an arm that gets easy tasks.
        cost: Its mean measured USD a run.
        seconds: Its mean time a run.
        edge_low: How much better it did on its own tasks than the router's next choice would
            have: the lower end of a 95% interval that holds however often you look.
        edge_high: The upper end.
        advice: `"keep"` once the edge is surely positive. Otherwise `"saves cost"` if it is
            cheaper than what would replace it, and else `"drop"` once the edge is surely negative.
    """

    name: str
    version: str | None
    active: bool
    decisions: int
    rewarded: int
    errors: int
    naive: float | None
    cost: float | None
    seconds: float | None
    edge_low: float | None
    edge_high: float | None
    advice: Advice


@dataclass(frozen=True)
class Result:
    """Reward and USD a task, or differences in them. `cost` is `None` if no price is known."""

    quality: Estimate
    cost: Estimate | None


@dataclass(frozen=True)
class Gain(Result):
    """The router minus a rival, so a negative `cost` is a saving.

    Attributes:
        rival: The arm's name, or `None` for a baseline that is a rule.
    """

    rival: str | None


@dataclass(frozen=True, kw_only=True)
class Rollout:
    """The tasks that were shared between the router and the baseline, or served in shadow mode.

    Attributes:
        share: The router's latest share of them.
        agreement: How often the router would pick the baseline's arm.
        router_tasks: How many the router served.
        baseline_tasks: How many the baseline served.
        router: The router's side.
        baseline: The baseline's side.
        gain: The router minus the baseline. Tasks on which they agree add no noise to it.
    """

    share: float
    agreement: float
    router_tasks: int
    baseline_tasks: int
    router: Result
    baseline: Result
    gain: Gain


@dataclass(frozen=True, kw_only=True)
class Audit:
    """The traffic that was routed at random.

    Attributes:
        rate: The latest audit rate.
        tasks: How many tasks were audited.
        effect: What it changed in the mean over all tasks; `None` for subsets.
        tasks_per_day: The log's pace of true draws; `None` until it has one.
        rewarded_share: The share of them that end up with a reward that an estimate can use.
    """

    rate: float
    tasks: int
    effect: Result | None
    tasks_per_day: float | None
    rewarded_share: float


@dataclass(frozen=True, kw_only=True)
class AuditPlan:
    """What an interval of a given width needs, for an arm that the router avoids.

    Attributes:
        tasks: The tasks expected by the date.
        audit_rate: The rate that would do, or `None` if not even 1 would.
        width_now: The width that the current rate gives on those tasks.
        reward_lost: The mean reward a task that this rate would cost, if the log can tell.
    """

    tasks: int
    audit_rate: float | None
    width_now: float
    reward_lost: float | None

    def __str__(self) -> str:
        now = f"On {self.tasks:,} tasks, the current rate gives a width of {self.width_now:.2f}."
        if self.audit_rate is None:
            return f"{now} No rate gives yours: allow more time, or use shadow mode."
        lost = "" if self.reward_lost is None else f", at {self.reward_lost:.4f} reward a task"
        return f"{now} Yours needs audit_rate={self.audit_rate:.2g}{lost}."


@dataclass(frozen=True, kw_only=True)
class Spend:
    """Measured USD.

    Attributes:
        arms: On answers, failed runs and forgotten decisions included.
        trials: On arms run on the side.
        judges: On judges.
        per_task: On answers and trials, per task.
        unpriced_runs: Runs whose cost is unknown, and so in none of these.
    """

    arms: float | None
    trials: float | None
    judges: float | None
    per_task: float | None
    unpriced_runs: int


@dataclass(frozen=True)
class Finding:
    """Something that looks wrong: its kind, the arm or judge concerned, and what to do."""

    problem: Problem
    subject: str | None
    message: str


@dataclass(frozen=True, kw_only=True)
class Period:
    """One stretch of the log.

    Attributes:
        until: The time of its last decision.
        decisions: How many decisions were served up to then.
        shares: The share of its decisions that each arm ran in.
        reward: Their mean reward.
        cost: The measured USD a task.
        bounds: Each arm's anytime interval, from all decisions up to `until`.
    """

    until: datetime
    decisions: int
    shares: Mapping[str, float]
    reward: float | None
    cost: float | None
    bounds: Mapping[str, tuple[float, float]]
