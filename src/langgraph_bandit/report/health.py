"""Looks for what is wrong with the arms, the feedback, the judges and the constraints."""

from collections.abc import Iterator, Mapping

import numpy as np

from langgraph_bandit.constraints import Pacer
from langgraph_bandit.estimators.change import find_fall
from langgraph_bandit.estimators.estimate import TOLERATED_MISSING
from langgraph_bandit.events import PRECEDENCE
from langgraph_bandit.report.ledger import Ledger
from langgraph_bandit.report.outcomes import SILENCE
from langgraph_bandit.report.records import ArmReport, Finding
from langgraph_bandit.report.timeline import moment
from langgraph_bandit.report.wording import usd
from langgraph_bandit.settings import Budget, Share

ENOUGH = 20
"""Cases below which a pattern is not named."""

_FAILING = 0.05
_ONE_SIDED = 0.98
_DISAGREEMENT = 0.3
_LENIENCY = 0.15
_RECENT_TASKS = 1_000


def findings(ledger: Ledger, arms: Mapping[str, ArmReport]) -> tuple[Finding, ...]:
    return (
        *_constraints(ledger),
        *_drift(ledger),
        *_errors(arms),
        *_feedback(ledger),
        *_judges(ledger),
    )


def _drift(ledger: Ledger) -> Iterator[Finding]:
    decisions, runs, rewards = ledger.decisions, ledger.runs, ledger.rewards
    chosen = decisions.of_kind("drawn", "escalation", "shadow") & ~decisions.audited
    rated = chosen[runs.decision] & (rewards.run_source <= SILENCE)
    if ledger.silence == "success":
        # Complaints come at once and successes only after the window, which looks like a fall.
        rated &= ledger.overdue[runs.decision]
    for arm, name in enumerate(decisions.setup.arms):
        entries = np.flatnonzero(rated & (runs.arm == arm))
        if fall := find_fall(rewards.of_run[entries]):
            when = moment(decisions.at[runs.decision[entries[fall.position]]])
            yield Finding(
                "drift",
                name,
                f"The rewards of {name} fell from {fall.before:.2f} to {fall.after:.2f} around "
                f"{when:%Y-%m-%d %H:%M} UTC. It or its tasks changed. Estimates mix both "
                "periods unless you pass since= or --since.",
            )


def _errors(arms: Mapping[str, ArmReport]) -> Iterator[Finding]:
    for arm in arms.values():
        if arm.active and arm.errors >= max(3, _FAILING * arm.decisions):
            yield Finding(
                "errors",
                arm.name,
                f"{arm.name} raised on {arm.errors:,} of its {arm.decisions:,} tasks. "
                "They count as 0 in its value.",
            )


def _feedback(ledger: Ledger) -> Iterator[Finding]:
    rewards = ledger.rewards
    rated = ledger.served & (rewards.decision_source < SILENCE)
    asked = ledger.served & ~ledger.passed_over
    unrated = asked & ~rewards.complete
    if not rated.any():
        if unrated.sum() >= ENOUGH:
            yield Finding(
                "no feedback",
                None,
                f"None of {int(unrated.sum()):,} decisions has a reward, so the router learns "
                "nothing. Add a judge= or call reward().",
            )
        return
    if unrated.sum() > 0.1 * asked.sum():
        yield from _one_sided(ledger)
    lost, due = int((unrated & ledger.overdue).sum()), int((asked & ~ledger.pending).sum())
    if ledger.silence == "unknown" and lost > TOLERATED_MISSING * due:
        yield Finding(
            "missing feedback",
            None,
            f"{lost:,} of {due:,} decisions passed the reward window with no reward, so the log "
            'may give only bounds. Add a judge, or say what silence means: silence="success" '
            'or "random".',
        )


