"""A report's figures as rows of text, which the terminal and the page both show."""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from langgraph_bandit.report.records import Result
from langgraph_bandit.report.report import Report
from langgraph_bandit.report.wording import counted, figure, names, score, usd

_PLANNED_WIDTH, _PLANNED_DAYS = 0.1, 30


class ResultRow(NamedTuple):
    label: str
    result: Result
    signed: bool = False

    @property
    def cells(self) -> tuple[str, str]:
        return (
            figure(self.result.quality, signed=self.signed),
            figure(self.result.cost, money=True, signed=self.signed),
        )


def result_rows(report: Report) -> Iterator[ResultRow]:
    yield ResultRow("The router", report.overall)
    if report.baseline:
        yield ResultRow("Gain over the baseline", report.baseline, signed=True)
    if report.best_arm and not (report.baseline and report.baseline.rival == report.best_arm.rival):
        yield ResultRow(f"Gain over {report.best_arm.rival}", report.best_arm, signed=True)
    if rollout := report.rollout:
        if rollout.router_tasks:
            yield ResultRow(f"Router's side, {rollout.router_tasks:,} tasks", rollout.router)
        yield ResultRow(f"Baseline's side, {rollout.baseline_tasks:,} tasks", rollout.baseline)
    if report.audit.effect:
        yield ResultRow("Effect of the audit", report.audit.effect, signed=True)


def summary(report: Report) -> str:
    if report.start is None or report.end is None:
        return "No decisions"
    return (
        f"{counted(report.decisions, 'decision')}, {report.rewarded:,} rewarded, "
        f"{report.pending:,} pending, "
        f"from {report.start:%Y-%m-%d %H:%M} to {report.end:%Y-%m-%d %H:%M} UTC"
    )


def arm_notes(report: Report) -> Iterator[str]:
    """Why arms have no value, or what it assumes, with each reason given once."""
    by_reason: dict[str, list[str]] = {}
    for arm in report.arms.values():
        if arm.reason:
            thin = arm.status == "not enough data" and arm.tasks
            reason = (
                "Too few rewards on tasks that the router sends elsewhere." if thin else arm.reason
            )
            by_reason.setdefault(reason, []).append(arm.name)
    for reason, arms in by_reason.items():
        yield f"{names(arms)}: {reason}"


def facts(report: Report) -> Iterator[tuple[str, str]]:
    """Labelled lines on spend, judges and the audit."""
    spend = report.spend
    parts = {"answers": spend.arms, "trials": spend.trials, "judges": spend.judges}
    if known := [f"{usd(cost)} on {what}" for what, cost in parts.items() if cost is not None]:
        unpriced = f" {spend.unpriced_runs:,} runs have no price." if spend.unpriced_runs else ""
        yield "Spend", f"{names(known)}.{unpriced}"
    for name, judge in report.judges.items():
        line = f"{judge.done:,} done, {judge.failed:,} failed, {judge.queued:,} queued"
        if judge.usd is not None:
            line += f", {usd(judge.usd)}"
        if judge.compared:
            line += f". {score(judge.disagreement)} away from people on {judge.compared:,} answers"
        yield f"Judge {name}", f"{line}."
    if report.decisions:
        audited = f"{counted(report.audit.tasks, 'task')} at {_percent(report.audit.rate)}."
        yield "Audit", audited + _plan(report)
        used = f"From {counted(report.estimated, 'true draw')}, with 95% intervals."
        later = f" {report.waiting:,} more count once the oldest pending one is settled."
        yield "Estimates", used + later if report.waiting else used


def _plan(report: Report) -> str:
    # The pace of less than a day says little about a month.
    if not (report.start and report.end and report.audit.tasks_per_day):
        return ""
    if report.end - report.start < timedelta(days=1):
        return ""
    rate = report.plan(_PLANNED_WIDTH, timedelta(days=_PLANNED_DAYS)).audit_rate
    needs = "more traffic" if rate is None else f"a rate of {_percent(rate)}"
    return (
        f" Rating every arm to within {_PLANNED_WIDTH / 2} in {_PLANNED_DAYS} days needs {needs}."
    )


def _percent(rate: float) -> str:
    return f"{100 * rate:.3g}%"
