"""A thousand conversations at once, and the decisions a second of several workers on one store."""

import asyncio
import multiprocessing
import os
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from blockbuster import blockbuster_ctx
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from benchmarks import workloads
from benchmarks.common import Setup, main, markdown_table
from benchmarks.ours import ReadyVectors
from benchmarks.streams import Stream, load_streams
from langgraph_bandit import Router
from langgraph_bandit.testing import stub_agent

CONVERSATIONS = 1000
WORKERS = (1, 2, 8)
THREADS = 4
SECONDS = 8


def run(setup: Setup) -> None:
    stream = workloads.typical(load_streams(setup))
    with TemporaryDirectory() as folder:
        stores = {"SQLite": str(Path(folder, "load.sqlite"))}
        if postgres := os.environ.get("LANGGRAPH_BANDIT_TEST_POSTGRES"):
            stores["Postgres"] = postgres
        fleet = [
            [name, workers, *_throughput(stream, store, workers)]
            for name, store in stores.items()
            for workers in WORKERS
        ]
        crowd = [
            [label, *asyncio.run(_crowd(stream, stores["SQLite"], checkpointed))]
            for label, checkpointed in (("No checkpointer", False), ("`InMemorySaver`", True))
        ]
    setup.write("load_crowd", markdown_table(["Graph", "Wired directly", "Routed", "Ratio"], crowd))
    header = ["Store", "Workers", "Decisions a second", "A worker's CPU for each"]
    setup.write("load_fleet", markdown_table(header, fleet))


def _router(stream: Stream, store: str, arms: list) -> Router:
    return Router(f"load-{secrets.token_hex(4)}", arms, store=store, encoder=ReadyVectors(stream))


async def _crowd(stream: Stream, store: str, checkpointed: bool) -> list[str]:
    arms = [replace(arm, agent=stub_agent(delay=1.0)) for arm in workloads.agent_arms(stream)]

    async def seconds(node: object, conversations: int) -> float:
        builder = StateGraph(MessagesState).add_node("answer", node).add_edge(START, "answer")
        graph = builder.compile(checkpointer=InMemorySaver() if checkpointed else None)
        started = time.perf_counter()
        await asyncio.gather(
            *(
                graph.ainvoke(
                    {"messages": [("user", text)]},
                    {"configurable": {"thread_id": secrets.token_hex(8)}} if checkpointed else None,
                )
                for text in stream.table.texts[:conversations]
            )
        )
        return time.perf_counter() - started

    async with _router(stream, store, arms) as router:
        # The warm-up raises on any blocking call on the loop. The check would slow the timed run.
        with blockbuster_ctx("langgraph_bandit"):
            await seconds(router, 100)
        await seconds(arms[0].agent, 100)
        rounds = [[await seconds(n, CONVERSATIONS) for n in (arms[0].agent, router)] for _ in "123"]
    direct, routed = (sum(times) / len(times) for times in zip(*rounds, strict=True))
    return [f"{direct:.1f} s", f"{routed:.1f} s", f"{routed / direct:.2f}"]


def _throughput(stream: Stream, store: str, workers: int) -> list[str]:
    router = _router(stream, store, stream.table.router_arms())
    context = multiprocessing.get_context("fork")
    together, results = context.Barrier(workers), context.SimpleQueue()

    def serve(first: int, deadline: float) -> int:
        done = 0
        while time.monotonic() < deadline:
            task = (first + done) % len(stream.table)
            decision = router.choose(stream.table.texts[task])
            score = stream.rewards[task, stream.table.arms.index(decision.arm)]
            router.reward(decision.id, float(score), source="outcome")
            done += 1
        return done

    def work() -> None:
        with router, ThreadPoolExecutor(THREADS) as pool:
            router.flush()
            together.wait()
            started, cpu = time.monotonic(), time.process_time()
            firsts = [secrets.randbelow(len(stream.table)) for _ in range(THREADS)]
            done = sum(pool.map(serve, firsts, [started + SECONDS] * THREADS))
            router.flush()
            results.put((done, time.monotonic() - started, time.process_time() - cpu))

    processes = [context.Process(target=work) for _ in range(workers)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
        if process.exitcode:
            raise RuntimeError("A worker failed.")
    counts, walls, cpus = zip(*(results.get() for _ in processes), strict=True)
    return [
        f"{sum(counts) / max(walls):,.0f}",
        f"{1000 * sum(cpus) / workers / sum(counts):.2f} ms",
    ]


if __name__ == "__main__":
    main(run)
