"""Finds the best distribution for all tasks alike, by exponentiated gradient ascent."""

import math

import numpy as np

from langgraph_bandit.arrays import Floats, State
from langgraph_bandit.policies.base import SubsetFeedback
from langgraph_bandit.policies.subsets import fields
from langgraph_bandit.policies.subsets.gradients import (
    Credits,
    ScoreModel,
    SetCredits,
    leave_one_out,
)
from langgraph_bandit.policies.subsets.simplex import rescale, resistance

BATCH = 10
SET_RATE, MEMBER_RATE, MODEL_RATE = 0.45, 0.7, 2.0
POWER_KEPT = 0.9995
"""Steps shrink as gradients add up, but only over about 20,000 rewards, so drift is followed."""
DEPENDENCE_SPAN, MIN_SURPRISES, MIN_SURPRISE = 1_000, 200, 0.015
MAX_ABSORBED = 0.5
MIN_REWARDS_TO_RETRACT, RETRACTABLE = 200, 0.05
"""Otherwise the router rebuilds the policy, which thus costs at most 20 rewards a correction."""


class Ascent:
    """Steps along the least noisy gradient that the rewards allow.

    A set's reward alone gives a noisy one. Members' scores give an exact one under a model in
    which they are independent, and a leave-one-out one for when they prove not to be.
    """

    def __init__(self, arms: int, draws: int) -> None:
        self._draws = draws
        self._sets, self._members = SetCredits(arms, draws), Credits(arms)
        self._model = ScoreModel(arms)
        self.weights: Floats = np.full(arms, 1 / arms)
        self.logits: Floats = np.zeros(arms)
        """Before penalties: their softmax is `weights` at the penalties in `absorbed`."""
        self.absorbed: Floats = np.zeros(arms)
        self.penalties: Floats = np.zeros(arms)
        self.powers: Floats = np.full(3, 1e-12)
        self.rewards = self.retracted = 0
        self.modelled = 0.0
        self.surprise = 0.0
        self.surprise_power = 0.0
        self.surprises = 0
        self.dependent = False
        """Stays true: dependence cancels out in the very sets that allow for it."""

    def learn(self, feedback: SubsetFeedback, weight: float = 1.0) -> None:
        scores = feedback.scores
        if scores is None:
            self._sets.add_reward(feedback, weight)
        elif self.dependent:
            self._members.add(feedback, leave_one_out(scores), weight)
        else:
            self.modelled += weight
            if (expected := self._model.add(feedback.draws, scores)) is not None:
                self._note_surprise(feedback.reward - expected)
        if feedback.penalties is not None:
            self.penalties += feedback.penalties
        self.rewards += 1
        if self.rewards % BATCH == 0:
            self._step()

    def unlearn(self, feedback: SubsetFeedback, weight: float = 1.0) -> None:
        """Step back along the gradient, which is right only while such steps are few."""
        self.retracted += 1
        if self.rewards < MIN_REWARDS_TO_RETRACT or self.retracted > RETRACTABLE * self.rewards:
            raise NotImplementedError
        if feedback.scores is None:
            self._sets.add_reward(feedback, -weight)
        elif self.dependent:
            self._members.add(feedback, leave_one_out(feedback.scores), -weight)
        else:
            self._model.remove(feedback.draws, feedback.scores)

    def usage_slopes(self) -> Floats:
        """How fast each arm's runs grow with its weight: it runs once however often it is drawn."""
        return self._draws * (1 - self.weights) ** (self._draws - 1)

    def state(self) -> State:
        return {
            key: a for name, part in self._parts() for key, a in fields.dump(part, name).items()
        }

    def restore(self, state: State) -> None:
        for name, part in self._parts():
            fields.load(part, state, name)

    def _parts(self) -> list[tuple[str, object]]:
        return [
            ("ascent.", self),
            ("sets.", self._sets),
            ("members.", self._members),
            ("model.", self._model),
        ]

    def _note_surprise(self, surprise: float) -> None:
        """Watch whether sets earn more or less than their members' scores on other tasks imply."""
        self.surprises = min(self.surprises + 1, DEPENDENCE_SPAN)
        self.surprise += (surprise - self.surprise) / self.surprises
        self.surprise_power += (surprise**2 - self.surprise_power) / self.surprises
        bar = max(MIN_SURPRISE, 2.5 * math.sqrt(self.surprise_power / self.surprises))
        self.dependent = self.surprises >= MIN_SURPRISES and abs(self.surprise) > bar

    def _step(self) -> None:
        weights, draws = self.weights, self._draws
        penalties, self.penalties = self.penalties / BATCH, np.zeros(len(weights))
        charges = penalties * self.usage_slopes()
        self.powers *= POWER_KEPT
        step = np.zeros(len(weights))
        for source, (credits, rate) in enumerate(
            [(self._sets, SET_RATE), (self._members, MEMBER_RATE)]
        ):
            if credits.power or credits.tasks:
                total, tasks, power = credits.take()
                self.powers[source] += power
                rate *= math.sqrt(math.log(len(weights)) / self.powers[source])
                step += rate * (total - tasks * charges)
        if self.modelled:
            gradient = self._model.gradient(weights, draws)
            self.powers[2] += weights @ (gradient - weights @ gradient) ** 2
            rate = MODEL_RATE * self.modelled / BATCH / math.sqrt(self.powers[2])
            step += rate * (gradient - charges)
            self.modelled = 0.0
        step = np.clip(step - weights @ step, -1, 1)
        # The floor applies after penalties, but not after ones that no reward could outweigh.
        absorbed = resistance(np.minimum(penalties - penalties.min(), MAX_ABSORBED))
        self.weights = rescale(weights * np.exp(step + self.absorbed - absorbed))
        self.absorbed = absorbed
        self.logits = np.log(self.weights) + absorbed
