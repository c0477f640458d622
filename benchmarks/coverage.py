"""A synthetic problem for subsets: 50 experts, 5 draws, and a reward that sums three maxima."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.constraints import Pacer
from langgraph_bandit.constraints.rows import build_rows
from langgraph_bandit.engine import Engine, Options, Task, chances
from langgraph_bandit.events import WHOLE, Rewarded
from langgraph_bandit.policies import Policy, Problem, Request, SubsetFeedback, SubsetPolicy
from langgraph_bandit.policies.subsets import AutoSubsets
from langgraph_bandit.policies.subsets.ascent import Ascent
from langgraph_bandit.policies.subsets.gradients import sum_max, sum_max_gradient
from langgraph_bandit.policies.subsets.simplex import FLOOR_MASS
from langgraph_bandit.settings import Arm, Budget, Constraint, Share

EXPERTS, DRAWS, DIMENSIONS = 50, 5, 3
NAMES = tuple(f"expert {expert}" for expert in range(EXPERTS))
FLOOR = FLOOR_MASS / EXPERTS
TIGHTNESS = {"tight": (0.0, 2.0), "medium": (0.1, 2.5), "loose": (0.5, 5.0), "none": None}
"""The workload allowed above that of five average experts, and how many of the best ten may run."""

NO_FEATURES = np.zeros(1, dtype=np.float32)


class Run(NamedTuple):
    """For each task, the distribution of one draw and the experts that ran."""

    distributions: Floats
    ran: Mask


@dataclass(frozen=True)
class Instance:
    seed: int
    tasks: int = 10_000
    switching: bool = False

    @cached_property
    def _experts(self) -> tuple[Floats, Floats]:
        rng = np.random.default_rng([self.seed, 0])
        ability = rng.uniform(0.3, 0.8, EXPERTS)
        means = np.clip(ability + rng.normal(0, 0.15, (DIMENSIONS, EXPERTS)), 0.01, 0.99)
        return means, np.clip(ability + rng.normal(0, 0.15, EXPERTS), 0.05, 1)

    @property
    def workloads(self) -> Floats:
        return self._experts[1]

    @property
    def ranking(self) -> list[str]:
        """The experts, worst first."""
        return [NAMES[expert] for expert in self._experts[0].mean(axis=0).argsort()]

    @cached_property
    def scores(self) -> Floats:
        """By task, expert and dimension. When switching, five experts slump in each tenth."""
        rng = np.random.default_rng([self.seed, 1])
        means = np.tile(self._experts[0].T, (self.tasks, 1, 1))
        for stretch in np.array_split(means, 10) if self.switching else ():
            stretch[:, rng.choice(EXPERTS, 5, replace=False)] *= 0.2
        return rng.beta(20 * means, 20 * (1 - means))

    @cached_property
    def _ranked(self) -> tuple[np.ndarray, Floats]:
        return self.scores.argsort(axis=1), np.diff(np.sort(self.scores, axis=1), axis=1)

    def constraints(self, tightness: str) -> list[Constraint]:
        if (limits := TIGHTNESS[tightness]) is None:
            return []
        budget = Budget(DRAWS * self.workloads.mean() + limits[0])
        return [budget, Share(self.ranking[-10:], max=limits[1])]

    def rows(self, constraints: Sequence[Constraint]) -> tuple[Floats, Floats]:
        rows = build_rows(constraints, NAMES, DRAWS)
        if rows.budget:
            rows.weights[0] = self.workloads
        return rows.weights, rows.bounds

    def violation(self, constraints: Sequence[Constraint], ran: Mask) -> float:
        """The distance of what really ran from the bounds."""
        weights, bounds = self.rows(constraints)
        return float(np.linalg.norm(np.maximum(weights @ ran.mean(axis=0) - bounds, 0)))

    def reward(self, distributions: Floats, every: int = 1) -> float:
        """The expected reward of one distribution, or of one for each task."""
        order, rises = (array[::every] for array in self._ranked)
        by_task = np.broadcast_to(distributions, (self.tasks, EXPERTS))[::every, :, None]
        below = np.take_along_axis(by_task, order[:, :-1], axis=1).cumsum(axis=1)
        best = self.scores[::every].max(axis=1)
        return float((best - (rises * below**DRAWS).sum(axis=1)).mean())

    def optimum(self, constraints: Sequence[Constraint]) -> float:
        """The reward of the best fixed distribution within the floor and the surrogate rows."""
        weights, bounds = self.rows(constraints)
        every = max(1, self.tasks // 500)
        scenarios = self.scores[::every].transpose(0, 2, 1).reshape(-1, EXPERTS)
        limits = [
            {"type": "eq", "fun": lambda q: q.sum() - 1},
            {"type": "ineq", "fun": lambda q: np.append(bounds / DRAWS - weights @ q, 1)},
        ]

        def slope(q: Floats) -> Floats:
            gradient = sum_max_gradient(scenarios, q, DRAWS)
            return gradient.mean() - gradient

        best = minimize(
            lambda q: -self.reward(q, every),
            np.full(EXPERTS, 1 / EXPERTS),
            jac=slope,
            method="SLSQP",
            bounds=[(FLOOR, 1)] * EXPERTS,
            constraints=limits,
            options={"ftol": 1e-7, "maxiter": 300},
        )
        if not best.success:
            raise RuntimeError(f"No optimum was found: {best.message}")
        return self.reward(best.x)


class _PerDrawAscent(Ascent):
    def usage_slopes(self) -> Floats:
        return np.full(EXPERTS, float(DRAWS))


class PerDrawAutoSubsets(AutoSubsets):
    """The default learner under the surrogate rows, which charge for every draw, even a repeat."""

    def start(self, problem: Problem) -> None:
        super().start(problem)
        self._ascent = _PerDrawAscent(EXPERTS, DRAWS)


def play_surrogate(
    instance: Instance, constraints: Sequence[Constraint], policy: SubsetPolicy, by_member: bool
) -> Run:
    """Under the paper's rows. OMD holds them itself; the default learner is given their prices."""
    blank = np.zeros((EXPERTS, 1))
    policy.start(Problem(NAMES, 1, 1, blank, (blank[:0],) * EXPERTS, DRAWS, tuple(constraints)))
    costs, rng = instance.workloads, np.random.default_rng([instance.seed, 2])
    priced = constraints and isinstance(policy, AutoSubsets)
    pacer = Pacer(constraints, NAMES, DRAWS, costs) if priced else None
    everyone, nothing = np.ones(EXPERTS, dtype=bool), np.zeros(EXPERTS)
    run = Run(np.zeros((instance.tasks, EXPERTS)), np.zeros((instance.tasks, EXPERTS), dtype=bool))
    for step, all_scores in enumerate(instance.scores):
        penalties = pacer.penalties if pacer else nothing
        q = policy.distribution(Request(NO_FEATURES, everyone, penalties, nothing, step, None))
        q = chances.above_floor(pacer.steer(q, everyone) if pacer else q, FLOOR)
        q = chances.with_audit(q, everyone, FLOOR_MASS, FLOOR)
        draws, _ = chances.draw(q, FLOOR, DRAWS, rng)
        if pacer:
            pacer.charge(DRAWS * q, draws, sum(map(costs.item, draws)), is_task=True)
        scores = all_scores.take(draws, axis=0)
        feedback = SubsetFeedback("", step, NO_FEATURES, tuple(draws), q, sum_max(scores))
        shown = scores if by_member else None
        policy.learn_subsets([feedback._replace(scores=shown, penalties=penalties, costs=costs)])
        run.distributions[step], run.ran[step, draws] = q, True
    return run


