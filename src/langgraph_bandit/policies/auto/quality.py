"""The quality model, for arms that can all attempt any task.

    reward = overall + billing + level[arm] + closeness + difficulty(task) + skill[arm](task)

It is a Bayesian linear regression. How much levels, difficulty and skills vary is itself
estimated from the rewards, which switches the task's text off where it is only noise.
"""

from typing import NamedTuple

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.policies.auto.memory import Rows
from langgraph_bandit.policies.auto.space import Tasks

# The kinds of coefficient. Those from _LEVEL on have their variance estimated, as has the noise.
(
    _OVERALL,
    _BILLING,
    _CLOSENESS,
    _LEVEL,
    _DIFFICULTY,
    _SKILL,
    _EXTRA_DIFFICULTY,
    _EXTRA_SKILL,
    _NOISE,
) = range(9)
_PRIOR_MEANS = np.array([0.6, 0.1, 0.15, 0, 0, 0, 0, 0, 0])
_PRIOR_VARIANCES = np.array([0.1, 0.004, 0.1, 0.008, 0.1, 0.01, 0.1, 0.3, 0.15])
# How many coefficients (for the noise, rewards) the guessed variance is worth.
_CONFIDENCE = np.array([1e9, 1e9, 1e9, 3, 1, 1, 1, 1, 6])
_ROUNDS = 2


class Quality(NamedTuple):
    """A fitted model, except for the arms' levels, which `levels` follows between fits.

    Attributes:
        variances: For each kind of coefficient, and for the noise.
        expected: Each arm's level before its own rewards are counted.
        closeness: The reward gained for each unit of closeness to a description.
        slopes: Difficulty plus skill, with a row for each arm.
        doubts: The variance of each slope.
    """

    variances: Floats
    expected: Floats
    closeness: Floats
    slopes: Floats
    doubts: Floats

    @property
    def noise(self) -> float:
        return float(self.variances[_NOISE])

    def context(self, tasks: Tasks) -> Floats:
        """What the task adds to each arm's level."""
        return tasks.family @ self.slopes.T + self.closeness * tasks.closeness

    def context_variance(self, tasks: Tasks) -> Floats:
        return np.square(tasks.family) @ self.doubts.T

    def levels(self, rows: Rows, weights: Floats) -> tuple[Floats, Floats]:
        """Each arm's reward on an average task, and the variance of that estimate."""
        arms = len(self.expected)
        prior_count = self.noise / self.variances[_LEVEL]
        counts = np.bincount(rows.arm, weights, arms) + prior_count
        totals = np.bincount(rows.arm, weights * (rows.reward - rows.context), arms)
        return (totals + prior_count * self.expected) / counts, counts


def fit_quality(
    rows: Rows, weights: Floats, billing: Floats, extras: int, variances: Floats = _PRIOR_VARIANCES
) -> Quality:
    """Alternate between the coefficients and their variances, starting from `variances`."""
    used = np.flatnonzero(rows.family.any(axis=0))
    is_text = used >= extras
    moments = _moments(rows, weights, billing, used)
    shared_kinds = np.r_[
        _BILLING, _CLOSENESS, _OVERALL, np.where(is_text, _DIFFICULTY, _EXTRA_DIFFICULTY)
    ]
    own_kinds = np.r_[_LEVEL, np.where(is_text, _SKILL, _EXTRA_SKILL)]
    for _ in range(_ROUNDS):
        posterior = _solve(moments, shared_kinds, own_kinds, variances)
        variances = _reestimate(posterior, moments, shared_kinds, own_kinds, variances)

    shared = posterior.shared + _PRIOR_MEANS[shared_kinds]
    slopes, doubts = np.zeros((2, len(billing), rows.family.shape[1]), np.float32)
    slopes[:, used] = shared[3:] + posterior.own[:, 1:]
    doubts[:, used] = posterior.own_variances[:, 1:]
    return Quality(
        variances,
        shared[2] + shared[0] * billing,
        np.asarray(shared[1], np.float32),
        slopes,
        doubts,
    )


class _Posterior(NamedTuple):
    shared: Floats
    shared_variances: Floats
    own: Floats
    own_variances: Floats


def _moments(rows: Rows, weights: Floats, billing: Floats, used: Floats) -> Floats:
    """For each arm, the weighted products of [billing, closeness, 1, family, residual]."""
    closeness = rows.closeness[np.arange(len(rows)), rows.arm]
    fixed = np.column_stack([billing[rows.arm], closeness, np.ones(len(rows))])
    residual = rows.reward - fixed @ _PRIOR_MEANS[[_BILLING, _CLOSENESS, _OVERALL]]
    design = np.column_stack([fixed, rows.family[:, used], residual]) * np.sqrt(weights)[:, None]
    by_arm = (design[rows.arm == arm] for arm in range(len(billing)))
    return np.stack([own.T @ own for own in by_arm])


def _solve(
    moments: Floats, shared_kinds: Floats, own_kinds: Floats, variances: Floats
) -> _Posterior:
    """Eliminate each arm's own coefficients first, so the cost is linear in the number of arms."""
    precision = moments / variances[_NOISE]
    own_covariance = np.linalg.inv(precision[:, 2:-1, 2:-1] + np.diag(1 / variances[own_kinds]))
    coupling = own_covariance @ precision[:, 2:-1]
    reduced = (precision - precision[:, :, 2:-1] @ coupling).sum(axis=0)
    shared_covariance = np.linalg.inv(reduced[:-1, :-1] + np.diag(1 / variances[shared_kinds]))
    shared = shared_covariance @ reduced[:-1, -1]
    link = coupling[..., :-1]
    own_variances = own_covariance.diagonal(axis1=1, axis2=2) + np.vecdot(
        link @ shared_covariance, link
    )
    return _Posterior(
        shared, shared_covariance.diagonal(), coupling[..., -1] - link @ shared, own_variances
    )


def _reestimate(
    posterior: _Posterior,
    moments: Floats,
    shared_kinds: Floats,
    own_kinds: Floats,
    variances: Floats,
) -> Floats:
    """MacKay's update: squared coefficients over the number that the data determine."""
    kinds = np.r_[shared_kinds, np.tile(own_kinds, len(moments))]
    means = np.r_[posterior.shared, posterior.own.ravel()]
    left = np.r_[posterior.shared_variances, posterior.own_variances.ravel()] / variances[kinds]
    squares = np.bincount(kinds, np.square(means), len(variances))
    determined = np.bincount(kinds, 1 - left, len(variances))

    residual = np.tile(np.r_[posterior.shared, -1], (len(moments), 1))
    residual[:, 2:-1] += posterior.own
    squares[_NOISE] = np.einsum("ai,aij,aj->", residual, moments, residual)
    determined[_NOISE] = max(moments[:, 2, 2].sum() - determined.sum(), 0)
    return (squares + _CONFIDENCE * _PRIOR_VARIANCES) / (determined + _CONFIDENCE)
