"""EXP3 with implicit exploration."""

import math
from dataclasses import dataclass

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.policies.additive import AdditivePolicy
from langgraph_bandit.policies.base import Feedback, Problem, Request
from langgraph_bandit.policies.choice import apply_penalties


@dataclass(eq=False)
class Exp3IX(AdditivePolicy):
    """Weights each arm by the exponential of its estimated total loss. It ignores the task.

    It assumes nothing about how rewards arise, and competes with the best fixed arm, so it does
    not follow drift. It is randomised, so it spreads a burst without counting pending pulls.

    Neu (2015), "Explore no more: Improved high-probability regret bounds for non-stochastic
    bandits", arXiv:1506.03271.
    """

    def start(self, problem: Problem) -> None:
        self.losses = np.zeros(len(problem.arms))

    def add(self, feedback: Feedback, weight: float) -> None:
        # The added half rate is the implicit exploration: it bounds the importance weight.
        chance = feedback.propensity + self._rate(feedback.step) / 2
        self.losses[feedback.arm] += weight * (1 - feedback.reward) / chance

    def distribution(self, request: Request) -> Floats:
        excess = np.maximum(self.losses - self.losses[request.eligible].min(), 0)
        return apply_penalties(np.exp(-self._rate(request.step) * excess), request)

    def _rate(self, step: int) -> float:
        arms = len(self.losses)
        return math.sqrt(math.log(arms) / (arms * max(step + 1, 1)))
