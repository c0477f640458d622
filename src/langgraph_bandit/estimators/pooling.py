"""A model of all arms' rewards together, to steady the estimates of arms that are seldom run.

An avoided arm's doubly robust estimate rests on a few heavy outcomes. The other arms show how
far predictions can be trusted and how avoided tasks differ, so each arm needs fewer of its own.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.estimators.estimate import Estimate
from langgraph_bandit.estimators.predictions import FAVOURED
from langgraph_bandit.estimators.sample import Column

_BINS = 20
_CENTRES = (np.arange(_BINS) + 0.5) / _BINS
_FREE_STEPS, _STEPS = 8, 25

# Prior scales in log odds. Shared: a level and a slope on the prediction, each for avoided and
# for favoured tasks. Each arm's own: its level, and how much its favoured tasks differ.
_VAGUE = 3.0
_SHARED = np.array([_VAGUE, _VAGUE, 0.5, 0.5])
_OWN = np.array([0.6, 0.25])


class Cells(NamedTuple):
    """One arm's tasks, by whether it was favoured and then by its predicted reward.

    Attributes:
        tasks: How many there are.
        seen: On how many its reward was seen.
        reward: The mean of those.
        worth: How many independent outcomes that mean is worth.
    """

    tasks: Floats
    seen: Floats
    reward: Floats
    worth: Floats

    @classmethod
    def of(cls, column: Column, included: Mask) -> "Cells":
        cell = np.minimum((column.prediction * _BINS).astype(np.int8), _BINS - 1)
        cell += (column.chance >= FAVOURED) * np.int8(_BINS)
        known = included[column.rows] & ~np.isnan(column.outcome)
        rows = column.rows[known]
        # Weighing by chance is cheap where that is large. Below, the model has to stand in for it.
        at, weight = cell[rows], column.weight[known] / np.maximum(column.chance[rows], FAVOURED)
        seen, total, squares, rewards = (
            np.bincount(at, values, 2 * _BINS).astype(float)
            for values in (None, weight, weight**2, weight * column.outcome[known])
        )
        return cls(
            tasks=np.bincount(cell[included], minlength=2 * _BINS).astype(float),
            seen=seen,
            reward=rewards / np.maximum(total, 1e-12),
            worth=total**2 / np.maximum(squares, 1e-12),
        )


def pooled_values(arms: Sequence[Cells]) -> Floats:
    """Each arm's mean over its tasks: the rewards that were seen, and the model's for the rest."""
    cells = Cells(*map(np.array, zip(*arms, strict=True)))
    tasks = np.maximum(cells.tasks.sum(axis=1), 1)
    odds = np.tile(np.log(_CENTRES / (1 - _CENTRES)), 2)
    fitted = _fit(cells, odds - (cells.tasks @ odds / tasks)[:, None])
    totals = cells.seen * cells.reward + (cells.tasks - cells.seen) * fitted
    values: Floats = totals.sum(axis=1) / tasks
    return values


def steadied(estimate: Estimate, modelled: float) -> Estimate:
    """Move a value towards the model's, by one standard error at most. Its interval stays.

    The more clearly the log contradicts the model, the less it moves.
    """
    value, low, high = estimate.value, estimate.low, estimate.high
    if value is None or low is None or high is None:
        return estimate
    margin, gap = max(high - value, value - low, 1e-12), modelled - value
    moved = value + math.copysign(min(abs(gap), margin / 2, margin**2 / (2 * abs(gap) or 1)), gap)
    return replace(estimate, value=min(max(moved, low), high))


def _fit(cells: Cells, odds: Floats) -> Floats:
    """Logistic regression by Newton's method, with each arm's own two effects eliminated."""
    favoured = np.repeat([0.0, 1.0], _BINS)
    own = np.stack([np.ones_like(favoured), favoured], axis=-1)
    shared = np.stack(np.broadcast_arrays(1, favoured, odds * (1 - favoured), odds * favoured), -1)
    common, effects = np.zeros(len(_SHARED)), np.zeros((len(odds), len(_OWN)))
    for number in range(_STEPS):
        fitted: Floats = (1 + np.tanh((shared @ common + effects @ own.T) / 2)) / 2
        error, curve = cells.worth * (cells.reward - fitted), cells.worth * fitted * (1 - fitted)
        # The first steps let large effects show before the prior decides which are small.
        prior = np.full_like(effects, _VAGUE**-2) if number < _FREE_STEPS else _precision(effects)
        inner = np.einsum("ac,ci,cj->aij", curve, own, own) + prior[..., None] * np.eye(len(_OWN))
        cross = np.einsum("ac,ci,acj->aij", curve, own, shared)
        outer = np.einsum("ac,aci,acj->ij", curve, shared, shared) + np.diag(_SHARED**-2)
        alone = np.linalg.solve(inner, (error @ own - prior * effects)[..., None])[..., 0]
        coupled = np.linalg.solve(inner, cross)
        pull = np.einsum("ac,aci->i", error, shared) - common / _SHARED**2
        step = np.linalg.solve(
            outer - np.einsum("aij,aik->jk", cross, coupled),
            pull - np.einsum("aij,ai->j", cross, alone),
        )
        own_step = alone - coupled @ step
        damping = 1 / max(1.0, np.abs(step).max(), np.abs(own_step).max())
        common, effects = common + damping * step, effects + damping * own_step
    return fitted


def _precision(effects: Floats) -> Floats:
    """Small effects are pulled to 0. Large ones are left alone: they are the selection bias."""
    precision: Floats = (_OWN * (1 + (effects / (2 * _OWN)) ** 2)) ** -2
    return np.maximum(precision, 0.01)
