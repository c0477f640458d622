"""Finds where a series of rewards fell by more than chance explains."""

from typing import NamedTuple

import numpy as np

from langgraph_bandit.arrays import Floats

_SHORTEST = 20
_LEAST_FALL = 0.1
# Summed Bernoulli divergence: a log likelihood ratio for pass or fail, and a cautious one for
# graded rewards. A steady series passes 12 about one time in a thousand.
_EVIDENCE = 12.0
_CANDIDATES = 400


class Fall(NamedTuple):
    position: int
    """Of the first reward after the fall."""
    before: float
    after: float


def find_fall(rewards: Floats) -> Fall | None:
    """The likeliest point after which rewards stayed lower to the end, if the fall is clear."""
    count = len(rewards)
    if count < 2 * _SHORTEST:
        return None
    # Denser towards the end: a router soon stops using an arm that turned bad.
    tails = np.unique(np.geomspace(_SHORTEST, count - _SHORTEST, _CANDIDATES).round().astype(int))
    heads = count - tails
    totals = rewards.cumsum(dtype=float)
    before, after = totals[heads - 1] / heads, (totals[-1] - totals[heads - 1]) / tails
    evidence = count * _entropy(totals[-1:] / count)
    evidence = evidence - heads * _entropy(before) - tails * _entropy(after)
    best = np.argmax(np.where(before - after >= _LEAST_FALL, evidence, 0))
    if before[best] - after[best] < _LEAST_FALL or evidence[best] < _EVIDENCE:
        return None
    return Fall(int(heads[best]), float(before[best]), float(after[best]))


def _entropy(mean: Floats) -> Floats:
    mean = mean.clip(1e-9, 1 - 1e-9)
    entropy: Floats = -mean * np.log(mean) - (1 - mean) * np.log1p(-mean)
    return entropy
