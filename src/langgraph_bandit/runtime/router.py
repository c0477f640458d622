"""A router without the graph: its settings, and the calls that users and the node make."""

import logging
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    ParamSpec,
    Self,
    TypeAlias,
    TypeVar,
    Unpack,
)

from langgraph_bandit.engine import Task
from langgraph_bandit.errors import InvalidInput
from langgraph_bandit.events import WHOLE, Routed, Setup, new_id
from langgraph_bandit.features import Featurizer
from langgraph_bandit.features.extras import Extras
from langgraph_bandit.judges import as_judges
from langgraph_bandit.records import ArmExplanation, Decision, Kind, RouterStatus, Source
from langgraph_bandit.rewards import RewardValue, check_id, check_reward
from langgraph_bandit.runtime.lifetime import Lifetime
from langgraph_bandit.runtime.patience import Patience
from langgraph_bandit.runtime.runs import Run, as_update, reported_runs
from langgraph_bandit.runtime.settings import RouterSettings, check_settings, engine_options
from langgraph_bandit.settings import Arm, storable
from langgraph_bandit.twins import async_twin

if TYPE_CHECKING:
    from langgraph_bandit.runtime.session import Session
    from langgraph_bandit.store.database import Store

logger = logging.getLogger("langgraph_bandit")

P = ParamSpec("P")
T = TypeVar("T")
Nesting: TypeAlias = tuple["LiveRouter", str]
"""An outer router, and its decision whose arm is running."""


