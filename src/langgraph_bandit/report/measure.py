"""Rewards or costs, weighted and cut into the columns that estimators read."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.estimators import Column, Estimate, Sample, estimate
from langgraph_bandit.estimators.predictions import calibrated, running_mean
from langgraph_bandit.estimators.sample import Rows
from langgraph_bandit.report.experiment import Experiment
from langgraph_bandit.report.outcomes import JUDGE

Terms: TypeAlias = Iterable[tuple[Floats | float, Column]]
Target: TypeAlias = Callable[["Measure"], Terms]
"""Gives the terms of one question for either measure."""

_TINY = 1e-12


class Outcomes(NamedTuple):
    """NaN where missing. One of weight 0 was left out by the judge's coin."""

    outcome: Floats
    weight: Floats


class _Seen(NamedTuple):
    """The outcomes of one arm or group that count."""

    rows: Rows
    outcome: Floats
    weight: Floats
    free: float
    """The share that were known without a judge."""
    answered: float
    """The share of rewards that came, if they are missing at random; otherwise 1."""

    def judge_rate(self, logged: Floats) -> Floats:
        """The rate of judging that would leave an estimate as noisy as it is."""
        if self.free:
            logged = np.maximum(logged, _TINY)
            logged = logged / (1 - self.free + self.free * logged)
        return logged if self.answered == 1 else logged * self.answered


