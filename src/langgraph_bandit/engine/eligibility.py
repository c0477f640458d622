"""Which arms may take a task: the user's rule, then the ceilings, then the breakers."""

from collections.abc import Collection
from typing import NoReturn

import numpy as np

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.engine.ceilings import Allowance, Seats
from langgraph_bandit.engine.traffic import Traffic
from langgraph_bandit.errors import CapExceeded, InvalidInput, LimitExceeded, NoEligibleArm
from langgraph_bandit.events import Routed, Setup


def permitted(setup: Setup, names: Collection[str] | None) -> Mask:
    if names is None:
        return ~np.zeros(len(setup.arms), dtype=bool)
    mask = np.zeros(len(setup.arms), dtype=bool)
    for name in [names] if isinstance(names, str) else names:
        mask[position(setup, name, "eligible")] = True
    if not mask.any():
        raise NoEligibleArm(f"No arm of {setup.router!r} is eligible for this task.")
    return mask


def position(setup: Setup, name: object, setting: str) -> int:
    if not isinstance(name, str) or name not in setup.index:
        raise InvalidInput(
            f"{setting} names {name!r:.60}, which is no arm of {setup.router!r}. "
            f"Its arms are {list(setup.arms)}."
        )
    return setup.index[name]


def within_ceilings(traffic: Traffic, arms: Mask, now: float) -> Mask:
    for ceiling in traffic.ceilings:
        arms = arms & (ceiling.needs(traffic.spending.costs.values) <= ceiling.room(now))
        if not arms.any():
            _refuse(ceiling, now, unpriced=bool(np.isnan(traffic.spending.costs.values).any()))
    return arms


def fits(traffic: Traffic, arm: int, now: float) -> bool:
    costs = traffic.spending.costs.values
    return all(ceiling.needs(costs)[arm] <= ceiling.room(now) for ceiling in traffic.ceilings)


def seats_to_retake(traffic: Traffic, routed: Routed, now: float) -> list[str]:
    """The arms of a decision that are about to run again. Raises if a `Limit` has no room."""
    # A subset's member that failed is not run again.
    stopped = ("paused",) if len(routed.draws) > 1 else ("paused", "failed", "cancelled")
    arms = [arm for arm in routed.arms if traffic.last_status(routed.id, arm) in stopped]
    for seats in traffic.seats:
        wanted = sum(arm in seats.limit.names for arm in arms)
        if wanted and wanted > seats.room(now):
            _refuse(seats, now)
    return arms


def any_set_fits(traffic: Traffic, arms: Mask, draws: int, now: float) -> bool:
    """Arms that each fit under the ceilings may not fit together."""
    costs = traffic.spending.costs.values
    return all(
        np.sort(ceiling.needs(costs)[arms])[-draws:].sum() <= ceiling.room(now)
        for ceiling in traffic.ceilings
    )


def shortlist(
    traffic: Traffic, probabilities: Floats, draws: int, now: float, rng: np.random.Generator
) -> Mask:
    """Arms of which any set fits, the likelier ones first.

    Narrowing before the draw keeps the logged probabilities true; redrawing would not.
    """
    candidates = np.flatnonzero(probabilities)
    arrivals = rng.exponential(size=len(candidates)) / probabilities[candidates]
    kept = np.zeros(len(probabilities), dtype=bool)
    for arm in candidates[arrivals.argsort()]:
        kept[arm] = True
        kept[arm] = any_set_fits(traffic, kept, draws, now)
    return kept


def working(traffic: Traffic, arms: Mask, now: float) -> Mask:
    """Without the arms that a share shuts out or whose breaker is open, unless that leaves none."""
    pacer = traffic.spending.pacer
    if pacer and pacer.allowed is not None and (arms & pacer.allowed).any():
        arms = arms & pacer.allowed
    if resting := traffic.health.resting(traffic.step, now):
        others = arms.copy()
        others[resting] = False
        if others.any():
            return others
    return arms


def _refuse(ceiling: Allowance | Seats, now: float, unpriced: bool = False) -> NoReturn:
    if isinstance(ceiling, Seats):
        limit = ceiling.limit
        raise LimitExceeded(
            f"{list(limit.names)} are at their Limit of {limit.concurrent} runs at once, "
            "and no other arm is eligible."
        )
    hint = " A run of unknown price reserves a tenth of it, so give each Arm a cost=."
    raise CapExceeded(
        f"The Cap of ${ceiling.cap.usd:g} per {ceiling.cap.per} has no room for this task: "
        f"${ceiling.spent(now):g} is spent or reserved." + (hint if unpriced else "")
    )
