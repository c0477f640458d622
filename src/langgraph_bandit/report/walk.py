"""Walks a router's decisions as whole events, for jobs that need more than the ledger holds."""

from collections.abc import Iterator

from sqlalchemy import select

from langgraph_bandit.events import Routed
from langgraph_bandit.store.database import Store
from langgraph_bandit.store.history import PAGE, load_setups
from langgraph_bandit.store.rows import to_routed
from langgraph_bandit.store.schema import decisions


def routed_pages(store: Store, router: str, *, features: bool) -> Iterator[list[Routed]]:
    """Oldest first. No transaction stays open while the caller works on a page."""
    query = select(*(column for column in decisions.c if features or column.name != "features"))
    query = query.where(decisions.c.router == router).order_by(decisions.c.seq).limit(PAGE)
    after = 0
    while True:
        with store.read() as conn:
            rows = conn.execute(query.where(decisions.c.seq > after)).all()
            setups = load_setups(conn, router)
        if rows:
            yield [to_routed(row, setups) for row in rows]
        if len(rows) < PAGE:
            return
        after = rows[-1].seq
