"""The quality model, for arms that can all attempt any task.

    reward = overall + billing + level[arm] + closeness + difficulty(task) + skill[arm](task)

It is a Bayesian linear regression. How much levels, difficulty and skills vary is itself
estimated from the rewards, which switches the task's text off where it is only noise.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.policies.auto.memory import Integers, Rows
from langgraph_bandit.policies.auto.space import Tasks


class _Kind(IntEnum):
    """What shares a prior variance."""

    BILLING = 0
    CLOSENESS = 1
    OVERALL = 2
    LEVEL = 3
    DIFFICULTY = 4
    SKILL = 5
    EXTRA_DIFFICULTY = 6
    EXTRA_SKILL = 7
    NOISE = 8


_FIXED = 1e9
# The mean, a first guess at the variance, and how many observations that guess is worth.
_PRIORS = {
    _Kind.BILLING: (0.12, 0.008, _FIXED),
    _Kind.CLOSENESS: (0.05, 0.02, 1),
    _Kind.OVERALL: (0.6, 0.1, _FIXED),
    _Kind.LEVEL: (0, 0.009, 3),
    _Kind.DIFFICULTY: (0, 0.1, 1),
    _Kind.SKILL: (0, 0.005, 0.7),
    _Kind.EXTRA_DIFFICULTY: (0, 0.1, 1),
    _Kind.EXTRA_SKILL: (0, 0.1, 1),
    _Kind.NOISE: (0, 0.15, 6),
}
_PRIOR_MEANS, _PRIOR_VARIANCES, _CONFIDENCE = np.array([_PRIORS[kind] for kind in _Kind]).T
_LEADING = np.array([_Kind.BILLING, _Kind.CLOSENESS, _Kind.OVERALL])
_OWN = slice(2, -1)
# How many of its own rewards the noise of all arms is worth to one arm's.
_POOLED_NOISE = 15
_PRIOR_COUNT_AFTER_CHANGE = 4
_DOUBT_OF_RANK = 0.5
_MANY_DIRECTIONS = 8
_ROUNDS = 2


class Quality(NamedTuple):
    """A fitted model, except for the arms' levels, which `levels` follows between fits.

    Attributes:
        variances: For each kind of coefficient, and for the noise.
        noises: The variance of each arm's rewards around the model.
        expected: Each arm's level before its own rewards are counted.
        closeness: The reward gained for each unit of closeness to a description.
        slopes: Difficulty plus skill, with a row for each arm.
        doubts: The variance of each slope.
    """

    variances: Floats
    noises: Floats
    expected: Floats
    closeness: float
    slopes: Floats
    doubts: Floats

    @property
    def noise(self) -> float:
        return float(self.variances[_Kind.NOISE])

    def context(self, tasks: Tasks) -> Floats:
        """What the task adds to each arm's level."""
        return tasks.family @ self.slopes.T + self.closeness * tasks.closeness[..., :-1]

    def context_variance(self, tasks: Tasks) -> Floats:
        return np.square(tasks.family) @ self.doubts.T

    def levels(self, rows: Rows, weights: Floats, changed: Mask) -> tuple[Floats, Floats]:
        """Each arm's reward on an average task, and how many rewards that estimate is worth."""
        arms = len(self.expected)
        # A description that ranks an arm low keeps it from the rewards that could refute that.
        doubt = _DOUBT_OF_RANK * (self.expected.max() - self.expected)
        prior_count = self.noises / (self.variances[_Kind.LEVEL] + doubt * doubt)
        # An arm that has changed is no longer what its peers and its description suggest.
        prior_count[changed] = prior_count[changed].clip(max=_PRIOR_COUNT_AFTER_CHANGE)
        counts = np.bincount(rows.arm, weights, arms) + prior_count
        totals = np.bincount(rows.arm, weights * (rows.reward - rows.context), arms)
        return (totals + prior_count * self.expected) / counts, counts


class _Kinds(NamedTuple):
    """The kind of each coefficient that the arms share, and of each that an arm has to itself."""

    shared: Integers
    own: Integers


class _Posterior(NamedTuple):
    shared: Floats
    shared_variances: Floats
    own: Floats
    own_variances: Floats


