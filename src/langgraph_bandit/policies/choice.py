"""Two ways to end `Policy.distribution`, both honouring eligibility and penalties."""

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.policies.base import Request

_TIE = 1e-9
_TEMPERATURE = 0.05


def share_best(scores: Floats, request: Request) -> Floats:
    """All probability on the eligible arm with the best score after penalties. Ties share it."""
    net = np.where(request.eligible, scores - request.penalties, -np.inf)
    best = request.eligible & (net >= net.max() - _TIE)
    shares: Floats = best / np.count_nonzero(best)
    return shares


def apply_penalties(weights: Floats, request: Request) -> Floats:
    """A distribution from non-negative weights, for a policy that has no scores to subtract from.

    Each 0.05 of penalty divides an arm's weight by e.
    """
    penalties = np.where(request.eligible, request.penalties, np.inf)
    # The floor lets a large enough penalty move traffic to an arm whose weight is zero.
    tilted: Floats = (weights + 1e-6) * np.exp((penalties.min() - penalties) / _TEMPERATURE)
    return tilted / float(tilted.sum())
