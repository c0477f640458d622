"""What the router and the log hand to their callers."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

Kind: TypeAlias = Literal[
    "drawn", "sticky", "failover", "escalation", "shadow", "trial", "imported", "forgotten"
]
Source: TypeAlias = Literal["human", "tests", "outcome", "judge"]


@dataclass(frozen=True)
class Decision:
    """The router's choice for one task.

    Attributes:
        id: Names this decision in `reward` and `finish`.
        arm: The arm to run; in a subset, the first one drawn.
        arms: All distinct arms to run.
        propensity: The chance that `arm` had of running.
        probabilities: Each arm's chance of running, by name.
        audited: Whether the task fell in the share that is routed uniformly.
        kind: `"drawn"` for a true draw. Otherwise why the arm ran: `"sticky"` (a follow-up),
            `"failover"`, `"escalation"` (in a cascade), `"shadow"` (the baseline was served),
            `"trial"` (run on the side to be judged), `"imported"` (a warm start) or
            `"forgotten"` (only its spend is left).
        parent_id: The decision that this one follows from, or is nested in.
    """

    id: str
    arm: str
    arms: tuple[str, ...]
    propensity: float
    probabilities: Mapping[str, float]
    audited: bool
    kind: Kind
    parent_id: str | None


@dataclass(frozen=True)
class LoggedDecision(Decision):
    """A decision with what became of it. What is unknown is `None`, never 0.

    Attributes:
        at: When it was made.
        thread_id: The conversation that it belongs to.
        reward: The reward that stands.
        cost: USD spent on all its runs.
        input_tokens: Tokens sent to models.
        output_tokens: Tokens received from models.
        seconds: Time spent in the arm, without the time paused at an interrupt.
        error: The type of the error that its last run raised.
    """

    at: datetime
    thread_id: str | None
    reward: float | None
    cost: float | None
    input_tokens: int | None
    output_tokens: int | None
    seconds: float | None
    error: str | None


@dataclass(frozen=True)
class ArmExplanation:
    """How one arm looked when a decision was made.

    Attributes:
        eligible: Whether it could be chosen.
        prediction: The reward that the policy expected, if it predicts rewards.
        uncertainty: The standard deviation of that prediction.
        cost: The USD that it was expected to cost.
        price: What the payoff, the constraints and its errors took off its prediction.
        probability: Its chance of being chosen by the router.
    """

    eligible: bool
    prediction: float | None
    uncertainty: float | None
    cost: float | None
    price: float
    probability: float


@dataclass(frozen=True)
class RouterStatus:
    """How one worker's router is doing right now, for a health check.

    Attributes:
        store_ok: Whether the store answered the last time that it was asked.
        backlog: Writes that wait in memory for the store.
        dropped: Writes that were lost because the backlog was full.
        broken: The arms whose circuit breaker is open.
        infeasible: The constraints that cannot be met.
    """

    store_ok: bool
    backlog: int
    dropped: int
    broken: tuple[str, ...]
    infeasible: tuple[str, ...]
