"""Each arm's recent mean cost or time, and how far below that the truth may lie."""

import math

import numpy as np

from langgraph_bandit.arrays import Floats

SPAN = 200
HINT_DOUBT = 4
OPTIMISM = 1.5
"""In standard errors."""


class RunningMeans:
    """Each arm's mean over about its last `SPAN` runs. A hint counts as one run.

    An arm that looks too cheap gets runs, which correct that. One that looks too dear gets none,
    so arms are priced at the low end of what their runs allow.

    Attributes:
        values: The means, or NaN. The array is updated in place.
    """

    def __init__(self, hints: list[float | None]) -> None:
        self.values: Floats = np.array(hints, dtype=float)
        self._hinted = [hint is not None for hint in hints]
        self._counts = [int(hinted) for hinted in self._hinted]
        self._errors = np.ones(len(hints))  # of each mean, for a spread of 1
        self._compared = 0
        self._variance = 0.0  # of a run around its arm's mean, in proportion to their size

    def add(self, arm: int, value: float) -> None:
        count = self._counts[arm] = min(self._counts[arm] + 1, SPAN)
        mean = value if count == 1 else self.values.item(arm)
        if count == 2 and value and self._hinted[arm]:
            # A hint that is far off would otherwise keep an arm from the runs that correct it.
            mean = min(max(mean, value / HINT_DOUBT), value * HINT_DOUBT)
        if count > 1 and value + mean:
            self._compared = min(self._compared + 1, SPAN)
            gap = 2 * (value - mean) / (value + mean)
            self._variance += (gap * gap - self._variance) / self._compared
        self.values[arm] = mean + (value - mean) / count
        self._errors[arm] = count**-0.5

    def discounts(self) -> Floats:
        """The part of each mean that its arm is priced at: 1 where runs all cost the same."""
        discounts: Floats = np.exp(-OPTIMISM * math.sqrt(self._variance) * self._errors)
        return discounts

    def priced(self) -> Floats:
        """The discounted means, with the others' for an unknown arm, which must not look free."""
        values, unknown = self.values, np.isnan(self.values)
        if unknown.any():
            values = np.where(unknown, 0.0 if unknown.all() else np.nanmean(values), values)
        return values * self.discounts()
