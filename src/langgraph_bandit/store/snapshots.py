"""Saved learned state. It only makes start-up fast: the log can always replace it."""

import io
import time

import numpy as np
from sqlalchemy import delete, select

from langgraph_bandit.arrays import State
from langgraph_bandit.store.append import Head, reserve
from langgraph_bandit.store.database import Store
from langgraph_bandit.store.schema import snapshots

KEPT = 3
"""For the old and new workers of a deploy, and a rollback."""


def save(store: Store, router: str, learner: str, head: Head, state: State) -> None:
    arrays = io.BytesIO()
    np.savez(arrays, allow_pickle=False, **state)
    ours = snapshots.c.router == router
    with store.write() as conn:
        if reserve(store, conn, router, 0).epoch != head.epoch:
            return  # Something in this state has been forgotten since.
        others = select(snapshots.c.learner).where(ours, snapshots.c.learner != learner)
        kept = others.order_by(snapshots.c.at.desc()).limit(KEPT - 1)
        conn.execute(delete(snapshots).where(ours, snapshots.c.learner.not_in(kept)))
        row = {"router": router, "learner": learner, "seq": head.seq, "at": time.time()}
        conn.execute(store.insert_new(snapshots), {**row, "arrays": arrays.getvalue()})


def load(store: Store, router: str, learner: str, upto: int) -> tuple[int, State] | None:
    """The state and the `seq` that it has learned up to. Damaged arrays fail their checksum."""
    query = select(snapshots.c.seq, snapshots.c.arrays).where(
        snapshots.c.router == router, snapshots.c.learner == learner, snapshots.c.seq <= upto
    )
    with store.read() as conn:
        row = conn.execute(query).first()
    if row is None:
        return None
    with np.load(io.BytesIO(row.arrays), allow_pickle=False) as arrays:
        return row.seq, dict(arrays)
