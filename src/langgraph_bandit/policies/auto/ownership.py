"""The ownership model, for specialists.

Each task is owned by one arm, which succeeds more often than the others, or by nobody. So a
success also counts against the other arms, and a failure in their favour: one reward teaches
about all. Arrays over owners have nobody last.

The owner's chances are a softmax over closeness to the descriptions plus the remembered tasks'
pulls, each weighted by how like the new task it is. This is kernel logistic regression, trained
in its dual form so that a row's whole influence is its pull.
"""

from typing import NamedTuple

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.policies.auto.memory import Integers, Rows
from langgraph_bandit.policies.auto.space import Tasks

# The prior variances of the log-odds: local to similar tasks, linear, of `trust` and of nobody's.
_NEAR = 220.0
_LINEAR = 15.0
_TRUST_VARIANCE = 30.0
_NOBODY_VARIANCE = 5.0

_PRIOR_TRUST = 5.5
_PRIOR_NOBODY = -0.3
_MONOPOLY = 4.0

_PRIOR_RATES = np.array([[0.1], [0.9]])
# How many rewards the prior is worth to the rates of all arms, and those to one arm's.
_PRIOR_COUNT = 4
_POOLED_COUNT = 40

_STEPS = 3
_FAINTEST_PULL = 0.006
_SETTLED_GAP = 0.1
_LONGEST_SHIFT = 5.0
_LEAST_REHEARSED = 24
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Ownership(NamedTuple):
    """A fitted model.

    Attributes:
        points, pulls: Those of the remembered rows that pull at all.
        trust: The weight of closeness to a description. It falls if descriptions mislead.
        head_starts: Claims to every task: of an arm that has had nearly all the successes, and
            of nobody, as far as tasks turn out to have no owner.
        rates: Each arm's mean reward on others' tasks (first row) and on its own (second).
    """

    points: Floats
    pulls: Floats
    trust: float
    head_starts: Floats
    rates: Floats

    @classmethod
    def of(cls, rows: Rows, rates: Floats) -> "Ownership":
        trust = _PRIOR_TRUST + _TRUST_VARIANCE * float(np.vdot(rows.pull, rows.closeness))
        wins = np.bincount(rows.arm, rows.weight * rows.reward, rates.shape[1])
        monopolies = _MONOPOLY * (wins / (wins.sum() + 1)) ** 6
        nobody = _PRIOR_NOBODY + _NOBODY_VARIANCE * rows.pull[:, -1].sum()
        head_starts = np.append(monopolies, nobody).astype(np.float32)
        pulling = np.flatnonzero(_force(rows.pull))
        points, pulls = rows.point.take(pulling, axis=0), rows.pull.take(pulling, axis=0)
        return cls(points, pulls, trust, head_starts, rates)

    def claims(self, tasks: Tasks) -> Floats:
        """Each owner's log-odds for the task."""
        claims: Floats = _likeness(tasks.point, self.points).dot(self.pulls)
        claims += self.trust * tasks.closeness
        claims += self.head_starts
        return claims

    def rewards(self, chances: Floats) -> tuple[Floats, Floats]:
        """Each arm's expected reward, and its variance for not knowing the owner."""
        on_others = self.rates[0]
        spread = self.rates[1] - on_others
        gain = spread * chances[..., :-1]
        return on_others + gain, gain * (spread - gain)

    def train(self, batch: Rows, weights: Floats) -> tuple[Floats, Floats]:
        """The owner's chances for `batch` as they stand, and better pulls for those rows."""
        claims = self.claims(batch.tasks)
        on_others, on_own = _likelihood(self.rates, batch)
        evidence = np.ones_like(claims)
        evidence[np.arange(len(batch)), batch.arm] = on_own / on_others
        pulls = _improved_pulls(batch, claims, evidence, weights.astype(np.float32)[:, None])
        return softmax(claims), pulls


def softmax(claims: Floats) -> Floats:
    """Over the last axis. The calls are those that are quickest for one short row."""
    by_owner = claims.T
    odds: Floats = np.exp(by_owner - np.maximum.reduce(by_owner))
    odds /= np.add.reduce(odds)
    return odds.T


