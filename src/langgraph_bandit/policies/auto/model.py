"""All that routing needs, frozen, so that requests can read it while the next one is learned."""

from typing import NamedTuple

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.policies.auto.explore import Explorer
from langgraph_bandit.policies.auto.ownership import Ownership, softmax
from langgraph_bandit.policies.auto.quality import Quality
from langgraph_bandit.policies.auto.space import Space, Tasks
from langgraph_bandit.policies.base import Prediction

_NEGLIGIBLE_BLEND = 0.01


class Model(NamedTuple):
    """The average of the quality and the ownership model.

    Attributes:
        levels, level_variances: Each arm's reward on an average task, in the quality model.
        blend: The ownership model's share of the average.
    """

    space: Space
    quality: Quality
    levels: Floats
    level_variances: Floats
    ownership: Ownership
    blend: float
    explorer: Explorer

    def predict(self, features: Floats) -> Prediction:
        task = self.space.locate(features)
        if self.blend < _NEGLIGIBLE_BLEND:
            mean, variance = self._by_quality(task)
        elif self.blend > 1 - _NEGLIGIBLE_BLEND:
            mean, variance = self._by_ownership(task)
        else:
            mean, variance = self._by_quality(task)
            other_mean, other_variance = self._by_ownership(task)
            gap = other_mean - mean
            mean = mean + self.blend * gap
            # The variance of a mixture: within each model, and between the two.
            variance = (1 - self.blend) * (variance + self.blend * gap * gap)
            variance += self.blend * other_variance
        return Prediction(mean, np.sqrt(variance + self.level_variances))

    def _by_quality(self, task: Tasks) -> tuple[Floats, Floats]:
        mean = self.levels + self.quality.context(task)
        return np.minimum(np.maximum(mean, 0), 1), self.quality.context_variance(task)

    def _by_ownership(self, task: Tasks) -> tuple[Floats, Floats]:
        return self.ownership.rewards(softmax(self.ownership.claims(task)))
