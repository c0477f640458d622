"""Ways to make one answer of the answers of a subset's members."""

import inspect
from collections.abc import Callable, Mapping
from contextvars import Context
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple, Protocol, TypeAlias

from langchain_core.runnables import RunnableConfig

from langgraph_bandit.errors import InvalidSettings
from langgraph_bandit.graph.agents import node_function
from langgraph_bandit.graph.modes import Mode
from langgraph_bandit.graph.state import as_list, messages_of
from langgraph_bandit.judges import Judge, as_judges
from langgraph_bandit.runtime import LiveRouter

Update: TypeAlias = Mapping[str, Any]
Answers: TypeAlias = Mapping[str, Update]
"""The state update of each member that answered, by name, in the order drawn."""


class Panel(NamedTuple):
    router: LiveRouter
    decision_id: str
    inputs: Mapping[str, Any]
    answers: Answers
    mode: Mode
    config: RunnableConfig
    context: Context


class Combiner(Protocol):
    async def merge(self, panel: Panel) -> Any: ...


def keep_all(answers: Answers) -> Update:
    """Keep every answer. Messages and other lists are joined; other values go in a dict by arm."""
    by_key: dict[str, dict[str, Any]] = {}
    for arm, update in answers.items():
        for key, value in update.items():
            by_key.setdefault(key, {})[arm] = as_list(value) if key == "messages" else value
    return {
        key: [item for value in values.values() for item in value]
        if all(isinstance(value, list) for value in values.values())
        else values
        for key, values in by_key.items()
    }


def _ballot(update: Update) -> Any:
    messages = messages_of(update)
    return " ".join(messages[-1].text.casefold().split()).rstrip(".") if messages else update


def majority_vote(answers: Answers, key: Callable[[Update], Any] = _ballot) -> Update:
    """The answer that most members gave; in a tie, the one that was drawn first.

    Answers agree if their last messages do, ignoring case, spacing and a full stop, or, without
    messages, if their updates are equal. Compare something else with
    `functools.partial(majority_vote, key=...)`.
    """
    ballots = {arm: key(update) for arm, update in answers.items()}
    cast = list(ballots.values())
    return answers[max(ballots, key=lambda arm: cast.count(ballots[arm]))]


@dataclass(frozen=True)
class BestBy:
    judge: Judge

    async def merge(self, panel: Panel) -> Update:
        judge, answers = self.judge, panel.answers
        pending = await panel.mode.block(
            panel.router,
            lambda: {
                arm: judge.submit(panel.inputs, update, arm, panel.decision_id)
                for arm, update in answers.items()
            },
        )
        scores = {}
        for arm, future in pending.items():
            if score := (await panel.mode.result(future)).score:
                scores[arm] = fmean(score)
                panel.router.reward_soon(
                    panel.decision_id, score, source=judge.source, name=judge.name, arm=arm
                )
        return answers[max(answers, key=lambda arm: scores.get(arm, -1))]


CombineSetting: TypeAlias = Callable[..., Any] | BestBy


def best_by(judge: Judge | Callable[..., Any]) -> BestBy:
    """Score all answers at once and keep the best. Each score is also that member's reward.

    The user waits for this judge. An answer that it fails to score is kept only if none has a
    score.
    """
    return BestBy(*as_judges([judge]))


class _Function:
    def __init__(self, fn: Callable[..., Any]) -> None:
        self._fn = fn
        self._wants_inputs = "inputs" in inspect.signature(fn).parameters
        self._runnable = node_function(fn, "combine")

    async def merge(self, panel: Panel) -> Any:
        runnable = self._runnable
        if self._wants_inputs:
            runnable = node_function(partial(self._fn, inputs=panel.inputs), "combine")
        return await panel.mode.invoke(runnable, panel.answers, panel.config, panel.context)


def as_combiner(setting: CombineSetting) -> Combiner:
    if isinstance(setting, BestBy):
        return setting
    if callable(setting) and setting is not best_by:
        return _Function(setting)
    raise InvalidSettings(
        "combine= takes best_by(judge), majority_vote, keep_all or a function of the answers, "
        f"not {setting!r:.60}."
    )
