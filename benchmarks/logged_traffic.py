"""Logs that the engine writes on a stream, with follow-ups, errors and partial judging."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from benchmarks.streams import ENCODER, Stream
from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.engine import Engine, Options, Task
from langgraph_bandit.engine.sampling import JudgeSampler
from langgraph_bandit.events import WHOLE, Event, Ran, Rewarded, Routed
from langgraph_bandit.store.append import append
from langgraph_bandit.store.database import Store


@dataclass(frozen=True)
class Conditions:
    """What happens to a router besides its stream.

    Attributes:
        settings: For the engine's `Options`.
        follow_ups: The share of tasks that stay with the previous task's arm.
        errors: The share of tasks on which the best arm raises, and another takes over.
        blind_judging: Whether tasks are judged at random, and not by what they would teach.
    """

    settings: Mapping[str, Any] = field(default_factory=dict)
    follow_ups: float = 0.0
    errors: float = 0.0
    blind_judging: bool = False


class _BlindSampler(JudgeSampler):
    def pick(self, information, now, rng):
        return super().pick(None, now, rng)


@dataclass(frozen=True)
class Traffic:
    """A log, and for each task what only a simulation knows.

    Attributes:
        events: The log.
        routed: The task's first decision.
        worth: What each arm would have earned; 0 where it would have raised.
        seen: The chance that the first decision's outcome had of being logged; 0 if it was not.
    """

    events: Sequence[Event]
    routed: Sequence[Routed]
    worth: Floats
    seen: Floats

    @contextmanager
    def stored(self) -> Iterator[Store]:
        with closing(Store(":memory:", create=True)) as store:
            lean = [e._replace(features=None) if isinstance(e, Routed) else e for e in self.events]
            with store.write() as conn:
                append(store, conn, self.routed[0].setup.router, lean)
            yield store


def priced(stream: Stream) -> Stream:
    """A table without costs gets prices that rise tenfold from its first arm to its last."""
    costs = stream.table.costs
    if np.isnan(costs).all():
        costs = np.broadcast_to(np.geomspace(0.001, 0.01, costs.shape[1]), costs.shape)
    return replace(stream, table=replace(stream.table, costs=costs))


def route(stream: Stream, conditions: Conditions, encoder=ENCODER) -> Traffic:
    """Route the stream at a task a second. Its last rewards arrive after its last decision."""
    arms = [replace(arm, side_effects=False) for arm in stream.table.router_arms()]
    options = Options("benchmark", arms, **conditions.settings)
    engine = Engine(options, encoder, np.random.default_rng([stream.seed, 1]))
    if conditions.blind_judging:
        engine.traffic.sampler = _BlindSampler(options.quotas)
    rng = np.random.default_rng([stream.seed, 2])
    raises = np.zeros(stream.rewards.shape, bool)
    raises[:, stream.best_arm] = rng.random(len(raises)) < conditions.errors
    events, firsts, waiting, answered = [], [], deque(), None
    for step, features in enumerate(stream.features):
        follows = answered if rng.random() < conditions.follow_ups else None
        answered = engine.decide(Task(str(step), features, follows=follows), float(step))
        firsts.append(answered)
        made = [answered, *engine.trials(answered, float(step))]
        if options.draws == 1 and raises[step, engine.setup.index[answered.draws[0]]]:
            others = set(options.names) - set(answered.draws)
            retry = Task(f"{step}'", features, others, kind="failover", parent_id=answered.id)
            answered = engine.decide(retry, float(step))
            made.append(answered)
        ran, rewards = _outcomes(stream, step, made, raises[step])
        waiting.append(rewards)
        news = [*made, *ran, *(waiting.popleft() if len(waiting) > stream.delay else ())]
        engine.record(news)
        events += news
    events += [reward for rewards in waiting for reward in rewards]
    seen = [
        1.0
        if raises[step, engine.setup.index[first.draws[0]]]
        else _is_judged(first) * first.judge_rate
        for step, first in enumerate(firsts)
    ]
    return Traffic(events, firsts, np.where(raises, 0, stream.rewards), np.array(seen))


def _is_judged(routed: Routed) -> bool:
    return bool(routed.judges) or routed.judge_rate == 1


def _outcomes(
    stream: Stream, step: int, made: Sequence[Routed], raises: Mask
) -> tuple[list[Ran], list[Rewarded]]:
    ran, rewards = [], []
    for routed in made:
        for name in routed.arms:
            arm = routed.setup.index[name]
            cost = stream.table.costs[step, arm]
            status = "failed" if raises[arm] else "answered"
            cost = None if np.isnan(cost) else float(cost)
            ran.append(Ran(routed.id, name, "", routed.at, status, cost=cost))
            if _is_judged(routed) and not raises[arm]:
                member = name if len(routed.draws) > 1 else WHOLE
                score = (float(stream.rewards[step, arm]),)
                rewards.append(Rewarded(routed.id, member, "judge", "", score, routed.at))
    return ran, rewards