class Measure:
    """Outcomes from 0 to 1: rewards, or with `usd` costs as a part of that amount."""

    drafts: Column | None = None
    """What a cascade's cheap attempts cost."""

    def __init__(
        self,
        experiment: Experiment,
        of_run: Outcomes,
        of_decision: Outcomes,
        usd: float | None = None,
    ) -> None:
        self._experiment, self.of_decision, self._usd = experiment, of_decision, usd
        self._at_random = usd is None and experiment.ledger.silence == "random"
        decisions, runs = experiment.decisions, experiment.ledger.runs
        self._judge_rate = decisions.judge_rate if usd is None else np.ones_like(decisions.rollout)
        task = decisions.task[runs.decision]
        entries = np.flatnonzero(experiment.usable[task])
        entries = entries[np.lexsort((task[entries], runs.arm[entries]))]
        ends = np.bincount(runs.arm[entries], minlength=len(decisions.arms)).cumsum()
        self._seen = [
            self._keep(task[own], of_run.outcome[own], of_run.weight[own])
            for own in np.split(entries, ends[:-1])
        ]
        self.prediction = np.empty(decisions.probability.shape, np.float16)
        for arm, seen in enumerate(self._seen):
            prediction = running_mean(seen.rows, seen.outcome, decisions.count)
            if usd is None:
                logged = decisions.prediction[arm].astype(np.float32)
                prediction = np.where(np.isnan(logged), prediction, logged)
            self.prediction[arm] = calibrated(self._column(arm, prediction))

    @classmethod
    def quality(cls, experiment: Experiment) -> "Measure":
        """The rewards. A run that raised and has none counts as 0."""
        ledger = experiment.ledger
        runs, rewards = ledger.runs, ledger.rewards
        sampled = ~ledger.passed_over / np.maximum(ledger.decisions.judge_rate, _TINY)
        best_judge = rewards.latest.source[rewards.from_judge].min(initial=JUDGE)

        def weigh(reward: Floats, source: Rows, failed: Mask, by_coin: Floats) -> Outcomes:
            raised = failed & np.isnan(reward)
            # An error, or a reward that outranks any judge's, is known whatever the coin did.
            certain = raised | (source < best_judge)
            return Outcomes(np.where(raised, 0, reward), np.where(certain, 1, by_coin))

        all_failed = np.bincount(runs.decision, ~runs.failed, len(sampled)) == 0
        return cls(
            experiment,
            weigh(rewards.of_run, rewards.run_source, runs.failed, sampled[runs.decision]),
            weigh(rewards.of_decision, rewards.decision_source, all_failed, sampled),
        )

    @classmethod
    def cost(cls, experiment: Experiment) -> "Measure | None":
        """The costs, if any is known. A run without one counts at its arm's expected cost."""
        runs, expected = experiment.ledger.runs, experiment.ledger.expected_costs
        costs = np.where(np.isnan(runs.cost), expected[runs.arm], runs.cost)
        decisions = experiment.decisions
        totals = np.bincount(runs.decision, costs, decisions.count).astype(float)
        # In a cascade, keeping and deferring both come after paying for the cheap attempt.
        drafts = np.zeros(decisions.count)
        drafts[decisions.escalations] = totals[decisions.drafts]
        costs, totals = costs + drafts[runs.decision], totals + drafts
        if np.isnan(costs).all():
            return None
        usd = float(np.fmax.reduce(totals, initial=np.nanmax(costs))) or 1.0
        of_run, of_decision = (
            Outcomes((each / usd).astype(np.float32), np.ones(len(each), np.float32))
            for each in (costs, totals)
        )
        measure = cls(experiment, of_run, of_decision, usd)
        if len(decisions.drafts):
            rows, sure = np.flatnonzero(experiment.usable), np.ones_like(decisions.rollout)
            paid = drafts / usd
            measure.drafts = Column(sure, sure, np.nan_to_num(paid), rows, paid[rows], sure[rows])
        return measure

    def column(self, arm: int) -> Column:
        return self._column(arm, self.prediction[arm].astype(np.float32))

    def rule(self, shares: Callable[[int], Floats]) -> Iterator[tuple[Floats, Column]]:
        """The terms of a target that has these shares of each arm."""
        for arm in range(len(self._seen)):
            if (share := shares(arm)).any():
                yield share, self.column(arm)

    def picked(self, arms: Rows) -> Column:
        """One column that takes the given arm on each task."""
        dense = np.zeros((3, len(arms)), np.float32)
        parts = []
        for arm in range(len(self._seen)):
            column, here = self.column(arm), arms == arm
            rows = np.flatnonzero(here)
            dense[:, rows] = [values[rows] for values in column[:3]]
            parts.append([values[here[column.rows]] for values in column[3:]])
        return Column(*dense, *(np.concatenate(part) for part in zip(*parts, strict=True)))

    def served(self, group: Mask, chance: Floats) -> Column:
        """What was served to a group of tasks, which each joined with `chance`."""
        rows = np.flatnonzero(group & self._experiment.usable)
        seen = self._keep(rows, *(values[rows] for values in self.of_decision))
        prediction = running_mean(seen.rows, seen.outcome, len(group))
        return Column(chance, seen.judge_rate(self._judge_rate), prediction, *seen[:3])

    def sample(self, target: Target, tasks: Mask) -> Sample:
        """Over `tasks`, or, if some cannot show the target, over the spells in which all can."""
        sample = Sample.of(target(self), tasks)
        if sample.blind:
            explored = Sample.of(target(self), tasks & self._experiment.explored())
            if explored.tasks and not explored.blind:
                return explored
        return sample

    def estimate(self, target: Target, tasks: Mask) -> Estimate:
        return self.conclude(self.sample(target, tasks))

    def conclude(self, sample: Sample) -> Estimate:
        result = estimate(sample, missing_at_random=self._at_random)
        if not sample.tasks and self._experiment.waiting:
            reason = (
                "An earlier decision still waits for its reward. Estimates go on once it has one, "
                "or once reward_window has passed."
            )
            return replace(result, reason=reason)
        return result if self._usd is None else _in_usd(result, sample, self._usd)

    def _column(self, arm: int, prediction: Floats) -> Column:
        decisions, seen = self._experiment.decisions, self._seen[arm]
        chance, judge_rate = self._experiment.served_chance(arm), seen.judge_rate(self._judge_rate)
        if decisions.has_trials:
            # Trials are always judged, so they dilute the noise of the judge's coin.
            aside = (1 - chance) * decisions.trial[arm]
            noise = chance + aside * judge_rate / max(seen.answered, _TINY)
            chance = chance + aside
            judge_rate = judge_rate * chance / np.maximum(noise, _TINY)
        return Column(chance, judge_rate, prediction, *seen[:3])

    def _keep(self, rows: Rows, outcome: Floats, weight: Floats) -> _Seen:
        by_coin = self._judge_rate[rows] < 1
        free = float((weight[by_coin] == 1).mean()) if by_coin.any() else 0.0
        keep, answered = weight > 0, 1.0
        if self._at_random and keep.any():
            keep &= ~np.isnan(outcome)
            answered = float(weight[keep].sum(dtype=float) / weight.sum(dtype=float))
        return _Seen(rows[keep], outcome[keep], weight[keep] / (answered or 1), free, answered)


def _in_usd(result: Estimate, sample: Sample, usd: float) -> Estimate:
    """Costs have no known ceiling, so the log gives no bounds on them that hold at all looks."""
    value, low, high = (
        None if result.value is None or part is None else part * usd
        for part in (result.value, result.low, result.high)
    )
    result = replace(result, value=value, low=low, high=high, anytime_low=None, anytime_high=None)
    if result.status == "not identifiable" and not sample.blind:
        return replace(result, reason=f"{sample.missing:.0%} of the runs have no price.")
    return result
