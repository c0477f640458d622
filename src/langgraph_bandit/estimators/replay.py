"""Replay on uniformly routed traffic: keep the tasks on which a rule agrees with the log.

From Li, Chu, Langford and Wang, "Unbiased Offline Evaluation of Contextual-bandit-based News
Article Recommendation Algorithms" (arXiv 1003.5956). It needs no predictions, and it is fair to
a policy that learns, as long as that learns from the kept tasks alone.
"""

from typing import NamedTuple

import numpy as np

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.estimators.estimate import ENOUGH_TASKS, TOLERATED_MISSING


class Replayed(NamedTuple):
    value: float | None
    tasks: int


def replay(agrees: Mask, outcome: Floats, weight: Floats) -> Replayed:
    """The mean outcome where the rule agrees, if enough is known.

    `weight` is 1 over the chance that the task's arm was drawn and judged, or 0 if it was not.
    """
    kept = agrees & (weight > 0)
    known = kept & ~np.isnan(outcome)
    tasks = int(known.sum())
    if tasks < max(ENOUGH_TASKS, (1 - TOLERATED_MISSING) * kept.sum()):
        return Replayed(None, tasks)
    return Replayed(float(np.average(outcome[known], weights=weight[known])), tasks)
