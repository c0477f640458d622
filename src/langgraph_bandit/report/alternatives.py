"""What another rule, policy or budget would have earned on the logged traffic."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.errors import InvalidInput
from langgraph_bandit.estimators import ips, snips
from langgraph_bandit.estimators.replay import replay
from langgraph_bandit.events import Routed
from langgraph_bandit.policies.base import Policy
from langgraph_bandit.report.arms import rate_arms
from langgraph_bandit.report.columns import keys
from langgraph_bandit.report.comparisons import Comparisons
from langgraph_bandit.report.experiment import Experiment
from langgraph_bandit.report.ledger import ReportOptions, read_ledger
from langgraph_bandit.report.measure import Measure, Terms
from langgraph_bandit.report.records import Result
from langgraph_bandit.report.rules import Pupil, Rule, arm_position, budget_shares, rule_shares
from langgraph_bandit.report.walk import routed_pages
from langgraph_bandit.report.wording import figure, printable, score
from langgraph_bandit.store.database import Store


@dataclass(frozen=True)
class WhatIf(Result):
    """What an alternative would have earned and cost, with no audit of its own.

    Attributes:
        gain: The alternative minus the router.
        shares: The share of tasks that it would give each arm.
        ips: Its reward by inverse propensity scoring, if `quality` has a value.
        snips: The same, self-normalised.
        replay: Its mean reward on the audited tasks where it picks the logged arm. A policy
            learns from those alone, so this is how it does when it starts from nothing.
        replay_tasks: How many such tasks there are. Under 30 give no `replay`.
    """

    gain: Result
    shares: Mapping[str, float]
    ips: float | None
    snips: float | None
    replay: float | None
    replay_tasks: int

    def __str__(self) -> str:
        used = (f"{printable(arm)} {share:.0%}" for arm, share in self.shares.items() if share)
        lines = {
            "Reward": f"{figure(self.quality)} {self.quality.reason}".strip(),
            "Minus the router's": figure(self.gain.quality, signed=True),
            "Cost": figure(self.cost, money=True),
            "Minus the router's cost": figure(self.gain.cost, money=True, signed=True),
            "Traffic": ", ".join(used),
            "Other estimates": f"IPS {score(self.ips)}, SNIPS {score(self.snips)}, "
            f"replay {score(self.replay)} on {self.replay_tasks:,} audited tasks",
        }
        return "\n".join(f"{label:<24} {line}" for label, line in lines.items())


def what_if(
    store: Store,
    router: str | None = None,
    rule: str | Rule | None = None,
    *,
    policy: str | Policy | None = None,
    budget: float | None = None,
    **options: Unpack[ReportOptions],
) -> WhatIf:
    """Estimate one alternative to the router.

    Args:
        store: The log.
        router: The router's name, if the log has several.
        rule: An arm's name, or a function from a `PastTask` to a name or to probabilities by name.
        policy: A policy, which learns from all earlier tasks in the log, as after a switch.
        budget: USD a task, spent where the logged predictions say that it buys most.
        **options: As for a report.
    """
    if sum(given is not None for given in (rule, policy, budget)) != 1:
        raise InvalidInput("A what-if takes exactly one of a rule, policy= and budget=.")
    experiment = Experiment(read_ledger(store, router, options))
    decisions, tasks, compare = experiment.decisions, experiment.usable, Comparisons(experiment)
    if rule is None and any(setup.draws > 1 for setup in decisions.setups):
        raise InvalidInput("For a router that draws subsets, a what-if takes only a rule.")

    agrees = None
    if policy is not None:
        shares, agrees = _policy_shares(policy, experiment, compare.quality, store)
    elif budget is not None:
        active = np.arange(len(decisions.arms))[:, None] < len(decisions.setup.arms)
        allowed = decisions.eligible & active & tasks
        costs, tasks = experiment.ledger.expected_costs, allowed.any(axis=0)
        shares = budget_shares(budget, compare.quality.prediction, costs, allowed)
    elif callable(rule):
        shares = rule_shares(rule, decisions, _usable(store, experiment))
    else:
        arm = arm_position(decisions, rule)
        shares, tasks = np.zeros_like(decisions.probability), experiment.available(arm)
        shares[arm] = 1
        worth = rate_arms(experiment, compare.quality, np.array([decisions.count]))[arm]
        return replace(_estimate(experiment, compare, shares, tasks, None), quality=worth.estimate)
    return _estimate(experiment, compare, shares, tasks, agrees)


def _estimate(
    experiment: Experiment, compare: Comparisons, shares: Floats, tasks: Mask, agrees: Mask | None
) -> WhatIf:
    def target(of: Measure) -> Terms:
        return of.rule(shares.__getitem__)

    decisions, runs = experiment.decisions, experiment.ledger.runs
    sample = compare.quality.sample(target, tasks)
    quality = compare.quality.conclude(sample)
    if agrees is None:
        logged = shares[runs.arm[runs.first], np.arange(decisions.count)]
        agrees = np.random.default_rng(0).random(decisions.count) < logged
    outcome, weight = compare.quality.of_decision
    uniform = _uniform(experiment) & tasks
    replayed = replay(agrees & uniform, outcome, weight * decisions.eligible.sum(axis=0))
    traffic = shares.sum(axis=1, where=tasks, dtype=float) / max(tasks.sum(), 1)
    return WhatIf(
        quality=quality,
        cost=compare.cost.estimate(target, tasks) if compare.cost else None,
        gain=compare.result(compare.router_minus(shares.__getitem__, sign=-1), tasks),
        shares=dict(zip(decisions.arms, traffic.tolist(), strict=True)),
        ips=None if quality.value is None else ips(sample),
        snips=None if quality.value is None else snips(sample),
        replay=replayed.value,
        replay_tasks=replayed.tasks,
    )


def _policy_shares(
    policy: str | Policy, experiment: Experiment, quality: Measure, store: Store
) -> tuple[Floats, Mask]:
    """The shares of a policy that learns from the whole log, and the tasks that a replay keeps."""
    decisions, runs = experiment.decisions, experiment.ledger.runs
    on_log, on_audit = Pupil(policy, decisions), Pupil(policy, decisions)
    shares, kept = np.zeros_like(decisions.probability), np.zeros(decisions.count, bool)
    uniform, rng = _uniform(experiment), np.random.default_rng(0)
    rewards, (_, weight) = experiment.ledger.rewards.of_decision, quality.of_decision
    for row, routed in _usable(store, experiment):
        arm, reward = int(runs.arm[runs.first[row]]), float(rewards[row])
        shares[:, row] = on_log.shares(row, routed)
        if uniform[row]:
            chance = float(on_audit.shares(row, routed)[arm])
            kept[row] = rng.random() < chance
            if kept[row] and not np.isnan(reward):
                on_audit.learn(routed, arm, reward, chance)
        if not np.isnan(reward):
            on_log.learn(routed, arm, reward, routed.decision().propensity / max(weight[row], 1))
    return shares, kept


def _uniform(experiment: Experiment) -> Mask:
    decisions = experiment.decisions
    return decisions.audited & decisions.under([setup.draws == 1 for setup in decisions.setups])


def _usable(store: Store, experiment: Experiment) -> Iterator[tuple[int, Routed]]:
    decisions = experiment.decisions
    for page in routed_pages(store, decisions.setup.router, features=True):
        rows = decisions.index.find(keys([routed.id for routed in page])).tolist()
        for row, routed in zip(rows, page, strict=True):
            if row >= 0 and experiment.usable[row]:
                yield row, routed
