"""Erases decisions, and keeps only what they cost."""

import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, Row, bindparam, delete, select, update

from langgraph_bandit.events import PER_ARM
from langgraph_bandit.settings import storable
from langgraph_bandit.store.append import reserve
from langgraph_bandit.store.database import Store
from langgraph_bandit.store.history import PAGE, router_names
from langgraph_bandit.store.schema import decisions, jobs, rewards, routers, runs, snapshots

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
) -> int:
    """Erase the decisions that match all that is given. Returns how many there were."""
    conditions = [
        *([] if thread_id is None else [_c.thread_id == storable(thread_id)]),
        *([] if decision_id is None else [_c.id == storable(decision_id)]),
        *([] if before is None else [_c.at < before]),
    ]
    erased = 0
    # In pages, so that workers can write in between.
    while count := _forget_page(store, conditions, router):
        erased += count
    if erased or router is None:
        store.scrub()
    return erased


def _forget_page(store: Store, conditions: list[ColumnElement[bool]], router: str | None) -> int:
    with store.write() as conn:
        names = router_names(conn)
        for name in sorted(names):
            reserve(store, conn, name, 0)
        matching = _REMEMBERED.where(_c.router.in_([router] if router else names), *conditions)
        page = conn.execute(matching.limit(PAGE)).all()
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
