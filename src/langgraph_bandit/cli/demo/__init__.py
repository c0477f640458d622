"""The `demo` command: a router learns a support desk while you watch."""

import shlex
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

import typer

from langgraph_bandit.cli.common import JsonOption, err, out, print_json
from langgraph_bandit.errors import EncoderUnavailable

if TYPE_CHECKING:
    from langgraph_bandit.cli.demo.desk import Handled

ROUND = 20
BAR = 30


def demo(
    store: Annotated[
        str | None,
        typer.Option(help="Keep the log at this SQLite path or database URL.", show_default=False),
    ] = None,
    encoder: Annotated[
        str | None,
        typer.Option(help='A model\'s name or folder, or "hashing", which needs no download.'),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Sets the order and the draws.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Watch a router learn which support agent should get each ticket. Needs no key."""
    from langgraph_bandit.cli.demo.desk import TICKETS, build_router, serve

    story = err if as_json else out
    story.print(
        f"Four stub agents ({', '.join(TICKETS)}) share a support graph. The router is told "
        "nothing about them and sees each ticket once. A background judge scores the answers, "
        f"and picking at random would resolve {1 / len(TICKETS):.0%}.\n"
    )
    handled: list[Handled] = []
    shares = []
    with build_router(store or ":memory:", encoder, seed) as router:
        try:
            for ticket in serve(router, seed):
                handled.append(ticket)
                if len(handled) % ROUND == 0:
                    shares.append(fmean(each.resolved for each in handled[-ROUND:]))
                    story.print(_bar(len(handled), shares[-1], story.encoding))
        except EncoderUnavailable as error:
            raise EncoderUnavailable(f"{error} For this demo: --encoder hashing") from error

    if as_json:
        print_json({"tickets": len(handled), "round": ROUND, "resolved": shares})
    else:
        _show("The first tickets", handled[:5])
        _show("The last tickets", handled[-5:])
    where = shlex.quote(store) if store and "://" not in store else "STORE"
    keep = "" if store else "Nothing was saved. Run the demo with --store STORE to keep its log. "
    story.print(f"\n{keep}For the report on it:")
    story.print(f"  langgraph-bandit report --store {where}", soft_wrap=True)


def _bar(end: int, share: float, encoding: str) -> str:
    block = "█" if encoding.startswith("utf") else "#"
    bar = block * round(share * BAR)
    return f"  tickets {end - ROUND + 1:>3} to {end:>3}  {bar:<{BAR}} {share:>4.0%} resolved"


def _show(title: str, tickets: Sequence["Handled"]) -> None:
    out.print(f"\n{title}", style="bold")
    for ticket, specialist, resolved in tickets:
        outcome, style = ("resolved", "green") if resolved else ("missed", "red")
        out.print(f"  {outcome:<9}{specialist:<10}{ticket}", style=style)
