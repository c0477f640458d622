"""The time and memory of a report, beside those of reading the same rows."""

import multiprocessing
import resource
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import Setup, main, markdown_table
from langgraph_bandit.events import Routed, new_id
from langgraph_bandit.report import build_report
from langgraph_bandit.store import schema
from langgraph_bandit.store.append import append
from langgraph_bandit.store.database import Store

SIZES = (100_000, 1_000_000)
BLOCK = 1000
REPEATS = 2


def run(setup: Setup) -> None:
    rows, first = [], None
    with TemporaryDirectory() as folder:
        path, block = Path(folder, "log.sqlite"), _block(setup)
        for before, size in zip((0, *SIZES), SIZES, strict=False):
            _extend(path, block, (size - before) // BLOCK)
            runs = [(_alone(_read, path), _alone(_report, path)) for _ in range(REPEATS)]
            (reading, _), (seconds, megabytes) = map(min, zip(*runs, strict=True))
            first = first or seconds
            rows.append(
                [
                    f"{size:,}",
                    f"{seconds:.2f} s",
                    f"{seconds / first:.1f}",
                    f"{reading:.2f} s",
                    f"{seconds / reading:.1f}",
                    f"{megabytes:.0f} MB",
                ]
            )
    header = ["Decisions", "Report", "Growth", "Reading the rows", "Ratio", "Peak memory"]
    setup.write("report-scale", markdown_table(header, rows))


def _block(setup: Setup) -> list:
    """The events of a router with a baseline and costs, on the table with the most arms."""
    # Imported here, so that the measured processes do not load the encoder's libraries.
    from benchmarks.logged_traffic import Conditions, priced, route
    from benchmarks.streams import load_streams

    stream = max(load_streams(setup), key=lambda stream: len(stream.table.arms))
    conditions = Conditions({"baseline": stream.table.arms[0]})
    return route(priced(stream.rows(range(BLOCK))), conditions).events


def _extend(path: Path, block: list, times: int) -> None:
    with closing(Store(path, create=True)) as store:
        for _ in range(times):
            ids = {event.id: new_id() for event in block if isinstance(event, Routed)}
            events = [
                event._replace(id=ids[event.id])
                if isinstance(event, Routed)
                else event._replace(decision_id=ids[event.decision_id])
                for event in block
            ]
            with store.write() as conn:
                append(store, conn, block[0].setup.router, events)


def _alone(job: Callable[[Path], None], path: Path) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_measure, job, path).result()


def _measure(job: Callable[[Path], None], path: Path) -> tuple[float, float]:
    """CPU seconds, and the process's peak MB on Linux."""
    started = time.process_time()
    job(path)
    return time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _report(path: Path) -> None:
    build_report(Store(path, create=False))


def _read(path: Path) -> None:
    """The quickest way that Python has: the bare driver, keeping nothing."""
    with closing(sqlite3.connect(path)) as conn:
        for table in (schema.decisions, schema.runs, schema.rewards):
            for _ in conn.execute(f"SELECT * FROM {table.name}"):
                pass


if __name__ == "__main__":
    main(run)
