"""What arms cost in money and time, and what has been spent against the constraints."""

import math
from collections import OrderedDict
from dataclasses import dataclass

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.constraints import Pacer
from langgraph_bandit.engine.ceilings import Allowance
from langgraph_bandit.engine.options import Options
from langgraph_bandit.errors import InvalidSettings
from langgraph_bandit.events import Ran, Routed, Setup
from langgraph_bandit.settings import Budget, Cap, Share

MAX_OPEN_BILLS = 20_000
MEAN_SPAN = 500
UNPRICED_RUNS_ALLOWED = 10


class RunningMeans:
    """Each arm's mean over about its last `MEAN_SPAN` runs, or NaN. A hint counts as one run."""

    def __init__(self, hints: list[float | None]) -> None:
        self.values: Floats = np.array(hints, dtype=float)
        self._counts = [int(hint is not None) for hint in hints]

    def add(self, arm: int, value: float) -> None:
        count = self._counts[arm] = min(self._counts[arm] + 1, MEAN_SPAN)
        mean = value if count == 1 else self.values[arm]
        self.values[arm] = mean + (value - mean) / count

    def filled(self) -> Floats:
        """With the others' mean for an unknown arm, which must not look free."""
        unknown = np.isnan(self.values)
        if not unknown.any():
            return self.values
        return np.where(unknown, 0.0 if unknown.all() else np.nanmean(self.values), self.values)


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
        paced = any(isinstance(constraint, Budget | Share) for constraint in constraints)
        self.pacer = Pacer(constraints, setup.arms, setup.draws) if paced else None
        self.allowances = [Allowance(cap) for cap in constraints if isinstance(cap, Cap)]
        self._needs_prices = any(isinstance(constraint, Budget | Cap) for constraint in constraints)
        self._bills: OrderedDict[tuple[str, str], _Bill] = OrderedDict()
        self._unpriced_runs = [0] * len(setup.arms)
        self._never_priced: set[int] = set()
        self.live = True
        """False while history is replayed: the pacer then resumes from its logged state."""

    def penalties(self) -> Floats:
        payoff = self._setup.payoff
        if self.pacer:
            total = self.pacer.penalties(self.costs.values)
        else:
            total = np.zeros(len(self._setup.arms))
        if payoff.per_usd:
            total = total + payoff.per_usd * self.costs.filled()
        if payoff.per_second:
            total = total + payoff.per_second * self.seconds.filled()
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
        for name in routed.arms:
            expected = float(routed.per_arm["cost"][routed.setup.index[name]])
            self._open(routed.id, name, _Bill(routed.at, expected))
            for allowance in self.allowances:
                allowance.add(routed.at, allowance.reservation(expected))
        if self.pacer and self.live:
            self._pace(self.pacer, routed)

    def settle(self, run: Ran) -> None:
        bill = self._bills.pop((run.decision_id, run.arm), None) or _Bill(run.at, None)
        bill.spent += run.cost or 0.0
        bill.seconds += run.seconds or 0.0
        arm = self._setup.index.get(run.arm)
        if run.cost is not None:
            self._charge(bill, arm, paused=run.status == "paused")
        if run.status != "answered":
            self._open(run.decision_id, run.arm, bill)
        elif arm is not None:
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

    def _charge(self, bill: _Bill, arm: int | None, paused: bool) -> None:
        before = bill.charged
        if paused and before is not None and not bill.spent > before:
            return  # The reservation still covers what the run has spent so far.
        bill.charged = bill.spent
        for allowance in self.allowances:
            allowance.add(bill.at, bill.spent - allowance.reservation(before or 0.0))
        if self.pacer and self.live and arm is not None:
            self.pacer.settle(arm, bill.spent, before)

    def _pace(self, pacer: Pacer, routed: Routed) -> None:
        chances, costs = routed.chances(), routed.per_arm["cost"]
        names, theirs = self._setup.arms, routed.setup.index
        if routed.setup.arms != names:
            chances = np.array([chances[theirs[name]] if name in theirs else 0.0 for name in names])
            costs = self.costs.values
        ran = np.zeros(len(names), dtype=bool)
        for name in routed.draws:
            if name in self._setup.index:
                ran[self._setup.index[name]] = True
        pacer.charge(chances, ran, costs, routed.is_task)
