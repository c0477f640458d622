"""UCB that forgets gradually."""

from dataclasses import dataclass

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.errors import InvalidSettings
from langgraph_bandit.policies.additive import CountingPolicy, require_not_negative
from langgraph_bandit.policies.base import Feedback, Problem, Request
from langgraph_bandit.policies.choice import share_best
from langgraph_bandit.policies.ucb1 import upper_bounds


@dataclass(eq=False)
class DiscountedUCB(CountingPolicy):
    """UCB1 in which a reward weighs `discount` to the power of its decision's age, in tasks.

    Garivier and Moulines (2008), "On Upper-Confidence Bound Policies for Non-Stationary Bandit
    Problems", arXiv:0805.3415.

    Attributes:
        discount: The policy remembers about 1 / (1 - discount) tasks.
        xi: How much to explore. The default is tuned, and lower than the paper's bound needs.
    """

    discount: float = 0.998
    xi: float = 0.25

    def __post_init__(self) -> None:
        require_not_negative("xi", self.xi)
        if not 0 < self.discount < 1:
            raise InvalidSettings(f"discount must lie between 0 and 1, not {self.discount!r}.")

    def start(self, problem: Problem) -> None:
        super().start(problem)
        self.counted_at = np.array(0)

    def add(self, feedback: Feedback, weight: float) -> None:
        fading = self._fading_until(feedback.step)
        self.counts *= fading
        self.sums *= fading
        now = max(int(self.counted_at), feedback.step)
        self.counted_at = np.array(now)
        super().add(feedback, weight * self.discount ** (now - feedback.step))

    def distribution(self, request: Request) -> Floats:
        fading = self._fading_until(request.step)
        memory = 1 / (1 - self.discount)
        index = upper_bounds(
            self.counts * fading, self.sums * fading, request.pending, self.xi, memory
        )
        return share_best(index, request)

    def _fading_until(self, step: int) -> float:
        return self.discount ** max(step - int(self.counted_at), 0)
