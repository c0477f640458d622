"""Beta Thompson sampling, with its probabilities computed rather than sampled."""

from dataclasses import dataclass

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.policies.additive import CountingPolicy, beta_posterior
from langgraph_bandit.policies.base import Request

_REACH = 128
_GRID = np.arange(-_REACH, _REACH + 1)
_TINY = 1e-300


@dataclass(eq=False)
class Thompson(CountingPolicy):
    """Gives each arm the chance that it is the best, under Beta posteriors. It ignores the task.

    A graded reward counts as a fraction of a success. The policy is randomised, so it spreads a
    burst of tasks without counting pending pulls.

    Thompson (1933), "On the Likelihood that One Unknown Probability Exceeds Another in View of
    the Evidence of Two Samples".
    """

    def distribution(self, request: Request) -> Floats:
        eligible = request.eligible
        chances = np.zeros(len(eligible))
        chances[eligible] = _chances_of_being_best(
            self.counts[eligible], self.sums[eligible], request.penalties[eligible]
        )
        return chances


def _chances_of_being_best(counts: Floats, sums: Floats, penalties: Floats) -> Floats:
    """Integrate each arm's density times the others' distribution functions, over shared cells."""
    mean, sd = beta_posterior(counts, sums)
    shift = (penalties - penalties.min())[:, None]
    # Each arm's grid spans at least 8 deviations each way. Its points are multiples of a power of
    # two, so like arms share them, and the number of cells hardly grows with the arms.
    spacing = 2 ** np.ceil(np.log2(8 * sd[:, None] / _REACH))
    centre = np.round((mean[:, None] - shift) / spacing)
    points = np.clip((centre + _GRID) * spacing, -shift, 1 - shift)
    # Below the highest of the arms' lower ends, that arm is sure to win.
    contender = points[:, -1] > points[:, 0].max()
    points, shift = points[contender], shift[contender]
    successes, failures = sums[contender, None], (counts - sums)[contender, None]

    edges = np.unique(points)
    value = (edges[1:] + edges[:-1]) / 2 + shift
    log_density = successes * np.log(np.maximum(value, _TINY))
    log_density += failures * np.log(np.maximum(1 - value, _TINY))
    log_density[(value <= 0) | (value >= 1)] = -np.inf
    mass = np.exp(log_density - log_density.max(axis=1, keepdims=True)) * np.diff(edges)
    mass /= mass.sum(axis=1, keepdims=True)

    below = np.maximum(mass.cumsum(axis=1) - mass / 2, _TINY)
    wins = np.zeros(len(counts))
    wins[contender] = (mass / below) @ below.prod(axis=0)
    return wins / float(wins.sum())
