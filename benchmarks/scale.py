"""A routed step, and the time to open, on a log of a million decisions and on one of a thousand."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import workloads
from benchmarks.common import Setup, main, markdown_table
from benchmarks.ours import ReadyVectors
from benchmarks.streams import Stream, load_streams
from langgraph_bandit import Router
from langgraph_bandit.engine import Engine, Task
from langgraph_bandit.events import WHOLE, Event, Ran, Rewarded, new_id
from langgraph_bandit.features import Featurizer
from langgraph_bandit.store.append import append
from langgraph_bandit.store.database import Store

SMALL, LARGE = 1000, 1_000_000
REWARD_EVERY = 10


def run(setup: Setup) -> None:
    stream = workloads.typical(load_streams(setup))
    arms, encoder = workloads.agent_arms(stream), ReadyVectors(stream)
    with TemporaryDirectory() as folder:
        small, large = (
            Router("scale", arms, store=Path(folder, f"{size}.db"), encoder=encoder)
            for size in (SMALL, LARGE)
        )
        openings = []
        for router, size in ((small, SMALL), (large, LARGE)):
            _fill(router, stream, size)
            # The first opening finds no snapshot, as after a change of arms, and leaves one.
            openings.append([_seconds_to_open(router, stream) for _ in range(2)])
        with small, large:
            graphs = {
                "alone": workloads.graph(arms[0].agent, stream),
                "small": workloads.graph(small, stream),
                "large": workloads.graph(large, stream),
            }
            alone, *routed = workloads.cpu_seconds(graphs, tasks=1000).values()
    rows = [
        [
            f"{size:,}",
            f"{1000 * (step - alone):.2f} ms",
            f"{(step - alone) / (routed[0] - alone):.2f}",
            f"{warm:.2f} s",
            f"{cold:.2f} s",
        ]
        for size, step, (cold, warm) in zip((SMALL, LARGE), routed, openings, strict=True)
    ]
    header = ["Decisions logged", "CPU added to a step", "Ratio", "Opening", "With no snapshot"]
    setup.write("scale", markdown_table(header, rows))


def _fill(router: Router, stream: Stream, decisions: int) -> None:
    """Log the same thousand decisions again and again, under new ids, one a second until now."""
    featurizer = Featurizer(ReadyVectors(stream))
    featurizer.load(stream.table.texts[0])
    engine = Engine(router.options, featurizer, np.random.default_rng(0))
    made = [engine.decide(Task(str(task), stream.features[task]), 0.0) for task in range(SMALL)]
    began = time.time() - decisions
    store = Store(router.settings["store"], create=True)
    for start in range(0, decisions, SMALL):
        events: list[Event] = []
        for task, template in enumerate(made):
            routed = template._replace(id=new_id(), step=start + task, at=began + start + task)
            events += [routed, Ran(routed.id, routed.draws[0], "", routed.at, "answered")]
            if task % REWARD_EVERY == 0:
                score = float(stream.rewards[task, engine.setup.index[routed.draws[0]]])
                events.append(Rewarded(routed.id, WHOLE, "outcome", "", (score,), routed.at))
        with store.write() as conn:
            append(store, conn, router.options.name, events)
    store.close()


def _seconds_to_open(router: Router, stream: Stream) -> float:
    """Until the first decision. The router then catches up and closes."""
    with router:
        started = time.perf_counter()
        router.choose(stream.table.texts[0])
        seconds = time.perf_counter() - started
        router.flush()
    return seconds


if __name__ == "__main__":
    main(run)