class LiveRouter:
    """Decides, logs and learns. Building one does no I/O; the first call opens it."""

    _known_settings: ClassVar[Collection[str]] = RouterSettings.__optional_keys__

    def __init__(
        self, name: str, arms: Sequence[Arm] | Mapping[str, Any], **settings: Unpack[RouterSettings]
    ) -> None:
        check_settings(settings, self._known_settings)
        self.judges = as_judges(settings.get("judge"))
        self.options = engine_options(name, arms, settings, self.judges)
        self.settings = settings
        self._featurizer = Featurizer(settings.get("encoder"))
        self._patience = Patience(self.options.constraints)
        self._lifetime = Lifetime(self)
        self._memory_store: Store | None = None

    def choose(
        self,
        text: str | None = None,
        *,
        eligible: Collection[str] | None = None,
        thread_id: object = None,
        features: Extras | None = None,
    ) -> Decision:
        """Decide which arm should get a task, without running anything.

        In a graph's node, a resume or a retry of the node gets the same decision again.

        Args:
            text: The task.
            eligible: The names of the arms that may take it. Default: all.
            thread_id: The conversation, whose follow-ups stay with its arm.
            features: What else is known of the task, such as `{"tier": "gold"}`.
        """
        if isinstance(eligible, Iterator):
            eligible = list(eligible)
        decision_id, graph_thread = self._call_site(text, eligible)
        routed = self._route(
            text,
            decision_id,
            graph_thread if thread_id is None else thread_id,
            features,
            follow_up=thread_id is not None,
            eligible=eligible,
            baseline=self.baseline_for(text),
            standalone=True,
        )
        worker = self._open().worker
        if routed.judges:
            worker.texts.keep(routed.id, text)
        worker.make_durable()
        return routed.decision()

    def finish(
        self,
        id: str,
        *,
        outputs: Any = None,
        cost: float | Mapping[str, float] | None = None,
        error: object = None,
        inputs: Any = None,
        seconds: float | None = None,
        arm: str | None = None,
    ) -> None:
        """Report the run that followed `choose`. A repeated report counts once.

        Args:
            id: The decision's id.
            outputs: The answer, as text, a message or a state update. The judges score it.
            cost: USD spent. For a subset: in all, or by arm.
            error: What the arm raised. Only its type is logged.
            inputs: What the judges see as the task. Default: the text that `choose` got,
                if that was in this process.
            seconds: How long the run took. Default: the time since the decision.
            arm: The one member of a subset that this report is about.
        """
        check_id(id)
        session = self._open()
        routed = session.outcomes.require(id)
        elapsed = max(0.0, time.time() - routed.at) if seconds is None else seconds
        runs = reported_runs(routed, arm, cost, elapsed, error)
        answers = None
        if outputs is not None and runs[0].status == "answered":
            member = arm if len(routed.draws) > 1 else None
            answers = {member or WHOLE: as_update(outputs)}
            if inputs is None:
                inputs = session.worker.texts.as_inputs(id) or {"messages": []}
        session.outcomes.record(id, runs, inputs, answers, once=True)

    def reward(
        self,
        id: str,
        value: RewardValue,
        *,
        source: Source = "human",
        name: str | None = None,
        arm: str | None = None,
    ) -> None:
        """Say how well a decision turned out. It is in the store when this returns.

        The latest value for each source and name stands, and the best source counts.

        Args:
            id: The decision's id.
            value: A bool or a number from 0 to 1. `None` retracts an earlier value.
            source: Best first: `"human"`, `"tests"`, `"outcome"` or `"judge"`.
            name: Tells apart several raters of one source, whose values are averaged.
            arm: Scores one member of a subset. The value may then be a list of dimensions.

        Raises:
            InvalidInput: The value, source or arm is not valid.
            UnknownDecision: The log has no such decision, or not yet.
            StoreUnavailable: The reward could not be stored.
        """
        reward = check_reward(id, value, source, name, arm)
        self._open().outcomes.reward(reward)

    def warm_start(self, records: Iterable[tuple[str, str, float]]) -> int:
        """Learn from past `(text, arm, reward)` records. Estimates leave them out.

        Returns how many were new, so it is safe to call at every start.
        """
        from langgraph_bandit.runtime.warm_start import import_records

        records = list(records)
        worker = self._open().worker
        added = import_records(worker, self._featurizer, records)
        worker.learn()
        return added

    def explain(self, id: str) -> dict[str, ArmExplanation]:
        """Each arm's prediction, uncertainty, price and probability when a decision was made."""
        check_id(id)
        return self._open().outcomes.require(id).explanation()

    def status(self) -> RouterStatus:
        """How this worker is doing: its store, backlog, breakers and constraints."""
        return self._open().worker.status()

    def flush(self, timeout: float | None = None) -> None:
        """Wait until queued judging is done and all that is in the log is learned.

        Raises:
            TimeoutError: The judges still had work after `timeout` seconds.
            StoreUnavailable: The backlog could not be written. It is kept.
        """
        self._open().worker.flush(timeout)

    def close(self, timeout: float = 30) -> None:
        """Give the judges up to `timeout` seconds, then release threads and connections.

        Work that the judges have not done stays queued. A later call opens the router again.
        """
        self._lifetime.close(timeout)

    achoose = async_twin(choose, lambda self, call: self.off_loop(call))
    afinish = async_twin(finish, lambda self, call: self.off_loop(call))
    areward = async_twin(reward)
    awarm_start = async_twin(warm_start)
    aexplain = async_twin(explain)
    astatus = async_twin(status)
    aflush = async_twin(flush)
    aclose = async_twin(close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    # The rest serves the node and the middleware, and is not part of the public API.

    async def off_loop(self, call: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        bound = partial(call, *args, **kwargs)
        return await self._patience.acall(lambda: self._lifetime.off_loop(bound))

    def decide(
        self,
        text: str | None,
        *,
        id: str | None = None,
        eligible: Collection[str] | None = None,
        thread_id: object = None,
        features: Extras | None = None,
        baseline: str | None = None,
        follow_up: bool = False,
        within: Nesting | None = None,
        kind: Kind = "drawn",
        parent_id: str | None = None,
    ) -> Decision:
        """Like `choose`, but one decision for each `id`, and durable only with its `record`."""
        routed = self._route(
            text,
            id,
            thread_id,
            features,
            follow_up,
            eligible=eligible,
            baseline=baseline,
            kind=kind,
            parent_id=parent_id,
            within=within[1] if within else None,
        )
        if within:
            # A reward may come to either router before the runs end, and must find the whole path.
            for router in (within[0], self):
                router._open().worker.make_durable()
        return routed.decision()

    def fail_over(
        self, decision_id: str, tried: Collection[str], eligible: Collection[str] | None = None
    ) -> Decision | None:
        routed = self._open().routing.fail_over(decision_id, tried, eligible)
        return routed.decision() if routed else None

    def trials(self, decision_id: str) -> list[Decision]:
        if not self.options.trial_rate:
            return []
        return [trial.decision() for trial in self._open().routing.trials(decision_id)]

    def record(
        self,
        decision_id: str,
        runs: Sequence[Run],
        *,
        inputs: Any = None,
        outputs: Mapping[str, Any] | None = None,
    ) -> None:
        """Log runs, and queue the judges for `outputs`: by member, or under `WHOLE`."""
        self._open().outcomes.record(decision_id, runs, inputs, outputs)

    def reward_soon(
        self,
        decision_id: str,
        value: RewardValue,
        *,
        source: Source,
        name: str | None = None,
        arm: str | None = None,
    ) -> None:
        """Like `reward`, but written with the next commit, so it never waits for the store."""
        self._open().outcomes.reward_soon(check_reward(decision_id, value, source, name, arm))

    def opened_store(self) -> "Store":
        """The store, with this worker's backlog written to it."""
        worker = self._open().worker
        worker.journal.sync(read=False)
        return worker.store

    @property
    def setup(self) -> Setup:
        return self._open().worker.engine.setup

    def baseline_for(self, task: Any) -> str | None:
        """The choice of the user's rule. Once the rule serves no one, it cannot fail a request."""
        rule, options = self.options.baseline, self.options
        if not callable(rule):
            return None
        try:
            choice = rule(task)
            if choice is not None and choice not in options.names:
                raise InvalidInput(f"baseline= chose {choice!r:.60}, not one of {options.names}.")
        except Exception as error:
            if options.rollout < 1:
                raise
            logger.warning("The baseline of %r raised %s.", options.name, type(error).__name__)
            return None
        return choice

    def _call_site(
        self, text: str | None, eligible: Collection[str] | None
    ) -> tuple[str | None, str | None]:
        """The id and the thread that a `choose` has by where it is called. Only graphs give any."""
        return None, None

    def _route(
        self,
        text: str | None,
        id: str | None,
        thread_id: object,
        extras: Extras | None,
        follow_up: bool,
        **details: Any,
    ) -> Routed:
        routing = self._open(text).routing
        thread = None if thread_id is None else storable(thread_id)
        made, previous = routing.recall(id, thread, follow_up)
        if made:
            self._patience.call(lambda: routing.readmit(made))
            return made
        features = routing.features(text, extras)
        follows = previous if previous and routing.stays(previous, text, features) else None
        task = Task(id or new_id(), features, thread_id=thread, follows=follows, **details)
        return self._patience.call(lambda: routing.decide(task))

    def _open(self, sample: str | None = None) -> "Session":
        return self._lifetime.opened or self._lifetime.open(lambda: self._new_session(sample))

    def _new_session(self, sample: str | None) -> "Session":
        from langgraph_bandit.runtime.session import open_session
        from langgraph_bandit.store.database import Store

        settings, forked = self.settings, self._lifetime.forked
        guides = (text for arm in self.options.arms for text in (arm.description, *arm.examples))
        self._featurizer.load(next(filter(None, guides), sample))
        store = (not forked and self._memory_store) or Store(settings.get("store"), create=True)
        self._memory_store = store if store.ephemeral else None
        return open_session(
            store,
            self.options,
            self._featurizer,
            judges=self.judges if settings.get("run_judges", True) else (),
            sticky=settings.get("sticky", "auto"),
            retention=settings.get("retention"),
            seed=settings.get("seed"),
        )
