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
_TASK_OPTIMISM = 0.25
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
        bonuses: Those bonuses while no reward is awaited.
        task_optimism: The weight of the prediction's standard deviation.
        sharpness: How fast each arm's chance falls with its distance from the best score.
        last_step: The latest task that was rewarded.
        reward_rate: The share of recent tasks that were.
    """

    counts: Floats
    total: int
    arm_optimism: float
    bonuses: Floats
    task_optimism: float
    sharpness: Floats
    last_step: int
    reward_rate: float

    @classmethod
    def of(cls, rows: Rows, counts: Floats, noise: float, blend: float) -> "Explorer":
        steps = rows.step[-256:]
        first, last = (int(steps.min()), int(steps.max())) if len(steps) else (0, 0)
        optimism = _ARM_OPTIMISM + blend * (_OWNER_OPTIMISM - _ARM_OPTIMISM)
        optimism *= math.sqrt(2 * noise)
        return cls(
            counts=counts,
            total=len(rows),
            arm_optimism=optimism,
            bonuses=optimism * _doubt(counts, len(rows)),
            task_optimism=_TASK_OPTIMISM * (1 - blend),
            sharpness=np.sqrt(counts / (2 * noise)) / _TEMPERATURE,
            last_step=last,
            reward_rate=min((len(steps) + 1) / (last - first + 1), 1),
        )

    def distribution(self, request: Request, prediction: Prediction) -> Floats:
        scores = prediction.mean + self._bonuses(request) - request.penalties
        scores += self.task_optimism * prediction.sd
        scores[~request.eligible] = -np.inf
        scores -= scores[scores.argmax()]
        odds: Floats = np.exp(scores * self.sharpness)
        odds /= np.add.reduce(odds)
        return odds

    def _bonuses(self, request: Request) -> Floats:
        pending = sum(request.pending.tolist())
        # Where few tasks are ever rewarded, most pending ones will teach nothing.
        due = min(max(request.step - self.last_step, 0) * self.reward_rate, pending)
        if not due:
            return self.bonuses
        # A burst is one round of learning, so it should cover more arms than a single task would.
        boldness = min(1 + (due / (self.total + _BURST)) ** 2, _BOLDEST)
        counts = self.counts + request.pending * (due / pending)
        return (boldness * self.arm_optimism) * _doubt(counts, self.total)


def _doubt(counts: Floats, total: int) -> Floats:
    """That of an arm which is left alone grows with the total, so none is dropped for good."""
    doubt: Floats = np.sqrt(np.log1p((total + _LEAST_HORIZON) / counts) / counts)
    return doubt
