"""`langgraph-bandit export`"""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from langgraph_bandit.cli.common import JsonOption, RouterOption, StoreOption, out, print_json


def export(
    path: Annotated[Path, typer.Argument(help="A .parquet, .csv or .jsonl file to write.")],
    store: StoreOption = None,
    router: RouterOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the log as a table, with a row for each decision."""
    from langgraph_bandit import report
    from langgraph_bandit.store.database import open_store

    with closing(open_store(store, create=False)) as log:
        count = report.export(log, router, path)
    if as_json:
        print_json({"path": str(path), "decisions": count})
    else:
        out.print(f"Wrote {count:,} decisions to {path}", soft_wrap=True)
