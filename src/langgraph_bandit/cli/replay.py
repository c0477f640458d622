"""`langgraph-bandit replay`: try the router on a table of past outcomes."""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from rich.progress import MofNCompleteColumn, Progress

from langgraph_bandit.cli.common import JsonOption, err, out, print_json
from langgraph_bandit.errors import InvalidSettings
from langgraph_bandit.settings import Budget, Cap, Constraint, Payoff, Share, check_number


def _option(text: str, panel: str, **settings: Any) -> Any:
    return typer.Option(help=text, rich_help_panel=panel, **settings)


def replay(
    table: Annotated[
        Path,
        typer.Argument(
            help="A Parquet, CSV or JSON Lines file with a row for each task: a 'text' column, "
            "and for each arm 'score:NAME' (0 to 1) and optionally 'cost:NAME' (USD).",
            show_default=False,
        ),
    ],
    descriptions: Annotated[
        Path | None,
        _option("A JSON file of arms' descriptions. Default: TABLE's name + .arms.json.", "Runs"),
    ] = None,
    horizon: Annotated[int, _option("Route this many of the first rows.", "Runs", min=1)] = 3000,
    seeds: Annotated[int, _option("Runs, each in its own order.", "Runs", min=1)] = 5,
    delay: Annotated[int, _option("Decisions before a reward arrives.", "Runs", min=0)] = 20,
    policy: Annotated[str, _option("auto, thompson, ucb1, linucb, ...", "Router")] = "auto",
    audit_rate: Annotated[
        float | None, _option("The share of tasks routed uniformly.", "Router")
    ] = None,
    encoder: Annotated[
        str | None, _option("A model's name or folder, or 'hashing'. Default: MiniLM.", "Router")
    ] = None,
    draws: Annotated[int, _option("Arms drawn for each task.", "Router")] = 1,
    combine: Annotated[
        Literal["best", "majority"], _option("What several draws earn.", "Router")
    ] = "best",
    per_usd: Annotated[float, _option("The score that one USD is worth.", "Cost")] = 0.0,
    per_second: Annotated[float, _option("The score that one second is worth.", "Cost")] = 0.0,
    budget: Annotated[float | None, _option("Mean USD a task.", "Cost")] = None,
    share: Annotated[
        list[str] | None,
        _option(
            "Bound the share of arms, such as big=:0.2 or a,b=0.1:0.5. Repeatable.",
            "Cost",
            metavar="ARMS=MIN:MAX",
        ),
    ] = None,
    cap: Annotated[float | None, _option("Most USD in any --cap-tasks tasks.", "Cost")] = None,
    cap_tasks: Annotated[int, _option("The cap's period, in tasks.", "Cost", min=1)] = 100,
    frontier: Annotated[
        bool, _option("Also draw quality against cost over a range of budgets.", "Cost")
    ] = False,
    plot: Annotated[
        Path | None, typer.Option(help="Also draw the charts to this PNG, SVG or PDF file.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Run the router over a table of per-task outcomes, and compare it with baselines."""
    from threadpoolctl import threadpool_limits

    from langgraph_bandit import replay as replays
    from langgraph_bandit.replay.terminal import show

    if plot:
        from langgraph_bandit.replay.image import check_image_path

        check_image_path(plot)
    outcomes = replays.read_table(table, rows=horizon + 1, descriptions=descriptions)
    if len(outcomes) > horizon:
        err.print(f"Using the first {horizon:,} rows; --horizon takes more.")
    constraints = [*_constraints(budget, share or [], cap, cap_tasks, outcomes.arms)]

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=err) as bars, threadpool_limits(1):
        stages = {stage: bars.add_task(stage, visible=False) for stage in ("Encoding", "Routing")}
        result = replays.replay(
            outcomes,
            horizon=horizon,
            seeds=seeds,
            delay=delay,
            policy=policy,
            audit_rate=audit_rate,
            encoder=encoder,
            payoff=Payoff(per_usd=per_usd, per_second=per_second),
            constraints=constraints,
            draws=draws,
            combine=combine,
            frontier=frontier,
            progress=lambda stage, done, total: bars.update(
                stages[stage], completed=done, total=total, visible=True
            ),
        )
    if as_json:
        print_json(result.as_dict())
    else:
        show(result, out)
    if plot:
        result.plot(plot)
        err.print(f"Wrote {plot}")


def _constraints(
    budget: float | None,
    shares: list[str],
    cap: float | None,
    cap_tasks: int,
    arms: tuple[str, ...],
) -> Iterator[Constraint]:
    if budget is not None:
        yield Budget(budget)
    for written in shares:
        names, _, bounds = written.rpartition("=")
        try:
            low, high = (float(bound) if bound else None for bound in bounds.split(":"))
        except ValueError:
            raise InvalidSettings(
                f"--share takes ARMS=MIN:MAX, such as big=:0.2 or a,b=0.1:0.5, not {written!r}."
            ) from None
        yield Share(names if names in arms else names.split(","), min=low, max=high)
    if cap is not None:
        yield Cap(cap, timedelta(seconds=check_number("--cap-tasks", cap_tasks, high=1e9)))
