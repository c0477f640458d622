"""Turns each arm's predicted score on a task into draws, where predictions prove useful."""

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.policies.base import Prediction, Request, SubsetFeedback
from langgraph_bandit.policies.subsets.simplex import relative_penalties

OPTIMISM = 0.5
DECOYS = 16
SKILL_SPAN = 500
PRIOR_SKILL, PRIOR_REWARDS = 0.03, 20
USEFUL_SKILL, FULL_SKILL = 0.005, 0.015


def cover(prediction: Prediction, request: Request, draws: int) -> Floats:
    """The distribution whose draws most likely include an arm that succeeds.

    It maximises the sum of each arm's value times its chance of running, which levels the
    marginal gains `value * (1 - q) ** (draws - 1)` over the arms that are drawn at all.
    """
    mean = prediction.mean + OPTIMISM * prediction.sd
    net = mean - relative_penalties(request)
    best = float(net.max())
    net = np.maximum(net + (min(max(best, 0.05), 0.99) - best), 1e-9)
    # Where one arm alone can succeed, its chance is its value. Where many can, its odds are.
    overlap = min(max(float(prediction.mean.sum()) - 1.1, 0.0) * 2, 1.0)
    roots = (1 / net - overlap) ** (1 / max(draws - 1, 1))
    levels = np.arange(len(roots)) / np.sort(roots).cumsum()
    shares: Floats = np.maximum(1 - levels.max() * roots, 0) * request.eligible
    return shares / shares.sum()


def member_scores(feedback: SubsetFeedback, predicted: Floats) -> dict[int, float]:
    """Each member's score, or what the set's reward implies: blame for all, credit by promise."""
    if feedback.scores is not None:
        totals = feedback.scores.sum(axis=1) / feedback.scores.shape[1]
        return dict(zip(feedback.draws, totals.tolist(), strict=True))
    chances = {arm: _chance(predicted.item(arm)) for arm in feedback.draws}
    together = _any_succeeds(list(chances.values()))
    return {arm: min(feedback.reward * chance / together, 1.0) for arm, chance in chances.items()}


class Skill:
    """How much better a task's predictions explain its scores than another task's do.

    Both are shifted to the same mean, so knowing only which tasks are hard is no skill.
    """

    def __init__(self, arms: int, presumed: bool) -> None:
        self.decoys: Floats = np.zeros((DECOYS, arms))
        self.rewards = 0
        self.gain = PRIOR_SKILL if presumed else 0.0

    @property
    def trust(self) -> float:
        """The share of the draws that should follow the predictions."""
        return min(max((self.gain - USEFUL_SKILL) / (FULL_SKILL - USEFUL_SKILL), 0.0), 1.0)

    def add(self, feedback: SubsetFeedback, predicted: Floats, scores: dict[int, float]) -> None:
        level = float(predicted.sum()) / len(predicted)
        # Slots are taken in no fixed order, so tasks that come in a cycle do not meet their like.
        decoy = self.decoys[int(self.rewards**1.5) % DECOYS]
        ours = [_chance(predicted.item(arm)) for arm in scores]
        theirs = [_chance(decoy.item(arm) + level) for arm in scores]
        truths = list(scores.values())
        if feedback.scores is None:
            ours, theirs, truths = [_any_succeeds(ours)], [_any_succeeds(theirs)], [feedback.reward]
        gain = sum(
            (truth - other) ** 2 - (truth - own) ** 2
            for own, other, truth in zip(ours, theirs, truths, strict=True)
        )
        decoy[:] = predicted - level
        self.rewards += 1
        span = min(self.rewards + PRIOR_REWARDS, SKILL_SPAN)
        self.gain += (gain / len(truths) - self.gain) / span


def _chance(prediction: float) -> float:
    return min(max(prediction, 0.01), 0.99)


def _any_succeeds(chances: list[float]) -> float:
    missed = 1.0
    for chance in chances:
        missed *= 1 - chance
    return 1 - missed
