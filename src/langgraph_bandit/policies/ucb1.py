"""UCB1, its regret bound, and the index that its variants share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.errors import InvalidInput
from langgraph_bandit.policies.additive import CountingPolicy, require_not_negative
from langgraph_bandit.policies.base import Request
from langgraph_bandit.policies.choice import share_best

# Unlearning leaves rounding error where a count should be zero.
_NO_EVIDENCE = 1e-9


@dataclass(eq=False)
class UCB1(CountingPolicy):
    """Picks the arm whose mean reward could plausibly be highest. It ignores the task.

    An arm's index is its mean plus sqrt(xi ln(t) / n), after n of all t pulls. Pulls that still
    wait for a reward count in n and t, so a burst of tasks is spread over the arms.

    Auer, Cesa-Bianchi and Fischer (2002), "Finite-time Analysis of the Multiarmed Bandit Problem".

    Attributes:
        xi: How much to explore. The paper's bound needs 2; 0.5 usually earns more.
    """

    xi: float = 2.0

    def __post_init__(self) -> None:
        require_not_negative("xi", self.xi)

    def distribution(self, request: Request) -> Floats:
        return share_best(upper_bounds(self.counts, self.sums, request.pending, self.xi), request)


def upper_bounds(
    counts: Floats, sums: Floats, pending: Floats, xi: float, memory: float = math.inf
) -> Floats:
    """Each arm's UCB index, for a policy that remembers `memory` decisions."""
    mean = np.divide(sums, counts, out=np.ones_like(sums), where=counts > _NO_EVIDENCE)
    # Rewards that never come must not outweigh the pulls that the policy can remember.
    pulls = counts + pending * min(1.0, memory / max(pending.sum(), 1.0))
    spread = xi * math.log(max(pulls.sum(), 2.0))
    # An untried arm ranks as if it had a fraction of a pull. That puts it first, while a finite
    # index still lets a budget's penalty keep traffic off it.
    fewest = min(0.25, pulls.min(where=pulls > _NO_EVIDENCE, initial=1.0) / 2)
    return np.asarray(mean + np.sqrt(spread / np.maximum(pulls, fewest)))


def ucb1_regret_bound(means: Sequence[float], tasks: int) -> float:
    """Theorem 1 of the UCB1 paper: the most that its expected regret can be after `tasks` tasks.

    It holds for xi = 2, immediate rewards and no audit.
    """
    if tasks < 1 or len(means) == 0 or not all(0 <= mean <= 1 for mean in means):
        raise InvalidInput("The bound needs at least one task, and arms' means from 0 to 1.")
    best = max(means)
    gaps = [best - mean for mean in means if mean < best]
    return 8 * math.log(tasks) * sum(1 / gap for gap in gaps) + (1 + math.pi**2 / 3) * sum(gaps)
