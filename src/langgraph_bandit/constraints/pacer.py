"""Holds budgets and shares by putting a price on each, whatever the policy."""

from collections.abc import Sequence

import numpy as np

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.constraints.feasibility import allowed_arms, largest_audit_rate, share_rows
from langgraph_bandit.constraints.rows import build_rows
from langgraph_bandit.settings import Constraint

HORIZON = 100
PRICE_UNIT = 0.01


class Pacer:
    """Raises a constraint's price while it is overused or in debt, and lowers it otherwise."""

    def __init__(self, constraints: Sequence[Constraint], arms: Sequence[str], draws: int) -> None:
        self._rows = rows = build_rows(constraints, arms, draws)
        shares = share_rows(constraints, arms, draws)
        self.allowed = allowed_arms(shares)
        self._audit_room = largest_audit_rate(shares, draws) or 0.0
        self._state = np.zeros(1 + 3 * len(rows.bounds))
        self._level, self._debt, self._power = self._state[1:].reshape(3, -1)
        self._top = np.full(len(rows.bounds), 7.0)
        if rows.budget:
            self._top[0], self._level[0] = 20.0, 4.0

    def _weights(self, costs: Floats) -> Floats:
        if self._rows.budget:
            self._rows.weights[0] = np.where(np.isnan(costs), self._rows.budget, costs)
        return self._rows.weights

    def penalties(self, costs: Floats) -> Floats:
        weights = self._weights(costs)
        reach = np.maximum(np.abs(weights).max(axis=1), 1e-12)
        penalties: Floats = (PRICE_UNIT * np.expm1(self._level) / reach) @ weights
        return penalties

    def audit_rate(self, default: float, costs: Floats) -> float:
        return min(default, self._audit_room / 2)

    def steer(self, p: Floats, eligible: Mask, costs: Floats, floor: float) -> Floats:
        return p

    def charge(self, chances: Floats, ran: Mask, costs: Floats, is_task: bool) -> None:
        weights, bounds = self._weights(costs), self._rows.bounds
        self._debt[:] = np.maximum(
            self._debt + weights @ ran - is_task * bounds, -HORIZON * np.abs(bounds)
        )
        if is_task:
            self._state[0] += 1
            tasks = self._state[0]
            error = weights @ chances - bounds + self._debt / HORIZON
            self._power += (error**2 - self._power) / min(tasks, HORIZON)
            step = np.clip(error / np.sqrt(self._power + 1e-30), -3, 3) * max(0.02, tasks**-0.5)
            self._level[:] = np.clip(self._level + step, 0, self._top)

    def settle(self, arm: int, usd: float, charged: float | None) -> None:
        if self._rows.budget:
            paid = self._rows.budget if charged is not None and np.isnan(charged) else charged
            self._debt[0] += usd - (paid or 0.0)

    def infeasible(self, costs: Floats) -> list[str]:
        return [self._rows.labels[j] for j in np.flatnonzero(self._level > self._top - 0.2)]

    def state(self) -> Floats:
        return self._state.copy()

    def restore(self, state: Floats) -> None:
        if state.shape == self._state.shape:
            self._state[:] = state
