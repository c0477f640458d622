"""Predictions for the doubly robust estimate. Each uses earlier tasks alone, so adds no bias."""

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.estimators.sample import Column, Rows

FAVOURED = 0.2  # an arm's tasks are calibrated apart above and below this chance
_PRIOR_OUTCOMES = 4.0


def running_mean(rows: Rows, outcome: Floats, tasks: int) -> Floats:
    """For each task, the mean of the outcomes before it: a stand-in for a policy's prediction."""
    known = ~np.isnan(outcome)
    means = outcome[known].cumsum(dtype=float) / np.arange(1, np.count_nonzero(known) + 1)
    return _held(0.5, means, rows[known], tasks)


def calibrated(column: Column) -> Floats:
    """The column's predictions, moved by their mean error on earlier tasks of the same kind.

    A policy predicts best where it sends traffic, and an estimate leans hardest on the rest.
    """
    favoured = column.chance >= FAVOURED
    known = ~np.isnan(column.outcome)
    rows = column.rows[known]
    errors = column.outcome[known] - column.prediction[rows]
    weights = column.weight[known].astype(float) / column.chance[rows]
    shifts = []
    for kind in (favoured[rows], ~favoured[rows]):
        weight = weights[kind]
        total, squares = weight.cumsum(), (weight**2).cumsum()
        shift = (weight * errors[kind]).cumsum() / (total + _PRIOR_OUTCOMES * squares / total)
        shifts.append(_held(0.0, shift, rows[kind], len(favoured)))
    moved: Floats = (column.prediction + np.where(favoured, shifts[0], shifts[1])).clip(0, 1)
    return moved


def _held(first: float, values: Floats, rows: Rows, tasks: int) -> Floats:
    """Each value, from the task after its row until the next takes over."""
    lengths = np.diff(rows + 1, prepend=0, append=tasks)
    return np.concatenate([[first], values]).astype(np.float32).repeat(lengths)