def rehearsal(rows: Rows, fresh: int, seen: int) -> Integers:
    """Which rows to train on: an earlier one for every fresh one, then the fresh ones.

    Rows that pull hard lie near a border between arms, and are picked more often.
    """
    earlier, wanted = len(rows) - fresh, max(fresh, _LEAST_REHEARSED)
    if earlier <= wanted:
        return np.arange(len(rows))
    tickets = np.cumsum(np.sqrt(_force(rows.pull[:earlier])) + 0.2)
    # Evenly spaced, from a start that never repeats, so no row waits long for its turn.
    picks = (np.arange(wanted) + seen * _GOLDEN_RATIO % 1) * (tickets[-1] / wanted)
    chosen = np.arange(len(rows)) >= earlier
    chosen[tickets.searchsorted(picks)] = True
    return np.flatnonzero(chosen)


def prior_rates(arms: int) -> Floats:
    return np.tile(_PRIOR_RATES, arms)


def fit_rates(rows: Rows, weights: Floats, rates: Floats) -> Floats:
    """Two steps of expectation-maximisation, on chances that were stated before each reward."""
    arms = rates.shape[1]
    prior = np.stack([1 - rows.owner_chance, rows.owner_chance])
    for _ in range(2):
        shares = prior * _likelihood(rates, rows)
        shares *= weights / shares.sum(axis=0)
        counts = np.stack([np.bincount(rows.arm, share, arms) for share in shares])
        totals = np.stack([np.bincount(rows.arm, share * rows.reward, arms) for share in shares])
        pooled = totals.sum(axis=1, keepdims=True) + _PRIOR_COUNT * _PRIOR_RATES
        pooled /= counts.sum(axis=1, keepdims=True) + _PRIOR_COUNT
        rates = ((totals + _POOLED_COUNT * pooled) / (counts + _POOLED_COUNT)).clip(0.01, 0.99)
        rates[0] = np.minimum(rates[0], rates[1])
    return rates


def _force(pulls: Floats) -> Floats:
    """Each row's total pull, as a product because summing short rows is slow."""
    return np.abs(pulls) @ np.ones(pulls.shape[1], np.float32)


def _likelihood(rates: Floats, rows: Rows) -> Floats:
    """Of each reward, if its arm was not the owner and if it was. A grade is a share of a win."""
    wins, losses = np.log(rates)[:, rows.arm], np.log1p(-rates)[:, rows.arm]
    likelihood: Floats = np.exp(losses + rows.reward * (wins - losses))
    return likelihood


def _improved_pulls(batch: Rows, claims: Floats, evidence: Floats, weights: Floats) -> Floats:
    """A few steps towards the best pulls for `batch`, with all other rows' held still."""
    likeness = _likeness(batch.point, batch.point)
    stiffness = weights * likeness.diagonal()[:, None]
    pulls = batch.pull.copy()
    for _ in range(_STEPS):
        before = softmax(claims)
        after = before * evidence
        after /= after.sum(axis=1, keepdims=True)
        # At the optimum, a row's pull is how far its reward moves the belief about the owner.
        gap = weights * (after - before) - pulls
        # Newton's step for each row alone, damped where a confident mistake has no curvature.
        curvature = (before * (1 - before) + np.abs(gap) / 3).max(axis=1, keepdims=True)
        change = gap / (1 + stiffness * curvature)
        shift = likeness @ change
        shift += _TRUST_VARIANCE * np.vdot(change, batch.closeness) * batch.closeness
        shift[:, -1] += _NOBODY_VARIANCE * change[:, -1].sum()
        # The steps of similar rows add up, so their sum is sized by Newton's rule again.
        centred = shift - np.vecdot(before, shift)[:, None]
        bend = float(np.vdot(change, shift) + np.vdot(weights * before, np.square(centred)))
        newton = float(np.vdot(gap, shift)) / (abs(bend) + 1e-9)
        furthest = float(np.abs(shift).max()) + 1e-9
        length = max(min(newton, _LONGEST_SHIFT / furthest, 1.5), 0.2 / max(furthest, 1))
        pulls += length * change
        claims = claims + length * shift
    # Many rows are explained by their neighbours. Dropping them keeps predictions quick.
    pulls[(_force(pulls) < _FAINTEST_PULL) & (_force(gap) < _SETTLED_GAP)] = 0
    return pulls


def _likeness(points: Floats, others: Floats) -> Floats:
    """Mostly the squared cosine, so near neighbours count far more than distant ones.

    It is never negative: success on one kind of task is no evidence of failure on the opposite.
    """
    cosines: Floats = points.dot(others.T)
    np.maximum(cosines, 0, out=cosines)
    likeness = cosines * _NEAR
    likeness += _LINEAR
    likeness *= cosines
    return likeness
