"""Runs trial arms beside the one that is served. Nothing of them reaches the user's run."""

import asyncio
from concurrent.futures import Future, wait
from contextvars import Context, copy_context
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig

from langgraph_bandit.events import WHOLE
from langgraph_bandit.graph.agents import Job, update_of
from langgraph_bandit.graph.attempt import attempt
from langgraph_bandit.graph.modes import Async, Mode, run_now
from langgraph_bandit.graph.position import Position
from langgraph_bandit.graph.stamps import trace_metadata
from langgraph_bandit.graph.standalone import one_node_graph
from langgraph_bandit.graph.state import fields_of, own_copy
from langgraph_bandit.graph.wiring import Wiring
from langgraph_bandit.judges.background import in_thread
from langgraph_bandit.records import Decision
from langgraph_bandit.runtime import Run

MAX_RUNNING = 256
_THREAD_KEYS = ("__", "checkpoint_", "thread_id")


class Trials:
    """An async graph's trials run on its loop, to which the arms' clients may be bound."""

    def __init__(self) -> None:
        self._threads: set[Future[None]] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    def start(
        self, wiring: Wiring, trial: Decision, mode: Mode, position: Position, state: Any
    ) -> None:
        crowded = len(self._threads) + len(self._tasks) >= MAX_RUNNING
        work = (
            _skip(wiring, trial, mode)
            if crowded
            else _run(wiring, trial, mode, position, own_copy(state))
        )
        if isinstance(mode, Async):
            task = asyncio.create_task(work, context=Context())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        else:
            future = in_thread(run_now, work)
            self._threads.add(future)
            future.add_done_callback(self._threads.discard)

    def join_threads(self, timeout: float | None) -> None:
        if self._threads:
            wait(self._threads.copy(), timeout)

    async def join_tasks(self, timeout: float | None) -> None:
        loop = asyncio.get_running_loop()
        if tasks := [task for task in self._tasks.copy() if task.get_loop() is loop]:
            await asyncio.wait(tasks, timeout=timeout)


async def _skip(wiring: Wiring, trial: Decision, mode: Mode) -> None:
    await mode.block(
        wiring.router, partial(wiring.router.record, trial.id, [Run(trial.arm, "cancelled")])
    )


async def _run(wiring: Wiring, trial: Decision, mode: Mode, position: Position, state: Any) -> None:
    router, fields = wiring.router, fields_of(state)
    job = Job(state, fields, partial(wiring.text, state), on_the_side=True)

    async def node(mode: Mode, _: Any, config: RunnableConfig) -> None:
        outcome = await attempt(mode, wiring.agents[trial.arm], job, config, copy_context())
        outputs = {WHOLE: update_of(outcome.answer)} if outcome.status == "answered" else None

        def record() -> None:
            run = outcome.priced(wiring.prices, wiring.cost)
            if run.status == "paused":  # nobody will ever answer it
                run = run._replace(status="cancelled")
            router.record(trial.id, [run], inputs=fields, outputs=outputs)

        await mode.block(router, record)

    given = position.config["configurable"]
    config: RunnableConfig = {
        "configurable": {key: given[key] for key in given if not key.startswith(_THREAD_KEYS)},
        "metadata": trace_metadata(router.options.name, trial.id, trial.arm, trial.propensity),
    }
    graph = one_node_graph("trial", node).copy({"store": position.runtime.store})
    await mode.invoke(graph.bind(context=position.runtime.context), {}, config, Context())
