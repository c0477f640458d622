"""UCB that forgets abruptly."""

from dataclasses import dataclass

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.errors import InvalidSettings
from langgraph_bandit.policies.additive import AdditivePolicy, beta_posterior, require_not_negative
from langgraph_bandit.policies.base import Feedback, Prediction, Problem, Request
from langgraph_bandit.policies.choice import share_best
from langgraph_bandit.policies.ucb1 import upper_bounds


@dataclass(eq=False)
class SlidingUCB(AdditivePolicy):
    """UCB1 on the rewards of the last `window` decisions. A reward later than that is ignored.

    Garivier and Moulines (2008), "On Upper-Confidence Bound Policies for Non-Stationary Bandit
    Problems", arXiv:0805.3415.

    Attributes:
        window: How many decisions are remembered.
        xi: How much to explore. The default is tuned, and lower than the paper's bound needs.
    """

    window: int = 500
    xi: float = 0.25

    def __post_init__(self) -> None:
        require_not_negative("xi", self.xi)
        if not isinstance(self.window, int) or self.window < 1:
            raise InvalidSettings(f"window must be a whole number above 0, not {self.window!r}.")

    def start(self, problem: Problem) -> None:
        # A ring with a row for each step: rewards come in any order, and several can share a step.
        self.steps = np.full(self.window, np.iinfo(np.int32).min, dtype=np.int64)
        self.counts = np.zeros((self.window, len(problem.arms)))
        self.sums = np.zeros((self.window, len(problem.arms)))

    def add(self, feedback: Feedback, weight: float) -> None:
        row = feedback.step % self.window
        if feedback.step > self.steps[row]:
            self.steps[row] = feedback.step
            self.counts[row] = self.sums[row] = 0
        if feedback.step == self.steps[row]:
            self.counts[row, feedback.arm] += weight
            self.sums[row, feedback.arm] += weight * feedback.reward

    def predict(self, features: Floats) -> Prediction:
        return beta_posterior(*self._totals_before(int(self.steps.max()) + 1))

    def distribution(self, request: Request) -> Floats:
        counts, sums = self._totals_before(request.step)
        index = upper_bounds(counts, sums, request.pending, self.xi, self.window)
        return share_best(index, request)

    def _totals_before(self, step: int) -> tuple[Floats, Floats]:
        recent = (self.steps >= step - self.window).astype(float)
        return recent @ self.counts, recent @ self.sums
