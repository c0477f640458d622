"""For `silence="success"`: logs a success for each answer that nobody rated in time."""

from itertools import takewhile

from sqlalchemy import Connection, select, update

from langgraph_bandit.events import WHOLE, Rewarded
from langgraph_bandit.store.append import append, reserve
from langgraph_bandit.store.database import Store
from langgraph_bandit.store.history import PAGE, load_ratings, load_runs
from langgraph_bandit.store.schema import decisions, routers


def count_silence(store: Store, router: str, made_before: float, now: float) -> None:
    while True:
        with store.read() as conn:
            if not _overdue(conn, router, made_before, limit=1):
                return
        with store.write() as conn:
            reserve(store, conn, router, 0)
            if overdue := _overdue(conn, router, made_before, limit=PAGE):
                silent = _answered_and_unrated(conn, list(overdue.values()))
                successes = [Rewarded(each, WHOLE, "silence", "", (1.0,), now) for each in silent]
                append(store, conn, router, successes)
                conn.execute(
                    update(routers).where(routers.c.name == router).values(silenced=max(overdue))
                )


def _overdue(conn: Connection, router: str, made_before: float, limit: int) -> dict[int, str]:
    done = select(routers.c.silenced).where(routers.c.name == router).scalar_subquery()
    rows = conn.execute(
        select(decisions.c.seq, decisions.c.id, decisions.c.at)
        .where(decisions.c.router == router, decisions.c.seq > done)
        # Nobody saw a trial's answer, so nobody could have complained.
        .where(decisions.c.kind.not_in(("trial", "imported", "forgotten")))
        .order_by(decisions.c.seq)
        .limit(limit)
    ).all()
    return {row.seq: row.id for row in takewhile(lambda row: row.at < made_before, rows)}


def _answered_and_unrated(conn: Connection, ids: list[str]) -> list[str]:
    ratings, runs = load_ratings(conn, ids), load_runs(conn, ids)
    return [
        each
        for each in ids
        if not ratings[each].latest
        # After `choose`, a run need not be reported.
        and (not runs[each] or any(run.status == "answered" for run in runs[each]))
    ]
