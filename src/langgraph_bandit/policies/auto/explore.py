"""Turns predictions into a distribution that also tries the arms about which little is known."""

import math
from typing import NamedTuple

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.policies.auto.memory import Rows
from langgraph_bandit.policies.base import Request

_OPTIMISM = 0.45
_LEAST_HORIZON = 1000
_TEMPERATURE = 0.07
_BURST = 100


class Explorer(NamedTuple):
    """Optimism about arms, not about tasks: exploring every kind of task costs too much.

    Attributes:
        counts: The rewards behind each arm's level, with the prior counted as some.
        total: The rewards remembered.
        noise: The variance of a reward.
        sharpness: How fast each arm's chance falls with its distance from the best score.
        last_step: The latest task that was rewarded.
        reward_rate: The share of recent tasks that were.
    """

    counts: Floats
    total: int
    noise: float
    sharpness: Floats
    last_step: int
    reward_rate: float

    @classmethod
    def of(cls, rows: Rows, counts: Floats, noise: float) -> "Explorer":
        steps = rows.step[-256:]
        first, last = (int(steps.min()), int(steps.max())) if len(steps) else (0, 0)
        reward_rate = min((len(steps) + 1) / (last - first + 1), 1)
        sharpness = np.sqrt(counts / (2 * noise)) / _TEMPERATURE
        return cls(counts, len(rows), noise, sharpness, last, reward_rate)

    def distribution(self, request: Request, means: Floats) -> Floats:
        # Where few tasks are ever rewarded, most pending ones will teach nothing.
        pending = float(request.pending.sum())
        due = min(max(request.step - self.last_step, 0) * self.reward_rate, pending)
        counts = self.counts + request.pending * (due / (pending + 1e-9))
        # A burst is one round of learning, so it should cover more arms than a single task would.
        optimism = _OPTIMISM * min(1 + due / (self.total + _BURST), 2.5)
        # The bonus of an arm that is left alone grows with the total, so none is dropped for good.
        neglect = np.log1p((self.total + _LEAST_HORIZON) / counts)
        bonus = optimism * math.sqrt(2 * self.noise) * np.sqrt(neglect / counts)
        scores = np.where(request.eligible, means + bonus - request.penalties, -np.inf)
        odds = np.exp((scores - scores[scores.argmax()]) * self.sharpness)
        chances: Floats = odds / odds.sum()
        return chances
