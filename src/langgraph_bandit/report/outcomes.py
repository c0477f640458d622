"""What became of each decision: its runs and the rewards that stand, as arrays."""

from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection, select

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.estimators.sample import Rows
from langgraph_bandit.events import PRECEDENCE, WHOLE, overall
from langgraph_bandit.report.columns import (
    Codes,
    Index,
    floats,
    keys,
    last_of_each,
    read_columns,
    sums,
)
from langgraph_bandit.report.decisions import NO_ARM, Decisions
from langgraph_bandit.store.history import PAGE, load_ratings
from langgraph_bandit.store.schema import rewards, runs

HUMAN, JUDGE, SILENCE = (PRECEDENCE.index(source) for source in ("human", "judge", "silence"))
UNRATED = len(PRECEDENCE)


class Scores(NamedTuple):
    """Rewards as columns. `arm` is `NO_ARM` for the whole decision; `source` is a rank."""

    decision: Rows
    arm: Rows
    source: Rows
    name: Rows
    score: Floats

    def take(self, which: Rows | Mask) -> "Scores":
        return Scores(*(column[which] for column in self))  # type: ignore[arg-type]


class Runs:
    """An entry for each arm that a decision was to run, in the order of the decisions.

    Attributes:
        decision: The decision's position.
        arm: The arm's position.
        failed: Whether its last stretch of work raised.
        unfinished: Whether it was last heard of as paused or cancelled.
        cost: USD over all stretches; NaN if unknown.
        seconds: Likewise.
        models: For each arm, the models that it reported.
    """

    def __init__(self, conn: Connection, decisions: Decisions) -> None:
        self._arms = len(decisions.arms)
        sizes = np.array([len(drawn) for drawn in decisions.drawn], dtype=int)
        members = np.array([arm for drawn in decisions.drawn for arm in drawn], dtype=np.int32)
        self.per_decision = sizes[decisions.draws_code]
        self.first = self.per_decision.cumsum() - self.per_decision
        self.decision = np.arange(decisions.count).repeat(self.per_decision)
        offsets = (sizes.cumsum() - sizes)[decisions.draws_code] - self.first
        self.arm = members[offsets[self.decision] + np.arange(len(self.decision))]
        self._read(conn, decisions)

    def find(self, decision: Rows, arm: Rows) -> Rows:
        """The entries for these pairs, or -1."""
        index = Index(self.decision * self._arms + self.arm)
        valid = (decision >= 0) & (arm >= 0) & (arm < self._arms)
        return index.find(np.where(valid, decision * self._arms + arm, -1))

    def _read(self, conn: Connection, decisions: Decisions) -> None:
        c, models = runs.c, Codes([None])
        ids, arm, status, cost, seconds, model = read_columns(
            conn,
            {
                c.decision_id: keys,
                c.arm: Codes(decisions.arms),
                c.status: Codes(["answered", "failed"]),
                c.cost: floats,
                c.seconds: floats,
                c.model: models,
            },
            c.router == decisions.setup.router,
            c.seq,
        )
        entry = self.find(decisions.index.find(ids), arm)
        ours, size = np.flatnonzero(entry >= 0), len(self.arm)
        last = np.full(size, -1)
        np.maximum.at(last, entry[ours], ours)
        status = np.pad(status, (0, 1))[last]
        self.failed, self.unfinished = status == 1, status > 1
        self.cost = sums(entry[ours], cost[ours], size)
        self.seconds = sums(entry[ours], seconds[ours], size)
        self.models: list[set[str]] = [set() for _ in decisions.arms]
        names, named = models.values, ours[model[ours] > 0]
        for pair in np.unique(model[named].astype(int) * self._arms + arm[named]).tolist():
            self.models[pair % self._arms].add(names[pair // self._arms])


class Rewards:
    """The rules of `events.Ratings`, applied to all decisions at once.

    Attributes:
        latest: The latest score of each decision, arm, source and name.
        from_judge: Which of them a judge gave, under whatever source.
        names: The names that `latest` gives by number.
        of_decision: The one reward of each decision; NaN if it has none.
        decision_source: The rank of its source, or `UNRATED`.
        of_run: Each run's own reward: a member's score, or the decision's if it ran alone.
        run_source: The rank of its source, or `UNRATED`.
        as_a_whole: Whether the decision has a reward of its own.
        complete: Whether the decision has a reward of its own, or a score or an error for each
            member.
    """

    def __init__(self, conn: Connection, decisions: Decisions, ran: Runs) -> None:
        self.latest = self._read(conn, decisions)
        by_judge = np.array([name in decisions.judges for name in self.names], dtype=bool)
        self.from_judge = by_judge[self.latest.name] | (self.latest.source == JUDGE)
        standing = _standing(self.latest)
        whole, members = standing.take(standing.arm < 0), standing.take(standing.arm >= 0)
        self.of_run, self.run_source = _blank(len(ran.arm))
        alone = whole.take(ran.per_decision[whole.decision] == 1)
        entries = ran.find(members.decision, members.arm)
        for entry, scores in (
            (entries[entries >= 0], members.take(entries >= 0)),
            (ran.first[alone.decision], alone),
        ):
            self.of_run[entry], self.run_source[entry] = scores.score, scores.source

        self.of_decision, self.decision_source = _blank(decisions.count)
        np.fmax.at(self.of_decision, members.decision, members.score)
        self.decision_source[members.decision] = 0
        np.maximum.at(self.decision_source, members.decision, members.source)
        if len(members.score):
            self._sum_max(conn, decisions)
        self.of_decision[whole.decision] = whole.score
        self.decision_source[whole.decision] = whole.source

        awaited = ran.decision[np.isnan(self.of_run) & ~ran.failed]
        self.complete = np.bincount(awaited, minlength=decisions.count) == 0
        self.as_a_whole = np.bincount(whole.decision, minlength=decisions.count) > 0
        self.complete |= self.as_a_whole

    def count_silence(self, overdue: Mask, ran: Runs) -> None:
        """Make a success of each answer that nobody rated in time, whether or not a router has."""
        answered = ~ran.failed & ~ran.unfinished
        silent = overdue & np.isnan(self.of_decision)
        silent &= np.bincount(ran.decision, answered, len(silent)) > 0
        self.of_decision[silent], self.decision_source[silent] = 1.0, SILENCE
        alone = (silent & (ran.per_decision == 1))[ran.decision]
        self.of_run[alone], self.run_source[alone] = 1.0, SILENCE

    def _read(self, conn: Connection, decisions: Decisions) -> Scores:
        c, names = rewards.c, Codes()
        ids, arm, source, name, score = read_columns(
            conn,
            {
                c.decision_id: keys,
                c.arm: Codes([WHOLE, *decisions.arms]),
                c.source: Codes(PRECEDENCE),
                c.name: names,
                c.score: floats,
            },
            (c.router == decisions.setup.router) & (c.source != "silence"),
            c.seq,
        )
        self.names: list[str] = names.values
        scores = Scores(decisions.index.find(ids), arm + NO_ARM, source, name, score)
        scores = scores.take(np.lexsort(scores[3::-1]))
        return scores.take(
            last_of_each(*scores[:4]) & ~np.isnan(scores.score) & (scores.decision >= 0)
        )

    def _sum_max(self, conn: Connection, decisions: Decisions) -> None:
        """Members scored on several dimensions can be worth more together than their best."""
        c = rewards.c
        query = select(c.decision_id).distinct()
        query = query.where(c.router == decisions.setup.router, c.dimensions.is_not(None))
        scored = conn.scalars(query).all()
        rows = decisions.index.find(keys(scored))
        values = []
        for start in range(0, len(scored), PAGE):
            ids = scored[start : start + PAGE]
            ratings = load_ratings(conn, ids)
            values += [overall(ratings[each].standing(silence=False)) for each in ids]
        self.of_decision[rows[rows >= 0]] = floats(values)[rows >= 0]


def _standing(latest: Scores) -> Scores:
    """For each decision and arm, the best source's score, averaged over its names."""
    starts = np.roll(last_of_each(latest.decision, latest.arm), 1)
    group, first = starts.cumsum() - 1, latest.take(starts)
    best = latest.source == first.source[group]
    return first._replace(
        score=np.bincount(group[best], latest.score[best]) / np.bincount(group[best])
    )


def _blank(size: int) -> tuple[Floats, Rows]:
    return np.full(size, np.nan), np.full(size, UNRATED, dtype=np.int32)
