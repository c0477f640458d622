"""The settings that only the node has, checked against the router's arms."""

import inspect
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from langgraph_bandit.errors import BanditError, InvalidSettings
from langgraph_bandit.graph.agents import Agent, Effects
from langgraph_bandit.graph.attempt import CostFunction
from langgraph_bandit.graph.panels import Combiner, CombineSetting, as_combiner
from langgraph_bandit.graph.stamps import DECISION_KEY
from langgraph_bandit.graph.state import task_text
from langgraph_bandit.records import Decision
from langgraph_bandit.runtime import LiveRouter
from langgraph_bandit.settings import check_name
from langgraph_bandit.usage import Prices, check_prices

logger = logging.getLogger("langgraph_bandit")

Features = Mapping[str, Any] | Sequence[float]


class NodeSettings(TypedDict, total=False):
    """How the router reads and writes a graph's state.

    Attributes:
        text: The task's text, from the state. Default: the user's last message, or else a key
            such as `task` or `question`, or else all the state's strings.
        features: Extra features, from the state: named numbers and labels, or a list of numbers.
        eligible: The names of the arms that may take the task, from the state. `None` means all.
        id_key: The state key that gets the decision's id. Default: `"decision_id"`.
        combine: With `draws` above 1, how the members' answers become one.
        prices: USD per million tokens by model name, in place of the list prices.
        cost: A run's cost in USD, from an `ArmRun`. `None` keeps the measured cost.
    """

    text: Callable[[Any], str | None] | None
    features: Callable[[Any], Features | None] | None
    eligible: Callable[[Any], Collection[str] | None] | None
    id_key: str
    combine: CombineSetting | None
    prices: Prices | None
    cost: CostFunction | None


@dataclass(frozen=True)
class Wiring:
    router: LiveRouter
    agents: Mapping[str, Agent]
    text: Callable[[Any], str | None]
    features: Callable[[Any], Features | None]
    eligible: Callable[[Any], Collection[str] | None]
    id_key: str
    combine: Combiner | None
    prices: Prices
    cost: CostFunction | None

    @classmethod
    def of(cls, router: LiveRouter, given: NodeSettings) -> "Wiring":
        for name in ("text", "features", "eligible", "cost"):
            check_function(name, given.get(name))
        options = router.options
        id_key = check_name("id_key", given.get("id_key", DECISION_KEY))
        agents = {arm.name: Agent(arm) for arm in options.arms if arm.agent is not None}
        _warn_of_other_stores(router)
        combine = given.get("combine")
        if options.draws == 1 and combine is not None:
            raise InvalidSettings("combine= merges the answers of a subset. Set draws= above 1.")
        if options.draws > 1 and agents:
            check_droppable(agents.values(), "a subset")
            if combine is None:
                raise InvalidSettings(
                    "With draws above 1, set combine= to best_by(judge), majority_vote, keep_all "
                    "or a function of the answers."
                )
        return cls(
            router=router,
            agents=agents,
            text=given.get("text") or (lambda state: task_text(state, ignore=id_key)),
            features=given.get("features") or _nothing,
            eligible=given.get("eligible") or _nothing,
            id_key=id_key,
            combine=None if combine is None else as_combiner(combine),
            prices=check_prices(given.get("prices") or {}),
            cost=given.get("cost"),
        )

    def check_runnable(self) -> None:
        options = self.router.options
        if len(self.agents) < len(options.arms):
            missing = [name for name in options.names if name not in self.agents]
            raise InvalidSettings(
                f"Router {options.name!r} cannot run as a node: {missing} have no agent. "
                "Give each Arm one, or call `choose` and run the arm yourself."
            )

    def successor(
        self,
        decision_id: str,
        failed: str,
        tried: Sequence[str],
        eligible: Collection[str] | None,
        error: BaseException,
    ) -> Decision | None:
        """The decision that takes over after the arm `failed` raised, if any arm can."""
        try:
            successor = self.router.fail_over(decision_id, tried, eligible)
        except BanditError as refusal:
            error.add_note(f"No other arm could take over: {refusal}")
            return None
        if successor:
            logger.warning(
                "Arm %r of %r failed with %s; %r takes over.",
                *(failed, self.router.options.name, type(error).__name__, successor.arm),
            )
        return successor

    def check_room_for_answers(self, keys: Collection[str]) -> None:
        """LangGraph silently drops an update to a key that the state does not have."""
        if "messages" in keys or self.combine:
            return
        if homeless := [name for name, agent in self.agents.items() if agent.needs_messages]:
            raise InvalidSettings(
                f"{homeless} answer with a message, but the graph's state has no `messages`. Say "
                'where it goes: Arm(..., output=lambda state, message: {"answer": message.text}).'
            )


def check_function(name: str, value: object) -> None:
    if value is not None and (not callable(value) or inspect.iscoroutinefunction(value)):
        raise InvalidSettings(f"{name}= takes a plain (not async) function, not {value!r:.60}.")


def check_droppable(agents: Collection[Agent], where: str) -> None:
    if risky := [agent.arm.name for agent in agents if agent.effects is not Effects.NONE]:
        raise InvalidSettings(
            f"In {where} an answer may be dropped, but {risky} may have side effects. If a run "
            "changes nothing outside the graph, say so with Arm(..., side_effects=False)."
        )


def _warn_of_other_stores(outer: LiveRouter) -> None:
    for arm in outer.options.arms:
        inner = arm.agent
        if isinstance(inner, LiveRouter):
            ours, theirs = (str(each.settings.get("store")) for each in (outer, inner))
            if ours != theirs or ours == ":memory:":
                logger.warning(
                    "A reward credits both %r and %r inside it only if they use the same store.",
                    *(outer.options.name, inner.options.name),
                )


def _nothing(state: Any) -> None:
    return None