def _one_sided(ledger: Ledger) -> Iterator[Finding]:
    rewards = ledger.rewards
    scores = rewards.of_decision[ledger.served & (rewards.decision_source < SILENCE)]
    sources = np.unique(rewards.latest.source[~rewards.from_judge])
    if len(scores) < ENOUGH or rewards.from_judge.any():
        return
    source = " and ".join(PRECEDENCE[rank] for rank in sources)
    if np.mean(scores < 0.5) >= _ONE_SIDED and ledger.silence != "success":
        side, remedy = "negative", 'If no complaint means success, set silence="success".'
    elif np.mean(scores > 0.5) >= _ONE_SIDED:
        side, remedy = "positive", "Report failures too, or add a judge."
    else:
        return
    yield Finding(
        "one-sided feedback",
        None,
        f"The feedback is one-sided: nearly all {len(scores):,} {source} rewards are {side}, and "
        f"many decisions have none, so the arms all look alike. {remedy}",
    )


def _judges(ledger: Ledger) -> Iterator[Finding]:
    for name, judge in ledger.judges.items():
        ended = judge.done + judge.failed
        if judge.failed and judge.failed >= _FAILING * ended:
            yield Finding(
                "failing judge",
                name,
                f"The judge {name} failed on {judge.failed:,} of {ended:,} answers, most often "
                f"with {judge.commonest_error}. Those answers have no score from it.",
            )
        distance, leniency = judge.disagreement or 0.0, judge.leniency or 0.0
        if judge.compared >= ENOUGH and (distance > _DISAGREEMENT or abs(leniency) > _LENIENCY):
            yield Finding(
                "judge disagrees",
                name,
                f"The judge {name} disagrees with people: on {judge.compared:,} answers that "
                f"both scored, it is {distance:.2f} away on average and {abs(leniency):.2f} "
                f"{'higher' if leniency > 0 else 'lower'} overall. Check its rubric.",
            )
        for arm, models in zip(ledger.decisions.setup.arms, ledger.runs.models, strict=False):
            if shared := models.intersection(judge.models):
                yield Finding(
                    "judge is an arm",
                    name,
                    f"The judge {name} and the arm {arm} both use {min(shared)}, and a model "
                    "tends to favour its own answers. Judge with another one.",
                )


def _constraints(ledger: Ledger) -> Iterator[Finding]:
    latest, decisions = ledger.decisions.latest, ledger.decisions
    if latest is None:
        return
    setup = latest.setup
    if latest.pacing is not None:
        pacer = Pacer(setup.constraints, setup.arms, setup.draws, latest.per_arm["cost"].copy())
        pacer.restore(latest.pacing)
        if broken := pacer.infeasible():
            for label in broken:
                yield Finding(
                    "constraint",
                    None,
                    f"{label} cannot be met, and routing goes on as close to it as it can. "
                    "Relax it, or add an arm that fits.",
                )
            return
    # Follow-ups and eligibility can break a bound that the router's own draws would keep.
    in_force = decisions.under([s.constraints == setup.constraints for s in decisions.setups])
    tasks = np.flatnonzero(in_force & ledger.tasks & (decisions.rollout == 1))[-_RECENT_TASKS:]
    if len(tasks) == _RECENT_TASKS:
        for rule in setup.constraints:
            if isinstance(rule, Budget | Share) and (miss := _miss(ledger, rule, tasks[0])):
                yield Finding("constraint", None, f"{miss} over the last {len(tasks):,} tasks.")


def _miss(ledger: Ledger, rule: Budget | Share, start: int) -> str | None:
    runs, tasks = ledger.runs, ledger.tasks[start:].sum()
    if isinstance(rule, Budget):
        spent, budget = np.nansum(ledger.cost[start:]) / tasks, rule.usd_per_task
        missed = spent > 1.2 * budget
        return f"The budget of {usd(budget)} a task is not met: {usd(spent)}" if missed else None
    arms = [ledger.decisions.position[name] for name in rule.names]
    share = np.isin(runs.arm[runs.decision >= start], arms).sum() / tasks
    if (rule.min or 0) - 0.05 <= share <= (np.inf if rule.max is None else rule.max) + 0.05:
        return None
    return f"The share of {', '.join(rule.names)} is out of its bounds: {share:.0%}"
