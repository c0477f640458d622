"""Mean score and regret on each table, from an empty log and with default settings."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import Setup, main, markdown_table, mean_and_margin
from benchmarks.protocol import CONTENDERS, OURS, trace
from benchmarks.skyline import REGRET_FLOOR, geometric_mean_regret, headline, skyline
from benchmarks.streams import Stream, load_streams
from langgraph_bandit.arrays import Floats

SMOOTHING = 200


def run(setup: Setup) -> None:
    streams = load_streams(setup)
    # For each table: contenders by seeds by tasks.
    scores = [
        np.array(
            [
                [trace(setup, name, stream.shuffled(seed)).scores for seed in range(setup.seeds)]
                for name in CONTENDERS
            ]
        )
        for stream in streams
    ]
    skylines = np.array([skyline(setup, stream) for stream in streams])
    means = np.array([table.mean(axis=2) for table in scores])
    setup.write("quality", _summary(streams, skylines, means))
    setup.write("quality_scores", _scores(streams, skylines, means))
    _plot(streams, skylines, scores, setup.out / "quality.png")


def _summary(streams: Sequence[Stream], skylines: Floats, means: Floats) -> str:
    """Our regret beside the best peer's, table by table and overall."""
    regrets = skylines[:, None, None] - means
    rows = []
    for stream, table in zip(streams, regrets, strict=True):
        best, ratio = _best_peer(np.maximum(table.mean(axis=1), REGRET_FLOOR))
        figures = map(mean_and_margin, table[[0, best]])
        rows.append([f"`{stream.table.name}`", *figures, CONTENDERS[best], ratio])
    best, ratio = _best_peer(geometric_mean_regret(regrets.mean(axis=2)))
    figures = headline(regrets[:, 0]), headline(regrets[:, best])
    rows.append(["**Geometric mean**", *figures, CONTENDERS[best], ratio])
    return markdown_table(["Regret on", OURS, "Best peer", "Which", "Ratio"], rows)


def _best_peer(regrets: Floats) -> tuple[int, str]:
    """Its position among the contenders, and our regret over its own."""
    best = 1 + int(regrets[1:].argmin())
    return best, f"{regrets[0] / regrets[best]:.2f}"


def _scores(streams: Sequence[Stream], skylines: Floats, means: Floats) -> str:
    regrets = skylines[:, None, None] - means
    rows = [
        ["Skyline", *(f"{value:.3f}" for value in skylines), ""],
        ["Best arm", *(f"{s.table.scores[:, s.best_arm].mean():.3f}" for s in streams), ""],
        *(
            [name, *map(mean_and_margin, means[:, position]), headline(regrets[:, position])]
            for position, name in enumerate(CONTENDERS)
        ),
    ]
    tables = [f"`{stream.table.name}`" for stream in streams]
    return markdown_table(["Mean score", *tables, "Geometric mean regret"], rows)


def _plot(streams: Sequence[Stream], skylines: Floats, scores: list[Floats], path: Path) -> None:
    columns, rows = 2, len(streams) // 2 + 1
    figure = Figure(figsize=(10, 2.6 * rows), layout="constrained")
    panels = figure.subplots(rows, columns).ravel()
    for panel, stream, top, table in zip(panels, streams, skylines, scores, strict=False):
        tasks = np.arange(SMOOTHING, table.shape[2] + 1)
        for name, runs in zip(CONTENDERS, table, strict=True):
            curve = np.convolve(runs.mean(axis=0), np.ones(SMOOTHING) / SMOOTHING, "valid")
            style = {"color": "black", "lw": 2, "zorder": 3} if name == OURS else {"lw": 1}
            panel.plot(tasks, curve, label=name, **style)
        panel.axhline(top, color="grey", ls=":", label="Skyline")
        panel.set_title(stream.table.name, loc="left")
    for panel in panels[len(streams) :]:
        panel.axis("off")
    panels[-1].legend(*panels[0].get_legend_handles_labels(), loc="center", ncols=2, frameon=False)
    figure.supxlabel("Tasks routed")
    figure.supylabel(f"Mean score of the last {SMOOTHING} tasks")
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main(run)
