"""LinUCB with a separate linear model for each arm."""

from dataclasses import dataclass

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.policies.additive import AdditivePolicy, require_not_negative
from langgraph_bandit.policies.base import Feedback, Prediction, Problem, Request
from langgraph_bandit.policies.choice import share_best

_PRIOR_MEAN = 0.5


@dataclass(eq=False)
class LinUCB(AdditivePolicy):
    """Fits a ridge regression of reward on the task for each arm, and picks optimistically.

    An arm's index is its prediction plus `alpha` standard deviations. Its pending pulls narrow
    that deviation as if they had been made on this same task.

    Li, Chu, Langford and Schapire (2010), "A Contextual-Bandit Approach to Personalized News
    Article Recommendation", arXiv:1003.0146.

    Attributes:
        alpha: How much to explore.
    """

    alpha: float = 0.5

    def __post_init__(self) -> None:
        require_not_negative("alpha", self.alpha)

    def start(self, problem: Problem) -> None:
        arms, size = len(problem.arms), problem.size + 1
        self.covariances = np.tile(np.eye(size), (arms, 1, 1))
        self.targets = np.zeros((arms, size))

    def add(self, feedback: Feedback, weight: float) -> None:
        x = _with_intercept(feedback.features)
        covariance = self.covariances[feedback.arm]
        direction = covariance @ x
        # Sherman-Morrison: the inverse after a rank-one change, without inverting again.
        covariance -= np.outer(direction * (weight / (1 + weight * (x @ direction))), direction)
        self.targets[feedback.arm] += weight * (feedback.reward - _PRIOR_MEAN) * x

    def predict(self, features: Floats) -> Prediction:
        x = _with_intercept(features)
        directions = self.covariances @ x
        mean = _PRIOR_MEAN + np.vecdot(directions, self.targets)
        return Prediction(mean, np.sqrt(np.maximum(directions @ x, 0)))

    def distribution(self, request: Request) -> Floats:
        mean, sd = request.prediction or self.predict(request.features)
        return share_best(mean + self.alpha * sd / np.sqrt(1 + request.pending * sd**2), request)


def _with_intercept(features: Floats) -> Floats:
    return np.concatenate(([1.0], features))
