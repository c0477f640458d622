"""Turns each arm's predicted score on a task into draws, where predictions prove useful."""

from typing import TypeAlias

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.policies.base import Prediction, Request, SubsetFeedback
from langgraph_bandit.policies.subsets.simplex import FLOOR_MASS, relative_penalties

OPTIMISM = 0.5
FOCUS_BY_SET = 3.0
DOUBT = 3
NEGLIGIBLE_WEIGHT = 0.02
DECOYS = 16
SKILL_SPAN = 500
PRIOR_SKILL, PRIOR_REWARDS = 0.03, 20
USEFUL_SKILL, FULL_SKILL = 0.005, 0.015

Evidence: TypeAlias = dict[int, tuple[float, float]]


def cover(prediction: Prediction, request: Request, draws: int, focus: float = 1.0) -> Floats:
    """The distribution whose draws most likely include an arm that succeeds.

    It maximises the sum of each arm's value times its chance of running, which levels the
    marginal gains `value * (1 - q) ** (draws - 1)` over the arms that are drawn at all. A `focus`
    above 1 raises the values to that power, and so hedges only between close rivals.
    """
    mean = prediction.mean + OPTIMISM * prediction.sd
    net = mean - relative_penalties(request)
    best = float(net.max())
    net = np.maximum(net + (min(max(best, 0.05), 0.99) - best), 1e-9)
    # Where one arm alone can succeed, its chance is its value. Where many can, its odds are.
    roots = (1 / net - _overlap(prediction.mean)) ** (focus / max(draws - 1, 1))
    levels = np.arange(len(roots)) / np.sort(roots).cumsum()
    shares: Floats = np.maximum(1 - levels.max() * roots, 0) * request.eligible
    return shares / float(shares.sum())


def member_evidence(feedback: SubsetFeedback, predicted: Floats) -> Evidence:
    """A score for each member, and how much it should count.

    A set's failure counts against every member. Its success counts for one only as far as no other
    is likely to have earned it: credit for the wrong one of two rivals entrenches the mistake.
    """
    if feedback.scores is not None:
        means = feedback.scores.sum(axis=1) / feedback.scores.shape[1]
        return {arm: (mean, 1.0) for arm, mean in zip(feedback.draws, means.tolist(), strict=True)}
    chances = {arm: _chance(predicted.item(arm)) for arm in feedback.draws}
    together = _any_succeeds(list(chances.values()))
    # Beside a clear favourite, arms that only the audit drew are no rivals.
    audit = 1.5 * FLOOR_MASS / len(predicted)
    wanted = [arm for arm in chances if feedback.distribution.item(arm) > audit]
    unrivalled = len(wanted) == 1 and feedback.distribution.item(wanted[0]) > 0.5
    evidence = {}
    for arm, chance in chances.items():
        alone = chance / (1 - chance) * (1 - together) / together
        credit = feedback.reward * (1.0 if unrivalled and arm in wanted else min(alone, 1) ** DOUBT)
        if (weight := credit + (1 - feedback.reward)) > NEGLIGIBLE_WEIGHT:
            evidence[arm] = credit / weight, weight
    return evidence


class Skill:
    """How much better a task's predictions explain its scores than another task's do.

    Both are shifted to the same mean, so knowing only which tasks are hard is no skill.
    """

    def __init__(self, arms: int, presumed: bool) -> None:
        self.decoys: Floats = np.zeros((DECOYS, arms))
        self.rewards = 0
        self.by_member = 1.0
        self.gain = PRIOR_SKILL if presumed else 0.0

    @property
    def trust(self) -> float:
        """The share of the draws that should follow the predictions."""
        return min(max((self.gain - USEFUL_SKILL) / (FULL_SKILL - USEFUL_SKILL), 0.0), 1.0)

    @property
    def focus(self) -> float:
        """A set's reward cannot tell which of two rivals earned it, so hedging slows learning."""
        return FOCUS_BY_SET + (1 - FOCUS_BY_SET) * self.by_member

    def add(self, feedback: SubsetFeedback, predicted: Floats, evidence: Evidence) -> None:
        level = float(predicted.sum()) / len(predicted)
        # Slots are taken in no fixed order, so tasks that come in a cycle do not meet their like.
        decoy = self.decoys[int(self.rewards**1.5) % DECOYS]
        members = dict.fromkeys(feedback.draws)
        ours = [_chance(predicted.item(arm)) for arm in members]
        theirs = [_chance(decoy.item(arm) + level) for arm in members]
        truths = [score for score, _ in evidence.values()]
        if feedback.scores is None:
            ours, theirs, truths = [_any_succeeds(ours)], [_any_succeeds(theirs)], [feedback.reward]
        gain = sum(
            (truth - other) ** 2 - (truth - own) ** 2
            for own, other, truth in zip(ours, theirs, truths, strict=True)
        )
        decoy[:] = predicted - level
        self.rewards += 1
        self.by_member += ((feedback.scores is not None) - self.by_member) / min(self.rewards, 100)
        span = min(self.rewards + PRIOR_REWARDS, SKILL_SPAN)
        self.gain += (gain / len(truths) - self.gain) / span


def _overlap(predicted: Floats) -> float:
    """From 0 where one arm alone is expected to succeed, to 1 where several are."""
    return min(max(float(predicted.sum()) - 1.1, 0.0) * 2, 1.0)


def _chance(prediction: float) -> float:
    return min(max(prediction, 0.01), 0.99)


def _any_succeeds(chances: list[float]) -> float:
    missed = 1.0
    for chance in chances:
        missed *= 1 - chance
    return 1 - missed
