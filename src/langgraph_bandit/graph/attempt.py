"""One stretch of one arm's work: from its start, or a resume, to its answer, error or pause."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextvars import Context
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp, ParentCommand, is_invalid_resume
from langgraph.types import Command

from langgraph_bandit.errors import InvalidInput
from langgraph_bandit.events import Status
from langgraph_bandit.graph.agents import Agent, Commands, Effects, Job, as_commands, update_of
from langgraph_bandit.graph.modes import Mode, Overdue
from langgraph_bandit.graph.watcher import Watcher
from langgraph_bandit.runtime import Run
from langgraph_bandit.settings import check_number
from langgraph_bandit.usage import ModelCall, Prices

__all__ = ["ArmRun", "CostFunction", "Job", "Outcome", "attempt"]

logger = logging.getLogger("langgraph_bandit")


class ArmRun(NamedTuple):
    """What a router's `cost=` function gets. An interrupt splits a run, and each part is priced.

    Attributes:
        arm: The arm's name.
        status: `"answered"`, `"failed"`, `"paused"` or `"cancelled"`.
        seconds: How long this part took.
        calls: Its model calls.
        model_cost: Their price in USD, or `None` if there were none or one has no known price.
        update: The arm's state update; empty unless it answered.
    """

    arm: str
    status: Status
    seconds: float
    calls: Sequence[ModelCall]
    model_cost: float | None
    update: Mapping[str, Any]


CostFunction = Callable[[ArmRun], float | None]


@dataclass(frozen=True)
class Outcome:
    agent: Agent
    status: Status
    seconds: float
    watcher: Watcher
    answer: Commands
    error: BaseException | None

    def is_harmless(self, seen_from_start: bool) -> bool:
        """Whether another arm may take over: nothing was streamed and nothing had an effect."""
        if self.agent.effects is Effects.THROUGH_TOOLS:
            untouched = seen_from_start and not self.watcher.started_tool
        else:
            untouched = self.agent.effects is Effects.NONE
        return untouched and not self.watcher.streamed

    def priced(self, prices: Prices, cost: CostFunction | None) -> Run:
        name, usage = self.agent.arm.name, self.watcher.total(prices)
        usd = usage.cost
        if cost:
            calls, update = tuple(self.watcher.calls), update_of(self.answer)
            try:
                own = cost(ArmRun(name, self.status, self.seconds, calls, usd, update))
                usd = usd if own is None else check_number("A cost", own, error=InvalidInput)
            except Exception:
                logger.exception("The cost function failed for arm %r; its cost is unknown.", name)
                usd = None
        return Run(
            arm=name,
            status=self.status,
            cost=usd,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            seconds=self.seconds,
            model=usage.model,
            error=type(self.error).__name__ if self.status == "failed" else None,
        )


async def attempt(
    mode: Mode, agent: Agent, job: Job, config: RunnableConfig, context: Context
) -> Outcome:
    """Run the arm. Whatever stops it is returned, for the caller to log and then to raise."""
    arm = agent.arm
    watcher = Watcher(may_be_abandoned=arm.timeout is not None)
    callbacks = watcher.attached_to(config.get("callbacks"), muted=job.on_the_side)
    config = {**config, "callbacks": callbacks, "run_name": arm.name}
    status: Status = "answered"
    answer: Commands = []
    error: BaseException | None = None
    start = time.perf_counter()
    try:
        result = await mode.invoke(agent.runnable, agent.input(job), config, context, arm.timeout)
        answer = agent.answer(job, result)
    except ParentCommand as handoff:
        answer = as_commands(_from_router(handoff.args[0], config), f"Arm {arm.name!r}")
    except Overdue:
        watcher.abandoned = True
        status = "failed"
        error = TimeoutError(f"Arm {arm.name!r} gave no answer within {arm.timeout:g} seconds.")
    except Exception as raised:
        paused = isinstance(raised, GraphBubbleUp) or is_invalid_resume(raised)
        status, error = "paused" if paused else "failed", raised
    except (asyncio.CancelledError, KeyboardInterrupt) as raised:
        status, error = "cancelled", raised
    return Outcome(agent, status, time.perf_counter() - start, watcher, answer, error)


def _from_router(command: Command[Any], config: RunnableConfig) -> Command[Any]:
    """A handoff to the arm's parent is one to the graph that the router is a node of."""
    parents = (Command.PARENT, config.get("configurable", {}).get("checkpoint_ns"))
    return replace(command, graph=None) if command.graph in parents else command
