"""The work that is timed. Each workload is a function from a range of task numbers to nothing."""

import gc
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from langchain_core.messages import HumanMessage
from langgraph.graph import START, MessagesState, StateGraph

from benchmarks.streams import ENCODER, Stream, embed_descriptions
from langgraph_bandit import Arm, Router
from langgraph_bandit.engine import Engine, Options, Task
from langgraph_bandit.events import WHOLE, Rewarded
from langgraph_bandit.policies.vw import VowpalWabbit
from langgraph_bandit.testing import StubChatModel, stub_agent, tool_call

Workload = Callable[[range], None]
FLUSH_EVERY = 20
GRAPH_ARMS = 4


def cpu_seconds(workloads: Mapping[str, Workload], tasks: int, turn: int = 100) -> dict[str, float]:
    """CPU time a task, of all threads. Workloads take turns, so they share the machine's noise.

    The first turn warms up. After it nothing is left out, so occasional refits count in full.
    """
    spent = dict.fromkeys(workloads, 0.0)
    for start in range(0, tasks, turn):
        for name, workload in workloads.items():
            started = time.process_time()
            workload(range(start, start + turn))
            if start:
                spent[name] += time.process_time() - started
        if not start:
            gc.collect()  # or one workload is charged for looking through all the imported modules
    return {name: seconds / (tasks - turn) for name, seconds in spent.items()}


def typical(streams: Sequence[Stream]) -> Stream:
    """The table that is nearest to having ten arms, repeated if it is short."""
    stream = min(streams, key=lambda one: abs(len(one.table.arms) - 10))
    return stream.rows(np.arange(3000) % len(stream.table))


def engine(stream: Stream) -> Workload:
    core = Engine(Options("speed", stream.table.router_arms()), ENCODER, np.random.default_rng(0))

    def work(tasks: range) -> None:
        for task in tasks:
            routed = core.decide(Task(str(task), stream.features[task]), float(task))
            score = float(stream.rewards[task, core.setup.index[routed.draws[0]]])
            core.record([routed, Rewarded(routed.id, WHOLE, "outcome", "", (score,), routed.at)])

    return work


def choose_and_reward(router: Router, stream: Stream) -> Workload:
    def work(tasks: range) -> None:
        for task in tasks:
            decision = router.choose(stream.table.texts[task])
            score = stream.rewards[task, stream.table.arms.index(decision.arm)]
            router.reward(decision.id, float(score), source="outcome")
            if (task + 1) % FLUSH_EVERY == 0:
                router.flush()

    return work


def vowpal_wabbit(stream: Stream) -> Workload:
    """Called directly, with each task written as text only once."""
    from vowpalwabbit import Workspace

    workspace = Workspace(f"--quiet --cb_explore_adf {VowpalWabbit.arguments}")
    descriptions = embed_descriptions(stream.table.descriptions)
    shared = "shared |U " + " ".join(f"{i}:%.4g" for i in range(ENCODER.text_size))
    rng = np.random.default_rng(0)

    def work(tasks: range) -> None:
        for task in tasks:
            vector = stream.vectors[task]
            cosines = enumerate((descriptions @ vector).tolist())
            lines = [shared % tuple(vector.tolist()), *(f"|A {a} |D c:{c:.4g}" for a, c in cosines)]
            chances = workspace.predict(lines)
            arm = int(np.cumsum(chances).searchsorted(rng.random() * sum(chances)))
            lines[1 + arm] = f"0:{-stream.rewards[task, arm]}:{chances[arm]} {lines[1 + arm]}"
            workspace.learn(lines)

    return work


def pareto_bandit(stream: Stream, store: Path) -> Workload:
    """With its default encoder and its SQLite store."""
    import torch
    from pareto_bandit import BanditRouter, SqliteContextStore

    # More threads would only add to its CPU time.
    torch.set_num_threads(1)
    router = BanditRouter.create(
        {arm: {"blended_cost_per_m": 1.0} for arm in stream.table.arms},
        priors="none",
        cost_penalty=0,
        context_store=SqliteContextStore(store),
    )

    def work(tasks: range) -> None:
        for task in tasks:
            arm, log = router.route(stream.table.texts[task])
            score = stream.rewards[task, stream.table.arms.index(arm)]
            router.process_feedback(log.request_id, float(score))

    return work


def agent_arms(stream: Stream) -> list[Arm]:
    """`create_agent` arms whose models answer at once."""
    return [
        replace(arm, name=f"agent_{number}", agent=stub_agent(name=f"agent_{number}"))
        for number, arm in enumerate(stream.table.router_arms()[:GRAPH_ARMS])
    ]


def graph(node: object, stream: Stream) -> Workload:
    """A graph of one node: an agent alone, or a router."""
    builder = StateGraph(MessagesState).add_node("answer", node).add_edge(START, "answer")
    invoke = _invoking(builder, stream)

    def work(tasks: range) -> None:
        invoke(tasks)
        if isinstance(node, Router):
            node.flush()

    return work


def supervisor(stream: Stream) -> tuple[Workload, Workload]:
    """A supervisor that hands each task to an agent, and its two model calls by themselves."""
    from langgraph_supervisor import create_supervisor

    model = StubChatModel(
        lambda messages: tool_call("transfer_to_agent_0") if len(messages) == 1 else "Done."
    )

    def model_calls(tasks: range) -> None:
        for task in tasks:
            question = HumanMessage(stream.table.texts[task])
            model.invoke([question, model.invoke([question])])

    builder = create_supervisor([arm.agent for arm in agent_arms(stream)], model=model)
    return _invoking(builder, stream), model_calls


def _invoking(builder: StateGraph, stream: Stream) -> Workload:
    compiled = builder.compile()

    def work(tasks: range) -> None:
        for task in tasks:
            compiled.invoke({"messages": [HumanMessage(stream.table.texts[task])]})

    return work
