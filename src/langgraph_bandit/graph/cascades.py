"""Answer cheaply first, and learn from the task and that answer when to defer."""

import itertools
import math
from collections.abc import Callable, Collection, Mapping
from functools import partial
from statistics import fmean
from typing import Any, NoReturn, Unpack

from langchain_core.runnables import RunnableConfig
from langgraph.types import interrupt

from langgraph_bandit.errors import InvalidSettings
from langgraph_bandit.events import KEEP, WHOLE, derived_id
from langgraph_bandit.graph.agents import Commands, update_of
from langgraph_bandit.graph.base import Settings
from langgraph_bandit.graph.modes import Mode
from langgraph_bandit.graph.orders import Order
from langgraph_bandit.graph.position import Position
from langgraph_bandit.graph.router import Router
from langgraph_bandit.graph.state import fields_of, messages_of, task_text
from langgraph_bandit.graph.visit import Visit
from langgraph_bandit.graph.wiring import Features, check_droppable, check_function
from langgraph_bandit.records import Decision
from langgraph_bandit.runtime import Run
from langgraph_bandit.settings import Arm
from langgraph_bandit.twins import async_twin

AnswerFeatures = Callable[[Any, Mapping[str, Any]], Features | None]

MAX_NUMBERS = 8
QUOTED_CHARACTERS = 200
_COMMANDS = "__bandit_draft"
_REFUSED = ("draws", "combine", "trial_rate", "rollout", "sticky")


def cascade(
    cheap: Any,
    strong: Any,
    *,
    name: str = "cascade",
    answer_features: AnswerFeatures | None = None,
    **settings: Unpack[Settings],
) -> Router:
    """A node that runs `cheap`, then decides between keeping its answer and running `strong`.

    Give it a `payoff=` or a `Budget`. Without one, deferring is free.

    Args:
        cheap: An `Arm` or an agent. Its answer may be dropped, so it must have no side effects.
        strong: An `Arm`, an agent or `ask_person`. It gets the same state, and finds the cheap
            arm's update in `config["configurable"]["draft"]`.
        name: Identifies the cascade in the log.
        answer_features: From the state and the cheap arm's update, what hints at whether that is
            right. Default: its length, its log probabilities and the numbers and flags in it.
        settings: As for `Router`.
    """
    if refused := [key for key in _REFUSED if settings.get(key) is not None]:
        raise InvalidSettings(f"A cascade has no setting {refused[0]}=.")
    check_function("answer_features", answer_features)
    cheap, strong = _as_arm("cheap", cheap), _as_arm("strong", strong)
    keep = Arm(KEEP, _keep, version=cheap.version, cost=0.0, side_effects=False)
    settings["sticky"] = False
    router = _Cascade(name, [cheap, keep, strong], **settings)
    router.answer_features = answer_features or _evident_features
    return router


def ask_person(state: Any, config: RunnableConfig) -> Any:
    """An arm that interrupts with the `task` and the cheap arm's `draft`, if there is one.

    Resume with the answer: text or a state update.
    """
    draft = config.get("configurable", {}).get("draft")
    return interrupt({"task": task_text(state), "draft": draft})


class _Cascade(Router):
    """Its arms are the cheap one, `KEEP` and the strong one.

    The cheap run is a decision of its own, so caps, limits and failover hold for it too. The
    second decision is the one that learns. In it, keeping is free, as the cheap run is paid for.
    """

    answer_features: AnswerFeatures

    def __init__(self, name: str, arms: list[Arm], **settings: Unpack[Settings]) -> None:
        super().__init__(name, arms, **settings)
        self._wiring.check_runnable()
        check_droppable([self._wiring.agents[arms[0].name]], "a cascade")

    def choose(self, *_: Any, **__: Any) -> NoReturn:
        raise InvalidSettings(
            "A cascade decides from the cheap arm's answer, so it has to run: use it as a node or "
            "call `invoke`. To choose before any answer, use a Router."
        )

    achoose = async_twin(choose)

    def _visit(self, mode: Mode, position: Position, state: Any) -> Visit:
        visit = _CascadeVisit(self._wiring, self._turns, self._trials, mode, position, state)
        visit.cheap, _, visit.strong = self.options.names
        visit.answer_features = self.answer_features
        return visit


