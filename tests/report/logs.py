"""Writes logs whose probabilities and outcomes a test sets exactly."""

from datetime import UTC, datetime, timedelta
from itertools import count

import numpy as np

from langgraph_bandit import Payoff
from langgraph_bandit.events import PER_ARM, WHOLE, Ran, Rewarded, Routed, Setup
from langgraph_bandit.report import build_report, what_if
from langgraph_bandit.store.append import append
from langgraph_bandit.store.database import Store

START = datetime(2026, 3, 1, tzinfo=UTC)
LONG_AFTER = START + timedelta(days=365)


class Log:
    """One decision a minute. Reports are made a minute after the last, unless told otherwise."""

    def __init__(self, arms=("a", "b"), store=":memory:", seed=0, **settings):
        self.store, self.rng = Store(store, create=True), np.random.default_rng(seed)
        self.now, self._events, self._steps = START.timestamp(), [], count()
        self.deploy(arms, **settings)

    def deploy(self, arms, **settings):
        defaults = {
            "router": "r",
            "versions": [None] * len(arms),
            "encoder": "test",
            "policy": "test",
            "draws": 1,
            "constraints": (),
            "payoff": Payoff(),
            "reward_window": timedelta(days=1),
            "silence": "unknown",
            "baseline": None,
        }
        self.setup = Setup(arms=arms, **defaults | settings)

    def decide(self, favourite=None, *, audit=0.2, eligible=None, arms=None, per_arm=(), **fields):
        """Draw the favourite, or else audit. With no favourite every task is audited."""
        setup, step = self.setup, next(self._steps)
        table = np.zeros(len(setup.arms), PER_ARM)
        table["prediction"] = table["uncertainty"] = table["cost"] = np.nan
        table["eligible"] = [name in (eligible or setup.arms) for name in setup.arms]
        audit = audit if favourite else 1.0
        uniform = table["eligible"] / table["eligible"].sum()
        table["probability"] = audit * uniform + (1 - audit) * (np.array(setup.arms) == favourite)
        for column, values in dict(per_arm).items():
            table[column] = values
        coins = self.rng.random(setup.draws) < audit
        drawn = [
            setup.arms[self.rng.choice(len(uniform), p=uniform)] if c else favourite for c in coins
        ]
        self.now += 60
        routed = Routed(f"d{step}", setup, self.now, step, "drawn", tuple(arms or drawn), table)
        known = {"audited": bool(coins[0]), "audit_rate": audit, "baseline": setup.baseline or None}
        routed = routed._replace(**known | fields)
        if routed.rollout < 1 and self.rng.random() >= routed.rollout:
            routed = routed._replace(kind="shadow", draws=(routed.baseline,), audited=False)
        self._events.append(routed)
        return routed

    def ran(self, routed, status="answered", arm=None, part="", **fields):
        self._events.append(
            Ran(routed.id, arm or routed.draws[0], part, self.now, status, **fields)
        )

    def reward(self, routed, value, source="outcome", name="", arm=WHOLE):
        score = None if value is None else tuple(np.atleast_1d(value).astype(float).tolist())
        self._events.append(Rewarded(routed.id, arm, source, name, score, self.now))

    def play(self, tasks, chances, favourite=None, costs=None, **decide):
        """Route and reward tasks on which each arm succeeds with its chance."""
        for _ in range(tasks):
            routed = self.decide(favourite, **decide)
            if costs:
                self.ran(routed, cost=costs[routed.draws[0]])
            self.reward(routed, self.rng.random() < chances[routed.draws[0]])
        return self

    def written(self):
        with self.store.write() as conn:
            append(self.store, conn, self.setup.router, self._events)
        self._events = []
        return self.store

    def report(self, **options):
        return build_report(self.written(), **{"now": self.soon} | options)

    def what_if(self, rule=None, **options):
        return what_if(self.written(), None, rule, **{"now": self.soon} | options)

    @property
    def soon(self):
        return datetime.fromtimestamp(self.now + 60, UTC)


def covers(estimate, truth):
    """Bounds must hold the truth. A value may be three standard errors off, as 1 in 370 is."""
    slack = 0 if estimate.value is None else (estimate.high - estimate.low) / 4
    return estimate.low - slack <= truth <= estimate.high + slack


def problems(report):
    return [(finding.problem, finding.subject) for finding in report.findings]
