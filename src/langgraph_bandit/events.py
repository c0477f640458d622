"""The facts that make up a router's log. All that a router knows follows from them."""

import hashlib
import secrets
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from statistics import fmean
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from langgraph_bandit.arrays import Floats
from langgraph_bandit.records import ArmExplanation, Decision, Kind
from langgraph_bandit.settings import Constraint, Payoff, Silence

Status: TypeAlias = Literal["answered", "failed", "paused", "cancelled", "resumed"]
Score: TypeAlias = tuple[float, ...]
"""A reward's dimensions. All but a subset member's score have exactly one."""

PRECEDENCE = ("human", "tests", "outcome", "judge", "silence")
"""Sources of rewards, best first. The router itself writes "silence" for `silence="success"`."""

WHOLE = ""
"""In place of an arm's name: the decision as a whole, not one member of a subset."""

KEEP = "keep"
"""The arm by which a cascade keeps the cheap answer."""

PER_ARM = np.dtype(
    [
        ("eligible", "?"),
        ("probability", "<f8"),  # of one draw by the router, audit included
        ("prediction", "<f4"),  # NaN if the policy makes none
        ("uncertainty", "<f4"),
        ("price", "<f4"),  # in units of reward
        ("cost", "<f8"),  # expected USD; NaN if unknown
        ("trial", "<f4"),  # the chance of running on the side if not drawn
    ]
)


class Setup(BaseModel):
    """The settings under which decisions were made, as far as a reader of the log needs them."""

    model_config = ConfigDict(frozen=True)

    router: str
    arms: tuple[str, ...]
    versions: tuple[str | None, ...]
    encoder: str
    policy: str
    draws: int
    constraints: tuple[Constraint, ...]
    payoff: Payoff
    reward_window: timedelta
    silence: Silence
    baseline: str | None
    """The baseline arm's name; "" for a rule, whose choice is logged with each decision."""

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.arms)}


class Routed(NamedTuple):
    """A decision, with all that was known when it was made."""

    id: str
    setup: Setup
    at: float
    step: int
    """How many tasks the router had routed before."""
    kind: Kind
    draws: tuple[str, ...]
    """The arms that were to run, in the order drawn and with repeats."""
    per_arm: NDArray[np.void]
    """One `PER_ARM` record for each of the setup's arms."""
    features: Floats | None = None
    audited: bool = False
    audit_rate: float = 0.0
    judge_rate: float = 1.0
    """The chance that any judge was asked; 1 for a router without judges."""
    judges: tuple[str, ...] = ()
    """The judges that were asked. None with a `judge_rate` below 1 means passed over."""
    on_trial: bool = False
    """Whether the arms with a `trial` chance ran on the side, as decisions of their own."""
    baseline: str | None = None
    proposed: str | None = None
    """In a shadow decision, the arm that the router drew and did not serve."""
    rollout: float = 1.0
    """The chance that the router, not the baseline, got this task."""
    parent_id: str | None = None
    within: str | None = None
    """The decision of an outer router whose arm made this one."""
    thread_id: str | None = None
    standalone: bool = False
    """Made by `choose`, so no other decision is nested in it or fails over from it."""
    pacing: Floats | None = None
    """The state of the budget and shares after this decision, from which a restart goes on."""

    @property
    def arms(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.draws))

    @property
    def is_draw(self) -> bool:
        """Whether the arms were sampled from the logged probabilities."""
        return self.kind in ("drawn", "failover", "escalation")

    @property
    def is_task(self) -> bool:
        """Whether this is a new task, and not a further run for an earlier decision's."""
        return self.kind not in ("failover", "escalation", "trial", "imported")

    def router_chances(self) -> Floats:
        """Each arm's chance of being among the router's draws."""
        once: Floats = self.per_arm["probability"]
        return once if len(self.draws) == 1 else 1 - (1 - once) ** len(self.draws)

    def chances(self) -> Floats:
        """Each arm's chance of running, given the decision's kind."""
        if self.is_draw:
            return self.router_chances()
        return np.array([float(name in self.draws) for name in self.setup.arms])

    def decision(self) -> Decision:
        probabilities = dict(zip(self.setup.arms, self.chances().tolist(), strict=True))
        return Decision(
            id=self.id,
            arm=self.draws[0],
            arms=self.arms,
            propensity=probabilities[self.draws[0]],
            probabilities=probabilities,
            audited=self.audited,
            kind=self.kind,
            parent_id=self.parent_id or self.within,
        )

    def explanation(self) -> dict[str, ArmExplanation]:
        def known(value: np.floating) -> float | None:
            return None if np.isnan(value) else float(value)

        return {
            name: ArmExplanation(
                eligible=bool(arm["eligible"]),
                prediction=known(arm["prediction"]),
                uncertainty=known(arm["uncertainty"]),
                cost=known(arm["cost"]),
                price=float(arm["price"]),
                probability=float(chance),
            )
            for name, arm, chance in zip(
                self.setup.arms, self.per_arm, self.router_chances(), strict=True
            )
        }


