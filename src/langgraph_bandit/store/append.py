"""Adds events to the end of a router's log."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, bindparam, select, update

from langgraph_bandit.events import Event, Routed, Setup
from langgraph_bandit.store.database import Store
from langgraph_bandit.store.rows import TABLES, to_row
from langgraph_bandit.store.schema import routers, setups

_OURS = routers.c.name == bindparam("router")
_READ_HEAD = select(routers.c.head, routers.c.epoch).where(_OURS)
_ADVANCE_HEAD = (
    update(routers)
    .where(_OURS)
    .values(head=routers.c.head + bindparam("count"))
    .returning(routers.c.head, routers.c.epoch)
)


class Head(NamedTuple):
    seq: int
    """Of the last event."""
    epoch: int


def read_head(conn: Connection, router: str) -> Head:
    return Head(*conn.execute(_READ_HEAD, {"router": router}).first() or (0, 0))


def reserve(store: Store, conn: Connection, router: str, count: int) -> Head:
    """Lock the router's log until the transaction ends, and make room. Gives the head before."""
    row = conn.execute(_ADVANCE_HEAD, {"router": router, "count": count}).first()
    if row is None:
        conn.execute(store.insert_new(routers), {"name": router, "head": 0, "epoch": 0})
        return reserve(store, conn, router, count)
    return Head(row[0] - count, row[1])


def register(store: Store, conn: Connection, setup: Setup) -> None:
    row = {"id": setup.id, "router": setup.router, "settings": setup.model_dump_json()}
    conn.execute(store.insert_new(setups), row)


def write_events(
    store: Store, conn: Connection, router: str, after: int, events: Sequence[Event]
) -> bool:
    """Fill reserved room. Returns whether all were new; a repeat leaves a gap in the sequence."""
    by_table: dict[Table, list[dict[str, Any]]] = {}
    for seq, event in enumerate(events, start=after + 1):
        by_table.setdefault(TABLES[type(event)], []).append(to_row(event, router, seq))
    written = sum(
        conn.execute(store.insert_new(table), rows).rowcount for table, rows in by_table.items()
    )
    return written == len(events)


def append(store: Store, conn: Connection, router: str, events: Sequence[Event]) -> None:
    head = reserve(store, conn, router, len(events))
    for setup in {e.setup.id: e.setup for e in events if isinstance(e, Routed)}.values():
        register(store, conn, setup)
    write_events(store, conn, router, head.seq, events)
