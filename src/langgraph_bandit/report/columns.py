"""Reads query results as arrays, a chunk at a time, so that no row stays a Python object."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, select, type_coerce
from sqlalchemy.types import NullType

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.estimators.sample import Rows

Parser: TypeAlias = Callable[[Sequence[Any]], NDArray[Any]]

CHUNK = 1_000


class Codes:
    """Numbers the few distinct values of a column, starting with those given."""

    def __init__(self, known: Sequence[Hashable] = ()) -> None:
        self._codes = defaultdict(count(len(known)).__next__, zip(known, count()))

    def __call__(self, values: Sequence[Any]) -> Rows:
        return np.fromiter(map(self._codes.__getitem__, values), np.int32, len(values))

    @property
    def values(self) -> list[Any]:
        return list(self._codes)


def keys(ids: Sequence[str | None]) -> Rows:
    """Ids as numbers for joining. Two of ten million collide once in 300,000 reports."""
    return np.fromiter(map(hash, ids), np.int64, len(ids))


def floats(values: Sequence[float | None]) -> Floats:
    """NULL becomes NaN."""
    return np.array(values, dtype=float)


def small_floats(values: Sequence[float]) -> Floats:
    return np.fromiter(values, np.float32, len(values))


def flags(values: Sequence[object]) -> Mask:
    return np.fromiter(map(bool, values), bool, len(values))


def chunks(
    conn: Connection,
    columns: Sequence[ColumnElement[Any]],
    where: ColumnElement[bool],
    order: ColumnElement[Any],
) -> Iterator[list[tuple[Any, ...]]]:
    """Each chunk as a tuple per column, with values as the driver gives them."""
    query = select(*(type_coerce(column, NullType()) for column in columns))
    # SQLite streams by itself, and faster without a buffer in between.
    streaming = {"stream_results": conn.dialect.supports_server_side_cursors}
    result = conn.execute(query.where(where).order_by(order), execution_options=streaming)
    for rows in result.partitions(CHUNK):
        yield list(zip(*rows, strict=True))


def read_columns(
    conn: Connection,
    parsers: Mapping[ColumnElement[Any], Parser],
    where: ColumnElement[bool],
    order: ColumnElement[Any],
) -> list[NDArray[Any]]:
    """An array for each column, in the order given."""
    parts = [[parse(())] for parse in parsers.values()]
    for chunk in chunks(conn, list(parsers), where, order):
        for part, parse, values in zip(parts, parsers.values(), chunk, strict=True):
            part.append(parse(values))
    return [np.concatenate(parts.pop(0)) for _ in parsers]


class Index:
    """Finds the position of each key."""

    def __init__(self, known: Rows) -> None:
        self._order = np.argsort(known)
        self._sorted = known[self._order]

    def find(self, wanted: Rows) -> Rows:
        """-1 for a key that is not there."""
        found = np.full(len(wanted), -1)
        if len(self._sorted):
            # Searching in order is several times faster than at random.
            order = np.argsort(wanted)
            at = self._sorted.searchsorted(wanted[order]).clip(max=len(self._sorted) - 1)
            found[order] = np.where(self._sorted[at] == wanted[order], self._order[at], -1)
        return found


def last_of_each(*groups: Rows) -> Mask:
    """In rows sorted by `groups`, those that end their group."""
    last = np.ones(len(groups[0]), dtype=bool)
    last[:-1] = np.any([group[1:] != group[:-1] for group in groups], axis=0)
    return last


def sums(positions: Rows, values: Floats, size: int) -> Floats:
    """The sum of the known values at each position; NaN where none is known."""
    known = ~np.isnan(values)
    totals = np.bincount(positions[known], values[known], size)
    return np.where(np.bincount(positions[known], minlength=size) > 0, totals, np.nan)


def known_mean(values: Floats) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean(dtype=float)) if len(known) else None
