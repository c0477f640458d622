"""Events as table rows, and back."""

import math
from collections.abc import Mapping
from statistics import fmean
from typing import Any

import numpy as np
from sqlalchemy import Row, Table

from langgraph_bandit.arrays import Floats
from langgraph_bandit.events import PER_ARM, Event, Ran, Rewarded, Routed, Setup
from langgraph_bandit.store import schema

TABLES: dict[type[Event], Table] = {
    Routed: schema.decisions,
    Ran: schema.runs,
    Rewarded: schema.rewards,
}


def to_row(event: Event, router: str, seq: int) -> dict[str, Any]:
    row = event._asdict()
    row["router"], row["seq"] = router, seq
    if isinstance(event, Routed):
        costs = event.per_arm["cost"]
        reserved = sum(float(costs[event.setup.index[name]]) for name in event.arms)
        row.update(
            setup=event.setup.id,
            draws="\n".join(event.draws),
            judges="\n".join(event.judges),
            reserved=None if math.isnan(reserved) else reserved,
            per_arm=event.per_arm.tobytes(),
            pacing=_to_bytes(event.pacing, "<f8"),
            features=_to_bytes(event.features, "<f2"),
        )
    elif isinstance(event, Rewarded):
        score = event.score
        row["score"] = None if score is None else fmean(score)
        row["dimensions"] = list(score) if score and len(score) > 1 else None
    return row


def to_routed(row: Row[*tuple[Any, ...]], setups: Mapping[str, Setup]) -> Routed:
    fields = dict(zip(row._fields, row, strict=True))
    del fields["router"], fields["seq"], fields["reserved"]
    features, pacing = fields.get("features"), fields["pacing"]
    fields.update(
        setup=setups[fields["setup"]],
        draws=tuple(fields["draws"].split("\n")),
        judges=tuple(fields["judges"].splitlines()),
        per_arm=np.frombuffer(fields["per_arm"], dtype=PER_ARM),
        pacing=None if pacing is None else np.frombuffer(pacing, "<f8").copy(),
        features=None if features is None else np.frombuffer(features, "<f2").astype(np.float32),
    )
    return Routed(**fields)


def to_ran(row: Row[*tuple[Any, ...]]) -> Ran:
    return Ran(*row[2:])


def to_rewarded(row: Row[*tuple[Any, ...]]) -> Rewarded:
    _, _, decision_id, arm, source, name, mean, dimensions, at = row
    score = None if mean is None else tuple(dimensions or (mean,))
    return Rewarded(decision_id, arm, source, name, score, at)


def _to_bytes(array: Floats | None, dtype: str) -> bytes | None:
    return None if array is None else array.astype(dtype).tobytes()
