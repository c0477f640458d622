"""Shows a replay in the terminal."""

import math
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text
from uniplot import plot_to_string

from langgraph_bandit.replay.results import Interval, Replay
from langgraph_bandit.settings import Budget, Cap, Constraint, Share


def show(result: Replay, console: Console) -> None:
    """Print the settings, the arms, the comparison and the charts."""
    with console.capture() as page:
        _print(result, console)
    # Redirected output on Windows lacks box characters, which should not cost the user the result.
    console.file.write(page.get().encode(console.encoding, "replace").decode(console.encoding))


def _print(result: Replay, console: Console) -> None:
    settings = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
    for name, value in _settings(result):
        settings.add_row(name, Text("".join(c if c.isprintable() else "?" for c in value)))
    console.print(settings, "", _arms(result), "", _comparison(result))
    console.print(Text(f"The best {_fixed(result)} is {' + '.join(result.best_arms)}."), end="\n\n")
    console.print(Text(f"Cumulative regret against the best {_fixed(result)}", "bold"))
    curves = {"router": result.router.curve, "round-robin": result.round_robin.curve}
    series = {name: [0, *(point.mean for point in curve)] for name, curve in curves.items()}
    _chart(console, [0, *result.steps], series)
    if result.frontier:
        console.print("", _frontier(result))
        console.print(Text("\nMean score against USD a task", "bold"))
        spends = [point.cost.mean for point in result.frontier]
        _chart(console, spends, {"router": [point.score.mean for point in result.frontier]})


def _fixed(result: Replay) -> str:
    return "arm in hindsight" if result.draws == 1 else "set in hindsight"


def _settings(result: Replay) -> Iterator[tuple[str, str]]:
    yield "Table", result.table
    seeds = "1 seed" if result.seeds == 1 else f"{result.seeds} seeds (95% intervals)"
    yield "Horizon", f"{result.horizon:,} tasks, {seeds}, rewards {result.delay} decisions late"
    prices = ((result.payoff.per_usd, "USD"), (result.payoff.per_second, "seconds"))
    yield "Payoff", "score" + "".join(f" - {price:g} * {unit}" for price, unit in prices if price)
    audit = "default" if result.audit_rate is None else f"{result.audit_rate:g}"
    yield "Router", f"policy {result.policy}, audit rate {audit}, encoder {result.encoder}"
    if result.draws > 1:
        earned = "best member's score" if result.combine == "best" else "majority's vote"
        yield "Draws", f"{result.draws}, which earn the {earned}"
    for constraint in result.constraints:
        yield type(constraint).__name__, _constraint(constraint, result)
    described = sum(bool(arm.description) for arm in result.arms.values())
    yield "Arms", f"{len(result.arms)}, {described} of them with a description"


def _constraint(constraint: Constraint, result: Replay) -> str:
    """The bound, and what the router made of it."""
    router = result.router
    if isinstance(constraint, Budget) and router.cost:
        spent = router.cost.mean / constraint.usd_per_task
        return f"{constraint.usd_per_task:g} USD a task; the router spent {spent:.1%} of it"
    if isinstance(constraint, Share):
        ran = sum(router.shares[name] for name in constraint.names)
        sides = (("at least", constraint.min), ("at most", constraint.max))
        bounds = " and ".join(f"{side} {bound:.1%}" for side, bound in sides if bound is not None)
        return f"{', '.join(constraint.names)}: {bounds}; the router gave {ran:.1%}"
    if isinstance(constraint, Cap):
        return (
            f"{constraint.usd:g} USD in any {constraint.per.total_seconds():g} tasks; "
            f"{router.refused:.1%} of tasks were refused and score 0"
        )
    return repr(constraint)


def _table(label: str, *figures: str) -> Table:
    columns = [Column(heading, justify="right", no_wrap=True) for heading in figures]
    return Table(Column(label, overflow="fold"), *columns, box=None, pad_edge=False)


def _figure(value: Interval | float | None, form: str = ".3f") -> str:
    if not isinstance(value, Interval):
        return "unknown" if value is None else f"{value:{form}}"
    if value.high is None or value.high - value.mean <= 1e-9 * abs(value.mean):
        return f"{value.mean:{form}}"
    return f"{value.mean:{form}} ± {value.high - value.mean:{form}}"


def _usd(value: Interval | float | None) -> str:
    mean = value.mean if isinstance(value, Interval) else value
    decimals = max(2, 2 - math.floor(math.log10(mean))) if mean else 0
    return _figure(value, f".{decimals}f")


def _has_costs(result: Replay) -> bool:
    return any(arm.cost is not None for arm in result.arms.values())


def _arms(result: Replay) -> Table:
    priced = _has_costs(result)
    table = _table("Arm", "Mean score", *["USD a task"] * priced, "Router's share")
    for name, arm in result.arms.items():
        share = f"{result.router.shares[name]:.1%}"
        table.add_row(Text(name), _figure(arm.score), *[_usd(arm.cost)] * priced, share)
    return table


def _comparison(result: Replay) -> Table:
    priced, traded = _has_costs(result), bool(result.payoff.per_usd or result.payoff.per_second)
    table = _table(
        "Routing", "Mean score", *["USD a task"] * priced, *["Payoff"] * traded, "Regret"
    )
    rows = [
        (name, run.score, run.cost, run.payoff, run.regret)
        for name, run in (
            ("router", result.router),
            ("round-robin", result.round_robin),
            (f"best {_fixed(result)}", result.best_fixed),
            ("best arm per task", result.oracle),
        )
    ]

    def add(name: str, *figures: Interval | float | None) -> None:
        score, cost, payoff, regret = figures
        optional = [*[_usd(cost)] * priced, *[_figure(payoff)] * traded]
        table.add_row(Text(name), _figure(score), *optional, _figure(regret, "z.1f"))

    for row in rows:
        add(*row)
    if mix := result.best_mix:
        regret = (result.best_fixed.payoff.mean - mix.payoff) * result.horizon
        add("best mix in bounds", mix.score, mix.cost, mix.payoff, regret)
    return table


def _frontier(result: Replay) -> Table:
    table = _table("Budget", "USD a task", "Mean score", "Best fixed mix")
    for point in result.frontier:
        mix = "-" if point.best_mix is None else _figure(point.best_mix)
        table.add_row(f"{point.budget:g}", _usd(point.cost), _figure(point.score), mix)
    return table


def _chart(console: Console, xs: Sequence[float], series: dict[str, list[float]]) -> None:
    has_colour = console.color_system is not None and not console.no_color
    chart = plot_to_string(
        list(series.values()),
        [list(xs)] * len(series),
        lines=True,
        legend_labels=list(series),
        color=has_colour,
        character_set="block" if has_colour else "ascii",
        x_as_log=min(xs) > 0,
        x_gridlines=[],
        height=12,
        width=max(20, min(console.width, 100) - 14),
    )
    console.print(Text.from_ansi(chart), no_wrap=True, crop=True)
