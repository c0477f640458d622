"""All that a report reads of one router's log, as of one moment."""

import time
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TypedDict, get_args

import numpy as np
from sqlalchemy import Connection

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.errors import InvalidInput
from langgraph_bandit.events import Setup
from langgraph_bandit.report.columns import sums
from langgraph_bandit.report.decisions import Decisions
from langgraph_bandit.report.judging import JudgeReport, given_up, read_judges
from langgraph_bandit.report.outcomes import Rewards, Runs
from langgraph_bandit.settings import Silence
from langgraph_bandit.store import schema
from langgraph_bandit.store.database import Store
from langgraph_bandit.store.history import load_setups, router_names


class ReportOptions(TypedDict, total=False):
    """What a report or a what-if may be told.

    Attributes:
        since: Leave out earlier decisions, as after a change in the traffic or the audit rate.
        now: The time by which the reward window is measured. Default: the present.
        silence: What a reward that never came means, in place of the router's setting.
    """

    since: datetime | None
    now: datetime | None
    silence: Silence | None


@dataclass(frozen=True)
class Ledger:
    decisions: Decisions
    runs: Runs
    rewards: Rewards
    judges: dict[str, JudgeReport]
    given_up: Mask
    now: float
    silence: Silence

    @cached_property
    def live(self) -> Mask:
        """Decisions that ran an arm for a user."""
        return ~self.decisions.of_kind("trial", "imported", "forgotten")

    @cached_property
    def served(self) -> Mask:
        """Those whose answer went to the user: all but a cascade's cheap attempts."""
        served = self.live.copy()
        served[self.decisions.drafts] = False
        return served

    @cached_property
    def tasks(self) -> Mask:
        """Decisions that began a task, over which spend is counted."""
        return ~self.decisions.of_kind("trial", "imported", "failover", "escalation")

    @cached_property
    def overdue(self) -> Mask:
        window = self.decisions.setup.reward_window.total_seconds()
        return self.decisions.at + window <= self.now

    @cached_property
    def passed_over(self) -> Mask:
        return ~self.decisions.judged & (self.decisions.judge_rate < 1)

    @cached_property
    def pending(self) -> Mask:
        settled: Mask = self.rewards.complete | self.passed_over | self.given_up | self.overdue
        return ~settled

    @cached_property
    def cost(self) -> Floats:
        """Each decision's measured USD."""
        return sums(self.runs.decision, self.runs.cost, self.decisions.count)

    @cached_property
    def expected_costs(self) -> Floats:
        """What the router last expected each arm to cost, or else its mean cost, or NaN."""
        runs, arms, latest = self.runs, len(self.decisions.arms), self.decisions.latest
        priced = np.bincount(runs.arm, ~np.isnan(runs.cost), arms)
        costs: Floats = sums(runs.arm, runs.cost, arms) / np.maximum(priced, 1)
        if latest:
            known = [self.decisions.position[name] for name in latest.setup.arms]
            expected = latest.per_arm["cost"]
            costs[known] = np.where(np.isnan(expected), costs[known], expected)
        return costs


def read_ledger(
    store: Store, router: str | None, options: ReportOptions, setup: Setup | None = None
) -> Ledger:
    _check(options)
    since, now = options.get("since"), options.get("now")
    start = since.timestamp() if since else None
    # Taken first: a reward that comes during the read must not count as one that never came.
    clock = now.timestamp() if now else time.time()
    with store.read(consistent=True) as conn:
        name = setup.router if setup else pick_router(conn, store, router)
        where = schema.decisions.c.router == name
        if start is not None:
            where &= schema.decisions.c.at >= start
        decisions = Decisions(conn, load_setups(conn, name), where, setup)
        runs = Runs(conn, decisions)
        rewards = Rewards(conn, decisions, runs)
        judges = read_judges(conn, name, start, rewards)
        unjudged = given_up(conn, decisions)
    silence = options.get("silence") or decisions.setup.silence
    ledger = Ledger(decisions, runs, rewards, judges, unjudged, clock, silence)
    if silence == "success":
        rewards.count_silence(ledger.overdue & ledger.served, runs)
    return ledger


def pick_router(conn: Connection, store: Store, router: str | None) -> str:
    names = router_names(conn)
    if router is not None and router in names:
        return router
    if not names:
        raise InvalidInput(f"No router has logged a decision in {store.label} yet.")
    if router is not None:
        raise InvalidInput(f"There is no router {router!r:.80} in {store.label}. It has {names}.")
    if len(names) > 1:
        raise InvalidInput(f"{store.label} holds several routers. Name one of {names}.")
    return names[0]


def _check(options: ReportOptions) -> None:
    known = list(ReportOptions.__annotations__)
    for name, value in options.items():
        if name not in known:
            raise InvalidInput(f"A report has no option {name!r}. It takes {known}.")
        if name == "silence" and value not in (None, *get_args(Silence)):
            raise InvalidInput(f"silence must be one of {get_args(Silence)}, not {value!r:.60}.")
        if name != "silence" and not isinstance(value, datetime | None):
            raise InvalidInput(f"{name} must be a datetime, not {value!r:.60}.")
