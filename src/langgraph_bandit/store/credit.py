"""Finds the decisions that a reward belongs to, and logs it for each."""

import time
from collections.abc import Sequence
from typing import Any, TypeAlias

from sqlalchemy import Connection, Row, Text, bindparam, select

from langgraph_bandit.events import KEEP, WHOLE, Rewarded, Score
from langgraph_bandit.rewards import credited_arm
from langgraph_bandit.settings import storable
from langgraph_bandit.store.append import append
from langgraph_bandit.store.database import Store
from langgraph_bandit.store.history import unknown_decision
from langgraph_bandit.store.schema import decisions

_Link: TypeAlias = Row[*tuple[Any, ...]]

_ID = bindparam("id", type_=Text)
_c = decisions.c
_EXISTS = select(_c.id).where(_c.id == _ID)
_NEIGHBOURS = select(_c.id, _c.router, _c.kind, _c.draws, _c.parent_id, _c.within).where(
    (_c.id == _ID) | (_c.within == _ID) | (_c.parent_id == _ID), _c.kind != "forgotten"
)


Credit: TypeAlias = tuple[str, Rewarded]
"""A reward, and the router whose log it goes to."""


def append_reward(
    store: Store,
    conn: Connection,
    decision_id: str,
    score: Score | None,
    source: str,
    name: str,
    arm: str = WHOLE,
) -> None:
    """As the first write of a transaction."""
    credits = credits_for(store, conn, decision_id, score, source, name, arm)
    append_credits(store, conn, credits)
    # On a server, a `forget` may have come between the read and the lock.
    if not store.local and conn.scalar(_EXISTS, {"id": credits[0][1].decision_id}) is None:
        raise unknown_decision(store, decision_id)


def credits_for(
    store: Store,
    conn: Connection,
    decision_id: str,
    score: Score | None,
    source: str,
    name: str,
    arm: str,
) -> list[Credit]:
    """For the arm that answered, and every router's decision on the path to it."""
    answered, inner = _answering(conn, storable(decision_id))
    if answered is None:
        raise unknown_decision(store, decision_id)
    arm = credited_arm(answered.id, answered.draws.split("\n"), arm, score)
    path = [answered]
    if arm == WHOLE:
        path += [*_outer(conn, answered), *_inner(conn, inner), *_kept(conn, answered)]
    now = time.time()
    return [
        (router, Rewarded(each, arm, source, name, score, now))
        for each, router in {link.id: link.router for link in path}.items()
    ]


def append_credits(store: Store, conn: Connection, credits: Sequence[Credit]) -> None:
    # Every writer locks routers in the same order, so none can deadlock.
    for router in sorted({router for router, _ in credits}):
        append(store, conn, router, [reward for of, reward in credits if of == router])


def _answering(conn: Connection, decision_id: str) -> tuple[_Link | None, list[_Link]]:
    """The decision at the end of this one's failovers, and the decisions nested in it."""
    links = conn.execute(_NEIGHBOURS, {"id": decision_id}).all()
    for link in links:
        if link.kind == "failover" and link.parent_id == decision_id:
            return _answering(conn, link.id)
    itself = next((link for link in links if link.id == decision_id), None)
    return itself, [link for link in links if link.within == decision_id]


def _outer(conn: Connection, link: _Link) -> list[_Link]:
    if link.within is None:
        return []
    outer, _ = _answering(conn, link.within)
    # If the outer arm failed over, this decision had no part in the answer.
    return [outer, *_outer(conn, outer)] if outer and outer.id == link.within else []


def _kept(conn: Connection, link: _Link) -> list[_Link]:
    """A cascade that kept the cheap answer shares its reward with the attempt that gave it."""
    if (link.kind, link.draws) != ("escalation", KEEP):
        return []
    attempt, nested = _answering(conn, link.parent_id)
    return [attempt, *_inner(conn, nested)] if attempt else []


def _inner(conn: Connection, links: list[_Link]) -> list[_Link]:
    found = []
    for link in links:
        answered, nested = _answering(conn, link.id)
        if answered and answered.id == link.id:
            found += [link, *_inner(conn, nested)]
    return found
