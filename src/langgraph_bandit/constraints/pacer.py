"""Holds budgets and shares by putting a price on each, whatever the policy."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.constraints.budget import BudgetRow
from langgraph_bandit.constraints.feasibility import allowed_arms, largest_audit_rate, share_rows
from langgraph_bandit.constraints.rows import build_rows
from langgraph_bandit.settings import Constraint

HORIZON, MAX_HORIZON = 100, 2_000
"""Debt is repaid over about this many tasks, or more where one run costs many budgets."""
RESERVE_RATE = 0.005
"""Each task puts this much aside, until the reserve covers the usual swings of the debt."""
SWING = 3 * math.sqrt(HORIZON / 2)
"""Three standard deviations of the debt, for each one of a task's usage."""
SUBSET_SWING = 2
"""A subset's learner follows the prices with a lag, so a share's debt swings further."""
SHARE_TOLERANCE = 8.0
MAX_SHARE_DEBT = 500.0
"""An arm that was down for a week is not owed the whole next week."""

# A row's price is its unit times expm1(level): exactly 0 when slack, and moving by ratios above.
SHARE_UNIT, BUDGET_UNIT = 0.01, 1e-4
SHARE_TOP, BUDGET_TOP = 7.0, 17.0
FIRST_BUDGET_PRICE = 0.1
MIN_RATE = 0.02
MAX_TASKS_BETWEEN_UPDATES, MAX_SPEND_BETWEEN_UPDATES = 8, 20
REWARD_PER_PRESSURE = 0.05
MAX_SHARE_PRESSURE = 20.0


