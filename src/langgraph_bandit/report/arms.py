"""Each arm: its traffic, its worth on all tasks, and whether the router would miss it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.estimators import Estimate, anytime_bounds
from langgraph_bandit.estimators.pooling import Cells, pooled_values, steadied
from langgraph_bandit.estimators.sample import Rows
from langgraph_bandit.events import KEEP
from langgraph_bandit.report.columns import known_mean
from langgraph_bandit.report.decisions import NO_ARM
from langgraph_bandit.report.experiment import Experiment
from langgraph_bandit.report.measure import Measure
from langgraph_bandit.report.records import Advice, ArmReport
from langgraph_bandit.settings import Share

_CHEAPER = 0.9


class _Edge(NamedTuple):
    low: float | None = None
    high: float | None = None
    advice: Advice = "undecided"


class Worth(NamedTuple):
    """An arm's value, and its anytime bounds after each of a list of ends, as rows of two."""

    estimate: Estimate
    bounds: Floats


def rate_arms(experiment: Experiment, quality: Measure, ends: Rows) -> list[Worth]:
    decisions = experiment.decisions

    def rate(arm: int) -> tuple[Worth, Cells]:
        column = quality.column(arm)
        sample = quality.sample(lambda _: [(1.0, column)], experiment.available(arm))
        estimate = quality.conclude(sample)
        if decisions.setup.draws > 1 and estimate.status == "not identifiable" and not sample.blind:
            hint = "A set's reward as a whole rates no member: use reward(..., arm=name)."
            estimate = replace(estimate, reason=f"{estimate.reason} {hint}")
        logged = np.nan_to_num(decisions.prediction[arm].astype(np.float32), nan=0.5)
        cells = Cells.of(column._replace(prediction=logged), sample.included)
        return Worth(estimate, np.column_stack(anytime_bounds(sample, ends))), cells

    worths, cells = zip(*map(rate, range(len(decisions.arms))), strict=True)
    rated = [
        worth._replace(estimate=steadied(worth.estimate, modelled))
        for worth, modelled in zip(worths, pooled_values(cells).tolist(), strict=True)
    ]
    if len(decisions.drafts):
        # A cascade's cheap arm is worth what keeping its every answer would be.
        rated[0] = rated[decisions.position[KEEP]]
    return rated


def report_arms(
    experiment: Experiment, quality: Measure, worths: Sequence[Worth]
) -> dict[str, ArmReport]:
    ledger, decisions, runs = experiment.ledger, experiment.decisions, experiment.ledger.runs
    stand_ins = _StandIns(experiment, quality) if decisions.setup.draws == 1 else None
    served = ledger.live[runs.decision]
    own = ledger.rewards.of_run
    # A member without a score of its own is shown with its sets' rewards.
    shown = np.where(
        np.isnan(own) & ~runs.failed & ledger.rewards.as_a_whole[runs.decision],
        ledger.rewards.of_decision[runs.decision],
        own,
    )
    reports = {}
    for arm, name in enumerate(decisions.arms):
        entries = np.flatnonzero(served & (runs.arm == arm))
        active = name in decisions.setup.index
        edge = stand_ins.edge(arm) if stand_ins and active else _Edge()
        reports[name] = ArmReport(
            **vars(worths[arm].estimate),
            name=name,
            version=decisions.version(name),
            active=active,
            decisions=len(entries),
            rewarded=int(np.count_nonzero(~np.isnan(shown[entries]))),
            errors=int(runs.failed[entries].sum()),
            naive=known_mean(shown[entries]),
            cost=known_mean(runs.cost[entries]),
            seconds=known_mean(runs.seconds[entries]),
            edge_low=edge.low,
            edge_high=edge.high,
            advice=edge.advice,
        )
    return reports


class _StandIns:
    """Compares each arm, on the tasks that it gets, with the arm that would get them instead.

    A specialist is worth little on all traffic and is still needed, so its value cannot say
    whether to drop it.
    """

    def __init__(self, experiment: Experiment, quality: Measure) -> None:
        self._experiment, self._quality = experiment, quality
        decisions = experiment.decisions
        self._first, self._second = np.full((2, decisions.count), NO_ARM, np.int16)
        best, runner_up = np.full((2, decisions.count), -1, np.float32)
        for arm in range(len(decisions.setup.arms)):
            score = np.where(decisions.eligible[arm], quality.prediction[arm], np.float32(-1))
            leads = score > best
            self._second = np.where(score > runner_up, np.int16(arm), self._second)
            self._second = np.where(leads, self._first, self._second)
            self._first = np.where(leads, np.int16(arm), self._first)
            runner_up = np.maximum(runner_up, np.minimum(score, best))
            best = np.maximum(score, best)
        self._columns = quality.picked(self._first), quality.picked(self._second)

    def edge(self, arm: int) -> _Edge:
        experiment, decisions = self._experiment, self._experiment.decisions
        share, leads = decisions.probability[arm], self._first == arm
        terms = [
            (share, self._quality.column(arm)),
            (-share * ~leads, self._columns[0]),
            (-share * leads, self._columns[1]),
        ]
        tasks = experiment.available(arm) & (self._second != NO_ARM)
        sample = self._quality.sample(lambda _: terms, tasks)
        traffic = sample.mean(sample.gains)
        if not traffic:
            return _Edge()
        low, high = (float(np.clip(bound[0] / traffic, -1, 1)) for bound in anytime_bounds(sample))
        if low > 0:
            return _Edge(low, high, "keep")
        costs = experiment.ledger.expected_costs
        instead = costs[np.where(leads, self._second, self._first)[sample.included]]
        if costs[arm] < _CHEAPER * np.average(instead, weights=share[sample.included]):
            return _Edge(low, high, "saves cost")
        return _Edge(low, high, "drop" if high < 0 and not self._is_needed(arm) else "undecided")

    def _is_needed(self, arm: int) -> bool:
        """Whether it is owed a share, or is sometimes the only arm that may run."""
        decisions = self._experiment.decisions
        owed = any(
            isinstance(rule, Share) and rule.min and decisions.arms[arm] in rule.names
            for rule in decisions.setup.constraints
        )
        alone = (self._first == arm) & (self._second == NO_ARM) & self._experiment.usable
        return owed or bool(alone.any())
