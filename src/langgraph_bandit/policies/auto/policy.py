"""The default policy, as the engine sees it."""

import hashlib
from collections.abc import Sequence

import numpy as np

from langgraph_bandit.arrays import Floats, State
from langgraph_bandit.policies.auto.learner import Learner
from langgraph_bandit.policies.auto.memory import CAPACITY, Entry
from langgraph_bandit.policies.base import Feedback, Policy, Prediction, Problem, Request

_STALENESS_LIMIT = 1 / 8


class Auto(Policy):
    """Finds out whether its arms are specialists or differ in quality, and routes accordingly.

    It averages two models of the reward by how well each has been predicting, tries little-known
    arms optimistically, and notices when an arm changes. It has nothing to tune.
    """

    concurrent = True

    def start(self, problem: Problem) -> None:
        self._problem = problem
        self._learner = Learner(problem)
        # Keys of rewards that were taken back after they had been forgotten, oldest first.
        self._expired: dict[int, None] = {}

    def predict(self, features: Floats) -> Prediction:
        return self._learner.model.predict(features)

    def distribution(self, request: Request) -> Floats:
        model = self._learner.model
        prediction = request.prediction or model.predict(request.features)
        return model.explorer.distribution(request, prediction)

    def learn(self, batch: Sequence[Feedback]) -> None:
        for item in batch:
            key = _key(item)
            if key in self._expired:
                # Had this correction come first, it would have been forgotten too.
                del self._expired[key]
            else:
                entry = Entry(key, item.step, item.arm, item.reward, item.weight, item.features)
                self._learner.add(entry)

    def unlearn(self, batch: Sequence[Feedback]) -> None:
        for key in map(_key, batch):
            if not self._learner.cancel(key):
                self._expired[key] = None
                if len(self._expired) > CAPACITY:
                    del self._expired[next(iter(self._expired))]
        if self._learner.progress.staleness >= _STALENESS_LIMIT:
            self._relearn()
        else:
            self._learner.publish()

    def state(self) -> State:
        return {**self._learner.state(), "expired": np.array(list(self._expired), np.int64)}

    def restore(self, state: State) -> None:
        self._learner.restore(state)
        self._expired = dict.fromkeys(state["expired"].tolist())

    def _relearn(self) -> None:
        """Shed the traces that cancelled rewards leave in the blend and in detected changes."""
        learner = Learner(self._problem)
        for entry in self._learner.memory.rows.entries():
            learner.add(entry)
        self._learner = learner


def _key(item: Feedback) -> int:
    digest = hashlib.blake2b(f"{item.arm} {item.id!a}".encode(), digest_size=7).digest()
    return int.from_bytes(digest)
