"""The judges' queue. A worker leases a job for a short time, so any other can take it over."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple, TypeAlias

from sqlalchemy import Connection, bindparam, func, null, select, tuple_, update

from langgraph_bandit.events import WHOLE
from langgraph_bandit.settings import storable
from langgraph_bandit.store.append import reserve
from langgraph_bandit.store.database import Store
from langgraph_bandit.store.schema import decisions
from langgraph_bandit.store.schema import jobs as table

MAX_QUEUED = 10_000
"""Jobs that may wait for one router. Later ones are recorded as dropped."""

MAX_PAYLOAD = 8 * 2**20
"""Bytes of one job's task and answer. A larger job is recorded as dropped."""


Ending: TypeAlias = Literal["done", "failed"]


class Job(NamedTuple):
    decision_id: str
    arm: str
    judge: str
    at: float
    payload: bytes


class Key(NamedTuple):
    decision_id: str
    arm: str
    judge: str


class Due(NamedTuple):
    key: Key
    at: float
    lost_leases: int


class Leased(NamedTuple):
    key: Key
    answered_by: str
    """The arm's name, or `WHOLE` for the combined answer of a subset."""
    payload: bytes


_c = table.c
_KEY = (_c.decision_id, _c.arm, _c.judge)
_QUEUED = (_c.router == bindparam("of")) & (_c.status == "queued")
_FREE = _c.leased_until < bindparam("now")
_HELD = _c.leased_by == bindparam("worker")
_NAMED = tuple_(*_KEY).in_(bindparam("keys", expanding=True))
_DRAWS = select(decisions.c.draws).where(decisions.c.id == _c.decision_id).scalar_subquery()

_LENGTH = select(func.count()).where(_QUEUED)
_DUE = (
    select(*_KEY, _c.at, _c.leases)
    .where(_QUEUED, _FREE, _c.judge == bindparam("for_judge"))
    .order_by(_c.at)
    .limit(bindparam("count"))
)
_NEWEST = (
    select(_c.at)
    .where(_QUEUED, _c.judge.in_(bindparam("judges", expanding=True)), _c.at <= bindparam("until"))
    .order_by(_c.at.desc())
    .limit(1)
)
_LEASE = (
    update(table)
    .where(_QUEUED, _NAMED, _FREE)
    .values(leases=_c.leases + 1, leased_by=bindparam("worker"), leased_until=bindparam("until"))
    .returning(*_KEY, _DRAWS, _c.payload)
)
_RENEW = update(table).where(_QUEUED, _NAMED, _HELD).values(leased_until=bindparam("until"))
_RELEASE = (
    update(table).where(_QUEUED, _HELD).values(leases=_c.leases - 1, leased_by=None, leased_until=0)
)
_END = (
    update(table)
    .where(
        _c.decision_id == bindparam("for_decision"),
        _c.arm == bindparam("for_arm"),
        _c.judge == bindparam("for_judge"),
        _c.status == "queued",
    )
    .values(payload=null(), leased_by=null())
)
_EXPIRE = (
    update(table)
    .where(_QUEUED, _FREE, _c.at < bindparam("before"))
    .values(status="expired", payload=null(), leased_by=null())
)


def enqueue(store: Store, conn: Connection, router: str, jobs: Sequence[Job]) -> None:
    """Add jobs inside a write transaction. One that is already known is left as it is."""
    if not jobs:
        return
    room = MAX_QUEUED - conn.execute(_LENGTH, {"of": router}).scalar_one()
    rows = []
    for job in jobs:
        row = {**job._asdict(), "router": router, "status": "queued", "error": None}
        if len(job.payload) > MAX_PAYLOAD:
            row.update(status="dropped", error="PayloadTooLarge", payload=None)
        elif room <= 0:
            row.update(status="dropped", error="QueueFull", payload=None)
        else:
            room -= 1
        rows.append(row)
    conn.execute(store.insert_new(table), rows)


def due(conn: Connection, router: str, judge: str, now: float, count: int) -> list[Due]:
    """The judge's oldest jobs that no worker holds."""
    rows = conn.execute(_DUE, {"of": router, "for_judge": judge, "now": now, "count": count})
    return [Due(Key(*key), at, leases) for *key, at, leases in rows]


def lease(
    store: Store, router: str, worker: str, keys: Sequence[Key], now: float, until: float
) -> list[Leased]:
    """Take those of the jobs that are still free."""
    taken = {"of": router, "keys": keys, "worker": worker, "now": now, "until": until}
    with locked(store, router) as conn:
        rows = conn.execute(_LEASE, taken).all()
    return [
        Leased(Key(decision_id, arm, judge), arm or _only_arm(draws), payload)
        for decision_id, arm, judge, draws, payload in rows
    ]


def renew(store: Store, router: str, worker: str, keys: Sequence[Key], until: float) -> None:
    with locked(store, router) as conn:
        conn.execute(_RENEW, {"of": router, "keys": keys, "worker": worker, "until": until})


def release(store: Store, router: str, worker: str) -> None:
    """Hand back a worker's jobs. Unlike a lease that ran out, this is not held against them."""
    with locked(store, router) as conn:
        conn.execute(_RELEASE, {"of": router, "worker": worker})


def end(
    conn: Connection,
    key: Key,
    status: Ending,
    error: str | None = None,
    cost: float | None = None,
    model: str | None = None,
) -> bool:
    """Close a job and erase its payload. False if it had ended or been forgotten already."""
    which = dict(zip(("for_decision", "for_arm", "for_judge"), key, strict=True))
    outcome = {"status": status, "error": error, "cost": cost, "model": model and storable(model)}
    return conn.execute(_END, which | outcome).rowcount == 1


def expire(conn: Connection, router: str, before: float) -> None:
    """Give up the jobs queued before this time, and erase their payloads."""
    conn.execute(_EXPIRE, {"of": router, "before": before, "now": time.time()})


def newest(conn: Connection, router: str, judges: Sequence[str], until: float) -> float | None:
    """When the last of these judges' waiting jobs was queued, among those up to `until`."""
    which = {"of": router, "judges": judges, "until": until}
    return conn.execute(_NEWEST, which).scalar()


@contextmanager
def locked(store: Store, router: str) -> Iterator[Connection]:
    """Writers that touch several jobs take turns, so they cannot deadlock on Postgres."""
    with store.write() as conn:
        reserve(store, conn, router, 0)
        yield conn


def _only_arm(draws: str | None) -> str:
    arms = set((draws or WHOLE).split("\n"))
    return arms.pop() if len(arms) == 1 else WHOLE
