"""The small routing problem that the conformance suite puts a policy through."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.policies import (
    Feedback,
    Policy,
    Problem,
    Request,
    SubsetFeedback,
    SubsetPolicy,
    make_policy,
)

BEST = 2
MEANS = (0.2, 0.1, 0.9, 0.3)
_TEXT_SIZE, _SIZE = 16, 20
_PROBES = 4


class ToyProblem:
    """A fresh copy of a policy, on arms whose chance of success does not depend on the task.

    Attributes:
        history: The feedback that `play` gave the policy, in order.
    """

    def __init__(self, policy: str | Policy, draws: int, means: Sequence[float] = MEANS) -> None:
        self.means, self.draws = np.array(means), draws
        self.history: list[Any] = []
        self.pending = np.zeros(len(means))
        self.step = 0
        self._rng = np.random.default_rng(0)
        self.policy = make_policy(policy, draws)
        self.policy.start(
            Problem(
                arms=tuple(f"arm {arm}" for arm in range(len(means))),
                size=_SIZE,
                text_size=_TEXT_SIZE,
                descriptions=np.zeros((len(means), _TEXT_SIZE), np.float32),
                examples=(np.zeros((0, _TEXT_SIZE), np.float32),) * len(means),
                draws=draws,
            )
        )

    def ask(
        self, features: Floats, eligible: Mask | None = None, penalties: Floats | None = None
    ) -> Floats:
        """The policy's distribution, which must be a valid one."""
        arms = len(self.means)
        eligible = np.ones(arms, bool) if eligible is None else eligible
        penalties = np.zeros(arms) if penalties is None else penalties
        given = (features, eligible, penalties, self.pending)
        copies: list[Any] = [array.copy() for array in given]
        prediction = self.policy.predict(copies[0])
        chances = self.policy.distribution(Request._make([*copies, self.step, prediction]))

        require(all(map(np.array_equal, given, copies)), "it changed the request's arrays")
        require(
            np.shape(chances) == (arms,) and np.all(chances >= 0) and abs(sum(chances) - 1) < 1e-6,
            f"{chances} is not a distribution over {arms} arms",
        )
        require(not chances[~eligible].any(), f"it gave {chances} with only {eligible} eligible")
        if prediction is not None:
            require(
                np.shape(prediction) == (2, arms)
                and np.isfinite(prediction).all()
                and np.all(prediction.sd >= 0),
                f"{prediction} is not a finite mean and deviation for each arm",
            )
        return chances

    def probe(self, eligible: Mask | None = None, penalties: Floats | None = None) -> Floats:
        """The distributions on a fixed set of tasks, as rows."""
        return np.array([self.ask(features, eligible, penalties) for features in _probe_tasks()])

    def behaviour(self) -> Floats:
        """All that can be seen of the policy on the fixed tasks, as one vector."""
        predictions = [self.policy.predict(features) for features in _probe_tasks()]
        means = [prediction.mean for prediction in predictions if prediction is not None]
        return np.concatenate([*self.probe(), *means])

    def play(self, tasks: int, longest_delay: int = 0) -> Floats:
        """Route tasks and reward each after a random delay. Gives each arm's share of the draws."""
        due = defaultdict(list)
        drawn = np.zeros(len(self.means))
        for _ in range(tasks):
            features = _task(self._rng)
            chances = self.ask(features).astype(float)
            draws = self._rng.choice(len(chances), self.draws, p=chances / chances.sum())
            reward = float(np.any(self._rng.random(self.draws) < self.means[draws]))
            np.add.at(drawn, draws, 1)
            self.pending[draws] += 1
            arrival = self.step + int(self._rng.integers(longest_delay + 1))
            due[arrival].append((draws, self.feedback(draws.tolist(), reward, features, chances)))
            for answered, feedback in due.pop(self.step - 1, []):
                self.pending[answered] -= 1
                self.learn([feedback])
                self.history.append(feedback)
        self.pending[:] = 0
        return drawn / (tasks * self.draws)

    def feedback(
        self,
        draws: Sequence[int],
        reward: float,
        features: Floats | None = None,
        chances: Floats | None = None,
    ) -> Any:
        """The reward of the next decision, in the form that the policy takes."""
        features = _task(self._rng) if features is None else features
        chances = np.full(len(self.means), 1 / len(self.means)) if chances is None else chances
        step, self.step = self.step, self.step + 1
        if self.draws > 1:
            return SubsetFeedback(str(step), step, features, tuple(draws), chances, reward)
        return Feedback(str(step), step, features, draws[0], reward, float(chances[draws[0]]))

    def learn(self, batch: Sequence[Any]) -> None:
        if self.draws > 1:
            cast(SubsetPolicy, self.policy).learn_subsets(batch)
        else:
            self.policy.learn(batch)

    def unlearn(self, batch: Sequence[Any]) -> None:
        if self.draws > 1:
            cast(SubsetPolicy, self.policy).unlearn_subsets(batch)
        else:
            self.policy.unlearn(batch)


def require(condition: object, otherwise: str) -> None:
    """Like `assert`, but it also runs under `python -O`."""
    if not condition:
        raise AssertionError(otherwise)


def _task(rng: np.random.Generator) -> Floats:
    text = rng.normal(size=_TEXT_SIZE)
    features = np.pad(text / np.linalg.norm(text), (0, _SIZE - _TEXT_SIZE))
    return features.astype(np.float16).astype(np.float32)


def _probe_tasks() -> list[Floats]:
    """Tasks with text, one with none, and one with only extra features."""
    rng = np.random.default_rng(1)
    no_text, extras_only = np.zeros(_SIZE, np.float32), np.zeros(_SIZE, np.float32)
    extras_only[_TEXT_SIZE:] = 0.5
    return [*(_task(rng) for _ in range(_PROBES)), no_text, extras_only]
