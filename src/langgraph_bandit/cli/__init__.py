"""The `langgraph-bandit` command."""

import io
import sys
from collections.abc import Callable
from functools import wraps
from importlib.metadata import version as installed_version
from typing import Annotated

import typer

from langgraph_bandit.cli import copy, demo, explain, export, forget, replay, report, reward, worker
from langgraph_bandit.cli.common import err
from langgraph_bandit.errors import BanditError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    # Locals would show a store's password.
    pretty_exceptions_show_locals=False,
    epilog="New here? Run: langgraph-bandit demo",
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(installed_version("langgraph-bandit"))
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """A LangGraph router that learns which agent should get each task."""
    # An arm's name must not crash a command on a console that cannot spell it.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _with_plain_errors(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**options: object) -> None:
        try:
            command(**options)
        except (BanditError, OSError) as error:
            err.print(f"Error: {error}", style="red", soft_wrap=True)
            raise typer.Exit(1) from None

    return run


_COMMANDS: tuple[Callable[..., None], ...] = (
    demo.demo,
    replay.replay,
    report.report,
    explain.explain,
    reward.reward,
    export.export,
    forget.forget,
    copy.copy,
    worker.worker,
)
for _command in _COMMANDS:
    app.command()(_with_plain_errors(_command))
