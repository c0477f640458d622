"""Synthetic workloads that are hard on a budget or a share, routed by the engine."""

from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.engine import Engine, Options, Task
from langgraph_bandit.events import WHOLE, Ran, Rewarded
from langgraph_bandit.policies import Policy
from langgraph_bandit.settings import Arm, Budget, Constraint, Share

NAMES = ("a", "b", "c", "d", "e")
KINDS = np.eye(4, dtype=np.float32)


class KindEncoder:
    """A task's vector is its kind, and descriptions say nothing."""

    id, size, text_size = "kinds", len(KINDS), len(KINDS)

    def embed(self, texts: Sequence[str]) -> Floats:
        return np.zeros((len(texts), self.size), dtype=np.float32)


@dataclass(frozen=True)
class Workload:
    """Five arms that get better and dearer from `a` to `e`, on four kinds of task.

    Attributes:
        cheapest: The mean cost of `a`. Each run's cost is off its arm's mean by about half.
        dearest: The mean cost of `e`.
        hint: The price hints as a multiple of the true means, or None for no hints.
        delay: How many tasks later costs and rewards arrive.
        burst: They arrive only once in this many tasks.
        surge: Multiplies all costs from the middle of the run on.
        rewarded: The share of tasks that get a reward.
        eligible: The arms that may take a kind of task.
    """

    constraints: Sequence[Constraint]
    cheapest: float = 0.01
    dearest: float = 1.0
    hint: float | None = 1.0
    delay: int = 20
    burst: int = 1
    surge: float = 1.0
    rewarded: float = 1.0
    eligible: Callable[[int], Collection[str] | None] = lambda kind: None
    draws: int = 1


class Outcome(NamedTuple):
    reward: float
    spend: float
    ran: Mask
    infeasible: list[str]

    def overspend(self, constraints: Sequence[Constraint]) -> float:
        """As a share of the budget; NaN without one."""
        budgets = [c.usd_per_task for c in constraints if isinstance(c, Budget)]
        return self.spend / budgets[0] - 1 if budgets else np.nan

    def share_miss(self, constraints: Sequence[Constraint]) -> float:
        """By how much the worst share misses its bounds."""
        misses = [0.0]
        for share in (c for c in constraints if isinstance(c, Share)):
            used = self.ran.mean(axis=0)[np.isin(NAMES, share.names)].sum()
            misses += [(share.min or 0) - used, 0.0 if share.max is None else used - share.max]
        return max(misses)


SHARES = (Share("c", min=0.25), Share(["d", "e"], max=0.3))
WORKLOADS = {
    "a budget": Workload([Budget(0.04)]),
    "no price hints": Workload([Budget(0.04)], hint=None),
    "hints 20 times too low": Workload([Budget(0.04)], hint=0.05),
    "hints 20 times too high": Workload([Budget(0.04)], hint=20),
    "costs from 1e-5 to 5": Workload([Budget(0.1)], cheapest=1e-5, dearest=5),
    "one run of 500 budgets": Workload([Budget(0.01)], cheapest=1e-5, dearest=5),
    "no hints, costs 200 tasks late": Workload([Budget(0.1)], hint=None, delay=200),
    "bursts of 200": Workload([Budget(0.04)], burst=200),
    "prices triple midway": Workload([Budget(0.1)], surge=3),
    "no rewards": Workload([Budget(0.04), Share("b", min=0.3)], rewarded=0),
    "shares with a budget": Workload([Budget(0.15), *SHARES]),
    "an exact split": Workload([Share("a", min=0.7), Share("e", min=0.3)]),
    "a share of 0, and of 0.002": Workload([Share("e", max=0), Share("d", max=0.002)]),
    "a share, eligible for half": Workload(
        [Share("a", min=0.4)], eligible=lambda kind: NAMES if kind % 2 else NAMES[1:]
    ),
}
SUBSET_WORKLOADS = {
    "three draws, shares with a budget": Workload([Budget(0.25), *SHARES], draws=3),
    "three draws, 1.5 equal arms": Workload([Budget(1.5)], cheapest=1, draws=3),
    "three draws, 1.5 of a group": Workload([Share(["a", "b", "c"], min=1.5)], draws=3),
    "three draws, no rewards": Workload([Budget(1.5)], cheapest=1, draws=3, rewarded=0),
}


def play(workload: Workload, policy: str | Policy, seed: int, tasks: int = 3_000) -> Outcome:
    rng = np.random.default_rng([seed, 0])
    gaps = np.linspace(0, 2, len(NAMES)) - np.linspace(-1.5, 1.5, len(KINDS))[:, None]
    kinds = rng.integers(len(KINDS), size=tasks)
    means = expit(gaps + rng.normal(0, 0.5, gaps.shape))[kinds]
    passes = rng.random(means.shape) < means
    prices = np.geomspace(workload.cheapest, workload.dearest, len(NAMES))
    costs = prices * rng.lognormal(-0.125, 0.5, means.shape)
    costs[tasks // 2 :] *= workload.surge

    hints = [workload.hint and workload.hint * price for price in prices]
    arms = [Arm(name, cost=hint) for name, hint in zip(NAMES, hints, strict=True)]
    options = Options(
        "pacing", arms, policy=policy, constraints=workload.constraints, draws=workload.draws
    )
    engine = Engine(options, KindEncoder(), np.random.default_rng([seed, 1]))
    ran, waiting = np.zeros(means.shape, dtype=bool), deque()
    for step, kind in enumerate(kinds.tolist()):
        routed = engine.decide(Task(str(step), KINDS[kind], workload.eligible(kind)), step)
        members = [NAMES.index(name) for name in routed.arms]
        ran[step, members] = True
        events = [routed]
        events += [Ran(routed.id, NAMES[a], "", step, "answered", costs[step, a]) for a in members]
        if rng.random() < workload.rewarded:
            score = float(passes[step, members].any())
            events.append(Rewarded(routed.id, WHOLE, "outcome", "", (score,), step))
        waiting.append(events)
        while step % workload.burst == 0 and len(waiting) > workload.delay:
            engine.record(waiting.popleft())
    reward = 1 - np.where(ran, 1 - means, 1).prod(axis=1).mean()
    pacer = engine.traffic.spending.pacer
    return Outcome(reward, costs[ran].sum() / tasks, ran, pacer.infeasible() if pacer else [])
