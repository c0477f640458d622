"""The log as its owner reads it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import TypeVar

from sqlalchemy import Connection, select

from langgraph_bandit.errors import InvalidInput, UnknownDecision
from langgraph_bandit.events import Ran, Ratings, Routed, Setup, overall
from langgraph_bandit.records import LoggedDecision
from langgraph_bandit.settings import storable
from langgraph_bandit.store.database import Store
from langgraph_bandit.store.rows import to_ran, to_rewarded, to_routed
from langgraph_bandit.store.schema import decisions, rewards, runs, setups

PAGE = 1_000
Amount = TypeVar("Amount", int, float)

_WITHOUT_FEATURES = select(*(column for column in decisions.c if column.name != "features"))


def router_names(conn: Connection) -> list[str]:
    return list(conn.scalars(select(setups.c.router).distinct().order_by(setups.c.router)))


def only_router(store: Store) -> str:
    with store.read() as conn:
        names = router_names(conn)
    if len(names) != 1:
        found = f"has the routers {names}. Name one" if names else "has no decisions yet"
        raise InvalidInput(f"{store.label} {found}.")
    return names[0]


def load_setups(conn: Connection, router: str) -> dict[str, Setup]:
    found = conn.execute(select(setups.c.id, setups.c.settings).where(setups.c.router == router))
    return {setup_id: Setup.model_validate_json(settings) for setup_id, settings in found}


def unknown_decision(store: Store, decision_id: object) -> UnknownDecision:
    return UnknownDecision(
        f"There is no decision {decision_id!r:.80} in {store.label}. If it was just made, try "
        "again; otherwise check that the router uses this store."
    )


def find_decision(store: Store, decision_id: str) -> Routed:
    query = _WITHOUT_FEATURES.where(
        decisions.c.id == storable(decision_id), decisions.c.kind != "forgotten"
    )
    with store.read() as conn:
        row = conn.execute(query).first()
        if row is None:
            raise unknown_decision(store, decision_id)
        return to_routed(row, load_setups(conn, row.router))


def logged_decisions(
    store: Store, router: str, thread_id: object = None
) -> Iterator[LoggedDecision]:
    """Oldest first. Each page is a transaction of its own, so a slow caller blocks no one."""
    ours = _WITHOUT_FEATURES.where(decisions.c.router == router).order_by(decisions.c.seq)
    if thread_id is not None:
        ours = ours.where(decisions.c.thread_id == storable(thread_id))
    after = 0
    while True:
        with store.read() as conn:
            rows = conn.execute(ours.where(decisions.c.seq > after).limit(PAGE)).all()
            known_setups = load_setups(conn, router)
            ids = [row.id for row in rows]
            ratings, stretches = load_ratings(conn, ids), load_runs(conn, ids)
        for row in rows:
            yield to_logged(to_routed(row, known_setups), ratings[row.id], stretches[row.id])
        if len(rows) < PAGE:
            return
        after = rows[-1].seq


def load_ratings(conn: Connection, ids: Sequence[str]) -> defaultdict[str, Ratings]:
    ratings: defaultdict[str, Ratings] = defaultdict(Ratings)
    query = select(rewards).where(rewards.c.decision_id.in_(ids)).order_by(rewards.c.seq)
    for row in conn.execute(query):
        ratings[row.decision_id].add(to_rewarded(row))
    return ratings


def load_runs(conn: Connection, ids: Sequence[str]) -> defaultdict[str, list[Ran]]:
    stretches: defaultdict[str, list[Ran]] = defaultdict(list)
    for row in conn.execute(select(runs).where(runs.c.decision_id.in_(ids)).order_by(runs.c.seq)):
        stretches[row.decision_id].append(to_ran(row))
    return stretches


def to_logged(routed: Routed, ratings: Ratings, stretches: list[Ran]) -> LoggedDecision:
    seconds_by_arm = [
        _total(run.seconds for run in stretches if run.arm == arm) for arm in routed.arms
    ]
    return LoggedDecision(
        **vars(routed.decision()),
        at=datetime.fromtimestamp(routed.at, UTC),
        thread_id=routed.thread_id,
        reward=overall(ratings.standing()),
        cost=_total(run.cost for run in stretches),
        input_tokens=_total(run.input_tokens for run in stretches),
        output_tokens=_total(run.output_tokens for run in stretches),
        # A subset's members run side by side.
        seconds=max((seconds for seconds in seconds_by_arm if seconds is not None), default=None),
        error=stretches[-1].error if stretches else None,
    )


def _total(amounts: Iterable[Amount | None]) -> Amount | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None
