"""The queries by which a worker follows one router's log."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any

from sqlalchemy import (
    Connection,
    Integer,
    Row,
    Select,
    Table,
    Text,
    bindparam,
    case,
    cast,
    exists,
    func,
    select,
)

from langgraph_bandit.events import Case, Event, Ran, Rewarded, Routed, Setup
from langgraph_bandit.store.history import load_setups
from langgraph_bandit.store.rows import to_ran, to_rewarded, to_routed
from langgraph_bandit.store.schema import decisions, rewards, runs

IDS_PER_QUERY = 500

_ROUTER = bindparam("router", type_=Text)
_IDS = bindparam("ids", type_=Text, expanding=True)


def _between(table: Table) -> Select[*tuple[Any, ...]]:
    seq = table.c.seq
    return select(table).where(
        table.c.router == _ROUTER, seq > bindparam("after"), seq <= bindparam("upto")
    )


def _of_decisions(table: Table) -> Select[*tuple[Any, ...]]:
    # Adding 0 keeps the planner on the index of ids, where `seq` would scan the whole log.
    return select(table).where(table.c.decision_id.in_(_IDS), table.c.seq + 0 <= bindparam("upto"))


_DECISIONS, _RUNS, _REWARDS = _between(decisions), _between(runs), _between(rewards)
_FAILURES = _RUNS.where(runs.c.status == "failed")
_EARLIER = rewards.alias()
_FIRST_REWARDS = _REWARDS.where(
    ~exists().where(
        _EARLIER.c.decision_id == rewards.c.decision_id, _EARLIER.c.seq + 0 < rewards.c.seq
    )
).order_by(rewards.c.seq)
_BY_IDS = select(decisions).where(decisions.c.id.in_(_IDS))
_BY_ID = select(decisions).where(decisions.c.id == bindparam("id"), decisions.c.router == _ROUTER)
_REWARDS_OF = _of_decisions(rewards).order_by(rewards.c.decision_id, rewards.c.seq)
_FAILURES_OF = _of_decisions(runs).where(runs.c.status == "failed")
_LAST_IN_THREAD = (
    select(decisions)
    .where(
        decisions.c.thread_id == bindparam("thread"),
        decisions.c.router == _ROUTER,
        decisions.c.kind != "trial",
    )
    .order_by(decisions.c.seq.desc())
    .limit(1)
)


class Reader:
    def __init__(self, setup: Setup) -> None:
        self._router = setup.router
        self._subsets = setup.draws > 1
        self._setups = {setup.id: setup}

    def events(self, conn: Connection, after: int, upto: int) -> list[Event]:
        span = self._span(after, upto)
        found = [(row.seq, self._routed(conn, row)) for row in conn.execute(_DECISIONS, span).all()]
        return _in_order(
            [
                *found,
                *((row.seq, to_ran(row)) for row in conn.execute(_RUNS, span)),
                *((row.seq, to_rewarded(row)) for row in conn.execute(_REWARDS, span)),
            ]
        )

    def lessons(self, conn: Connection, after: int, upto: int) -> list[Event]:
        """Only the events that can teach: rewards, and the failures that complete a subset."""
        span = self._span(after, upto)
        failures = conn.execute(_FAILURES, span).all() if self._subsets else []
        return _in_order(
            [
                *((row.seq, to_ran(row)) for row in failures),
                *((row.seq, to_rewarded(row)) for row in conn.execute(_REWARDS, span)),
            ]
        )

    def first_rewarded(self, conn: Connection, after: int, upto: int) -> list[str]:
        return [row.decision_id for row in conn.execute(_FIRST_REWARDS, self._span(after, upto))]

    def cases(self, conn: Connection, ids: Collection[str], upto: int) -> list[Case]:
        """These decisions as they stood at `upto`, in the order given."""
        found: dict[str, Case] = {}
        for chunk in _chunks(ids):
            asked = {"ids": chunk, "upto": upto}
            for row in conn.execute(_BY_IDS, {"ids": chunk}).all():
                found[row.id] = Case(self._routed(conn, row))
            earlier: list[Ran | Rewarded] = [
                *map(to_rewarded, conn.execute(_REWARDS_OF, asked)),
                *map(to_ran, conn.execute(_FAILURES_OF, asked) if self._subsets else ()),
            ]
            for event in earlier:
                if event.decision_id in found:
                    found[event.decision_id].add(event)
        return [found[decision_id] for decision_id in ids if decision_id in found]

    def decision(self, conn: Connection, decision_id: str) -> tuple[int, Routed] | None:
        """With its `seq`."""
        row = conn.execute(_BY_ID, {"id": decision_id, "router": self._router}).first()
        if row is None or row.kind == "forgotten":
            return None
        return row.seq, self._routed(conn, row)

    def last_in_thread(self, conn: Connection, thread_id: str) -> Routed | None:
        row = conn.execute(_LAST_IN_THREAD, {"thread": thread_id, "router": self._router}).first()
        return None if row is None else self._routed(conn, row)

    def seq_before_latest(self, conn: Connection, count: int, upto: int) -> int:
        """Where the last `count` decisions begin."""
        seq = decisions.c.seq
        query = select(seq).where(decisions.c.router == self._router, seq <= upto)
        return conn.scalar(query.order_by(seq.desc()).offset(count).limit(1)) or 0

    def under_way(self, conn: Connection, since: float, upto: int) -> list[tuple[str, str, float]]:
        """The decision, arm and start of each run that has shown no sign of ending."""
        c = decisions.c
        query = select(c.id, c.draws, c.at).where(
            c.router == self._router,
            c.at >= since,
            c.seq + 0 <= upto,
            c.kind.not_in(("imported", "forgotten")),
            ~exists().where(runs.c.decision_id == c.id),
            ~exists().where(rewards.c.decision_id == c.id),
        )
        rows = conn.execute(query)
        return [(each, arm, at) for each, draws, at in rows for arm in draws.split("\n")]

    def spend(
        self, conn: Connection, since: float, slice_seconds: float, upto: int
    ) -> list[tuple[float, float]]:
        """Pairs of a time and the USD spent or still reserved in the slice that ends there."""
        of_decision = (runs.c.decision_id == decisions.c.id, runs.c.seq + 0 <= upto)
        spent = select(func.sum(runs.c.cost)).where(*of_decision).scalar_subquery()
        settled = exists().where(*of_decision, runs.c.cost.is_not(None), runs.c.status != "paused")
        charged = case(
            (settled | (spent > func.coalesce(decisions.c.reserved, 0)), spent),
            else_=func.coalesce(decisions.c.reserved, 0),
        )
        at = decisions.c.at
        charges = (
            select(
                at, cast((at - since) / slice_seconds, Integer).label("slice"), charged.label("usd")
            )
            .where(decisions.c.router == self._router, at >= since, decisions.c.seq + 0 <= upto)
            .subquery()
        )
        totals = select(func.max(charges.c.at), func.sum(charges.c.usd)).group_by(charges.c.slice)
        return [(at, usd) for at, usd in conn.execute(totals)]

    def rewards_by_version(
        self, conn: Connection, setup: Setup, after: int
    ) -> list[tuple[Setup, str, int]]:
        """How many rewarded decisions each arm has under each setup with other versions."""
        ours = dict(zip(setup.arms, setup.versions, strict=True))
        others = {
            other.id: other
            for other in load_setups(conn, self._router).values()
            if any(ours.get(a, v) != v for a, v in zip(other.arms, other.versions, strict=True))
        }
        if not others:
            return []
        query = (
            select(decisions.c.setup, decisions.c.draws, func.count())
            .where(decisions.c.router == self._router, decisions.c.seq > after)
            .where(decisions.c.setup.in_(others))
            .where(exists().where(rewards.c.decision_id == decisions.c.id))
            .group_by(decisions.c.setup, decisions.c.draws)
        )
        return [
            (others[setup_id], name, count)
            for setup_id, draws, count in conn.execute(query)
            for name in set(draws.split("\n"))
        ]

    def _span(self, after: int, upto: int) -> dict[str, object]:
        return {"router": self._router, "after": after, "upto": upto}

    def _routed(self, conn: Connection, row: Row[*tuple[Any, ...]]) -> Routed:
        if row.setup not in self._setups:
            self._setups = load_setups(conn, self._router) | self._setups
        return to_routed(row, self._setups)


def _in_order(numbered: Sequence[tuple[int, Event]]) -> list[Event]:
    return [event for _, event in sorted(numbered, key=lambda pair: pair[0])]


def _chunks(ids: Collection[str]) -> Iterator[list[str]]:
    rest = iter(ids)
    while chunk := list(islice(rest, IDS_PER_QUERY)):
        yield chunk