class Ran(NamedTuple):
    """One stretch of an arm's work on a decision. Costs add up over interrupts and retries."""

    decision_id: str
    arm: str
    part: str
    """Names the stretch. One that is reported twice counts once."""
    at: float
    status: Status
    cost: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    seconds: float | None = None
    model: str | None = None
    error: str | None = None
    """The error's type alone: its message could quote the task."""


class Rewarded(NamedTuple):
    """A reward, or with `score=None` the retraction of one."""

    decision_id: str
    arm: str
    """A subset's member, or `WHOLE`."""
    source: str
    name: str
    score: Score | None
    at: float


Event: TypeAlias = Routed | Ran | Rewarded


@dataclass(slots=True)
class Ratings:
    """The rewards of one decision, and the rules for which of them stand."""

    latest: dict[tuple[str, str, str], Score] = field(default_factory=dict)

    @classmethod
    def of(cls, rewards: Iterable[Rewarded]) -> "Ratings":
        ratings = cls()
        for reward in rewards:
            ratings.add(reward)
        return ratings

    def add(self, reward: Rewarded) -> None:
        key = (reward.arm, reward.source, reward.name)
        if reward.score is None:
            self.latest.pop(key, None)
        else:
            self.latest[key] = reward.score

    def standing(self, silence: bool = True) -> dict[str, Score]:
        """For `WHOLE` and each rated member: the best source's score, averaged over its names."""
        if len(self.latest) == 1:
            (((arm, source, _), score),) = self.latest.items()
            return {arm: score} if silence or source != "silence" else {}
        by_arm: dict[str, dict[str, list[Score]]] = {}
        for (arm, source, _), score in self.latest.items():
            if source != "silence":  # It is no reward beside a real one, even one for a member.
                by_arm.setdefault(arm, {}).setdefault(source, []).append(score)
        return {
            arm: _average(sources[min(sources, key=PRECEDENCE.index)])
            for arm, sources in by_arm.items()
        }


@dataclass(slots=True)
class Case:
    """A decision with all that decides what it teaches."""

    routed: Routed
    ratings: Ratings = field(default_factory=Ratings)
    failed: frozenset[str] = frozenset()

    def add(self, event: Ran | Rewarded) -> None:
        if isinstance(event, Rewarded):
            self.ratings.add(event)
        elif event.status == "failed":
            self.failed |= {event.arm}


def _average(scores: list[Score]) -> Score:
    return scores[0] if len(scores) == 1 else tuple(align(sorted(scores)).mean(axis=0).tolist())


def align(scores: Iterable[Score]) -> Floats:
    """Stack scores as rows. Where their dimensions differ, each counts by its mean."""
    rows = list(scores)
    if len({len(row) for row in rows}) > 1:
        rows = [(fmean(row),) for row in rows]
    return np.array(rows)


def overall(standing: Mapping[str, Score]) -> float | None:
    """A decision's one reward: its own, or else the sum-max of its members' scores."""
    if WHOLE in standing:
        return standing[WHOLE][0]
    return float(align(standing.values()).max(axis=0).mean()) if standing else None


def new_id() -> str:
    """Ids that start with the time land together in the log's index, however large it is."""
    return f"{time.time_ns() // 1_000_000:012x}{secrets.token_hex(10)}"


def derived_id(*parts: object) -> str:
    """The same id for the same parts, so that a step that is repeated finds its decision."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
