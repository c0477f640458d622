"""What the classical policies share: state that is a weighted sum over rewards."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from langgraph_bandit.arrays import Floats, State
from langgraph_bandit.errors import InvalidSettings
from langgraph_bandit.policies.base import Feedback, Policy, Prediction, Problem


class AdditivePolicy(Policy):
    """A policy that unlearns a reward by adding it again with the opposite weight.

    Its state is every attribute that holds an array, so a subclass only writes `start`, `add`
    and `distribution`.
    """

    @abstractmethod
    def add(self, feedback: Feedback, weight: float) -> None:
        """Count one reward `weight` times. The weight is negative to take it back."""

    def learn(self, batch: Sequence[Feedback]) -> None:
        for feedback in batch:
            self.add(feedback, feedback.weight)

    def unlearn(self, batch: Sequence[Feedback]) -> None:
        for feedback in batch:
            self.add(feedback, -feedback.weight)

    def state(self) -> State:
        return {
            name: value.copy()
            for name, value in vars(self).items()
            if isinstance(value, np.ndarray)
        }

    def restore(self, state: State) -> None:
        for name, value in state.items():
            setattr(self, name, value.copy())


@dataclass(eq=False)
class CountingPolicy(AdditivePolicy):
    """A policy that ignores the task and keeps each arm's count and sum of rewards."""

    def start(self, problem: Problem) -> None:
        self.counts: Floats = np.zeros(len(problem.arms))
        self.sums: Floats = np.zeros(len(problem.arms))

    def add(self, feedback: Feedback, weight: float) -> None:
        self.counts[feedback.arm] += weight
        self.sums[feedback.arm] += weight * feedback.reward

    def predict(self, features: Floats) -> Prediction:
        return beta_posterior(self.counts, self.sums)


def beta_posterior(counts: Floats, sums: Floats) -> Prediction:
    """The mean and standard deviation of each arm's Beta posterior, from a uniform prior."""
    mean = (sums + 1) / (counts + 2)
    return Prediction(mean, np.sqrt(mean * (1 - mean) / (counts + 3)))


def require_not_negative(name: str, value: float) -> None:
    if not 0 <= value < np.inf:
        raise InvalidSettings(f"{name} must be a finite number of at least 0, not {value!r}.")
