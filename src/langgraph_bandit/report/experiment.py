"""A ledger as a randomised experiment: which decisions count, and what chance each arm had."""

import numpy as np

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.report.ledger import Ledger


class Experiment:
    """The design behind every estimate.

    Attributes:
        usable: True draws and shadow decisions, up to the first that still waits for its reward.
            Later ones would favour the rewards that come quickly.
        waiting: How many more there are.
    """

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.decisions = decisions = ledger.decisions
        draws = decisions.of_kind("drawn", "escalation", "shadow") & ledger.served
        waits = decisions.task[ledger.pending & draws[decisions.task]]
        self.usable = draws & (np.arange(decisions.count) < waits.min(initial=decisions.count))
        self.waiting = int(np.count_nonzero(draws & ~self.usable))
        self._shared = bool((decisions.rollout < 1).any())

    def served_chance(self, arm: int) -> Floats:
        """The arm's chance of being served, by the router or by the baseline."""
        decisions = self.decisions
        chance = decisions.router_chance(arm)
        if self._shared:
            ruled = (1 - decisions.rollout) * (decisions.baseline == arm)
            chance = decisions.rollout * chance + ruled
        return chance

    def available(self, arm: int) -> Mask:
        """The usable tasks that the arm could have had, in its current version."""
        decisions, name = self.decisions, self.decisions.arms[arm]
        version = decisions.version(name)
        current = decisions.under(
            [name in s.index and s.versions[s.index[name]] == version for s in decisions.setups]
        )
        eligible = decisions.eligible[arm] | (self.served_chance(arm) > 0)
        available: Mask = self.usable & current & eligible
        return available

    def explored(self) -> Mask:
        """Decisions whose settings gave every arm a chance, unlike a spell of pure shadow mode."""
        decisions = self.decisions
        explored: Mask = (decisions.audit_rate > 0) & (decisions.rollout > 0)
        if decisions.has_trials:
            explored |= decisions.trial.any(axis=0)
        return explored
