"""Draws a replay's cumulative regret and frontier to a file."""

import os
from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from langgraph_bandit.errors import InvalidInput
from langgraph_bandit.replay.results import Interval, Replay

FORMATS = (".png", ".svg", ".pdf")


def check_image_path(path: str | os.PathLike[str]) -> None:
    file = Path(path)
    if file.suffix.lower() not in FORMATS:
        raise InvalidInput(f"Cannot draw to {file}: end its name in {', '.join(FORMATS)}.")
    if not file.parent.is_dir():
        raise InvalidInput(f"Cannot draw to {file}: there is no folder {file.parent}.")


def save_image(result: Replay, path: str | os.PathLike[str]) -> None:
    check_image_path(path)
    panels = [_draw_regret, _draw_frontier] if result.frontier else [_draw_regret]
    figure = Figure(figsize=(6.4 * len(panels), 4.2), layout="constrained")
    # Names are the user's text, where a dollar sign does not start a formula.
    figure.suptitle(f"{result.table}: 95% intervals over {result.seeds} seeds", parse_math=False)
    for position, draw in enumerate(panels, 1):
        axes = figure.add_subplot(1, len(panels), position)
        draw(axes, result)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
    try:
        figure.savefig(Path(path), dpi=150)
    except OSError as error:
        raise InvalidInput(f"Cannot draw to {path}: {error.strerror}.") from error


def _band(axes: Axes, xs: Sequence[float], ys: Sequence[Interval], label: str, style: str) -> None:
    (line,) = axes.plot(xs, [y.mean for y in ys], style, label=label)
    lows = [y.mean if y.low is None else y.low for y in ys]
    highs = [y.mean if y.high is None else y.high for y in ys]
    axes.fill_between(xs, lows, highs, color=line.get_color(), alpha=0.2, linewidth=0)


def _draw_regret(axes: Axes, result: Replay) -> None:
    _band(axes, result.steps, result.router.curve, "router", "-")
    _band(axes, result.steps, result.round_robin.curve, "round-robin", "--")
    fixed = "arm" if result.draws == 1 else "set"
    axes.axhline(0, color="grey", linewidth=1, label=f"best {fixed} in hindsight")
    axes.set(xlabel="tasks", ylabel="cumulative regret (lower is better)")


def _draw_frontier(axes: Axes, result: Replay) -> None:
    points = result.frontier
    _band(axes, [p.cost.mean for p in points], [p.score for p in points], "router", "o-")
    if mixes := [(p.budget, p.best_mix) for p in points if p.best_mix is not None]:
        axes.plot(*zip(*mixes, strict=True), "--", label="best fixed mix within the budget")
    by_cost = sorted(result.arms.items(), key=lambda item: item[1].cost or 0)
    for rank, (name, arm) in enumerate(by_cost):
        if arm.cost:
            axes.plot(arm.cost, arm.score, "s", color="grey", markersize=4)
            axes.annotate(
                name[:30],
                (arm.cost, arm.score),
                xytext=(0, -11 if rank % 2 else 5),  # keeps neighbours' labels apart
                textcoords="offset points",
                ha="center",
                fontsize=7,
                color="dimgrey",
                parse_math=False,
            )
    axes.margins(0.12)
    axes.set(xlabel="USD a task", ylabel="mean score", xscale="log")
