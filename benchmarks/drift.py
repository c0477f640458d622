"""What happens when the best arm turns bad, recovers, is redeployed, arrives or leaves."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import Setup, main, markdown_table
from benchmarks.protocol import CONTENDERS, OURS, few_seeds, trace
from benchmarks.streams import TASKS, Lineup, Stream, load_streams
from langgraph_bandit.arrays import Floats

CHANGE, RECOVERY = 1000, 2000
BEFORE, SOON_AFTER, AT_THE_END = slice(700, 1000), slice(1250, 1350), slice(2700, 3000)
SMOOTHING = 50


def turns_bad(stream: Stream) -> Stream:
    """The best arm fails 70% of the time between the change and the recovery."""
    scores = stream.table.scores.copy()
    works = np.random.default_rng([stream.seed, 3]).random(RECOVERY - CHANGE) >= 0.7
    scores[CHANGE:RECOVERY, stream.best_arm] *= works
    return stream.scored(scores)


def bad_deploy(stream: Stream) -> Stream:
    """The same, with a new version at both ends. The peers have no way to be told."""
    best = _is_best(stream)
    lineups = {
        step: Lineup(np.ones_like(best), np.where(best, version, 1).tolist())
        for version, step in enumerate([CHANGE, RECOVERY], start=2)
    }
    return replace(turns_bad(stream), lineups=lineups)


def added(stream: Stream) -> Stream:
    best = _is_best(stream)
    versions = [1] * len(best)
    lineups = {0: Lineup(~best, versions), CHANGE: Lineup(np.ones_like(best), versions)}
    return replace(stream, lineups=lineups)


def removed(stream: Stream) -> Stream:
    best = _is_best(stream)
    return replace(stream, lineups={CHANGE: Lineup(~best, [1] * len(best))})


SCENARIOS = {
    "Silently bad": turns_bad,
    "Bad version": bad_deploy,
    "Best arm added": added,
    "Best arm removed": removed,
}


def outcomes(
    setup: Setup, streams: Sequence[Stream], scenario: Callable[[Stream], Stream], name: str
) -> tuple[float, Floats]:
    """The mean score after the change, and the best arm's share of each task on each table."""
    scores, shares = [], []
    for stream in streams:
        traces = [trace(setup, name, scenario(stream.shuffled(s))) for s in few_seeds(setup)]
        scores += [one.scores[CHANGE:].mean() for one in traces]
        shares.append(np.mean([one.ran[:, stream.best_arm] for one in traces], axis=0))
    return float(np.mean(scores)), np.array(shares)


def run(setup: Setup) -> None:
    streams = [stream for stream in load_streams(setup) if len(stream.table) == TASKS]
    if not streams:
        return
    found = {
        (label, name): outcomes(setup, streams, scenario, name)
        for label, scenario in SCENARIOS.items()
        for name in CONTENDERS
    }
    rows = [[name, *(f"{found[label, name][0]:.3f}" for label in SCENARIOS)] for name in CONTENDERS]
    setup.write("drift", markdown_table(["Mean score after the change", *SCENARIOS], rows))

    rows = [
        [f"`{stream.table.name}`", *_response(silent), *_response(versioned)[1:]]
        for stream, silent, versioned in zip(
            streams, found["Silently bad", OURS][1], found["Bad version", OURS][1], strict=True
        )
    ]
    header = ["Table", "Share before", "Silent: lost", "Regained", "Versioned: lost", "Regained"]
    setup.write("drift_traffic", markdown_table(header, rows))
    _plot({key: shares for key, (_, shares) in found.items()}, setup.out / "drift.png")


def _is_best(stream: Stream) -> Floats:
    return np.arange(len(stream.table.arms)) == stream.best_arm


def _response(shares: Floats) -> list[str]:
    before = shares[BEFORE].mean()
    lost, regained = 1 - shares[SOON_AFTER].mean() / before, shares[AT_THE_END].mean() / before
    return [f"{value:.0%}" for value in (before, lost, regained)]


def _plot(shares: dict[tuple[str, str], Floats], path: Path) -> None:
    figure = Figure(figsize=(10, 6), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True, sharey=True).ravel()
    for panel, label in zip(panels, SCENARIOS, strict=True):
        for name in CONTENDERS:
            curve = shares[label, name].mean(axis=0).reshape(-1, SMOOTHING).mean(axis=1)
            style = {"color": "black", "lw": 2, "zorder": 3} if name == OURS else {"lw": 1}
            panel.plot(np.arange(SMOOTHING // 2, TASKS, SMOOTHING), curve, label=name, **style)
        panel.axvline(CHANGE, color="grey", ls=":")
        panel.set_title(label, loc="left")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right", frameon=False)
    figure.supxlabel("Tasks routed")
    figure.supylabel("The best arm's share of traffic")
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main(run)
