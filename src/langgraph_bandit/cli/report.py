"""`langgraph-bandit report`"""

from contextlib import closing
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from langgraph_bandit.cli.common import JsonOption, RouterOption, StoreOption, err, out, print_json
from langgraph_bandit.errors import InvalidInput
from langgraph_bandit.settings import Silence, check_number

if TYPE_CHECKING:
    from langgraph_bandit.report import AuditPlan, ReportOptions, WhatIf

_QUESTIONS = "Ask one question instead"


def report(
    store: StoreOption = None,
    router: RouterOption = None,
    html: Annotated[Path | None, typer.Option(help="Also write the page to this file.")] = None,
    as_json: JsonOption = False,
    since: Annotated[
        datetime | None, typer.Option(help="Leave out decisions before this time, in UTC.")
    ] = None,
    silence: Annotated[
        Silence | None,
        typer.Option(help="What a reward that never came means. Default: the router's setting."),
    ] = None,
    if_arm: Annotated[
        str | None, typer.Option(help="What if this arm got all?", rich_help_panel=_QUESTIONS)
    ] = None,
    if_policy: Annotated[
        str | None, typer.Option(help="What if I used this policy?", rich_help_panel=_QUESTIONS)
    ] = None,
    if_budget: Annotated[
        float | None,
        typer.Option(help="What if I spent this many USD a task?", rich_help_panel=_QUESTIONS),
    ] = None,
    plan: Annotated[
        tuple[float, float] | None,
        typer.Option(
            metavar="WIDTH DAYS",
            help="What audit rate gives intervals this wide in this many days?",
            rich_help_panel=_QUESTIONS,
        ),
    ] = None,
) -> None:
    """Show what the router learned and gained, and whether anything is wrong."""
    from langgraph_bandit.report import build_report, what_if
    from langgraph_bandit.store.database import open_store

    questions = sum(each is not None for each in (if_arm, if_policy, if_budget, plan))
    if questions + (html is not None) > 1:
        raise InvalidInput(
            "Give only one of --html, --if-arm, --if-policy, --if-budget and --plan."
        )
    options: ReportOptions = {"since": since and since.replace(tzinfo=UTC), "silence": silence}
    with closing(open_store(store, create=False)) as log:
        if questions and not plan:
            answer = what_if(log, router, if_arm, policy=if_policy, budget=if_budget, **options)
            return _show(answer, as_json)
        result = build_report(log, router, **options)
    if plan:
        days = check_number("The days of --plan", plan[1], high=36_500, error=InvalidInput)
        return _show(result.plan(plan[0], timedelta(days=days)), as_json)
    if html:
        result.save(html)
        err.print(f"Wrote {html}", soft_wrap=True)
    return typer.echo(result.to_json()) if as_json else out.print(result)


def _show(answer: "WhatIf | AuditPlan", as_json: bool) -> None:
    if as_json:
        print_json(asdict(answer))
    else:
        out.print(str(answer))
