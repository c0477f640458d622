"""Notices when an arm's rewards change abruptly, and decides how much old rewards still count."""

from typing import NamedTuple

import numpy as np

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.policies.auto.memory import EXAMPLE, Integers, Rows

_SURPRISE_TO_LOOK = 2.0
_HISTORY = 768
_SPANS = np.array([4, 6, 8, 11, 15, 20, 27, 36, 48, 64, 90, 128, 180, 256])
_LEAST_EARLIER = 8
_LOG_ODDS_TO_BELIEVE = 9.0

_HALF_LIFE = 4000
_HALF_LIFE_AFTER_CHANGE = 100
_HALF_LIFE_GROWTH = 0.1
_OLD_SELF = 3.0
_OLD_OWNERSHIP = 0.25


class Changes(NamedTuple):
    """What is known of each arm's changes.

    Attributes:
        steps: The first task after the arm's latest change, or -1 if it never changed.
        serials: The serial of that task's reward.
        surprises: The arm's rewards minus their forecasts, summed since the last search.
    """

    steps: Integers
    serials: Integers
    surprises: Floats

    @classmethod
    def none(cls, arms: int) -> "Changes":
        return cls(np.full(arms, -1), np.full(arms, -1), np.zeros(arms))

    @property
    def changed(self) -> Mask:
        return self.steps >= 0

    def after(self, fresh: Rows, rows: Rows) -> tuple["Changes", Mask]:
        """Take in `fresh`, the last of `rows`, and say which arms they show to have changed."""
        errors = fresh.weight * (fresh.reward - fresh.forecast)
        surprises = self.surprises + np.bincount(fresh.arm, errors, len(self.steps))
        steps, serials = self.steps.copy(), self.serials.copy()
        for arm in np.flatnonzero(np.abs(surprises) > _SURPRISE_TO_LOOK):
            surprises[arm] = 0
            current = (rows.arm == arm) & (rows.weight >= 1) & (rows.serial != EXAMPLE)
            first = _first_changed(rows, np.flatnonzero(current & (rows.step >= steps[arm])))
            if first is not None:
                steps[arm], serials[arm] = rows.step[first], rows.serial[first]
        return Changes(steps, serials, surprises), steps != self.steps

    def weights(self, rows: Rows, seen: int) -> Floats:
        """How much each row says about its arm's quality now.

        All that a changed arm did before is worth a few rewards, while its newer rewards fade
        fast. Left alone, its estimate so drifts back to its old self and it is tried again,
        which is how a recovery is found. The fading slows as the change proves to last.
        """
        changed = self.changed
        half_lives = _HALF_LIFE_AFTER_CHANGE + _HALF_LIFE_GROWTH * (seen - self.serials)
        half_lives = np.where(changed, half_lives.clip(max=_HALF_LIFE), _HALF_LIFE)
        given = rows.weight * (rows.serial != EXAMPLE)
        weights: Floats = given * np.exp2((rows.serial - seen) / half_lives[rows.arm])
        if changed.any():
            old = self._outdated(rows)
            totals = np.bincount(rows.arm[old], given[old], len(changed))
            weights[old] = given[old] * (_OLD_SELF / totals.clip(min=_OLD_SELF))[rows.arm[old]]
        return weights

    def ownership_weights(self, rows: Rows) -> Floats:
        """A changed arm most likely owns the same tasks as before, so old rows count for more."""
        return rows.weight * np.where(self._outdated(rows), _OLD_OWNERSHIP, 1)

    def rows_behind(self, rows: Rows, row: int) -> int:
        """Among how many rows this one has a say. Few, if it may have shown a recent change."""
        arm = rows.arm[row]
        if not 0 <= self.steps[arm] <= rows.step[row]:
            return len(rows)
        return min(max(int(np.count_nonzero(rows.step >= self.steps[arm])), 64), len(rows))

    def _outdated(self, rows: Rows) -> Mask:
        return rows.step < self.steps[rows.arm]


def _first_changed(rows: Rows, own: Integers) -> int | None:
    """The first of one arm's rows after a change, if there was one."""
    own = own[-_HISTORY:]
    if not _shifted_span(rows.reward[own], rows.forecast[own]):
        return None
    # Complaints may come faster than praise, and corrections in bulk. A real change shows both
    # in the order that rewards arrived and in the order that their tasks ran.
    own = own[np.argsort(rows.step[own], kind="stable")]
    span = _shifted_span(rows.reward[own], rows.forecast[own])
    return int(own[-span]) if span and rows.step[own[-span]] > rows.step[own[0]] else None


def _shifted_span(rewards: Floats, forecasts: Floats) -> int:
    """How many of the last rewards differ from both the earlier ones and their forecasts, or 0.

    Either alone is no change: the mix of tasks may have moved, or the forecasts may be poor.
    """
    spans = _SPANS[len(rewards) - _LEAST_EARLIER >= _SPANS]
    if not spans.size:
        return 0
    rest = len(rewards) - spans
    totals = rewards[::-1].cumsum()
    recent, earlier = totals[spans - 1] / spans, (totals[-1] - totals[spans - 1]) / rest
    overall = totals[-1] / len(rewards)
    forecast = forecasts[::-1].cumsum()[spans - 1] / spans
    against_past = spans * _divergence(recent, overall) + rest * _divergence(earlier, overall)
    # Forecasts follow a change in part before it is found, so less is asked of this test.
    against_forecast = 1.5 * spans * _divergence(recent, forecast)
    # Graded scores vary less than coin tosses do, so the same shift is stronger evidence.
    dispersion = max(rewards.var() / (overall * (1 - overall) + 1e-9), 0.4)
    evidence = np.minimum(against_past, against_forecast) / dispersion
    evidence *= (recent > earlier) == (recent > forecast)
    return int(spans[evidence.argmax()]) if evidence.max() > _LOG_ODDS_TO_BELIEVE else 0


def _divergence(seen: Floats, expected: Floats) -> Floats:
    """The Kullback-Leibler divergence between two coins."""
    seen, expected = np.clip(seen, 0.005, 0.995), np.clip(expected, 0.005, 0.995)
    divergence: Floats = seen * np.log(seen / expected) + (1 - seen) * np.log(
        (1 - seen) / (1 - expected)
    )
    return divergence
