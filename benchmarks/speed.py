"""CPU time beside the peers', the tail of a decision's latency, and the time to import."""

import os
import platform
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import workloads
from benchmarks.common import Setup, main, markdown_table
from benchmarks.ours import ReadyVectors
from benchmarks.streams import Stream, load_streams
from benchmarks.workloads import cpu_seconds
from langgraph_bandit import Router

REPEATS = 5
_TIME_IMPORT = """
import time, langgraph.graph
started = time.process_time()
from langgraph_bandit import Arm, Router
print(time.process_time() - started)
"""


def run(setup: Setup) -> None:
    stream = workloads.typical(load_streams(setup))
    with TemporaryDirectory() as name:
        folder = Path(name)
        repeats = zip(*(_pairs(stream) for _ in range(REPEATS)), strict=True)
        pairs = [sorted(each, key=lambda row: row[1] / row[3])[REPEATS // 2] for each in repeats]
        imports = _seconds_to_import(folder)
        latencies = {
            "Text in": _latencies(stream, folder / "text latency.db", None),
            "Ready vectors": _latencies(stream, folder / "latency.db", ReadyVectors(stream)),
        }
    rows = [
        [work, _ms(ours), peer, _ms(theirs), f"{ours / theirs:.2f}"]
        for work, ours, peer, theirs in pairs
    ]
    costs = markdown_table(["CPU time a task", "Ours", "Peer", "Theirs", "Ratio"], rows)
    rows = [
        [label, _ms(p50), _ms(p99), f"{p99 / p50:.1f}"] for label, (p50, p99) in latencies.items()
    ]
    tails = markdown_table(["Latency of `choose`", "Median", "99th percentile", "Ratio"], rows)
    setup.write(
        "speed",
        f"{costs}\n{tails}\nImporting `Router` adds {imports:.2f} s to importing LangGraph.\n\n"
        f"Measured on `{stream.table.name}` with Python {platform.python_version()}, on "
        f"{platform.system()} {platform.machine()} with {os.cpu_count()} cores.",
    )


def _pairs(stream: Stream) -> list[tuple[str, float, str, float]]:
    with TemporaryDirectory() as name:
        return [*_on_vectors(stream), _on_text(stream, Path(name)), _in_a_graph(stream, Path(name))]


def _on_vectors(stream: Stream) -> list[tuple[str, float, str, float]]:
    arms, peer = stream.table.router_arms(), "VW with descriptions"
    with Router("speed", arms, store=":memory:", encoder=ReadyVectors(stream)) as router:
        ours = {
            "Choose and learn on ready vectors, no store": workloads.engine(stream),
            "The same through `choose` and `reward`, logged in memory": (
                workloads.choose_and_reward(router, stream)
            ),
        }
        seconds = cpu_seconds({**ours, peer: workloads.vowpal_wabbit(stream)}, tasks=3000)
    return [(work, seconds[work], peer, seconds[peer]) for work in ours]


def _on_text(stream: Stream, folder: Path) -> tuple[str, float, str, float]:
    with Router("speed", stream.table.router_arms(), store=folder / "text.db") as router:
        both = {
            "ours": workloads.choose_and_reward(router, stream),
            "theirs": workloads.pareto_bandit(stream, folder / "pareto.db"),
        }
        ours, theirs = cpu_seconds(both, tasks=1000).values()
    return "Text in, logged to a file, reward learned", ours, "ParetoBandit", theirs


def _in_a_graph(stream: Stream, folder: Path) -> tuple[str, float, str, float]:
    arms = workloads.agent_arms(stream)
    with Router("speed", arms, store=folder / "graph.db", encoder=ReadyVectors(stream)) as router:
        # A policy that has learned something may be slower than a blank one.
        past = zip(stream.table.texts[-1000:], stream.rewards[-1000:], strict=True)
        router.warm_start(
            (text, arms[task % len(arms)].name, float(scores[task % len(arms)]))
            for task, (text, scores) in enumerate(past)
        )
        supervised, model_calls = workloads.supervisor(stream)
        seconds = cpu_seconds(
            {
                "alone": workloads.graph(arms[0].agent, stream),
                "routed": workloads.graph(router, stream),
                "supervised": supervised,
                "model calls": model_calls,
            },
            tasks=1000,
        )
    return (
        f"Added to an agent's {_ms(seconds['alone'])} in a graph, logged to a file",
        seconds["routed"] - seconds["alone"],
        "langgraph-supervisor",
        seconds["supervised"] - seconds["model calls"] - seconds["alone"],
    )


def _latencies(stream: Stream, store: Path, encoder: ReadyVectors | None) -> list[float]:
    """The median and 99th percentile of wall time, while rewards are learned in the background."""
    seconds = []
    with Router("speed", stream.table.router_arms(), store=store, encoder=encoder) as router:
        for text, scores in zip(stream.table.texts, stream.rewards, strict=True):
            started = time.perf_counter()
            decision = router.choose(text)
            seconds.append(time.perf_counter() - started)
            router.reward(decision.id, float(scores[stream.table.arms.index(decision.arm)]))
    return np.percentile(seconds, [50, 99]).tolist()


def _seconds_to_import(folder: Path) -> float:
    """With bytecode cached, as it is after an ordinary install."""
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder)}
    command = [sys.executable, "-c", _TIME_IMPORT]
    return min(float(subprocess.check_output(command, env=env)) for _ in range(5))


def _ms(seconds: float) -> str:
    return f"{1000 * seconds:.2f} ms"


if __name__ == "__main__":
    main(run)
