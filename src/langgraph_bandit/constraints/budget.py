"""What the arms' costs mean for a budget."""

import math
from collections.abc import Collection

import numpy as np

from langgraph_bandit.arrays import Floats, Mask

UNPRICED_RUNS = 3
AUDIT_PART = 0.25
MIN_OVERDRAFT, OVERDRAFT_RATE = 40.0, 0.03
"""No single run may leave more debt than this many tasks' budgets, or this share of all so far."""


class BudgetRow:
    """The arms' costs in units of one task's budget.

    Attributes:
        weights: Each arm's cost, with a guess where it is unknown.
        unaffordable: The arms that have to be saved up for first, or None if there are none.
    """

    def __init__(self, usd: float, costs: Floats, draws: int, allowed: Mask) -> None:
        self.usd = usd
        self._costs, self._draws = costs, draws
        self._allowed = np.flatnonzero(allowed).tolist()
        self._runs = [0] * len(costs)
        self.refresh(0, 0.0)

    def count_runs(self, arms: Collection[int]) -> None:
        for arm in arms:
            self._runs[arm] += 1

    def refresh(self, tasks: float, debt: float) -> None:
        self.weights: Floats = self._costs / self.usd
        weights = self.weights.tolist()
        if math.isnan(sum(weights)):
            self.weights = self._with_guesses(self.weights)
            weights = self.weights.tolist()
        usable = [weights[arm] for arm in self._allowed]
        self.cheapest, self.dearest = min(usable), max(usable)
        overdraft = max(MIN_OVERDRAFT, OVERDRAFT_RATE * tasks)
        room = max(overdraft - debt, MIN_OVERDRAFT / 2, 2 * self.cheapest)
        self.unaffordable: Mask | None = self.weights > room if self.dearest > room else None
        # An audit cannot skip an arm, so it has to be rarer where one run could break the budget.
        caution = min(1.0, max(overdraft, self.cheapest) / max(self.dearest, 1.0)) ** 2
        spare = max(AUDIT_PART * (1 - self.cheapest), 0.005 * self.cheapest)
        extra = self._draws * sum(usable) / len(usable) - self.cheapest
        self._audit_limit, self._caution = spare / max(extra, 1e-12), caution

    def audit_rate(self, default: float) -> float:
        return min(default, self._audit_limit) * self._caution

    def _with_guesses(self, weights: Floats) -> Floats:
        """An unpriced arm is tried as if affordable, then held back until its bills arrive."""
        affordable = 1 / self._draws
        feared = np.fmax.reduce(weights, initial=affordable)
        guesses = np.where(np.array(self._runs) < UNPRICED_RUNS, affordable, feared)
        return np.where(np.isnan(weights), guesses, weights)
