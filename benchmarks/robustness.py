"""Geometric mean regret under each of the variations."""

from collections.abc import Sequence

import numpy as np

from benchmarks.common import Setup, main, markdown_table
from benchmarks.protocol import CONTENDERS, few_seeds, trace
from benchmarks.skyline import geometric_mean_regret, headline, skyline
from benchmarks.streams import Stream, load_streams
from benchmarks.variations import VARIATIONS, Variation
from langgraph_bandit.arrays import Floats


def regrets(
    setup: Setup, streams: Sequence[Stream], variation: Variation, names: Sequence[str]
) -> Floats:
    """Tables by contenders by seeds. The seeds share one varied table, and so its skyline."""
    varied = filter(None, (variation(stream, np.random.default_rng(7)) for stream in streams))
    return np.array(
        [
            skyline(setup, stream)
            - np.array(
                [
                    [trace(setup, name, stream.shuffled(s)).scores.mean() for s in few_seeds(setup)]
                    for name in names
                ]
            )
            for stream in varied
        ]
    )


def run(setup: Setup) -> None:
    streams, rows = load_streams(setup), []
    for label, variation in VARIATIONS.items():
        found = regrets(setup, streams, variation, CONTENDERS)
        if found.size:
            ours, *peers = geometric_mean_regret(found.mean(axis=2))
            ratio = f"{ours / min(peers):.2f}"
            rows.append([label, ratio, headline(found[:, 0]), *(f"{one:.3f}" for one in peers)])
    header = ["Geometric mean regret", "Ours over the best peer's", *CONTENDERS]
    setup.write("robustness", markdown_table(header, rows))


if __name__ == "__main__":
    main(run)