def fit_quality(
    rows: Rows, weights: Floats, billing: Floats, extras: int, previous: Quality | None = None
) -> Quality:
    """Alternate between the coefficients and their variances, starting from the previous fit's."""
    variances = previous.variances if previous else _PRIOR_VARIANCES
    noises = previous.noises if previous else np.full(len(billing), variances[_Kind.NOISE])
    used = np.flatnonzero(rows.family.any(axis=0))
    is_text = used >= extras
    difficulties = np.where(is_text, _Kind.DIFFICULTY, _Kind.EXTRA_DIFFICULTY)
    skills = np.where(is_text, _Kind.SKILL, _Kind.EXTRA_SKILL)
    kinds = _Kinds(np.append(_LEADING, difficulties), np.append(_Kind.LEVEL, skills))
    moments = _moments(rows, weights, billing, used)
    guesses = _guesses(moments.sum(axis=0).diagonal()[3:-1][is_text])
    for _ in range(_ROUNDS):
        posterior = _solve(moments / noises[:, None, None], kinds, variances)
        variances, noises = _reestimate(posterior, moments, kinds, variances, guesses)

    per_billing, per_closeness, overall = posterior.shared[:3] + _PRIOR_MEANS[_LEADING]
    slopes, doubts = np.zeros((2, len(billing), rows.family.shape[1]), np.float32)
    slopes[:, used] = posterior.shared[3:] + posterior.own[:, 1:]
    doubts[:, used] = posterior.own_variances[:, 1:]
    return Quality(
        variances, noises, overall + per_billing * billing, float(per_closeness), slopes, doubts
    )


def _moments(rows: Rows, weights: Floats, billing: Floats, used: Integers) -> Floats:
    """For each arm, the weighted products of [billing, closeness, 1, family, residual].

    The shared coefficients go with all but the last of these, and an arm's own with `_OWN`.
    """
    closeness = rows.of_own_arm(rows.closeness)
    leading = np.column_stack([billing[rows.arm], closeness, np.ones(len(rows))])
    residual = rows.reward - leading @ _PRIOR_MEANS[_LEADING]
    design = np.column_stack([leading, rows.family[:, used], residual]) * np.sqrt(weights)[:, None]
    by_arm = (design[rows.arm == arm] for arm in range(len(billing)))
    return np.stack([own.T @ own for own in by_arm])


def _guesses(energies: Floats) -> Floats:
    """The first guesses at the variances, given the tasks' spread along each direction.

    Where tasks come in only a few kinds, skills are cheap to learn and deserve more credit.
    """
    directions = (energies.sum() ** 2 + 1) / (energies @ energies + 1 / _MANY_DIRECTIONS)
    guesses: Floats = _PRIOR_VARIANCES.copy()
    guesses[_Kind.SKILL] *= max(_MANY_DIRECTIONS / directions, 1) ** 2
    return guesses


def _solve(precision: Floats, kinds: _Kinds, variances: Floats) -> _Posterior:
    """Eliminate each arm's own coefficients first, so the cost is linear in the number of arms."""
    own_covariance = np.linalg.inv(precision[:, _OWN, _OWN] + np.diag(1 / variances[kinds.own]))
    coupling = own_covariance @ precision[:, _OWN]
    reduced = (precision - precision[:, :, _OWN] @ coupling).sum(axis=0)
    shared_covariance = np.linalg.inv(reduced[:-1, :-1] + np.diag(1 / variances[kinds.shared]))
    shared = shared_covariance @ reduced[:-1, -1]
    link = coupling[..., :-1]
    inherited = np.vecdot(link @ shared_covariance, link)
    return _Posterior(
        shared=shared,
        shared_variances=shared_covariance.diagonal(),
        own=coupling[..., -1] - link @ shared,
        own_variances=own_covariance.diagonal(axis1=1, axis2=2) + inherited,
    )


def _reestimate(
    posterior: _Posterior, moments: Floats, kinds: _Kinds, variances: Floats, guesses: Floats
) -> tuple[Floats, Floats]:
    """MacKay's update: squared coefficients over the number of them that the data determine."""
    every_kind = np.append(kinds.shared, [kinds.own] * len(moments))
    means = np.append(posterior.shared, posterior.own)
    unknown = np.append(posterior.shared_variances, posterior.own_variances) / variances[every_kind]
    squares = np.bincount(every_kind, np.square(means), len(variances))
    determined = np.bincount(every_kind, 1 - unknown, len(variances))

    to_error = np.tile(np.append(posterior.shared, -1), (len(moments), 1))
    to_error[:, _OWN] += posterior.own
    errors = np.einsum("ai,aij,aj->a", to_error, moments, to_error)
    spent = (1 - posterior.own_variances / variances[kinds.own]).sum(axis=1)
    freedom = np.maximum(moments[:, _Kind.OVERALL, _Kind.OVERALL] - spent, 0)
    squares[_Kind.NOISE], determined[_Kind.NOISE] = errors.sum(), freedom.sum()
    estimates = (squares + _CONFIDENCE * guesses) / (determined + _CONFIDENCE)
    # With one noise for all, an erratic arm's noise would pass for skill at some tasks.
    noises = (errors + _POOLED_NOISE * estimates[_Kind.NOISE]) / (freedom + _POOLED_NOISE)
    return estimates, noises
