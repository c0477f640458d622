"""The report as a whole, and its forms: terminal, JSON and HTML."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from langgraph_bandit.errors import InvalidInput
from langgraph_bandit.estimators.planning import audit_rate_for, interval_width
from langgraph_bandit.report.files import replacing
from langgraph_bandit.report.judging import JudgeReport
from langgraph_bandit.report.records import (
    ArmReport,
    Audit,
    AuditPlan,
    Finding,
    Gain,
    Period,
    Result,
    Rollout,
    Spend,
)
from langgraph_bandit.settings import check_number

if TYPE_CHECKING:
    from rich.console import RenderableType


@dataclass(frozen=True, kw_only=True)
class Report:
    """What one router's log can tell its owner. `print(report)` shows it.

    Attributes:
        router: The router's name.
        verdict: The answer in one plain sentence.
        details: The figures behind it, in words.
        next_step: How to get a verdict, while the log has none.
        findings: What looks wrong.
        start: The time of the first decision.
        end: The time of the last.
        decisions: How many decisions were served.
        rewarded: How many of them have a reward.
        pending: How many may still get one.
        estimated: The true draws that estimates use: all before the first that is pending.
        waiting: The true draws from that one on.
        kinds: The number of logged decisions of each kind.
        draws: How many arms are drawn for a task.
        arms: Each arm by name, those that were removed last.
        overall: What the router's choices earn and cost.
        baseline: The gain over `baseline=`.
        best_arm: The gain over the best arm that has a value.
        rollout: Shadow mode and the two sides of a rollout, if there were any.
        audit: The traffic routed at random, and its price.
        spend: The measured USD.
        judges: Each judge by name.
        timeline: Traffic, reward, spend and intervals over time.
    """

    router: str
    verdict: str
    details: tuple[str, ...]
    next_step: str | None
    findings: tuple[Finding, ...]
    start: datetime | None
    end: datetime | None
    decisions: int
    rewarded: int
    pending: int
    estimated: int
    waiting: int
    kinds: Mapping[str, int]
    draws: int
    arms: Mapping[str, ArmReport]
    overall: Result
    baseline: Gain | None
    best_arm: Gain | None
    rollout: Rollout | None
    audit: Audit
    spend: Spend
    judges: Mapping[str, JudgeReport]
    timeline: tuple[Period, ...] = field(repr=False)

    def plan(
        self, width: float, by: datetime | timedelta, *, tasks_per_day: float | None = None
    ) -> AuditPlan:
        """The audit rate at which the tasks from now until `by` rate every arm this closely.

        Args:
            width: The full width of the 95% interval.
            by: A date, or a time from now.
            tasks_per_day: The traffic that you expect. Default: the log's.
        """
        check_number("width", width, low=1e-6, high=1, error=InvalidInput)
        left = timedelta(seconds=by.timestamp() - time.time()) if isinstance(by, datetime) else by
        if not isinstance(left, timedelta) or left <= timedelta(0):
            raise InvalidInput(f"by must be a future datetime or a positive timedelta, not {by}.")
        pace = self.audit.tasks_per_day if tasks_per_day is None else tasks_per_day
        if pace is None:
            raise InvalidInput("The log is too short to show its pace. Pass tasks_per_day=.")
        tasks = check_number("tasks_per_day", pace, error=InvalidInput) * (left / timedelta(days=1))
        arms = sum(arm.active for arm in self.arms.values())
        rewarded = tasks * self.draws * self.audit.rewarded_share
        rate = audit_rate_for(width, arms, rewarded)
        effect = self.audit.effect.quality.value if self.audit.effect else None
        priced = effect is not None and self.audit.tasks and rate <= 1
        audited = self.audit.tasks / max(self.decisions, 1)
        return AuditPlan(
            tasks=round(tasks),
            audit_rate=rate if rate <= 1 else None,
            width_now=interval_width(self.audit.rate, arms, rewarded),
            reward_lost=-(effect or 0.0) * rate / audited if priced else None,
        )

    def to_json(self) -> str:
        return TypeAdapter(Report).dump_json(self, indent=2).decode()

    def to_html(self) -> str:
        """One page that needs no network and no script."""
        from langgraph_bandit.report.page import render_page

        return render_page(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page to an `.html` file, or the figures to a `.json` one."""
        forms = {".html": self.to_html, ".htm": self.to_html, ".json": self.to_json}
        form = forms.get(Path(path).suffix.lower())
        if form is None:
            raise InvalidInput(f"Cannot save a report as {path}. Name an .html or .json file.")
        with replacing(Path(path)) as draft:
            draft.write_text(form(), encoding="utf-8")

    def __rich__(self) -> "RenderableType":
        from langgraph_bandit.report.terminal import render_report

        return render_report(self)

    def __str__(self) -> str:
        from langgraph_bandit.report.terminal import as_text

        return as_text(self)
