"""From a policy's distribution to the draws: checks, the audit's floor, and sampling."""

from bisect import bisect
from itertools import accumulate

import numpy as np

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.policies.base import Prediction


def checked_prediction(prediction: Prediction | None, arms: int) -> Prediction | None:
    if prediction and not (
        prediction.mean.shape == prediction.sd.shape == (arms,)
        and prediction.mean.dot(prediction.mean) < np.inf
    ):
        raise ValueError(f"it predicted {prediction}")
    return prediction


def checked_distribution(offered: Floats, eligible: Mask) -> Floats:
    """Over the eligible arms alone, and summing to 1."""
    weights: Floats = np.multiply(offered, eligible, dtype=float)
    listed = weights.tolist()  # For a handful of arms, Python sums faster than numpy.
    total = sum(listed)
    if not (len(offered) == len(listed) and 0 < total < np.inf and min(listed) >= 0):
        raise ValueError(f"it returned {offered}, which is no distribution over the arms")
    weights /= total
    return weights


def with_audit(distribution: Floats, eligible: Mask, rate: float, floor: float) -> Floats:
    """Mix in the audit, which gives each eligible arm `floor`."""
    mixed: Floats = (1 - rate) * distribution
    np.add(mixed, floor, out=mixed, where=eligible)
    return mixed


def above_floor(distribution: Floats, floor: float) -> Floats:
    """What is left to mix in if the audit counts towards the exploration that is planned already.

    Subset policies keep a floor of their own, and must not be given a second one on top.
    """
    rest = np.maximum(distribution - floor, 0.0)
    total = rest.sum()
    return rest / total if total > 1e-9 else distribution


def draw(
    probabilities: Floats, floor: float, draws: int, rng: np.random.Generator
) -> tuple[list[int], bool]:
    """Independent draws, and whether the first fell in the audit's share of its arm."""
    cumulative = list(accumulate(probabilities.tolist()))
    arms = [bisect(cumulative, rng.random() * cumulative[-1]) for _ in range(draws)]
    return arms, rng.random() * probabilities.item(arms[0]) < floor * (1 + 1e-12)