class _CascadeVisit(Visit):
    cheap: str
    strong: str
    answer_features: AnswerFeatures
    _draft: Commands | None = None

    def first_eligible(self) -> Collection[str]:
        return self._allowed(self.cheap, self.strong)[:1]

    def failover_eligible(self, order: Order) -> Collection[str]:
        return [KEEP] if order["draft"] else self._allowed(self.strong)

    def may_be_dropped(self, order: Order) -> bool:
        return order["arm"] == self.cheap

    def describe(self, draft: Commands) -> tuple[str | None, Features | None]:
        text, features = super().describe(draft)
        if not draft:
            return text, features
        update = update_of(draft)
        quoted = "".join(message.text for message in messages_of(update)[-1:])[:QUOTED_CHARACTERS]
        signs = self.answer_features(self.state, update)
        return f"{quoted}\n{text or ''}", _named("task", features) | _named("answer", signs)

    def log(self, order: Order, run: Run, update: Mapping[str, Any] | None) -> None:
        if order["arm"] == KEEP:
            run = run._replace(cost=0.0, seconds=0.0)
        # A kept answer is judged once, as kept, and that reward credits the cheap run too.
        super().log(order, run, None if order["arm"] == self.cheap else update)

    def config_for(
        self, order: Order, decision: Decision, configurable: Mapping[str, Any]
    ) -> RunnableConfig:
        if draft := self._draft or order["draft"]:
            configurable = {**configurable, "draft": update_of(draft), _COMMANDS: draft}
        return super().config_for(order, decision, configurable)

    async def answered(self, order: Order, commands: Commands) -> list[Order]:
        if order["arm"] != self.cheap:
            return await super().answered(order, commands)
        self._draft = commands
        decision = await self.block(partial(self._keep_or_defer, order["decision_id"], commands))
        return await self.orders_for(decision, tried=[], draft=commands)

    def _keep_or_defer(self, first_id: str, draft: Commands) -> Decision:
        decision = self.decide(
            derived_id(first_id, "escalation"),
            draft,
            eligible=[KEEP, *self._allowed(self.strong)],
            kind="escalation",
            parent_id=first_id,
        )
        if decision.arm != KEEP and self.router.judges:
            self.router.record(first_id, [], inputs=self.fields, outputs={WHOLE: update_of(draft)})
        return decision

    def _allowed(self, *names: str) -> list[str]:
        eligible = self.wiring.eligible(self.state)
        return [name for name in names if eligible is None or name in eligible]


def _as_arm(name: str, given: Any) -> Arm:
    return given if isinstance(given, Arm) else Arm(name, given)


def _keep(state: Any, config: RunnableConfig) -> Commands:
    draft: Commands = config["configurable"][_COMMANDS]
    return draft


def _named(prefix: str, features: Features | None) -> dict[str, Any]:
    if features is None:
        return {}
    pairs = features.items() if isinstance(features, Mapping) else enumerate(features)
    return {f"{prefix} {name}": value for name, value in pairs}


def _evident_features(state: Any, update: Mapping[str, Any]) -> dict[str, Any]:
    fields = {**fields_of(update.get("structured_response")), **update}
    numbers = (
        (key, value)
        for key, value in fields.items()
        if isinstance(value, float | int) and math.isfinite(value)
    )
    features: dict[str, Any] = dict(itertools.islice(numbers, MAX_NUMBERS))
    for answer in messages_of(update)[-1:]:
        features["length"] = len(answer.text) / 1000
        if tokens := (answer.response_metadata.get("logprobs") or {}).get("content"):
            features["logprob"] = fmean(token["logprob"] for token in tokens)
    return features
