"""Budgets and shares as linear inequalities on the arms that run."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.settings import Budget, Constraint, Share


class Rows(NamedTuple):
    """Row j holds if the mean over tasks of `weights[j] @ ran` is at most `bounds[j]`.

    A lower bound is a negated row. A budget is row 0, and its weights are the arms' costs.
    """

    weights: Floats
    bounds: Floats
    labels: tuple[str, ...]
    budget: float | None


def build_rows(constraints: Sequence[Constraint], arms: Sequence[str], draws: int) -> Rows:
    """The rows that could ever bind. Until costs are known, each arm costs one draw's budget."""
    budget = min((c.usd_per_task for c in constraints if isinstance(c, Budget)), default=None)
    rows: list[tuple[Floats, float, str]] = []
    if budget is not None:
        rows.append((np.full(len(arms), budget / draws), budget, f"Budget({budget:g})"))
    for share in (c for c in constraints if isinstance(c, Share)):
        group = np.isin(arms, share.names).astype(float)
        names = repr(share.names[0] if len(share.names) == 1 else list(share.names))
        if share.min:
            rows.append((-group, -share.min, f"Share({names}, min={share.min:g})"))
        if share.max is not None and share.max < min(len(share.names), draws):
            rows.append((group, share.max, f"Share({names}, max={share.max:g})"))
    return Rows(
        weights=np.array([row[0] for row in rows]).reshape(len(rows), len(arms)),
        bounds=np.array([row[1] for row in rows], dtype=float),
        labels=tuple(row[2] for row in rows),
        budget=budget,
    )


def activation(distribution: Floats, draws: int) -> Floats:
    """Each arm's chance of being drawn at least once."""
    return 1 - (1 - distribution) ** draws
