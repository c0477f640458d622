"""The default policy: each arm's mean reward, adjusted by how like its past tasks a task is."""

from collections.abc import Sequence

import numpy as np

from langgraph_bandit.arrays import Floats, State
from langgraph_bandit.policies.base import Feedback, Policy, Prediction, Problem, Request

_SHRINKAGE = 4.0


class Auto(Policy):
    """Learns which arm suits which task."""

    concurrent = True

    def start(self, problem: Problem) -> None:
        self._descriptions = np.zeros((len(problem.arms), problem.size))
        self._descriptions[:, : problem.text_size] = problem.descriptions
        # By outcome (failure, success) and arm: the summed features, then their count.
        self._sums = np.zeros((2, len(problem.arms), problem.size + 1))
        self._noise = np.random.default_rng(0).standard_normal((32, len(problem.arms)))

    def predict(self, features: Floats) -> Prediction:
        sums = self._sums
        counts = sums[..., -1]
        likeness = sums[..., :-1] @ features / (counts + _SHRINKAGE)
        closeness = self._descriptions @ features
        total = counts.sum(axis=0) + 2
        mean = (counts[1] + 1) / total + 2 * (likeness[1] - likeness[0])
        mean += closeness - closeness.mean()
        return Prediction(mean.clip(0, 1), 0.5 / np.sqrt(total))

    def distribution(self, request: Request) -> Floats:
        mean, sd = request.prediction or self.predict(request.features)
        scores = mean - request.penalties + sd * (0.5 + self._noise)
        scores[:, ~request.eligible] = -np.inf
        wins = np.bincount(scores.argmax(axis=1), minlength=len(mean))
        return wins / len(scores)

    def learn(self, batch: Sequence[Feedback]) -> None:
        self._add(batch, 1)

    def unlearn(self, batch: Sequence[Feedback]) -> None:
        self._add(batch, -1)

    def state(self) -> State:
        return {"sums": self._sums.copy()}

    def restore(self, state: State) -> None:
        self._sums = state["sums"].copy()

    def _add(self, batch: Sequence[Feedback], sign: int) -> None:
        sums = self._sums.copy()
        for item in batch:
            outcome = sign * item.weight * np.array([1 - item.reward, item.reward])
            sums[:, item.arm] += np.outer(outcome, np.append(item.features, 1))
        self._sums = sums
