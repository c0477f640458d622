"""Each judge's work, spend and agreement with people."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection, func, select

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.report.columns import Index, keys, known_mean, read_columns, sums
from langgraph_bandit.report.decisions import Decisions
from langgraph_bandit.report.outcomes import HUMAN, Rewards
from langgraph_bandit.store.schema import jobs


@dataclass(frozen=True, kw_only=True)
class JudgeReport:
    """One judge.

    Attributes:
        done: Jobs that it finished.
        failed: Jobs that failed, expired or found the queue full.
        queued: Jobs that wait.
        usd: What it cost, where that is known.
        models: The models that it reported.
        commonest_error: The type of error that ended most of its failed jobs.
        compared: Answers that both it and a person scored.
        disagreement: The mean distance between the two scores.
        leniency: The mean of its score minus the person's.
    """

    done: int
    failed: int
    queued: int
    usd: float | None
    models: tuple[str, ...]
    commonest_error: str | None
    compared: int
    disagreement: float | None
    leniency: float | None


def read_judges(
    conn: Connection, router: str, since: float | None, rewards: Rewards
) -> dict[str, JudgeReport]:
    c = jobs.c
    group = c.judge, c.status, c.model, c.error
    query = select(*group, func.count().label("jobs"), func.sum(c.cost).label("usd"))
    query = query.where(c.router == router, c.at >= (since or 0)).group_by(*group)
    by_judge = defaultdict(list)
    for row in conn.execute(query):
        by_judge[row.judge].append(row)
    gaps = _gaps_to_people(rewards)
    reports = {}
    for judge in sorted({*by_judge, *gaps}):
        rows, gap = by_judge[judge], gaps.get(judge, np.empty(0))
        statuses, errors = Counter[str](), Counter[str]()
        for row in rows:
            statuses[row.status] += row.jobs
            if row.status not in ("done", "queued"):
                errors[row.error or row.status] += row.jobs
        costs = [row.usd for row in rows if row.usd is not None]
        reports[judge] = JudgeReport(
            done=statuses["done"],
            failed=errors.total(),
            queued=statuses["queued"],
            usd=sum(costs) if costs else None,
            models=tuple(sorted({row.model for row in rows if row.model})),
            commonest_error=max(errors, key=errors.__getitem__, default=None),
            compared=len(gap),
            disagreement=known_mean(np.abs(gap)),
            leniency=known_mean(gap),
        )
    return reports


def given_up(conn: Connection, decisions: Decisions) -> Mask:
    """The decisions on which a judge failed, and for which no other is still at work."""
    c, ours = jobs.c, jobs.c.router == decisions.setup.router

    def having(*statuses: str) -> Mask:
        (ids,) = read_columns(conn, {c.decision_id: keys}, ours & c.status.in_(statuses), c.at)
        found = decisions.index.find(ids)
        return np.bincount(found[found >= 0], minlength=decisions.count) > 0

    return having("failed", "expired", "dropped") & ~having("queued")


def _gaps_to_people(rewards: Rewards) -> dict[str, Floats]:
    """For each judge, its scores minus people's, on the answers that both scored."""
    latest = rewards.latest
    people, judges = (
        latest.take((latest.source == HUMAN) & ~rewards.from_judge),
        latest.take(rewards.from_judge),
    )
    stride = latest.arm.max(initial=0) + 2
    answers, which = np.unique(people.decision * stride + people.arm, return_inverse=True)
    theirs = sums(which, people.score, len(answers)) / np.bincount(which)
    found = Index(answers).find(judges.decision * stride + judges.arm)
    judges, found = judges.take(found >= 0), found[found >= 0]
    gaps = judges.score - theirs[found]
    return {rewards.names[name]: gaps[judges.name == name] for name in np.unique(judges.name)}