class Pacer:
    """Raises a constraint's price while it is overused or in debt, and lowers it otherwise.

    Prices let the policy decide which tasks are worth a scarce arm. If debt passes its tolerance
    all the same, pressure on the distribution itself brings it back. Usage is counted in runs for
    a share, and in tasks' budgets for the budget, so the currency's scale has no effect.

    Attributes:
        penalties: What running each arm costs now, in units of reward.
        allowed: The arms that no share shuts out, or None if that is all of them.
    """

    def __init__(
        self,
        constraints: Sequence[Constraint],
        arms: Sequence[str],
        draws: int,
        costs: Floats,
        discounts: Callable[[], Floats | float] = lambda: 1.0,
    ) -> None:
        """`costs` is each arm's expected USD, or NaN. The caller keeps that array up to date.

        `discounts` gives the part of each that steers the choice. Spend is counted in full.
        """
        rows, shares = build_rows(constraints, arms, draws), share_rows(constraints, arms, draws)
        count, allowed = len(rows.bounds), allowed_arms(shares)
        self.allowed: Mask | None = None if allowed.all() else allowed
        self._draws, self._labels = draws, rows.labels
        self._weights, self._bounds = rows.weights, rows.bounds
        self._steering, self._discounts = rows.weights.copy(), discounts
        self._audit_limit = (largest_audit_rate(shares, draws) or 0.0) / 2

        self._state = np.zeros(3 + 5 * count)
        # Memory views give plain floats, which are several times faster than numpy's one by one.
        self._counts: Any = self._state[:2].data  # tasks in all, and since the last update
        self._surcharge: Any = self._state[2:3].data  # what real costs lately added to a task's
        self._level, self._debt, self._power, self._planned, self._used = self._state[3:].reshape(
            5, count
        )
        self._used_cells: Any = self._used.data
        self._unit, self._top = np.full(count, SHARE_UNIT), np.full(count, SHARE_TOP)
        self._horizon = np.full(count, float(HORIZON))
        self._max_debt = np.full(count, MAX_SHARE_DEBT)
        means = np.abs(rows.bounds)
        most = np.minimum(np.abs(rows.weights).sum(axis=1), draws)
        self._swing = SWING * np.sqrt(np.maximum(means * (1 - means / most), 0))
        self._tolerance = np.maximum(self._swing, SHARE_TOLERANCE)
        # Shares that must be met exactly leave nothing to put aside: they would bid for ever.
        roomy = largest_audit_rate(shares, draws, margin=2 * RESERVE_RATE) is not None
        self._leeway = np.full(count, 0.0 if roomy else SHARE_TOLERANCE / 4)
        self._swing *= roomy * (1 if draws == 1 else SUBSET_SWING)
        self._budget = BudgetRow(rows.budget, costs, draws, allowed) if rows.budget else None
        if self._budget:
            self._weights[0], self._bounds[0], self._leeway[0] = 0.0, 1.0, 0.0
            self._unit[0], self._top[0], self._max_debt[0] = BUDGET_UNIT, BUDGET_TOP, math.inf
            self._level[0] = math.log1p(FIRST_BUDGET_PRICE / BUDGET_UNIT)
        self._shares_by_arm = list(self._weights.T.copy()) if shares.labels else None
        self._reprice()

    def audit_rate(self, default: float) -> float:
        """The default, or less if it would take much of what the constraints leave."""
        rate = min(default, self._audit_limit)
        return self._budget.audit_rate(rate) if self._budget else rate

    def steer(self, distribution: Floats, eligible: Mask) -> Floats:
        """The policy's distribution, unchanged unless some debt is past its tolerance."""
        if self._pressure is None:
            return distribution
        against, towards = self._pressure
        against = np.where(eligible, against, np.inf)
        least = against.min()
        weights: Floats = (distribution + 1e-4 + 0.01 * np.expm1(towards)) * np.exp(least - against)
        weights /= weights.sum()
        if self._draws > 1 and least > 0:
            # Every arm is too much, so fewer must run: draws have to repeat.
            weights *= math.exp(-least)
            weights[weights.argmax()] += -math.expm1(-least)
        return weights

    def charge(self, chances: Floats, arms: Collection[int], usd: float, is_task: bool) -> None:
        """Count a decision: each arm's chance of running, the arms that run, their expected USD."""
        if self._shares_by_arm:
            for arm in arms:
                self._used += self._shares_by_arm[arm]
        self._planned += self._weights.dot(chances)
        if is_task:
            self._counts[0] += 1
            self._counts[1] += 1
        if self._budget:
            self._budget.count_runs(arms)
            self._used_cells[0] += usd / self._budget.usd
        self._update_if_due()

    def settle(self, usd: float) -> None:
        """Add to what a run was charged, or take from it, once its real cost is known."""
        if self._budget and usd:
            self._used_cells[0] += usd / self._budget.usd
            self._surcharge[0] += usd / self._budget.usd / self._horizon.item(0)
            self._update_if_due()

    def reservation(self, expected: float) -> float:
        """What to charge for a run with this expected cost, which may be unknown."""
        if not math.isnan(expected):
            return expected
        return self._budget.usd / self._draws if self._budget else 0.0

    def infeasible(self) -> list[str]:
        """The constraints that are broken although their price is as high as it goes."""
        broken = (self._level > self._top - 1) & (self._debt > 3 * self._tolerance)
        if self._budget and self._budget.cheapest > 1:
            broken[0] = True
        return [self._labels[row] for row in np.flatnonzero(broken)]

    def state(self) -> Floats:
        return self._state.copy()

    def restore(self, state: Floats) -> None:
        if state.shape == self._state.shape:
            self._state[:] = state
        self._reprice()

    def _update_if_due(self) -> None:
        """Prices move slowly, so a few decisions share the work of one update."""
        tasks, waiting = self._counts
        if (
            waiting >= min(tasks / 32, MAX_TASKS_BETWEEN_UPDATES)
            or abs(self._used_cells[0]) > MAX_SPEND_BETWEEN_UPDATES
        ):
            self._update(tasks, waiting)

    def _update(self, tasks: float, waiting: float) -> None:
        allowance = waiting * self._bounds
        # Credit is bounded too, or a quiet month would pay for a reckless one.
        most_credit = self._horizon * np.abs(self._bounds) + self._swing + self._tolerance
        debt = np.maximum(self._debt + self._used - allowance, -most_credit)
        np.minimum(debt, self._max_debt, out=self._debt)
        self._used[:] = 0.0
        if waiting:
            error = self._error((self._planned - allowance) / waiting, tasks, waiting)
            self._power += (error * error - self._power) * (waiting / min(tasks, HORIZON))
            rate = max(MIN_RATE, tasks**-0.5) * math.sqrt(waiting)
            step = rate * error / np.sqrt(self._power + 1e-12)
            # A price so high that credit is being lost comes down fast.
            step[(self._debt < -0.9 * most_credit) & (step < 0)] *= 6
            np.minimum(np.maximum(self._level + step, 0.0), self._top, out=self._level)
            self._planned[:] = self._counts[1] = 0.0
        self._reprice()

    def _error(self, excess: Floats, tasks: float, waiting: float) -> Floats:
        """How far a task's planned usage is above what would repay the debt in time."""
        reserve = np.minimum(self._swing, RESERVE_RATE * tasks) - self._leeway
        repayment = (self._debt + reserve) / self._horizon
        error: Floats = excess + repayment
        if self._budget:
            # Without this, costs that run above their estimates would leave a lasting debt.
            error[0] += max(self._surcharge[0], -0.5)
            self._surcharge[0] *= 1 - waiting / self._horizon.item(0)
            # No price gets spend below the cheapest arm's, so asking for it would only wind up.
            beyond_reach = repayment.item(0) - max(1 - self._budget.cheapest, 0) / 2
            if beyond_reach > 0:
                error[0] = max(error.item(0) - beyond_reach, 0.0)
        return error

    def _reprice(self) -> None:
        tasks, budget = self._counts[0], self._budget
        if budget:
            budget.refresh(tasks, self._debt.item(0))
            self._weights[0] = budget.weights
            self._steering[0] = budget.weights * self._discounts()
            # One dear run should not swing the price, nor a young router wait long to correct it.
            self._horizon[0] = max(min(10 * budget.dearest, tasks / 8, MAX_HORIZON), HORIZON)
            self._swing[0] = SWING * math.sqrt(max(budget.dearest, 1))
            self._tolerance[0] = min(10 + 0.01 * tasks, self._swing.item(0))
        self.penalties: Floats = (self._unit * np.expm1(self._level)).dot(self._steering)
        self._pressure: tuple[Floats, Floats] | None = None
        if (self._debt > self._tolerance).any() or (budget and budget.unaffordable is not None):
            against, towards = self._pressure = self._pressures()
            # One draw goes to the policy's next choice. A subset's learner would take it to heart.
            if self._draws == 1:
                self.penalties += REWARD_PER_PRESSURE * (against - towards)

    def _pressures(self) -> tuple[Floats, Floats]:
        """On each arm, in logits. A share's is bounded, so that the budget outranks it."""
        overdue = np.clip(self._debt / self._tolerance - 1, 0, 3)
        force = np.minimum(np.expm1(3 * overdue), MAX_SHARE_PRESSURE)
        against = np.zeros(self._weights.shape[1])
        if self._budget:
            force[0] = math.expm1(3 * overdue[0])
            if self._budget.unaffordable is not None:
                against += 40 * self._budget.unaffordable
        against += force @ np.maximum(self._steering, 0)
        return against, np.minimum(force @ np.maximum(-self._weights, 0), MAX_SHARE_PRESSURE)
