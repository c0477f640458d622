"""Hard limits: spend within a period, and runs at once."""

import math
from collections.abc import Mapping

import numpy as np

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.settings import Cap, Limit

SLICES = 200
UNPRICED_SHARE = 0.1
"""The part of a cap that a run reserves while its arm's price is unknown."""


class Allowance:
    """What is left of a `Cap`. Spend counts until its whole slice has left the period."""

    def __init__(self, cap: Cap) -> None:
        self.cap = cap
        self.period = cap.per.total_seconds()
        self.slice_seconds = self.period / SLICES
        self._slices: dict[int, float] = {}

    def add(self, at: float, usd: float) -> None:
        key = math.floor(at / self.slice_seconds)
        self._slices[key] = self._slices.get(key, 0.0) + usd

    def reservation(self, expected: float) -> float:
        return UNPRICED_SHARE * self.cap.usd if math.isnan(expected) else expected

    def spent(self, now: float) -> float:
        oldest = math.floor(now / self.slice_seconds) - SLICES
        if self._slices and min(self._slices) < oldest:
            self._slices = {key: usd for key, usd in self._slices.items() if key >= oldest}
        return sum(self._slices.values())

    def room(self, now: float) -> float:
        # The slack absorbs rounding, so that ten tasks of 0.1 fit in 1.
        return self.cap.usd * (1 + 1e-9) - self.spent(now)

    def needs(self, costs: Floats) -> Floats:
        return np.where(np.isnan(costs), self.reservation(math.nan), costs)


class Seats:
    """The runs that are under way within a `Limit`."""

    def __init__(self, limit: Limit, index: Mapping[str, int]) -> None:
        self.limit = limit
        self._members: Mask = np.isin(list(index), list(limit.names))
        self.lease = limit.lease.total_seconds()
        self._taken: dict[tuple[str, str], float] = {}

    def take(self, decision_id: str, arm: str, at: float) -> None:
        if arm in self.limit.names:
            self._taken[decision_id, arm] = at + self.lease

    def free(self, decision_id: str, arm: str) -> None:
        self._taken.pop((decision_id, arm), None)

    def room(self, now: float) -> float:
        self._taken = {run: until for run, until in self._taken.items() if until > now}
        return self.limit.concurrent - len(self._taken)

    def needs(self, costs: Floats) -> Floats:
        return self._members.astype(float)
