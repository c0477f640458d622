"""Lays the evidence for one question out as the weighted outcomes that every estimator reads."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from langgraph_bandit.arrays import Floats, Mask

Rows: TypeAlias = NDArray[np.integer]


class Column(NamedTuple):
    """What a log of n tasks knows of one arm, whose outcome it saw on m of them.

    Attributes:
        chance: (n) The logged chance that the arm ran.
        judge_rate: (n) The chance that a run was looked at.
        prediction: (n) Its outcome as predicted from earlier tasks alone.
        rows: (m) The tasks on which it ran and was looked at, in order.
        outcome: (m) From 0 to 1. NaN where a reward was due and never came.
        weight: (m) How many of its runs this one stands for.
    """

    chance: Floats
    judge_rate: Floats
    prediction: Floats
    rows: Rows
    outcome: Floats
    weight: Floats


@dataclass(frozen=True)
class Sample:
    """The evidence on a target: a sum of arms' outcomes, each times a share that may vary by task.

    A rule's shares are its probabilities. Shares of both signs make a difference of two rules.

    Attributes:
        included: (n) The tasks that the target is a mean over.
        model: (n) The target by the predictions alone.
        gains: (n) The sum of the positive shares: the most that the target can be.
        losses: (n) The sum of the negative shares' sizes.
        rows: (m) The task of each outcome.
        weight: (m) Its share, over the chance of seeing it.
        outcome: (m) NaN where missing.
        prediction: (m) What was predicted for it.
        spread: The sum over tasks of the weight's expected square.
        heaviest: The largest weight that any task could have had.
        blind: How many tasks had no chance of showing an outcome that the target needs.
    """

    included: Mask
    model: Floats
    gains: Floats
    losses: Floats
    rows: Rows
    weight: Floats
    outcome: Floats
    prediction: Floats
    spread: float
    heaviest: float
    blind: int

    @classmethod
    def of(cls, terms: Iterable[tuple[Floats | float, Column]], included: Mask) -> "Sample":
        """Add up (share, column) terms over the included tasks."""
        model, gains, losses = np.zeros((3, len(included)), dtype=np.float32)
        blind = np.zeros_like(included)
        spread = heaviest = 0.0
        seen = [(np.empty(0, np.intp), np.empty(0), np.empty(0), np.empty(0))]
        for given, column in terms:
            share = np.multiply(given, included, dtype=np.float32)
            size = np.abs(share)
            visible = column.chance * column.judge_rate
            hidden = visible == 0
            blind |= hidden & (size > 0)
            reach = size / np.where(hidden, np.float32(np.inf), visible)
            spread += float((size * reach).sum(dtype=float))
            heaviest = max(heaviest, float(reach.max(initial=0)))
            gains += (size + share) / 2
            losses += (size - share) / 2
            model += share * column.prediction
            used = share[column.rows] != 0
            rows = column.rows[used]
            weight = share[rows] * column.weight[used].astype(float) / column.chance[rows]
            seen.append((rows, weight, column.outcome[used], column.prediction[rows]))
        rows, weight, outcome, prediction = (
            np.concatenate(part) for part in zip(*seen, strict=True)
        )
        return cls(
            included=included,
            model=model,
            gains=gains,
            losses=losses,
            rows=rows,
            weight=weight,
            outcome=outcome,
            prediction=prediction,
            spread=spread,
            heaviest=heaviest,
            blind=int(blind.sum()),
        )

    @property
    def tasks(self) -> int:
        return int(np.count_nonzero(self.included))

    @property
    def effective(self) -> float:
        """How many tasks, all run and rewarded, would say as much."""
        tasks = self.tasks
        return min(tasks, tasks**2 / self.spread) if self.spread else tasks

    @property
    def missing(self) -> float:
        """The share of the evidence that never came, by count or by weight, whichever is more."""
        absent, size = np.isnan(self.outcome), np.abs(self.weight)
        return float(max(absent.mean(), size @ absent / size.sum())) if absent.any() else 0.0

    def mean(self, values: Floats) -> float:
        """The mean over the target's tasks of values that are 0 on all others."""
        return float(values.sum(dtype=float)) / max(self.tasks, 1)
