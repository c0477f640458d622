"""What another rule, policy or budget would have picked: its shares of each arm on each task."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TypeAlias

import numpy as np

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.errors import InvalidInput
from langgraph_bandit.events import Routed
from langgraph_bandit.features.extras import SLOTS
from langgraph_bandit.policies import make_policy
from langgraph_bandit.policies.base import Feedback, Policy, Problem, Request
from langgraph_bandit.records import ArmExplanation
from langgraph_bandit.report.decisions import Decisions
from langgraph_bandit.report.timeline import moment
from langgraph_bandit.report.wording import usd
from langgraph_bandit.settings import check_number

_HALVINGS = 30


@dataclass(frozen=True)
class PastTask:
    """A logged task as the router saw it. The log has no text: look yours up by `id`.

    Attributes:
        id: The decision's id.
        at: When it was made.
        thread_id: Its conversation.
        features: The text's vector, then the extra features.
        arms: Each arm's eligibility, predicted reward and expected cost at the time.
        baseline: The baseline's choice.
    """

    id: str
    at: datetime
    thread_id: str | None
    features: Floats | None
    arms: Mapping[str, ArmExplanation]
    baseline: str | None


Rule: TypeAlias = Callable[[PastTask], str | Mapping[str, float]]


def rule_shares(rule: Rule, decisions: Decisions, tasks: Iterable[tuple[int, Routed]]) -> Floats:
    shares = np.zeros_like(decisions.probability)
    for row, routed in tasks:
        at, arms = moment(routed.at), routed.explanation()
        choice = rule(
            PastTask(routed.id, at, routed.thread_id, routed.features, arms, routed.baseline)
        )
        chances = choice if isinstance(choice, Mapping) else {choice: 1.0}
        for name, chance in chances.items():
            check_number("A rule's probability", chance, high=1, error=InvalidInput)
            shares[arm_position(decisions, name), row] = chance
        if abs(sum(chances.values()) - 1) > 1e-4:
            raise InvalidInput(f"A rule's probabilities must sum to 1, unlike {choice!r:.200}.")
    return shares


def arm_position(decisions: Decisions, name: object) -> int:
    if not isinstance(name, str) or name not in decisions.position:
        raise InvalidInput(f"A rule must pick one of {list(decisions.arms)}, not {name!r:.80}.")
    return decisions.position[name]


def budget_shares(budget: float, worth: Floats, costs: Floats, allowed: Mask) -> Floats:
    """On each task, the best predicted reward less a price on cost that spends the budget."""
    check_number("budget", budget, error=InvalidInput)
    tasks = np.flatnonzero(allowed.any(axis=0))
    shares = np.zeros(allowed.shape, np.float32)
    if not len(tasks):
        return shares
    if np.isnan(costs[allowed.any(axis=1)]).any():
        raise InvalidInput("A what-if on a budget needs a price for every arm. Give Arm(cost=).")
    costs = np.nan_to_num(costs)
    scores = np.where(allowed, worth, np.float32(-np.inf))[:, tasks]
    relative = (costs / (costs.max() or 1)).astype(np.float32)[:, None]

    def picks(log_price: float) -> tuple[np.ndarray, float]:
        arms = (scores - np.float32(10**log_price) * relative).argmax(axis=0)
        return arms, float(costs[arms].mean())

    low, high = -6.0, 9.0
    if (least := picks(high)[1]) > budget:
        raise InvalidInput(f"No rule fits that budget: the cheapest arms cost {usd(least)} a task.")
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if picks(middle)[1] > budget else (low, middle)
    (dear, more), (cheap, less) = picks(low), picks(high)
    blend = min((budget - less) / (more - less), 1.0) if more > less else 0.0
    shares[dear, tasks] += blend
    shares[cheap, tasks] += 1 - blend
    return shares


class Pupil:
    """A fresh policy that is shown logged tasks. The log has no descriptions to start it with."""

    def __init__(self, policy: str | Policy, decisions: Decisions) -> None:
        self._decisions, self._policy, self._step = decisions, make_policy(policy, 1), 0
        latest, arms = decisions.latest, decisions.arms
        self._encoder = latest.setup.encoder if latest else ""
        self._size = len(latest.features) if latest and latest.features is not None else SLOTS + 1
        text = max(self._size - SLOTS, 1)
        examples = (np.zeros((0, text), np.float32),) * len(arms)
        descriptions = np.zeros((len(arms), text), np.float32)
        self._policy.start(Problem(arms, self._size, text, descriptions, examples))

    def shares(self, row: int, routed: Routed) -> Floats:
        features, nothing = self._features(routed), np.zeros(len(self._decisions.arms))
        eligible, prediction = self._decisions.eligible[:, row], self._policy.predict(features)
        request = Request(features, eligible, nothing, nothing, self._step, prediction)
        return self._policy.distribution(request)

    def learn(self, routed: Routed, arm: int, reward: float, propensity: float) -> None:
        features = self._features(routed)
        self._policy.learn([Feedback(routed.id, self._step, features, arm, reward, propensity)])
        self._step += 1

    def _features(self, routed: Routed) -> Floats:
        features = routed.features
        if features is None or routed.setup.encoder != self._encoder or len(features) != self._size:
            return np.zeros(self._size, np.float32)
        return features
