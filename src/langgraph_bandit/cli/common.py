"""Options and output shared by the commands. Results go to stdout, all else to stderr."""

import json
from typing import Annotated

import typer
from rich.console import Console

# Names and paths are the user's text, so they are never read as markup or emoji codes.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)

StoreOption = Annotated[
    str | None,
    typer.Option(
        "--store",
        help="A SQLite path or database URL. Default: LANGGRAPH_BANDIT_STORE, else this "
        "folder's log.",
        show_default=False,
    ),
]
RouterOption = Annotated[
    str | None,
    typer.Option("--router", help="The router's name, if the log has several.", show_default=False),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def print_json(result: object) -> None:
    typer.echo(json.dumps(result, indent=2, allow_nan=False))
