"""Whether constraints can hold together, and how much room they leave for the audit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from langgraph_bandit.arrays import Mask
from langgraph_bandit.constraints.rows import Rows, activation, build_rows
from langgraph_bandit.errors import InvalidSettings
from langgraph_bandit.settings import Constraint, Limit, Share

_TANGENTS = 33


def check_constraints(
    constraints: Sequence[Constraint],
    arms: Sequence[str],
    draws: int,
    audit_rate: float | None = None,
) -> None:
    """Raise `InvalidSettings` for an unknown arm, or for shares that no routing can meet."""
    for constraint in constraints:
        if not isinstance(constraint, Constraint):
            raise InvalidSettings(
                f"A constraint is a Budget, Share, Cap or Limit, not {constraint!r:.60}."
            )
        names = constraint.names if isinstance(constraint, Share | Limit) else ()
        if unknown := [name for name in names if name not in arms]:
            raise InvalidSettings(
                f"A {type(constraint).__name__} names {unknown[0]!r}, which is not an arm. "
                f"The arms are {list(arms)}."
            )
    shares = share_rows(constraints, arms, draws)
    room = largest_audit_rate(shares, draws)
    if room is None:
        raise InvalidSettings(
            f"No routing over {len(arms)} arms with draws={draws} can meet "
            f"{' and '.join(shares.labels):.600}. Loosen a bound."
        )
    if audit_rate is not None and audit_rate > room + 1e-6:
        raise InvalidSettings(
            f"With audit_rate={audit_rate:g}, the audit alone would break "
            f"{' or '.join(shares.labels):.600}. Set it to at most {room:.3g}, or leave it out."
        )


def share_rows(constraints: Sequence[Constraint], arms: Sequence[str], draws: int) -> Rows:
    return build_rows([c for c in constraints if isinstance(c, Share)], arms, draws)


def allowed_arms(shares: Rows) -> Mask:
    """The arms that no `Share(max=0)` shuts out."""
    allowed: Mask = shares.weights[shares.bounds == 0].sum(axis=0) == 0
    return allowed


def largest_audit_rate(shares: Rows, draws: int, margin: float = 0.0) -> float | None:
    """The most audit with which all shares hold with `margin` to spare; None if they cannot.

    A linear program over each arm's chance q of one draw, its chance a of running, and the
    rate. a is concave in q, so it lies under the curve's tangents and above its chord.
    """
    if not shares.labels:
        return 1.0
    allowed = allowed_arms(shares)
    count = int(allowed.sum())
    if not count:
        return None
    from scipy import sparse
    from scipy.optimize import linprog

    points = np.linspace(0, 1, _TANGENTS if draws > 1 else 1)[:, None] ** 2
    slopes = draws * (1 - points) ** (draws - 1)
    intercepts = activation(points, draws) - slopes * points
    each = sparse.eye_array(count)
    floor = np.full((count, 1), 1 / count)
    # An audit's draws rarely repeat, so they raise a by more than the chord of the whole curve.
    audit_gain = activation(floor, draws) - floor
    open_rows = shares.bounds != 0
    blocks: list[list[Any]] = [
        [sparse.kron(-slopes, each), sparse.kron(np.ones_like(slopes), each), None],
        [each, -each, sparse.coo_array(audit_gain)],
        [-each, None, sparse.coo_array(floor)],
        [None, sparse.coo_array(shares.weights[open_rows][:, allowed]), None],
    ]
    limits = [np.repeat(intercepts, count), np.zeros(2 * count), shares.bounds[open_rows] - margin]
    rows: Any = sparse.block_array(blocks)  # Some releases of the stubs refuse a sparse matrix.
    result = linprog(
        c=np.append(np.zeros(2 * count), -1.0),
        A_ub=rows,
        b_ub=np.concatenate(limits),
        A_eq=[[1.0] * count + [0.0] * (count + 1)],
        b_eq=[1.0],
        bounds=(0, 1),
    )
    return max(0.0, float(result.x[-1])) if result.success and result.x is not None else None
