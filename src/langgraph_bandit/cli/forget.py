"""`langgraph-bandit forget`"""

from datetime import datetime
from typing import Annotated

import typer

from langgraph_bandit.cli.common import JsonOption, StoreOption, out, print_json
from langgraph_bandit.log import DecisionLog


def forget(
    thread_id: Annotated[
        str | None, typer.Option("--thread-id", "--thread", help="Erase this conversation.")
    ] = None,
    decision_id: Annotated[
        str | None, typer.Option("--decision-id", "--decision", help="Erase this task.")
    ] = None,
    before: Annotated[
        datetime | None,
        typer.Option(
            parser=datetime.fromisoformat,
            metavar="TIME",
            help="Erase what is older: 2027-01-31 in local time, or 2027-01-31T12:00Z.",
        ),
    ] = None,
    store: StoreOption = None,
    json: JsonOption = False,
) -> None:
    """Erase decisions for good, keeping only what they cost."""
    with DecisionLog(store) as log:
        count = log.forget(thread_id=thread_id, decision_id=decision_id, before=before)
    if json:
        print_json({"forgotten": count})
    else:
        out.print(f"Decisions forgotten: {count}")
