"""Distributions with a floor under every arm, and projections onto them."""

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.policies.base import Request

FLOOR_MASS = 0.1
"""The probability that is spread evenly, which bounds every importance weight."""

PENALTY_GAIN, PENALTY_SCALE = 5.0, 0.05


def resistance(penalties: Floats) -> Floats:
    """In logits, the immediate effect of penalties above the least, before any is learned from.

    It grows with their logarithm, so that a price which wavers by 5% does as much at any height.
    """
    logits: Floats = PENALTY_GAIN * np.log1p(penalties / PENALTY_SCALE)
    return logits


def relative_penalties(request: Request) -> Floats:
    """Above the least among the eligible arms, and infinite for the others."""
    penalties = np.where(request.eligible, request.penalties, np.inf)
    relative: Floats = penalties - penalties.min()
    return relative


def offer(logits: Floats, request: Request) -> Floats:
    """The softmax of `logits` over the eligible arms, after penalties."""
    weights: Floats = np.exp(logits - resistance(relative_penalties(request)))
    return weights / float(weights.sum())


def rescale(weights: Floats) -> Floats:
    """The nearest distribution above the floor, by KL divergence."""
    floor = FLOOR_MASS / len(weights)
    largest = np.sort(weights)[::-1].cumsum()
    scale = ((1 - floor * np.arange(len(weights))[::-1]) / largest).min()
    rescaled: Floats = np.maximum(scale * weights, floor)
    return rescaled


def project(point: Floats) -> Floats:
    """The nearest distribution above the floor, by Euclidean distance."""
    floor = FLOOR_MASS / len(point)
    largest = np.sort(point)[::-1].cumsum()
    shift = ((largest - (1 - FLOOR_MASS)) / np.arange(1, len(point) + 1)).max()
    projected: Floats = floor + np.maximum(point - shift, 0)
    return projected


def project_within(point: Floats, normal: Floats, bound: float) -> Floats:
    """Like `project`, with `normal @ distribution <= bound` or as near to that as can be.

    The excess falls piecewise linearly with the half-space's multiplier, so Newton's method
    finds it in a few steps. A step that leaves the bracket is replaced by bisection.
    """
    bound = max(bound, (1 - FLOOR_MASS) * normal.min() + FLOOR_MASS * normal.mean())
    tolerance = 1e-9 * np.abs(normal).max()
    multiplier, low, high = 0.0, 0.0, np.inf
    for _ in range(60):
        projected = project(point - multiplier * normal)
        excess = float(normal @ projected - bound)
        if excess <= tolerance and (multiplier == 0 or excess >= -tolerance):
            break
        low, high = (multiplier, high) if excess > 0 else (low, multiplier)
        free = normal[projected > FLOOR_MASS / len(point)]
        slope = len(free) * float(free.var())
        multiplier = multiplier + excess / slope if slope > tolerance**2 else np.inf
        if not low < multiplier < high:
            multiplier = (low + high) / 2 if high < np.inf else 2 * low + 1 / float(np.ptp(normal))
    return projected
