"""A table of tasks on which every arm's outcome is known."""

import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.errors import InvalidInput
from langgraph_bandit.features.featurizer import bounded
from langgraph_bandit.replay.files import Row, read_rows, read_text
from langgraph_bandit.settings import Arm, check_name

_FORMAT = "a table needs a 'text' column and a 'score:<arm>' column for each arm"
_BLANK = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Table:
    """Outcomes as arrays with a row for each task and a column for each arm.

    Attributes:
        name: The file's name without its extension.
        arms: The arms' names.
        descriptions: What each arm is good at, or "".
        texts: Each task as the router sees it.
        scores: From 0 to 1.
        costs: USD; NaN where unknown.
        seconds: The time taken; NaN where unknown.
    """

    name: str
    arms: tuple[str, ...]
    descriptions: tuple[str, ...]
    texts: tuple[str, ...]
    scores: Floats
    costs: Floats
    seconds: Floats

    def __len__(self) -> int:
        return len(self.texts)

    def head(self, rows: int) -> "Table":
        return replace(
            self,
            texts=self.texts[:rows],
            scores=self.scores[:rows],
            costs=self.costs[:rows],
            seconds=self.seconds[:rows],
        )

    def router_arms(self) -> list[Arm]:
        """The arms as a user would declare them, with their mean costs as price hints."""
        known = [column[~np.isnan(column)] for column in self.costs.T]
        return [
            Arm(name, description=description, cost=float(costs.mean()) if costs.size else None)
            for name, description, costs in zip(self.arms, self.descriptions, known, strict=True)
        ]


def read_table(
    path: str | os.PathLike[str],
    *,
    rows: int | None = None,
    descriptions: str | os.PathLike[str] | None = None,
) -> Table:
    """Read a Parquet, CSV or JSON Lines file, or raise `InvalidInput` with the cause.

    Args:
        path: The file.
        rows: Read no more than this many from the top.
        descriptions: A JSON file that maps arms to descriptions. Default: `NAME.arms.json`
            beside the table, if it exists.
    """
    table = reading = Path(path)
    try:
        records = list(islice(read_rows(table), rows))
        arms = _arms(records)
        texts = tuple(_text(record) for record in records)
        scores, costs, seconds = (_outcomes(records, kind, arms) for kind in _LIMITS)
        reading = Path(descriptions or table.with_suffix(".arms.json"))
        described = _descriptions(reading, arms) if descriptions or reading.exists() else {}
    except (InvalidInput, OSError) as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise InvalidInput(f"Cannot read {reading}: {cause}.") from error
    return Table(
        table.stem, arms, tuple(described.get(a, "") for a in arms), texts, scores, costs, seconds
    )


def _arms(records: Sequence[Row]) -> tuple[str, ...]:
    if not records:
        raise InvalidInput(f"it has no rows; {_FORMAT}")
    columns = dict.fromkeys(name for record in records for name in record.cells)
    arms = tuple(name.removeprefix("score:") for name in columns if name.startswith("score:"))
    if "text" not in columns or not arms:
        missing = "'score:<arm>'" if "text" in columns else "'text'"
        raise InvalidInput(f"it has no {missing} column, only {[*columns]!r:.300}; {_FORMAT}")
    for column in columns:
        kind, colon, arm = column.partition(":")
        if colon and kind in _LIMITS:
            check_name(f"the arm's name in the column {column!r}", arm, InvalidInput)
            if arm not in arms:
                raise InvalidInput(f"the column {column!r} has no {f'score:{arm}'!r} to go with")
    return arms


def _text(record: Row) -> str:
    text = record.cells.get("text")
    if isinstance(text, list | dict | bytes):
        raise InvalidInput(f"{record.place}: 'text' must be a string, not {type(text).__name__}")
    return "" if text is None else bounded(str(text).replace("\r\n", "\n"))


_LIMITS = {
    "score": (1.0, "a score from 0 to 1; every arm needs one for every task"),
    "cost": (math.inf, "USD of at least 0, or a blank for unknown"),
    "seconds": (math.inf, "seconds of at least 0, or a blank for unknown"),
}


def _outcomes(records: Sequence[Row], kind: str, arms: Sequence[str]) -> Floats:
    highest, wanted = _LIMITS[kind]
    outcomes = np.empty((len(records), len(arms)))
    for position, arm in enumerate(arms):
        column = f"{kind}:{arm}"
        cells = [record.cells.get(column) for record in records]
        decimal_comma = kind == "score" or any(map(_has_decimal_comma, cells))
        for row, cell in enumerate(cells):
            try:
                value = outcomes[row, position] = _number(cell, decimal_comma)
                unknown = math.isnan(value) and kind != "score"
                if not unknown and not (0 <= value <= highest and math.isfinite(value)):
                    raise ValueError
            except (ValueError, OverflowError):
                found = "nothing" if cell in (None, "") else f"{cell!r:.60}"
                raise InvalidInput(
                    f"{records[row].place} has {found} in the column {column!r}, where it needs "
                    f"{wanted}. Write numbers like 0.25, with no thousands separator"
                ) from None
    return outcomes


def _has_decimal_comma(cell: object) -> bool:
    """Whether a cell has a comma that cannot separate thousands."""
    return isinstance(cell, str) and "," in cell and not _MAYBE_THOUSANDS.search(cell)


def _number(cell: Any, decimal_comma: bool) -> float:
    """A cell's value as programs and spreadsheets write it; NaN for a blank."""
    if cell is None:
        return math.nan
    try:
        return float(cell)
    except (TypeError, ValueError):
        written = str(cell).strip().lower()
    if written in _BLANK:
        return math.nan
    if written in _TRUTH:
        return _TRUTH[written]
    if decimal_comma:
        written = written.replace(",", ".")
    return float(written[:-1]) / 100 if written.endswith("%") else float(written.strip("$"))


def _descriptions(path: Path, arms: Sequence[str]) -> Mapping[str, str]:
    shape = 'write it as {"arm name": "what the arm is good at", ...}'
    try:
        described = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InvalidInput(f"it is not JSON ({error}); {shape}") from error
    if not isinstance(described, dict) or not all(isinstance(d, str) for d in described.values()):
        raise InvalidInput(shape)
    # Spare entries are harmless, unless they look like a misspelling of an arm that has none.
    spare, bare = sorted(described.keys() - set(arms)), sorted(set(arms) - described.keys())
    if spare and bare:
        raise InvalidInput(
            f"it describes {spare!r:.200}, which the table lacks, and not {bare!r:.200}; "
            "use the names of the 'score:' columns"
        )
    return described
