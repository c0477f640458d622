"""What arms cost in money and time, and what has been spent against the constraints."""

import math
from collections import OrderedDict
from dataclasses import dataclass

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.constraints import Pacer
from langgraph_bandit.constraints.rows import build_rows
from langgraph_bandit.engine.ceilings import Allowance
from langgraph_bandit.engine.means import RunningMeans
from langgraph_bandit.engine.options import Options
from langgraph_bandit.errors import InvalidSettings
from langgraph_bandit.events import Ran, Routed, Setup
from langgraph_bandit.settings import Budget, Cap

MAX_OPEN_BILLS = 20_000
UNPRICED_RUNS_ALLOWED = 10


@dataclass(slots=True)
class _Bill:
    """One arm's account on one decision, from the reservation to the last stretch of its run."""

    at: float
    charged: float | None
    """What the constraints have counted: NaN for an unknown price, None for nothing."""
    spent: float = 0.0
    seconds: float = 0.0


class Spending:
    def __init__(self, options: Options, setup: Setup) -> None:
        self._setup = setup
        self.costs = RunningMeans([arm.cost for arm in options.arms])
        self.seconds = RunningMeans([None] * len(setup.arms))
        constraints = setup.constraints
        paced = bool(build_rows(constraints, setup.arms, setup.draws).labels)
        self.pacer = (
            Pacer(constraints, setup.arms, setup.draws, self.costs.values, self.costs.discounts)
            if paced
            else None
        )
        self.allowances = [Allowance(cap) for cap in constraints if isinstance(cap, Cap)]
        self._needs_prices = any(isinstance(constraint, Budget | Cap) for constraint in constraints)
        self._bills: OrderedDict[tuple[str, str], _Bill] = OrderedDict()
        self._unpriced_runs = [0] * len(setup.arms)
        self._never_priced: set[int] = set()
        self.live = True
        """False while history is replayed: the pacer then resumes from its logged state."""

    def penalties(self) -> Floats:
        payoff = self._setup.payoff
        total = self.pacer.penalties if self.pacer else np.zeros(len(self._setup.arms))
        if payoff.per_usd:
            total = total + payoff.per_usd * self.costs.priced()
        if payoff.per_second:
            total = total + payoff.per_second * self.seconds.priced()
        return total

    def check_prices(self) -> None:
        if self._never_priced:
            names = [self._setup.arms[arm] for arm in sorted(self._never_priced)]
            raise InvalidSettings(
                f"A Budget or Cap needs prices, but no run of {names} has had a known cost. "
                "Give the Arm a cost=, give the router prices=, or call finish(id, cost=)."
            )

    def reserve(self, routed: Routed) -> None:
        if not (self.pacer or self.allowances):
            return
        pacer, costs, theirs = self.pacer, routed.per_arm["cost"], routed.setup.index
        usd, arms = 0.0, []
        for name in routed.arms:
            expected = costs.item(theirs[name])
            self._open(routed.id, name, _Bill(routed.at, expected))
            for allowance in self.allowances:
                allowance.add(routed.at, allowance.reservation(expected))
            if pacer and name in self._setup.index:
                usd += pacer.reservation(expected)
                arms.append(self._setup.index[name])
        if pacer and self.live:
            pacer.charge(self._chances(routed), arms, usd, routed.is_task)

    def recall_prices(self, routed: Routed) -> None:
        """After a restart: an arm that has not run lately still costs what the log last said."""
        for name, cost in zip(routed.setup.arms, routed.per_arm["cost"].tolist(), strict=True):
            arm = self._setup.index.get(name)
            if arm is not None and math.isnan(self.costs.values[arm]) and not math.isnan(cost):
                self.costs.add(arm, cost)

    def settle(self, run: Ran) -> None:
        bill = self._bills.pop((run.decision_id, run.arm), None) or _Bill(run.at, None)
        bill.spent += run.cost or 0.0
        bill.seconds += run.seconds or 0.0
        arm = self._setup.index.get(run.arm)
        if run.cost is not None:
            self._charge(bill, paused=run.status == "paused")
        # After an answer with no price, a reservation waits for a cost that may still come.
        if run.status != "answered" or (run.cost is None and bill.charged is not None):
            self._open(run.decision_id, run.arm, bill)
        if run.status == "answered" and arm is not None:
            if run.seconds is not None:
                self.seconds.add(arm, bill.seconds)
            if run.cost is not None or bill.spent:
                self.costs.add(arm, bill.spent)
            self.note_outcome(arm)

    def note_outcome(self, arm: int) -> None:
        """A run of this arm is over, so by now its price should be known."""
        if not (self._needs_prices and self.live):
            return
        if not math.isnan(self.costs.values[arm]):
            self._never_priced.discard(arm)
            return
        self._unpriced_runs[arm] += 1
        if self._unpriced_runs[arm] >= UNPRICED_RUNS_ALLOWED:
            self._never_priced.add(arm)

    def _open(self, decision_id: str, arm: str, bill: _Bill) -> None:
        self._bills[decision_id, arm] = bill
        if len(self._bills) > MAX_OPEN_BILLS:
            self._bills.popitem(last=False)

    def _charge(self, bill: _Bill, paused: bool) -> None:
        before = bill.charged
        if paused and before is not None and not bill.spent > before:
            return  # The reservation still covers what the run has spent so far.
        bill.charged = bill.spent
        for allowance in self.allowances:
            allowance.add(bill.at, bill.spent - allowance.reservation(before or 0.0))
        if self.pacer and self.live:
            self.pacer.settle(bill.spent - self.pacer.reservation(before or 0.0))

    def _chances(self, routed: Routed) -> Floats:
        chances, names, theirs = routed.chances(), self._setup.arms, routed.setup.index
        if routed.setup is self._setup or routed.setup.arms == names:
            return chances
        return np.array([chances[theirs[name]] if name in theirs else 0.0 for name in names])
