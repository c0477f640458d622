"""One pass of a graph through the router: decide, run, log, fail over, merge."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.errors import ParentCommand
from langgraph.types import Command

from langgraph_bandit.errors import NoEligibleArm
from langgraph_bandit.events import WHOLE
from langgraph_bandit.graph.agents import Commands, Job, as_commands, update_of
from langgraph_bandit.graph.attempt import Outcome, attempt
from langgraph_bandit.graph.changes import Changes
from langgraph_bandit.graph.modes import Mode, with_ambient
from langgraph_bandit.graph.orders import Answer, Order, orders_of
from langgraph_bandit.graph.panels import Panel
from langgraph_bandit.graph.position import Position, Turns
from langgraph_bandit.graph.stamps import (
    ARM_KEY,
    DECISION_EVENT,
    DECISION_KEY,
    decision_event,
    stamped,
    trace_metadata,
)
from langgraph_bandit.graph.state import fields_of
from langgraph_bandit.graph.trials import Trials
from langgraph_bandit.graph.wiring import Features, Wiring
from langgraph_bandit.records import Decision
from langgraph_bandit.runtime import Run

logger = logging.getLogger("langgraph_bandit")

T = TypeVar("T")

OUTER_DECISION = "__bandit_outer_decision"
"""A `configurable` key. Its underscores keep it out of checkpoints and traces."""


class Visit:
    def __init__(
        self,
        wiring: Wiring,
        turns: Turns,
        trials: Trials,
        mode: Mode,
        position: Position,
        state: Any,
    ) -> None:
        self.wiring, self.mode, self.position, self.state = wiring, mode, position, state
        self.router = wiring.router
        self.fields = fields_of(state)
        self.answers: dict[str, Answer] = {}
        self._trials = trials
        self._context = with_ambient(position.config, copy_context())
        self._id = position.decision_id(self.router.options.name)
        self._is_new_turn = turns.is_new(position, state)
        self._decisions: dict[str, Decision] = {}
        self._issued: list[Order] = []
        self._waiting: set[tuple[str, str]] = set()
        self._failures: defaultdict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))
        self._last_error: BaseException | None = None

    async def begin(self) -> list[Order]:
        # Alone or in another router's arm, the update goes to a caller and not to the state.
        channels, outer = self.position.channels, self.position.config["configurable"]
        if channels and "__root__" not in channels and OUTER_DECISION not in outer:
            self.wiring.check_room_for_answers({*channels, *self.fields})

        def decide() -> tuple[Decision, list[Decision]]:
            decision = self.decide(
                self._id,
                draft=[],
                eligible=self.first_eligible(),
                baseline=self.router.baseline_for(self.state),
                follow_up=self._is_new_turn,
            )
            has_trials = self.router.options.trial_rate and not self.position.is_retry
            return decision, self.router.trials(decision.id) if has_trials else []

        decision, trials = await self.block(decide)
        for trial in trials:
            self._trials.start(self.wiring, trial, self.mode, self.position, self.state)
        return await self.orders_for(decision, tried=[], draft=[])

    async def run(self, order: Order, configurable: Mapping[str, Any]) -> list[Order]:
        """Carry out one order. Its answer goes to `answers`; what must run next is returned."""
        decision = await self._decision_of(order)
        agent = self.wiring.agents[order["arm"]]
        before = self.fields
        if self._is_resumed(order) and "received" in order:
            before = Changes.recall(order["received"], before)
        text = partial(self.wiring.text, self.state)
        job = Job(self.state, before, text, self.may_be_dropped(order), self.position.channels)
        config = self.config_for(order, decision, configurable)
        self._waiting.discard((decision.id, order["arm"]))
        outcome = await attempt(self.mode, agent, job, config, self._context)
        stamp = {DECISION_KEY: decision.id, ARM_KEY: order["arm"]}
        answer = self._stamped(outcome.answer, stamp)
        await self.block(partial(self._record, order, outcome))
        if outcome.error is None:
            return await self.answered(order, answer)
        if outcome.status != "failed":
            raise outcome.error
        return await self._failed(order, outcome, outcome.error)

    async def finish(self) -> Any:
        """What the node returns to its graph."""
        answers = sorted(self.answers.values(), key=lambda answer: answer["rank"])
        if not answers:
            raise self._last_error or NoEligibleArm(
                f"The arms that {self.router.options.name!r} chose for this paused task have "
                "failed or been removed. Send the task again."
            )
        *others, last = await self._merged(answers)
        update = {**(last.update or {}), self.wiring.id_key: answers[0]["decision_id"]}
        last = replace(last, update=update)
        if last.graph not in (None, Command.PARENT):
            raise ParentCommand(last)
        if others:
            return [*others, last]
        return last if last.goto or last.graph else update

    async def release(self) -> None:
        """Give back what was reserved for arms that never started."""
        for decision_id, arm in self._waiting:
            await self.block(partial(self.router.record, decision_id, [Run(arm, "cancelled")]))

    # A cascade overrides some of the methods from here to `answered`.

    def first_eligible(self) -> Collection[str] | None:
        return self.wiring.eligible(self.state)

    def failover_eligible(self, order: Order) -> Collection[str] | None:
        return self.wiring.eligible(self.state)

    def may_be_dropped(self, order: Order) -> bool:
        return self.wiring.combine is not None

    def log(self, order: Order, run: Run, update: Mapping[str, Any] | None) -> None:
        """Log a run, and queue the judges for its update."""
        scored = order["arm"] if self.wiring.combine else WHOLE
        outputs = None if update is None else {scored: update}
        self.router.record(order["decision_id"], [run], inputs=self.fields, outputs=outputs)

    def describe(self, draft: Commands) -> tuple[str | None, Features | None]:
        return self.wiring.text(self.state), self.wiring.features(self.state)

    def decide(self, decision_id: str, draft: Commands, **options: Any) -> Decision:
        text, features = self.describe(draft)
        return self.router.decide(
            text,
            id=decision_id,
            features=features,
            thread_id=self.position.thread_id,
            within=self.position.config["configurable"].get(OUTER_DECISION),
            **options,
        )

    def config_for(
        self, order: Order, decision: Decision, configurable: Mapping[str, Any]
    ) -> RunnableConfig:
        """The router node's own config, so that the arm streams and is traced as that node."""
        config, arm = self.position.config, order["arm"]
        around = config.get("metadata", {})
        name, probability = self.router.options.name, decision.probabilities.get(arm, 0.0)
        metadata = {**around, **trace_metadata(name, decision.id, arm, probability, around)}
        # A member's answer may be dropped, so a router inside it does not share the set's reward.
        outer = None if self.wiring.combine else (self.router, decision.id)
        return {
            **config,
            "metadata": metadata,
            "configurable": {**configurable, OUTER_DECISION: outer},
        }

    async def answered(self, order: Order, commands: Commands) -> list[Order]:
        arm = order["arm"]
        self.answers[arm] = Answer(
            decision_id=order["decision_id"],
            arm=arm,
            rank=order["arms"].index(arm),
            commands=commands,
        )
        return []

    async def orders_for(
        self, decision: Decision, tried: list[str], draft: Commands
    ) -> list[Order]:
        self._waiting.update((decision.id, arm) for arm in decision.arms)
        await self._announce(decision)
        orders = orders_of(decision, tried, draft)
        self._issued += orders
        return orders

    async def block(self, fn: Callable[[], T]) -> T:
        return await self.mode.block(self.router, fn)

    def _is_resumed(self, order: Order) -> bool:
        """Whether the order came from a checkpoint, so that the arm may have worked on it."""
        return all(order is not issued for issued in self._issued)

    async def _decision_of(self, order: Order) -> Decision:
        decision_id = order["decision_id"]
        if decision_id not in self._decisions:
            # This finds the decision. If the store has lost it, it is logged with the same arm.
            origin: dict[str, Any] = {}
            if order["kind"] in ("failover", "escalation"):
                origin = {"kind": order["kind"], "parent_id": order["parent_id"]}
            arms = [arm for arm in order["arms"] if arm in self.wiring.agents]
            await self._announce(
                await self.block(
                    partial(self.decide, decision_id, order["draft"], eligible=arms, **origin)
                )
            )
        return self._decisions[decision_id]

    async def _announce(self, decision: Decision) -> None:
        if self._decisions.setdefault(decision.id, decision) is decision:
            event = decision_event(self.router.options.name, decision)
            self._context.copy().run(self.position.runtime.stream_writer, event)
            if getattr(self.position.config.get("callbacks"), "handlers", None):
                await self.mode.dispatch(DECISION_EVENT, event, self.position.config)

    def _record(self, order: Order, outcome: Outcome) -> None:
        run = outcome.priced(self.wiring.prices, self.wiring.cost)
        self.log(order, run, update_of(outcome.answer) if outcome.error is None else None)

    async def _failed(self, order: Order, outcome: Outcome, error: BaseException) -> list[Order]:
        decision_id, name = order["decision_id"], self.router.options.name
        self._last_error = error
        if next(self._failures[decision_id]) < len(order["arms"]):
            logger.warning("Member %r of %r failed: %s.", order["arm"], name, type(error).__name__)
            return []
        seen_from_start = not (self._is_resumed(order) or self.position.is_retry)
        if not (self.may_be_dropped(order) or outcome.is_harmless(seen_from_start)):
            raise error
        tried = [*order["tried"], *order["arms"]]
        successor = await self.block(
            lambda: self.wiring.successor(
                decision_id, order["arm"], tried, self.failover_eligible(order), error
            )
        )
        if successor is None:
            raise error
        return await self.orders_for(successor, tried, order["draft"])

    async def _merged(self, answers: list[Answer]) -> Commands:
        if self.wiring.combine is None:
            return answers[0]["commands"]
        decision_id, config = answers[0]["decision_id"], self.position.config
        updates = {answer["arm"]: update_of(answer["commands"]) for answer in answers}
        merged = await self.wiring.combine.merge(
            Panel(self.router, decision_id, self.fields, updates, self.mode, config, self._context)
        )
        for answer in answers:
            if merged is updates[answer["arm"]]:
                return answer["commands"]  # with its handoff, if it made one
        return self._stamped(as_commands(merged, "combine="), {DECISION_KEY: decision_id})

    def _stamped(self, commands: Commands, stamp: Mapping[str, str]) -> Commands:
        return [
            replace(command, update=stamped(command.update or {}, self.fields, stamp))
            for command in commands
        ]
