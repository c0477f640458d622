"""Reads Parquet, CSV and JSON files into rows of cells, without judging what the cells mean."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import chardet

from langgraph_bandit.errors import InvalidInput

_LONGEST_CELL = 2**31 - 1
_DELIMITERS = ",;\t|"
# Latin code pages cannot be told apart from a few accents, so only the commonest is a candidate.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "cp932", "cp949", "gb18030", "big5"),
)


class Row(NamedTuple):
    place: str
    """Where an error message sends the user: "line 7"."""
    cells: Mapping[str, Any]
    """By the names that `column_name` gives."""


def column_name(written: str) -> str:
    """A heading without stray spaces or capitals. An arm's name keeps its capitals."""
    kind, colon, arm = written.partition(":")
    return kind.strip().lower() + colon + arm.strip()


def read_rows(path: Path) -> Iterator[Row]:
    readers = {
        **dict.fromkeys((".parquet", ".pq"), _parquet_rows),
        **dict.fromkeys((".csv", ".tsv", ".txt"), _csv_rows),
        **dict.fromkeys((".jsonl", ".ndjson", ".json"), _json_rows),
    }
    reader = readers.get(path.suffix.lower())
    if reader is None:
        raise InvalidInput("save it as .parquet, .csv, .tsv or .jsonl, which replay can read")
    return reader(path)


def read_text(path: Path) -> str:
    data = path.read_bytes()
    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    if found["encoding"] is None:
        raise InvalidInput("it is not text in a known encoding; save it as UTF-8")
    return data.decode(found["encoding"], "replace")


def _names(headings: Iterable[str]) -> list[str]:
    names = [column_name(heading) for heading in headings]
    for name, count in Counter(names).items():
        if count > 1 and (name == "text" or ":" in name):
            raise InvalidInput(f"the column {name!r} appears {count} times; keep one")
    return names


def _parquet_rows(path: Path) -> Iterator[Row]:
    import pyarrow
    from pyarrow import parquet

    try:
        with path.open("rb") as stream:
            file = parquet.ParquetFile(stream)
            names = _names(file.schema_arrow.names)
            batches = file.iter_batches(batch_size=1024)
            rows = (
                cells
                for batch in batches
                for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True)
            )
            for number, cells in enumerate(rows, 1):
                yield Row(f"row {number}", dict(zip(names, cells, strict=True)))
    except pyarrow.ArrowException as error:
        raise InvalidInput(f"it is not a whole Parquet file ({error})") from error


def _json_rows(path: Path) -> Iterator[Row]:
    for place, record in _json_records(read_text(path)):
        if not isinstance(record, dict):
            raise InvalidInput(f"{place} is not a JSON object; write one object for each task")
        yield Row(place, dict(zip(_names(record), record.values(), strict=True)))


def _json_records(text: str) -> Iterator[tuple[str, Any]]:
    number = 1
    try:
        if text.lstrip().startswith("["):
            yield from ((f"item {n}", item) for n, item in enumerate(json.loads(text), 1))
            return
        for number, line in enumerate(io.StringIO(text, newline=None), 1):
            if line.strip():
                yield f"line {number}", json.loads(line.rstrip())
    except json.JSONDecodeError as error:
        raise InvalidInput(
            f"line {number + error.lineno - 1} is not JSON ({error.msg}, column {error.colno}); "
            "write one object on each line"
        ) from error


def _csv_rows(path: Path) -> Iterator[Row]:
    lines = io.StringIO(read_text(path), newline="").readlines()
    if not any(line.strip() for line in lines):
        return
    csv.field_size_limit(_LONGEST_CELL)
    start, delimiter = _find_header(lines)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    first_line = start + 1
    try:
        names = _names(next(reader))
        first_line = start + reader.line_num + 1
        for cells in reader:
            place, first_line = f"line {first_line}", start + reader.line_num + 1
            if any(cell.strip() for cell in cells[len(names) :]):
                raise InvalidInput(
                    f"{place} has {len(cells)} cells and the header has {len(names)}; put double "
                    f"quotes around a cell that contains {delimiter!r}"
                )
            if any(cell.strip() for cell in cells):
                yield Row(place, dict(zip(names, cells, strict=False)))
    except csv.Error as error:
        raise InvalidInput(
            f"the row at line {first_line} is not valid CSV ({error}); close each quoted cell "
            "and double the quotes inside it"
        ) from error


def _find_header(lines: list[str]) -> tuple[int, str]:
    """The header's position and delimiter: what yields the `text` and `score:` columns."""
    for position, line in enumerate(lines):
        if "score" not in line.lower():
            continue
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            names = [column_name(cell) for cell in cells]
            if "text" in names and any(name.startswith("score:") for name in names):
                return position, delimiter
    # Read from the top, so that the error can say which column is missing.
    return 0, max(_DELIMITERS, key=lines[0].count)
