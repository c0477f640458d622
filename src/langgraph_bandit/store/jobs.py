"""The judges' queue. A worker leases a job for a short time, so any other can take it over."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, select

from langgraph_bandit.store.database import Store
from langgraph_bandit.store.schema import jobs as table

MAX_QUEUED = 10_000
"""Jobs that may wait for one router. Later ones are recorded as dropped."""

MAX_PAYLOAD = 8 * 2**20
"""Bytes of one job's task and answer. A larger job is recorded as dropped."""


class Job(NamedTuple):
    decision_id: str
    arm: str
    judge: str
    at: float
    payload: bytes


_QUEUED = (table.c.router == bindparam("of")) & (table.c.status == "queued")
_LENGTH = select(func.count()).where(_QUEUED)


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
