"""Turns predictions into a distribution that also tries the arms about which little is known."""

import math
from typing import NamedTuple

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.policies.auto.memory import Rows
from langgraph_bandit.policies.base import Prediction, Request

# Optimism, in standard deviations. It is about tasks only under the quality model: among
# specialists, the likeliest owner is also the most informative arm to try.
_ARM_OPTIMISM = 0.27
_OWNER_OPTIMISM = 0.5
_TASK_OPTIMISM = 0.4
_LEAST_HORIZON = 1000
_TEMPERATURE = 0.07
_BURST = 50
_BOLDEST = 7.0


class Explorer(NamedTuple):
    """An upper confidence bound, softened so that near ties share the traffic.

    Attributes:
        counts: The rewards behind each arm's level, with the prior counted as some.
        total: The rewards remembered.
        arm_optimism: The scale of the bonus for an arm with few rewards.
        task_optimism: The weight of the prediction's standard deviation.
        sharpness: How fast each arm's chance falls with its distance from the best score.
        last_step: The latest task that was rewarded.
        reward_rate: The share of recent tasks that were.
    """

    counts: Floats
    total: int
    arm_optimism: float
    task_optimism: float
    sharpness: Floats
    last_step: int
    reward_rate: float

    @classmethod
    def of(cls, rows: Rows, counts: Floats, noise: float, blend: float) -> "Explorer":
        steps = rows.step[-256:]
        first, last = (int(steps.min()), int(steps.max())) if len(steps) else (0, 0)
        optimism = _ARM_OPTIMISM + blend * (_OWNER_OPTIMISM - _ARM_OPTIMISM)
        return cls(
            counts=counts,
            total=len(rows),
            arm_optimism=optimism * math.sqrt(2 * noise),
            task_optimism=_TASK_OPTIMISM * (1 - blend),
            sharpness=np.sqrt(counts / (2 * noise)) / _TEMPERATURE,
            last_step=last,
            reward_rate=min((len(steps) + 1) / (last - first + 1), 1),
        )

    def distribution(self, request: Request, prediction: Prediction) -> Floats:
        # Where few tasks are ever rewarded, most pending ones will teach nothing.
        pending = float(request.pending.sum())
        due = min(max(request.step - self.last_step, 0) * self.reward_rate, pending)
        counts = self.counts + request.pending * (due / (pending + 1e-9))
        # A burst is one round of learning, so it should cover more arms than a single task would.
        boldness = min(1 + (due / (self.total + _BURST)) ** 2, _BOLDEST)
        # The bonus of an arm that is left alone grows with the total, so none is dropped for good.
        neglect = np.log1p((self.total + _LEAST_HORIZON) / counts)
        scores = (boldness * self.arm_optimism) * np.sqrt(neglect / counts)
        scores += prediction.mean + self.task_optimism * prediction.sd - request.penalties
        scores = np.where(request.eligible, scores, -np.inf)
        odds = np.exp((scores - scores[scores.argmax()]) * self.sharpness)
        chances: Floats = odds / odds.sum()
        return chances
