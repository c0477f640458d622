"""Writes a router's log as a table with a row for each decision."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from langgraph_bandit.errors import InvalidInput
from langgraph_bandit.events import Routed
from langgraph_bandit.records import LoggedDecision
from langgraph_bandit.report.files import replacing
from langgraph_bandit.report.ledger import pick_router
from langgraph_bandit.report.walk import routed_pages
from langgraph_bandit.store.database import Store
from langgraph_bandit.store.history import load_ratings, load_runs, load_setups, to_logged

if TYPE_CHECKING:
    import pyarrow as pa

_Pages: TypeAlias = Iterable[list[dict[str, Any]]]

_COLUMNS = {
    "string": ("kind", "arm", "arms", "baseline", "proposed", "parent_id", "thread_id", "error"),
    "double": ("reward", "cost", "seconds", "propensity", "audit_rate", "judge_rate", "rollout"),
    "int64": ("input_tokens", "output_tokens"),
    "bool": ("audited", "judged"),
}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def export(store: Store, router: str | None, path: str | PathLike[str]) -> int:
    """Write a `.parquet`, `.csv` or `.jsonl` file, and return the number of decisions in it."""
    import pyarrow as pa

    write = _WRITERS.get(Path(path).suffix.lower())
    if write is None:
        raise InvalidInput(f"Cannot export to {path}. Name a .parquet, .csv or .jsonl file.")
    with store.read() as conn:
        name = pick_router(conn, store, router)
        arms = dict.fromkeys(arm for s in load_setups(conn, name).values() for arm in s.arms)
    schema = pa.schema(
        [
            ("id", "string"),
            ("at", pa.timestamp("us", "UTC")),
            *((column, kind) for kind, columns in _COLUMNS.items() for column in columns),
            *(
                (f"{what}:{arm}", "double")
                for what in ("probability", "prediction")
                for arm in arms
            ),
        ]
    )
    count = 0

    def pages() -> Iterator[list[dict[str, Any]]]:
        nonlocal count
        for page in routed_pages(store, name, features=False):
            ids = [routed.id for routed in page]
            with store.read() as conn:
                ratings, runs = load_ratings(conn, ids), load_runs(conn, ids)
            count += len(page)
            yield [_row(each, to_logged(each, ratings[each.id], runs[each.id])) for each in page]

    with replacing(Path(path)) as draft:
        write(draft, schema, pages())
    return count


def _row(routed: Routed, logged: LoggedDecision) -> dict[str, Any]:
    predictions = zip(routed.setup.arms, routed.per_arm["prediction"].tolist(), strict=True)
    return {
        **routed._asdict(),
        **vars(logged),
        "arms": json.dumps(logged.arms, ensure_ascii=False),
        "judged": bool(routed.judges),
        **{f"probability:{arm}": chance for arm, chance in logged.probabilities.items()},
        **{f"prediction:{arm}": value for arm, value in predictions if not math.isnan(value)},
    }


def _parquet(path: Path, schema: "pa.Schema", pages: _Pages) -> None:
    from pyarrow import Table, parquet

    with parquet.ParquetWriter(path, schema, compression="zstd") as writer:
        for page in pages:
            writer.write_table(Table.from_pylist(page, schema))


def _csv(path: Path, schema: "pa.Schema", pages: _Pages) -> None:
    from pyarrow import Table, csv

    with csv.CSVWriter(str(path), schema) as writer:
        for page in pages:
            inert = [{column: _inert(value) for column, value in row.items()} for row in page]
            writer.write_table(Table.from_pylist(inert, schema))


def _inert(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, quoted or not."""
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula else value


def _json_lines(path: Path, schema: "pa.Schema", pages: _Pages) -> None:
    columns = schema.names
    with path.open("w", encoding="utf-8") as file:
        for page in pages:
            for row in page:
                record = {column: row.get(column) for column in columns}
                print(json.dumps(record, default=datetime.isoformat), file=file)


_WRITERS: dict[str, Callable[[Path, "pa.Schema", _Pages], None]] = {
    ".parquet": _parquet,
    ".csv": _csv,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
}
