"""The settings of one router, checked as a whole."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from numbers import Integral
from typing import Any, get_args

from langgraph_bandit.constraints import check_constraints
from langgraph_bandit.errors import InvalidSettings
from langgraph_bandit.events import Setup
from langgraph_bandit.policies import check_policy_setting
from langgraph_bandit.policies.base import Policy
from langgraph_bandit.settings import (
    Arm,
    Constraint,
    Payoff,
    Quota,
    Silence,
    check_name,
    check_number,
    check_period,
)

MAX_ARMS = 500
MAX_DRAWS = 32


@dataclass(frozen=True)
class Options:
    """What the engine needs to know of a router. `Router` documents each setting."""

    name: str
    arms: Sequence[Arm]
    _: KW_ONLY
    policy: str | Policy = "auto"
    audit_rate: float | None = None
    reward_window: timedelta = timedelta(hours=24)
    silence: Silence = "unknown"
    payoff: Payoff = field(default_factory=Payoff)
    constraints: Sequence[Constraint] = ()
    draws: int = 1
    baseline: str | Callable[[Any], str] | None = None
    rollout: float = 1.0
    trial_rate: float = 0.0
    quotas: Sequence[Quota] = ()

    def __post_init__(self) -> None:
        check_name("The router's name", self.name)
        self._check_arms()
        self._check_traffic()
        check_period("reward_window", self.reward_window)
        if self.silence not in get_args(Silence):
            raise InvalidSettings(
                f"silence must be one of {get_args(Silence)}, not {self.silence!r}."
            )
        if not isinstance(self.payoff, Payoff):
            raise InvalidSettings(f"payoff must be a Payoff, not {self.payoff!r}.")
        check_constraints(self.constraints, self.names, self.draws, self.audit_rate)
        check_policy_setting(self.policy, self.draws)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(arm.name for arm in self.arms)

    def setup(self, encoder: str) -> Setup:
        return Setup(
            router=self.name,
            arms=self.names,
            versions=tuple(None if arm.version is None else str(arm.version) for arm in self.arms),
            encoder=encoder,
            policy=self.policy if isinstance(self.policy, str) else type(self.policy).__name__,
            draws=self.draws,
            constraints=tuple(self.constraints),
            payoff=self.payoff,
            reward_window=self.reward_window,
            silence=self.silence,
            baseline="" if callable(self.baseline) else self.baseline,
        )

    def _check_arms(self) -> None:
        if not self.arms:
            raise InvalidSettings(f"Router {self.name!r} has no arms. Give it at least one Arm.")
        if len(self.arms) > MAX_ARMS:
            raise InvalidSettings(
                f"Router {self.name!r} has {len(self.arms)} arms; the limit is {MAX_ARMS}. "
                "Group them under nested routers."
            )
        for arm in self.arms:
            if not isinstance(arm, Arm):
                raise InvalidSettings(
                    f"arms must be a list of Arm or a dict from name to agent, but has {arm!r:.60}."
                )
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise InvalidSettings(f"Duplicate arm names: {repeated}. Each arm needs its own.")

    def _check_traffic(self) -> None:
        if not isinstance(self.draws, Integral) or not 1 <= self.draws <= MAX_DRAWS:
            raise InvalidSettings(
                f"draws must be a whole number from 1 to {MAX_DRAWS}, not {self.draws!r}."
            )
        if self.audit_rate is not None:
            check_number("audit_rate", self.audit_rate, high=1)
        if not (self.baseline is None or callable(self.baseline) or self.baseline in self.names):
            raise InvalidSettings(
                f"baseline must be a function or one of {self.names}, not {self.baseline!r}."
            )
        if check_number("rollout", self.rollout, high=1) < 1 and self.baseline is None:
            raise InvalidSettings("A rollout below 1 needs baseline=, which serves the rest.")
        if check_number("trial_rate", self.trial_rate, high=1) > 0:
            if self.draws > 1:
                raise InvalidSettings("trial_rate cannot be combined with draws above 1.")
            if not any(arm.side_effects is False for arm in self.arms):
                raise InvalidSettings("trial_rate needs an arm with side_effects=False.")
