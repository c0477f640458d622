"""Point estimates that weigh each outcome by the chance of having seen it.

The doubly robust one is from Dudík, Langford and Li, "Doubly Robust Policy Evaluation and
Learning" (arXiv 1103.4601).
"""

from typing import NamedTuple

import numpy as np

from langgraph_bandit.estimators.sample import Sample

Z_95 = 1.96


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def ips(sample: Sample) -> float:
    """Inverse propensity scoring: unbiased, and noisy."""
    return sample.mean(sample.weight * np.nan_to_num(sample.outcome))


def snips(sample: Sample) -> float | None:
    """IPS over the weights that turned up. `None` if a side of the target was never seen."""
    known = ~np.isnan(sample.outcome)
    value = 0.0
    for sign, shares in ((1, sample.gains), (-1, sample.losses)):
        side = known & (sign * sample.weight > 0)
        if side.any():
            mean = np.average(sample.outcome[side], weights=sample.weight[side])
            value += sign * sample.mean(shares) * float(mean)
        elif shares.any():
            return None
    return value


def doubly_robust(sample: Sample) -> Interval:
    """The predictions plus their weighted errors, with a 95% interval that is good for one look."""
    errors = sample.weight * np.nan_to_num(sample.outcome - sample.prediction)
    scores = sample.model + np.bincount(sample.rows, errors, len(sample.model))
    value = sample.mean(scores)
    squares = max(float(scores @ scores) - sample.tasks * value**2, 0.0)
    # Padded with one surprise at the heaviest weight, which a short log may not have met yet.
    margin = Z_95 * np.sqrt(squares + sample.heaviest**2) / sample.tasks
    margin += sample.mean(np.abs(sample.weight[np.isnan(sample.outcome)]))
    least, most = -sample.mean(sample.losses), sample.mean(sample.gains)
    return Interval(*np.clip([value, value - margin, value + margin], least, most).tolist())
