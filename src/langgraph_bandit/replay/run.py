"""Replays a table over several seeds and sets the router beside its baselines."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from typing import TypeAlias, get_args

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.engine import Options
from langgraph_bandit.errors import InvalidInput, InvalidSettings
from langgraph_bandit.features import EncoderSetting, Featurizer
from langgraph_bandit.policies.base import Policy
from langgraph_bandit.replay import baselines
from langgraph_bandit.replay.results import (
    CURVE_POINTS,
    ArmSummary,
    FrontierPoint,
    Interval,
    Mix,
    Performance,
    Replay,
)
from langgraph_bandit.replay.simulation import (
    Combine,
    Trace,
    encode_tasks,
    net_payoff,
    shuffled,
    simulate,
)
from langgraph_bandit.replay.table import Table, read_table
from langgraph_bandit.settings import Budget, Cap, Constraint, Payoff

Progress: TypeAlias = Callable[[str, int, int], object]

FRONTIER_BUDGETS = 6


def replay(
    table: Table | str | os.PathLike[str],
    *,
    horizon: int = 3000,
    seeds: int = 5,
    delay: int = 20,
    policy: str | Policy = "auto",
    audit_rate: float | None = None,
    encoder: EncoderSetting = None,
    payoff: Payoff | None = None,
    constraints: Sequence[Constraint] = (),
    draws: int = 1,
    combine: Combine = "best",
    frontier: bool | Sequence[float] = False,
    progress: Progress | None = None,
) -> Replay:
    """Run the real engine over a table of outcomes, revealing only those of the arms it picks.

    `policy`, `audit_rate`, `encoder`, `payoff`, `constraints` and `draws` are as for `Router`.
    The engine's clock runs at one task a second, which gives a `Cap` its period.

    Args:
        table: A Parquet, CSV or JSON Lines file, or what `read_table` made of one.
        horizon: How many of the table's first rows to route.
        seeds: How many runs to make, each from an empty log and in its own order.
        delay: How many more decisions are made before a task's reward arrives.
        combine: What several draws earn: their `"best"` score, or that of a `"majority"` vote.
        frontier: Also run under each of these budgets, in USD a task. `True` spreads six from
            the cheapest arm's cost to the dearest's.
        progress: Called with a stage's name, the tasks done in it and their total.
    """
    _check_counts(horizon=(horizon, 1), seeds=(seeds, 1), delay=(delay, 0))
    if combine not in get_args(Combine):
        raise InvalidSettings(f"combine must be one of {get_args(Combine)}, not {combine!r}.")
    table = table.head(horizon) if isinstance(table, Table) else read_table(table, rows=horizon)
    options = Options(
        "replay",
        table.router_arms(),
        policy=policy,
        audit_rate=audit_rate,
        payoff=payoff or Payoff(),
        constraints=constraints,
        draws=draws,
    )
    _check_prices(table, options, frontier is not False)
    others = [constraint for constraint in constraints if not isinstance(constraint, Budget)]
    budgeted = {
        budget: replace(options, constraints=[*others, Budget(budget)])
        for budget in _budgets(table, draws, frontier)
    }

    featurizer = Featurizer(encoder)
    featurizer.load(next(filter(None, table.texts), None))
    features = encode_tasks(table.texts, featurizer, _ticker(progress, "Encoding", len(table)))
    tick = _ticker(progress, "Routing", len(table) * seeds * (1 + len(budgeted)))

    def routed(options: Options) -> list[Trace]:
        return [
            simulate(
                table,
                features,
                featurizer,
                options,
                seed=seed,
                delay=delay,
                combine=combine,
                on_task=tick,
            )
            for seed in range(seeds)
        ]

    payoff = options.payoff
    orders = [shuffled(table, seed) for seed in range(seeds)]
    steps = np.unique(np.linspace(0, len(table), CURVE_POINTS + 1).round().astype(int))[1:]
    best_arms = baselines.best_fixed_arms(table, payoff, draws, combine)
    best = [baselines.always(table, order, best_arms, combine) for order in orders]

    def judged(traces: Sequence[Trace]) -> Performance:
        return _performance(table, traces, best, payoff, steps.tolist())

    return Replay(
        table=table.name,
        arms=_arm_summaries(table),
        horizon=len(table),
        seeds=seeds,
        delay=delay,
        policy=options.setup(featurizer.id).policy,
        encoder=featurizer.label,
        audit_rate=audit_rate,
        payoff=payoff,
        constraints=tuple(constraints),
        draws=draws,
        combine=combine,
        steps=tuple(steps.tolist()),
        router=judged(routed(options)),
        round_robin=judged([baselines.round_robin(table, o, draws, combine) for o in orders]),
        best_fixed=judged(best),
        best_arms=tuple(table.arms[arm] for arm in best_arms),
        oracle=judged([baselines.best_for_each_task(table, o, payoff) for o in orders]),
        best_mix=_mix(table, options),
        frontier=tuple(
            _frontier_point(budget, routed(within), _mix(table, within))
            for budget, within in budgeted.items()
        ),
    )


def _check_counts(**counts: tuple[int, int]) -> None:
    for name, (value, least) in counts.items():
        if not isinstance(value, int) or value < least:
            raise InvalidSettings(
                f"{name} must be a whole number of at least {least}, not {value!r}."
            )


def _check_prices(table: Table, options: Options, has_frontier: bool) -> None:
    has_ceiling = any(isinstance(constraint, Budget | Cap) for constraint in options.constraints)
    uses_money = has_ceiling or has_frontier or options.payoff.per_usd
    for kind, amounts, needed, user in (
        ("cost", table.costs, uses_money, "A budget, cap, frontier or price per USD"),
        ("seconds", table.seconds, options.payoff.per_second, "A price per second"),
    ):
        for arm, blanks in zip(table.arms, np.isnan(amounts).sum(axis=0), strict=True):
            if needed and blanks:
                raise InvalidInput(
                    f"{user} needs a value for every task in the column {f'{kind}:{arm}'!r}, and "
                    f"{blanks} of {len(table)} have none. Fill them in, or leave out the setting."
                )


def _budgets(table: Table, draws: int, frontier: bool | Sequence[float]) -> list[float]:
    if not isinstance(frontier, bool):
        return sorted(frontier)
    if not frontier:
        return []
    costs = np.sort(table.costs.mean(axis=0))
    dearest = costs[-draws:].sum()
    if dearest <= costs[0]:
        raise InvalidInput("A frontier needs arms whose costs differ.")
    # The cheapest arm's own cost would leave nothing to explore with.
    spread = np.geomspace(costs[0] or costs[costs > 0][0] / 10, dearest, FRONTIER_BUDGETS + 1)[1:]
    return [float(f"{budget:.3g}") for budget in spread]


def _ticker(progress: Progress | None, stage: str, total: int) -> Callable[[], object] | None:
    done = count(1)
    return (lambda: progress(stage, next(done), total)) if progress else None


def _known(value: float | np.floating) -> float | None:
    return None if np.isnan(value) else float(value)


def _arm_summaries(table: Table) -> dict[str, ArmSummary]:
    return {
        arm.name: ArmSummary(arm.description, float(score), arm.cost)
        for arm, score in zip(table.router_arms(), table.scores.mean(axis=0), strict=True)
    }


def _performance(
    table: Table,
    traces: Sequence[Trace],
    reference: Sequence[Trace],
    payoff: Payoff,
    steps: Sequence[int],
) -> Performance:
    payoffs = np.array([trace.payoffs(payoff) for trace in traces])
    regrets = np.cumsum([trace.payoffs(payoff) for trace in reference] - payoffs, axis=1)
    ran = np.array([trace.ran for trace in traces])
    return Performance(
        score=Interval.of([trace.scores.mean() for trace in traces]),
        cost=Interval.if_known(_mean_costs(traces)),
        payoff=Interval.of(payoffs.mean(axis=1)),
        regret=Interval.of(regrets[:, -1]),
        refused=float(np.mean(~ran.any(axis=2))),
        shares=dict(zip(table.arms, ran.mean(axis=(0, 1)).tolist(), strict=True)),
        curve=tuple(Interval.of(regrets[:, step - 1]) for step in steps),
    )


def _mean_costs(traces: Sequence[Trace]) -> Floats:
    return np.array([trace.costs.mean() for trace in traces])


def _mix(table: Table, options: Options) -> Mix | None:
    if options.draws > 1:
        return None
    shares = baselines.best_mix(table, options.payoff, options.constraints)
    if shares is None:
        return None
    payoffs = net_payoff(options.payoff, table.scores, table.costs, table.seconds)
    return Mix(
        score=float(table.scores.mean(axis=0) @ shares),
        cost=_known(table.costs.mean(axis=0) @ shares),
        payoff=float(payoffs.mean(axis=0) @ shares),
        shares=dict(zip(table.arms, shares.tolist(), strict=True)),
    )


def _frontier_point(budget: float, traces: Sequence[Trace], mix: Mix | None) -> FrontierPoint:
    score = Interval.of([trace.scores.mean() for trace in traces])
    return FrontierPoint(
        budget, score, Interval.of(_mean_costs(traces)), mix.score if mix else None
    )
