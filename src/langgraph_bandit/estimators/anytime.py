"""Intervals that hold at all looks together, so that watching them daily is safe.

They follow the betting argument of Waudby-Smith, Wu, Ramdas, Karampatziakis and Mineiro,
"Anytime-valid off-policy inference for contextual bandits" (arXiv 2210.10768). For y >= 0 with
mean m, the product of (1 + bet * y) / (1 + bet * m) is a fair game, which grows 40-fold at most
one time in 40. Fixed bets keep that true for the running mean of a target that drifts.
"""

import numpy as np

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.estimators.sample import Rows, Sample

_BETS = 4.0 * 0.4 ** np.arange(14)
_LOG_GOAL = np.log(40 * len(_BETS))  # the stake is split evenly over the bets
_HALVINGS = 24


def anytime_bounds(sample: Sample, ends: Rows | None = None) -> tuple[Floats, Floats]:
    """The 95% bounds after the first `ends` rows of the log, which rise; by default after all.

    A missing outcome, or one that could not be seen, counts as the worst case on each side.
    """
    ends = np.array([len(sample.included)]) if ends is None else ends
    tasks = np.maximum(_totals(sample.included, ends), 1)
    gains, losses = _totals(sample.gains, ends) / tasks, _totals(sample.losses, ends) / tasks
    good = np.where(sample.weight > 0, sample.outcome, 1 - sample.outcome)
    reach = gains + losses
    above, below = (
        _least_mean(_log_growth(sample, side, ends), tasks, reach) for side in (good, 1 - good)
    )
    low, high = above - losses, gains - below
    return np.minimum(low, high), np.maximum(low, high)


def _totals(values: Floats | Mask, ends: Rows) -> Floats:
    """The sum of the values before each end, along the last axis."""
    stops, which = np.unique(np.append(0, ends), return_inverse=True)
    parts = np.add.reduceat(values[..., : stops[-1]], stops[:-1], axis=-1, dtype=float)
    return np.insert(parts.cumsum(axis=-1), 0, 0.0, axis=-1).take(which[1:], axis=-1)


def _log_growth(sample: Sample, outcome: Floats, ends: Rows) -> Floats:
    """For each end and bet, the sum of log(1 + bet * y) over the rows before it."""
    pays = outcome > 0
    weighted = np.abs(sample.weight[pays]) * outcome[pays]
    series = np.bincount(sample.rows[pays], weighted, len(sample.included))
    rows = np.flatnonzero(series > 0)
    growth = np.multiply.outer(_BETS, series[rows], dtype=np.float32)
    return _totals(np.log1p(growth, out=growth), rows.searchsorted(ends)).T


def _least_mean(growth: Floats, tasks: Floats, most: Floats) -> Floats:
    """The largest mean that the bets have beaten. Their wealth falls as the mean rises."""
    low, high = np.zeros_like(most), most
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        wealth = growth - tasks[:, None] * np.log1p(middle[:, None] * _BETS)
        beaten = np.logaddexp.reduce(wealth, axis=1) >= _LOG_GOAL
        low, high = np.where(beaten, middle, low), np.where(beaten, high, middle)
    return low
