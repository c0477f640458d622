"""Puts a report together."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Unpack

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.estimators.pooling import steadied
from langgraph_bandit.events import Setup
from langgraph_bandit.report import verdict
from langgraph_bandit.report.arms import rate_arms, report_arms
from langgraph_bandit.report.comparisons import Comparisons
from langgraph_bandit.report.decisions import KINDS
from langgraph_bandit.report.experiment import Experiment
from langgraph_bandit.report.health import findings
from langgraph_bandit.report.ledger import Ledger, ReportOptions, read_ledger
from langgraph_bandit.report.records import ArmReport, Gain, Result, Spend
from langgraph_bandit.report.report import Report
from langgraph_bandit.report.timeline import moment, period_ends, timeline
from langgraph_bandit.store.database import Store


def build_report(
    store: Store,
    router: str | None = None,
    *,
    setup: Setup | None = None,
    **options: Unpack[ReportOptions],
) -> Report:
    """Report on a router, or on the log's only one. It changes nothing.

    A live router passes its `setup`, which the log may not have yet.
    """
    ledger = read_ledger(store, router, options, setup)
    decisions, served = ledger.decisions, ledger.served
    experiment, ends = Experiment(ledger), period_ends(ledger)
    compare = Comparisons(experiment)
    worths = rate_arms(experiment, compare.quality, ends)
    arms, overall = report_arms(experiment, compare.quality, worths), compare.router()
    baseline, best_arm = (
        gain and _in_line(gain, overall, arms)
        for gain in (compare.over_baseline(), compare.over_best_arm(arms))
    )
    rollout = compare.rollout()
    if baseline and rollout:
        # A rollout's tasks alone can say more than they do mixed with a long, thin audit.
        baseline = max(baseline, rollout.gain, key=_evidence)
    count, times = int(served.sum()), decisions.at[served]
    kinds = np.bincount(decisions.kind).tolist()
    return Report(
        router=decisions.setup.router,
        verdict=verdict.headline(count, baseline, best_arm),
        details=tuple(verdict.details(arms, baseline, best_arm)),
        next_step=verdict.next_step(arms, baseline, rollout, experiment.waiting) if count else None,
        findings=findings(ledger, arms),
        start=moment(times.min()) if count else None,
        end=moment(times.max()) if count else None,
        decisions=count,
        rewarded=int(np.count_nonzero(served & ~np.isnan(ledger.rewards.of_decision))),
        pending=int(np.count_nonzero(served & ledger.pending)),
        estimated=int(experiment.usable.sum()),
        waiting=experiment.waiting,
        kinds={kind: number for kind, number in zip(KINDS, kinds, strict=False) if number},
        draws=decisions.setup.draws,
        arms=arms,
        overall=overall,
        baseline=baseline,
        best_arm=best_arm,
        rollout=rollout,
        audit=compare.audit(),
        spend=_spend(ledger),
        judges=ledger.judges,
        timeline=timeline(ledger, ends, [worth.bounds for worth in worths]),
    )


def _evidence(gain: Gain) -> float:
    return 0 if gain.quality.value is None else gain.quality.effective_tasks


def _in_line(gain: Gain, overall: Result, arms: Mapping[str, ArmReport]) -> Gain:
    """A gain over one arm shares in the steadier value of that arm."""
    router, rival = overall.quality, arms.get(gain.rival or "")
    if rival is None or rival.value is None or router.value is None:
        return gain
    if not gain.quality.tasks == router.tasks == rival.tasks:
        return gain
    return replace(gain, quality=steadied(gain.quality, router.value - rival.value))


def _spend(ledger: Ledger) -> Spend:
    def total(costs: Floats) -> float | None:
        return None if np.isnan(costs).all() else float(np.nansum(costs))

    decisions, runs = ledger.decisions, ledger.runs
    is_trial, everything = decisions.of_kind("trial"), total(ledger.cost)
    unpriced = np.isnan(runs.cost) & ~decisions.of_kind("imported")[runs.decision]
    return Spend(
        arms=total(ledger.cost[~is_trial]),
        trials=total(ledger.cost[is_trial]),
        judges=total(np.array([judge.usd for judge in ledger.judges.values()], dtype=float)),
        per_task=None if everything is None else everything / max(int(ledger.tasks.sum()), 1),
        unpriced_runs=int(unpriced.sum()),
    )
