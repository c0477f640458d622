"""Estimates of how a set's expected reward changes with each arm's chance of one draw.

Each is right up to a shift that is the same for all arms, which a distribution ignores.
"""

from collections.abc import Iterable

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.policies.base import Feedback, SubsetFeedback

BASELINE_SPAN = 100
REMEMBERED_SCORES = 20
LONGEST_LAG = 5
EFFECT_RATE = 0.25


def as_set(feedback: Feedback, arms: int) -> SubsetFeedback:
    """One arm's reward as that of a set. Of its distribution, only the drawn arm's is known."""
    return SubsetFeedback(
        feedback.id,
        feedback.step,
        feedback.features,
        (feedback.arm,),
        np.full(arms, feedback.propensity),
        feedback.reward,
        np.array([[feedback.reward]]),
    )


def sum_max(scores: Floats) -> float:
    return float(scores.max(axis=0).sum() / scores.shape[1])


def leave_one_out(scores: Floats) -> list[float]:
    """What the set's sum-max reward would lose without each draw."""
    runner_up = np.sort(scores, axis=0)[-2] if len(scores) > 1 else 0.0
    losses: list[float] = (np.maximum(scores - runner_up, 0).sum(axis=1) / scores.shape[1]).tolist()
    return losses


def sum_max_gradient(scenarios: Floats, distribution: Floats, draws: int) -> Floats:
    """The exact gradient, averaged over scenarios that each give every arm a score (a row)."""
    order = scenarios.argsort(axis=1)
    rises = np.diff(np.take_along_axis(scenarios, order, axis=1))
    # A rise from one rank to the next is gained when all other draws fall at or below it.
    gains = rises * distribution[order[:, :-1]].cumsum(axis=1) ** (draws - 1)
    totals = np.bincount(order[:, 1:].ravel(), gains.cumsum(axis=1).ravel(), len(distribution))
    return totals * (draws / len(scenarios))


class Credits:
    """Sums importance-weighted credit for draws, less a baseline that removes most noise."""

    def __init__(self, arms: int) -> None:
        self.total: Floats = np.zeros(arms)
        self.tasks = 0.0
        """The weight of the rewards in `total`."""
        self.power = 0.0
        """Their summed squared size, in the distribution's own norm."""
        self.baseline = 0.0
        self.seen = 0.0

    def add(self, feedback: SubsetFeedback, credits: Iterable[float], weight: float = 1.0) -> None:
        """A negative weight takes back what was added."""
        by_arm: dict[int, float] = {}
        summed = 0.0
        for arm, credit in zip(feedback.draws, credits, strict=True):
            by_arm[arm] = by_arm.get(arm, 0.0) + credit - self.baseline
            summed += credit
        # The judge's rate is left out: it would rescale every step, and steps are normalised.
        for arm, credit in by_arm.items() if self.seen else ():
            chance = max(feedback.distribution.item(arm), 1e-6)
            self.total[arm] += weight * credit / chance
            self.power += (weight * credit) ** 2 / chance
        self.tasks += weight
        if weight < 0:
            return
        self.seen = min(self.seen + weight, BASELINE_SPAN)
        self.baseline += (summed / len(feedback.draws) - self.baseline) * weight / self.seen

    def take(self) -> tuple[Floats, float, float]:
        """Hand over `total`, `tasks` and `power`, and begin them anew."""
        taken = self.total, self.tasks, self.power
        self.total, self.tasks, self.power = np.zeros_like(self.total), 0.0, 0.0
        return taken


class SetCredits(Credits):
    """Credit from a set's reward alone, made doubly robust by a running additive model of it."""

    def __init__(self, arms: int, draws: int) -> None:
        super().__init__(arms)
        self._draws = draws
        self.effects: Floats = np.zeros(arms)
        """What one draw of each arm adds to the reward."""

    def add_reward(self, feedback: SubsetFeedback, weight: float = 1.0) -> None:
        usual = len(feedback.draws) * float(self.effects.dot(feedback.distribution))
        unexplained = feedback.reward + usual - sum(map(self.effects.item, feedback.draws))
        if self.seen:
            # A set that repeats one arm moves its own prediction by the square of the draws.
            rate = EFFECT_RATE / max(self._draws, 5) ** 2
            correction = rate * weight * (unexplained - self.baseline)
            for arm in feedback.draws:
                self.effects[arm] += correction
        self.add(feedback, [unexplained] * len(feedback.draws), weight)

    def take(self) -> tuple[Floats, float, float]:
        total, tasks, power = super().take()
        return total + tasks * self._draws * self.effects, tasks, power


class ScoreModel:
    """Each arm's latest scores, as a model in which members score independently."""

    def __init__(self, arms: int) -> None:
        # Until an arm's memory is full, a perfect score in it makes the arm worth trying.
        self.scores: Floats = np.ones((arms, REMEMBERED_SCORES, 1))
        self.counts = np.zeros(arms, dtype=np.int64)

    def add(self, draws: tuple[int, ...], scores: Floats) -> float | None:
        """Remember scores. Returns the set's reward under its members' earlier ones, if any."""
        if self.scores.shape[2] == 1 < scores.shape[1]:
            self.scores = self.scores.repeat(scores.shape[1], axis=2)
        elif self.scores.shape[2] != scores.shape[1]:
            scores = scores.mean(axis=1, keepdims=True)
        arms = np.array(draws)
        counts = self.counts[arms]
        # Members that often run together last did so on one task, so each looks back differently.
        lags = np.minimum([draws.index(arm) % LONGEST_LAG + 1 for arm in draws], counts)
        earlier = self.scores[arms, (counts - lags) % REMEMBERED_SCORES]
        self.scores[arms, counts % REMEMBERED_SCORES] = scores
        self.counts[arms] = counts + 1
        return sum_max(earlier) if all(counts.tolist()) else None

    def remove(self, draws: tuple[int, ...], scores: Floats) -> None:
        """Put the arm's usual score in place of each of these that is still remembered."""
        for arm, score in dict(zip(draws, scores.mean(axis=1), strict=True)).items():
            memory = self.scores[arm, : self.counts[arm]]
            if len(slots := np.flatnonzero(np.isclose(memory.mean(axis=1), score))):
                memory[slots[0]] = memory.mean(axis=0)

    def gradient(self, distribution: Floats, draws: int) -> Floats:
        arms = len(distribution)
        slots = (np.arange(REMEMBERED_SCORES)[:, None] + np.arange(arms)) % np.minimum(
            self.counts + 1, REMEMBERED_SCORES
        )
        scenarios = self.scores[np.arange(arms), slots].transpose(0, 2, 1).reshape(-1, arms)
        return sum_max_gradient(scenarios, distribution, draws)
