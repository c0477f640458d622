"""Drives the real engine over a table, showing it only the outcomes of the arms that it picks."""

import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.engine import Engine, Options, Task
from langgraph_bandit.errors import CapExceeded
from langgraph_bandit.events import WHOLE, Event, Ran, Rewarded, Routed
from langgraph_bandit.features import Featurizer
from langgraph_bandit.replay.table import Table
from langgraph_bandit.settings import Payoff

Combine: TypeAlias = Literal["best", "majority"]
Rows: TypeAlias = NDArray[np.intp]

_MOST_THREADS = 8


@dataclass(frozen=True)
class Trace:
    """One run, with a row for each task in the order routed.

    Attributes:
        order: The task's row in the table.
        ran: Which arms ran. None did if a `Cap` refused the task, which then scores 0.
        scores: The score of what ran.
        costs: The USD spent; NaN where unknown.
        seconds: The time of the slowest arm that ran; NaN where unknown.
    """

    order: Rows
    ran: Mask
    scores: Floats
    costs: Floats
    seconds: Floats

    def payoffs(self, payoff: Payoff) -> Floats:
        return net_payoff(payoff, self.scores, self.costs, self.seconds)

    @classmethod
    def of(cls, table: Table, order: Rows, ran: Mask, combine: Combine = "best") -> "Trace":
        """What running these arms on these rows earns."""
        return cls(
            order,
            ran,
            combined_score(table.scores[order], ran, combine),
            np.where(ran, table.costs[order], 0).sum(axis=1),
            np.where(ran, table.seconds[order], 0).max(axis=1),
        )


def net_payoff(payoff: Payoff, scores: Floats, costs: Floats, seconds: Floats) -> Floats:
    """Scores less the price of money and time. What has no price may be unknown."""
    prices = ((payoff.per_usd, costs), (payoff.per_second, seconds))
    return scores - sum(price * amounts for price, amounts in prices if price)


def combined_score(scores: Floats, ran: Mask, combine: Combine) -> Floats:
    """The best member's score, or whether most members pass, with a tie counting as a half."""
    if combine == "best":
        best: Floats = np.where(ran, scores, 0).max(axis=-1)
        return best
    lead = np.where(ran, np.sign(scores - 0.5), 0).sum(axis=-1)
    majority: Floats = (np.sign(lead) + 1) / 2 * ran.any(axis=-1)
    return majority


def encode_tasks(
    texts: Iterable[str], featurizer: Featurizer, on_task: Callable[[], object] | None = None
) -> Floats:
    """The tasks' features as rows, as a live router would compute them."""
    rows = []
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        for row in pool.map(featurizer.features, texts):
            rows.append(row)
            if on_task:
                on_task()
    return np.array(rows)


def shuffled(table: Table, seed: int) -> Rows:
    return np.random.default_rng(seed).permutation(len(table))


def simulate(
    table: Table,
    features: Floats,
    encoder: Featurizer,
    options: Options,
    *,
    seed: int,
    delay: int = 20,
    order: Rows | None = None,
    combine: Combine = "best",
    feedback: Callable[[Rewarded], Rewarded | None] | None = None,
    observe: Callable[[Event], object] | None = None,
    on_task: Callable[[], object] | None = None,
) -> Trace:
    """Route a table's tasks from an empty log, at one a second of the engine's clock.

    Args:
        table: The outcomes.
        features: A row for each of the table's, from `encode_tasks`.
        encoder: Embeds the arms' descriptions.
        options: The router's settings. Its arms are the table's, in the same order.
        seed: Seeds the order of tasks and the engine.
        delay: How many more decisions are made before a reward arrives. Costs arrive at once.
        order: The rows to route, with repeats if you like. Default: all, shuffled by the seed.
        combine: With several draws, `"best"` rewards each member and counts the best;
            `"majority"` gives one reward for the vote.
        feedback: Changes each reward on its way to the engine, or drops it by returning `None`.
        observe: Sees each event that the engine records.
        on_task: Called after each task.
    """
    order = shuffled(table, seed) if order is None else order
    engine = Engine(options, encoder, np.random.default_rng([seed, 1]))
    ran = np.zeros((len(order), len(table.arms)), dtype=bool)
    waiting: deque[list[Rewarded]] = deque()
    for step, row in enumerate(order.tolist()):
        events: list[Event] = []
        try:
            routed = engine.decide(Task(f"{seed}-{step}", features[row]), float(step))
        except CapExceeded:
            waiting.append([])
        else:
            ran[step, [routed.setup.index[arm] for arm in routed.arms]] = True
            events += [routed, *_runs(routed, table, row)]
            waiting.append(_rewards(routed, table.scores[row], ran[step], combine, step + delay))
        if len(waiting) > delay:
            due = waiting.popleft()
            events += filter(None, map(feedback, due)) if feedback else due
        engine.record(events)
        if observe:
            for event in events:
                observe(event)
        if on_task:
            on_task()
    return Trace.of(table, order, ran, combine)


def _runs(routed: Routed, table: Table, row: int) -> Iterable[Ran]:
    for arm in routed.arms:
        cell = row, routed.setup.index[arm]
        cost, seconds = (
            None if np.isnan(value) else float(value)
            for value in (table.costs[cell], table.seconds[cell])
        )
        yield Ran(routed.id, arm, "", routed.at, "answered", cost=cost, seconds=seconds)


def _rewards(
    routed: Routed, scores: Floats, ran: Mask, combine: Combine, at: float
) -> list[Rewarded]:
    if len(routed.draws) > 1 and combine == "best":
        rated = {arm: scores[routed.setup.index[arm]] for arm in routed.arms}
    else:
        rated = {WHOLE: combined_score(scores, ran, combine)}
    return [
        Rewarded(routed.id, arm, "outcome", "", (float(score),), at) for arm, score in rated.items()
    ]
