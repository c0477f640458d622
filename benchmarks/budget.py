"""Regret and spend under a budget, beside ParetoBandit's pacer, on the tables that have costs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from benchmarks.common import Setup, main, markdown_table, mean_and_margin
from benchmarks.peers import PACERS
from benchmarks.protocol import OURS, trace
from benchmarks.skyline import headline, skyline
from benchmarks.streams import Stream, load_streams
from langgraph_bandit.arrays import Floats

NAMES = (OURS, *PACERS)


def budgeted(streams: Sequence[Stream]) -> list[Stream]:
    """The budget is the geometric mean of the cheapest arm's and the best arm's mean cost."""
    return [
        replace(stream, budget=float(np.sqrt(costs.min() * costs[stream.best_arm])))
        for stream in streams
        if np.isfinite(costs := stream.table.costs.mean(axis=0)).all()
    ]


def regret_and_spend(setup: Setup, name: str, stream: Stream) -> tuple[Floats, Floats]:
    """For each seed; the spend as a share of the budget."""
    traces = [trace(setup, name, stream.shuffled(seed)) for seed in range(setup.seeds)]
    regret = skyline(setup, stream) - np.array([one.scores.mean() for one in traces])
    return regret, np.array([one.costs.mean() for one in traces]) / stream.budget


def run(setup: Setup) -> None:
    streams = budgeted(load_streams(setup))
    if not streams:
        return
    rows, regrets = [], []
    for stream in streams:
        found = [regret_and_spend(setup, name, stream) for name in NAMES]
        regrets.append([regret for regret, _ in found])
        row = [f"`{stream.table.name}`", f"{stream.budget:.3g}", f"{skyline(setup, stream):.3f}"]
        for regret, spend in found:
            row += [mean_and_margin(regret), f"{spend.mean():.1%} ({spend.max():.1%})"]
        rows.append(row)
    overall = map(headline, np.swapaxes(regrets, 0, 1))
    rows.append(["**Geometric mean**", "", "", *(cell for one in overall for cell in (one, ""))])
    columns = [column for name in NAMES for column in (f"{name}: regret", "Spend (worst run)")]
    setup.write("budget", markdown_table(["Table", "USD a task", "Skyline", *columns], rows))


if __name__ == "__main__":
    main(run)
