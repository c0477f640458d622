"""Erases decisions, and keeps only what they cost."""

import secrets
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, Row, bindparam, delete, select, update

from langgraph_bandit.events import PER_ARM, Event, Ran, Routed
from langgraph_bandit.settings import storable
from langgraph_bandit.store.append import reserve
from langgraph_bandit.store.database import Store
from langgraph_bandit.store.history import router_names
from langgraph_bandit.store.jobs import Job
from langgraph_bandit.store.schema import decisions, jobs, rewards, routers, runs, snapshots

PAGE = 500
PAUSE_SECONDS = 0.15
"""Between pages. SQLite's other writers look for a free lock ten times a second."""

_c = decisions.c
_REMEMBERED = select(_c.id, _c.router, _c.kind, _c.parent_id, _c.within, _c.per_arm).where(
    _c.kind != "forgotten"
)
_ANONYMISE = (
    update(decisions)
    .where(_c.id == bindparam("old"))
    .values(id=bindparam("new"), kind="forgotten", per_arm=bindparam("costs"), judges="")
    .values(features=None, thread_id=None, parent_id=None, within=None)
    .values(baseline=None, proposed=None)
)


def forget(
    store: Store,
    *,
    thread_id: object = None,
    decision_id: str | None = None,
    before: float | None = None,
    router: str | None = None,
    since: float = 0.0,
) -> int:
    """Erase the decisions that match all that is given. Returns how many there were.

    `since` spares a repeated sweep the rows that earlier ones left.
    """
    conditions = [
        *([] if thread_id is None else [_c.thread_id == storable(thread_id)]),
        *([] if decision_id is None else [_c.id == storable(decision_id)]),
        *([] if before is None else [_c.at < before]),
    ]
    with store.read() as conn:
        names = router_names(conn)
    erased = 0
    for name in [router] if router else names:
        for page in _pages(
            store, name, conditions, since, named=(thread_id, decision_id) != (None, None)
        ):
            erased += _forget_page(store, page)
    # A call by hand also repeats a scrub that failed.
    if erased or router is None:
        store.scrub()
    return erased


def without_traces(
    conn: Connection, events: Sequence[Event], queued: Sequence[Job]
) -> tuple[Sequence[Event], Sequence[Job]]:
    """New writes without what they hold of decisions that were forgotten while they waited.

    If there is nothing of the kind, the very same objects come back.
    """
    named = {job.decision_id for job in queued}
    named.update(each for event in events if (each := _refers_to(event)))
    named.difference_update(event.id for event in events if isinstance(event, Routed))
    gone = named and named - set(conn.scalars(select(_c.id).where(_c.id.in_(named))))
    if not gone:
        return events, queued
    kept: list[Event] = []
    for event in events:
        if _refers_to(event) not in gone:
            kept.append(event)
        elif isinstance(event, Ran):
            kept.append(event._replace(decision_id=secrets.token_hex(16)))
        elif isinstance(event, Routed):
            gone.add(event.id)  # Its own follow-ups have copied its features.
            thread_id = event.thread_id if event.kind == "sticky" else None
            kept.append(event._replace(features=None, parent_id=None, thread_id=thread_id))
    return kept, [job for job in queued if job.decision_id not in gone]


def _refers_to(event: Event) -> str | None:
    return event.parent_id if isinstance(event, Routed) else event.decision_id


def _pages(
    store: Store, router: str, conditions: list[ColumnElement[bool]], since: float, named: bool
) -> Iterator[list[str]]:
    matching = select(_c.id, _c.at).where(_c.router == router, _c.kind != "forgotten", *conditions)
    # Adding 0 keeps the planner on the index of threads or ids.
    time_of = _c.at + 0 if named else _c.at
    while True:
        with store.read() as conn:
            rows = conn.execute(
                matching.where(time_of >= since).order_by(time_of).limit(PAGE)
            ).all()
        if rows:
            yield [row.id for row in rows]
        if len(rows) < PAGE:
            return
        since = rows[-1].at
        time.sleep(PAUSE_SECONDS)


def _forget_page(store: Store, ids: list[str]) -> int:
    with store.write() as conn:
        for name in sorted(router_names(conn)):
            reserve(store, conn, name, 0)
        page = conn.execute(_REMEMBERED.where(_c.id.in_(ids))).all()
        erased = 0
        while page:
            related = _same_task(conn, page)
            _erase(conn, page)
            erased += len(page)
            page = related
        return erased


def _same_task(
    conn: Connection, page: Sequence[Row[*tuple[Any, ...]]]
) -> Sequence[Row[*tuple[Any, ...]]]:
    """Failovers, trials, follow-ups and nested decisions hold the same task's features."""
    ids = [row.id for row in page]
    origins = [row.within for row in page] + [r.parent_id for r in page if r.kind != "sticky"]
    linked = _c.parent_id.in_(ids) | _c.within.in_(ids) | _c.id.in_([o for o in origins if o])
    return conn.execute(_REMEMBERED.where(linked, _c.id.not_in(ids))).all()


def _erase(conn: Connection, page: Sequence[Row[*tuple[Any, ...]]]) -> None:
    # An id is derived from the thread's checkpoint, so it is a trace too.
    renames = [{"old": row.id, "new": secrets.token_hex(16)} for row in page]
    conn.execute(
        _ANONYMISE,
        [
            {**ids, "costs": _costs_alone(row.per_arm)}
            for ids, row in zip(renames, page, strict=True)
        ],
    )
    ids = [row.id for row in page]
    conn.execute(delete(rewards).where(rewards.c.decision_id.in_(ids)))
    conn.execute(delete(jobs).where(jobs.c.decision_id.in_(ids), jobs.c.status == "queued"))
    for table in (runs, jobs):
        renamed = update(table).where(table.c.decision_id == bindparam("old"))
        conn.execute(renamed.values(decision_id=bindparam("new")), renames)
    names = {row.router for row in page}
    conn.execute(delete(snapshots).where(snapshots.c.router.in_(names)))
    conn.execute(update(routers).where(routers.c.name.in_(names)).values(epoch=routers.c.epoch + 1))


def _costs_alone(per_arm: bytes) -> bytes:
    """Predictions and probabilities would tell the task's topic."""
    known = np.frombuffer(per_arm, dtype=PER_ARM)
    blank = np.zeros_like(known)
    blank["prediction"] = blank["uncertainty"] = np.nan
    blank["cost"] = known["cost"]
    return blank.tobytes()