class NoEncoder:
    id, size, text_size = "none", 1, 1

    def embed(self, texts: Sequence[str]) -> Floats:
        return np.zeros((len(texts), 1), dtype=np.float32)


def play_product(
    instance: Instance, constraints: Sequence[Constraint], policy: str | Policy, by_member: bool
) -> Run:
    """Through the router's own engine, whose constraints count the experts that really run."""
    arms = [Arm(name, cost=cost) for name, cost in zip(NAMES, instance.workloads, strict=True)]
    options = Options("coverage", arms, policy=policy, constraints=constraints, draws=DRAWS)
    engine = Engine(options, NoEncoder(), np.random.default_rng([instance.seed, 2]))
    run = Run(np.zeros((instance.tasks, EXPERTS)), np.zeros((instance.tasks, EXPERTS), dtype=bool))
    for step, all_scores in enumerate(instance.scores):
        routed = engine.decide(Task(str(step), NO_FEATURES), step)
        members = [engine.setup.index[name] for name in routed.arms]
        scores = all_scores.take(members, axis=0)
        rated = (
            zip(routed.arms, scores.tolist(), strict=True)
            if by_member
            else [(WHOLE, [sum_max(scores)])]
        )
        rewards = [Rewarded(routed.id, arm, "outcome", "", tuple(s), step) for arm, s in rated]
        engine.record([routed, *rewards])
        run.distributions[step], run.ran[step, members] = routed.per_arm["probability"], True
    return run
