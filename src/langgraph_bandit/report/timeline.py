"""The log cut into periods of equally many decisions, for charts."""

from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.estimators.sample import Rows
from langgraph_bandit.report.columns import known_mean
from langgraph_bandit.report.ledger import Ledger
from langgraph_bandit.report.records import Period

MOST_PERIODS = 40
LEAST_DECISIONS = 25


def period_ends(ledger: Ledger) -> Rows:
    """The position after each period's last decision."""
    served = np.flatnonzero(ledger.served)
    parts = np.array_split(served, np.clip(len(served) // LEAST_DECISIONS, 1, MOST_PERIODS))
    return np.array([part[-1] + 1 for part in parts if len(part)], dtype=int)


def timeline(ledger: Ledger, ends: Rows, bounds: Sequence[Floats]) -> tuple[Period, ...]:
    decisions, runs = ledger.decisions, ledger.runs
    periods, start, so_far = [], 0, 0
    for number, end in enumerate(ends.tolist()):
        rows, entries = slice(start, end), slice(*runs.decision.searchsorted([start, end]))
        served, costs = ledger.served[rows], ledger.cost[rows]
        count, tasks = int(served.sum()), int(ledger.tasks[rows].sum())
        ran = runs.arm[entries][ledger.served[runs.decision[entries]]]
        shares = np.bincount(ran, minlength=len(decisions.arms)) / count
        so_far += count
        periods.append(
            Period(
                until=moment(decisions.at[end - 1]),
                decisions=so_far,
                shares=dict(zip(decisions.arms, shares.tolist(), strict=True)),
                reward=known_mean(ledger.rewards.of_decision[rows][served]),
                cost=None if np.isnan(costs).all() else float(np.nansum(costs)) / max(tasks, 1),
                bounds={
                    name: tuple(arm[number].tolist())
                    for name, arm in zip(decisions.arms, bounds, strict=True)
                },
            )
        )
        start = end
    return tuple(periods)


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
