"""How well a router could do if it had seen every arm's score on most other tasks."""

import joblib
import numpy as np
from scipy import linalg
from scipy.optimize import linprog

from benchmarks.common import Setup, margin
from benchmarks.streams import Stream
from langgraph_bandit.arrays import Floats

REGRET_FLOOR = 0.002


def skyline(setup: Setup, stream: Stream) -> float:
    """The best mean score of any fixed arm or cross-validated rule, or a mix within the budget."""
    scores, costs = stream.table.scores, stream.table.costs
    predictions = joblib.Memory(setup.cache, verbose=0).cache(_cross_validate)(
        stream.vectors, scores
    )
    tasks = np.arange(len(scores))
    prices = [np.zeros(scores.shape[1])]
    if stream.budget:
        hints = costs.mean(axis=0)
        prices += [rate * hints / stream.budget for rate in np.geomspace(1e-5, 10, 200)]
    rules = [np.full(len(scores), arm) for arm in range(scores.shape[1])]
    rules += [(predicted - price).argmax(axis=1) for predicted in predictions for price in prices]
    earned = np.array([scores[tasks, rule].mean() for rule in rules])
    if not stream.budget:
        return float(earned.max())
    spent = [costs[tasks, rule].mean() / stream.budget for rule in rules]
    return float(-linprog(-earned, [spent], [1], [np.ones(len(rules))], [1]).fun)


def geometric_mean_regret(regrets: Floats) -> Floats:
    """Over the first axis, the tables."""
    return np.exp(np.log(np.maximum(regrets, REGRET_FLOOR)).mean(axis=0))


def headline(regrets: Floats) -> str:
    """From tables by seeds: the geometric mean of the tables' means, with a jackknife interval."""
    others = regrets.shape[1] - 1
    left_out = geometric_mean_regret((regrets.sum(axis=1, keepdims=True) - regrets) / others)
    return f"{geometric_mean_regret(regrets.mean(axis=1)):.3f} ± {others * margin(left_out):.3f}"


def _cross_validate(vectors: Floats, scores: Floats) -> list[Floats]:
    """Five-fold kernel ridge predictions, with a weak penalty and with a strong one."""
    kernel = np.exp(2 * (vectors @ vectors.T - 1), dtype=float)
    folds = np.arange(len(scores)) % 5
    predictions = {penalty: np.empty_like(scores) for penalty in (0.2, 3.0)}
    for fold in range(5):
        seen, held_out = folds != fold, folds == fold
        mean = scores[seen].mean(axis=0)
        for penalty, predicted in predictions.items():
            system = kernel[np.ix_(seen, seen)] + penalty * np.eye(seen.sum())
            weights = linalg.solve(system, scores[seen] - mean, assume_a="pos")
            predicted[held_out] = mean + kernel[np.ix_(held_out, seen)] @ weights
    return list(predictions.values())
