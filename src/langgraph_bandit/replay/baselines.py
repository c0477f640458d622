"""What the router is compared with: taking turns, and fixed choices made with hindsight."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.optimize import linprog

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.replay.simulation import Combine, Rows, Trace, combined_score, net_payoff
from langgraph_bandit.replay.table import Table
from langgraph_bandit.settings import Budget, Constraint, Payoff, Share

_MOST_SETS = 1000


def round_robin(table: Table, order: Rows, draws: int, combine: Combine) -> Trace:
    """Each task goes to the next `draws` arms in turn."""
    turns = np.arange(len(order) * draws).reshape(-1, draws) % len(table.arms)
    ran = np.zeros((len(order), len(table.arms)), dtype=bool)
    np.put_along_axis(ran, turns, True, axis=1)
    return Trace.of(table, order, ran, combine)


def always(table: Table, order: Rows, arms: Sequence[int], combine: Combine) -> Trace:
    chosen: Mask = np.isin(np.arange(len(table.arms)), arms)
    return Trace.of(table, order, np.broadcast_to(chosen, (len(order), len(chosen))), combine)


def best_fixed_arms(table: Table, payoff: Payoff, draws: int, combine: Combine) -> tuple[int, ...]:
    """The set of at most `draws` arms with the highest mean payoff.

    The search grows sets by one arm at a time. It is exhaustive while a size has at most
    `_MOST_SETS` sets, and beyond that grows the best few.
    """
    arms = range(len(table.arms))
    worth: dict[tuple[int, ...], float] = {}
    sets: list[tuple[int, ...]] = []
    for size in range(1, min(draws, len(arms)) + 1):
        if math.comb(len(arms), size) <= _MOST_SETS:
            sets = list(combinations(arms, size))
        else:
            best = sorted(sets, key=worth.__getitem__)[-(_MOST_SETS // len(arms)) :]
            sets = sorted({tuple(sorted([*s, a])) for s in best for a in arms if a not in s})
        for members in sets:
            worth[members] = _mean_payoff(table, members, payoff, combine)
    return max(worth, key=worth.__getitem__)


def _mean_payoff(table: Table, members: Sequence[int], payoff: Payoff, combine: Combine) -> float:
    scores = combined_score(table.scores[:, members], np.ones(len(members), dtype=bool), combine)
    costs, seconds = table.costs[:, members].sum(axis=1), table.seconds[:, members].max(axis=1)
    return float(net_payoff(payoff, scores, costs, seconds).mean())


def best_for_each_task(table: Table, order: Rows, payoff: Payoff) -> Trace:
    """The oracle, which also profits from luck that no router can learn."""
    payoffs = net_payoff(payoff, table.scores, table.costs, table.seconds)
    # Among equally good arms it takes the cheapest.
    best = np.lexsort((np.nan_to_num(table.costs), -payoffs))[:, 0]
    return Trace.of(table, order, best[order, None] == np.arange(len(table.arms)))


def best_mix(table: Table, payoff: Payoff, constraints: Sequence[Constraint]) -> Floats | None:
    """The best shares of traffic that meet the budget and shares without reading the task."""
    rows: list[Floats] = []
    bounds: list[float] = []
    for constraint in constraints:
        if isinstance(constraint, Budget):
            rows.append(table.costs.mean(axis=0) / constraint.usd_per_task)
            bounds.append(1)
        elif isinstance(constraint, Share):
            members = np.isin(table.arms, constraint.names).astype(float)
            rows += [members, -members]
            bounds += [1 if constraint.max is None else constraint.max, -(constraint.min or 0)]
    if not rows:
        return None
    means = net_payoff(payoff, table.scores, table.costs, table.seconds).mean(axis=0)
    solution = linprog(-means, np.array(rows), bounds, np.ones((1, len(means))), [1])
    return solution.x if solution.success else None
