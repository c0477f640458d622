"""`langgraph-bandit copy`"""

from contextlib import closing
from typing import Annotated

import typer

from langgraph_bandit.cli.common import JsonOption, StoreOption, err, out, print_json


def copy(
    target: Annotated[str, typer.Argument(help="The new store, such as a Postgres URL.")],
    store: StoreOption = None,
    json: JsonOption = False,
) -> None:
    """Copy a whole log to another database. Stop its routers first: later writes stay behind."""
    from langgraph_bandit.store.copying import copy_log
    from langgraph_bandit.store.database import open_store
    from langgraph_bandit.store.schema import decisions

    with (
        closing(open_store(store, create=False)) as source,
        closing(open_store(target, create=True)) as destination,
        err.status("Copying"),
    ):
        count = copy_log(source, destination)[decisions.name]
    if json:
        print_json({"decisions": count, "target": destination.label})
    else:
        out.print(f"Copied {count} decisions to {destination.label}.", soft_wrap=True)
