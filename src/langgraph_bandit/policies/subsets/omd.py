"""OMD-Approachability, the reference algorithm for subsets under constraints."""

import math
import zlib
from collections.abc import Sequence

import numpy as np

from langgraph_bandit.arrays import Floats, State
from langgraph_bandit.constraints.feasibility import largest_audit_rate, share_rows
from langgraph_bandit.constraints.rows import build_rows
from langgraph_bandit.policies.base import Feedback, Problem, Request, SubsetFeedback, SubsetPolicy
from langgraph_bandit.policies.subsets import fields
from langgraph_bandit.policies.subsets.gradients import Credits, as_set
from langgraph_bandit.policies.subsets.simplex import FLOOR_MASS, offer, project_within
from langgraph_bandit.settings import check_number

BATCH = 10
DUAL_RATE = 0.05
MAX_CONTEXTS = 256
"""Contexts that first appear after this many share one distribution."""

_OVERFLOW = -1


class _Context:
    def __init__(self, arms: int) -> None:
        self.distribution: Floats = np.full(arms, 1 / arms)
        self.visits = 0
        self._credits = Credits(arms)

    @property
    def credits(self) -> Credits:
        return self._credits


class OMD(SubsetPolicy):
    """Online mirror descent on the set's reward, kept within the constraints by approachability.

    Algorithms 1 and 2 of "Coverage-Maximizing Multinomial Subset Routing under Operational
    Constraints" (arXiv 2608.16375). A dual vector points at the constraints that were broken, and
    each gradient step is projected onto the half-space that it defines. Tasks with the same extra
    features form a context, with a distribution of its own; all contexts share the dual.

    Args:
        damping: Multiplies the theorem's regularisation: a larger one takes smaller steps.
        horizon: The number of tasks, if known. Without it, steps shrink as a context is visited.
        by_text: Also split contexts by the arm whose description is nearest to the task.
    """

    def __init__(
        self, damping: float = 0.05, horizon: int | None = None, by_text: bool = False
    ) -> None:
        self.damping = check_number("OMD's damping", damping, low=1e-9)
        self.horizon = None if horizon is None else check_number("OMD's horizon", horizon, low=1)
        self.by_text = by_text

    def __repr__(self) -> str:
        return f"OMD(damping={self.damping}, horizon={self.horizon}, by_text={self.by_text})"

    def start(self, problem: Problem) -> None:
        self._problem = problem
        self._arms = arms = len(problem.arms)
        self._rows = rows = build_rows(problem.constraints, problem.arms, problem.draws)
        self._bounds = _surrogate_bounds(rows.bounds, problem)
        self._far_ends = np.where(rows.bounds >= 0, 0.0, -1.0)
        self._dual: Floats = np.zeros(len(rows.bounds))
        self._contexts: dict[int, _Context] = {}
        self._blank = _Context(arms)
        self._variance = arms * problem.draws * (arms / FLOOR_MASS + problem.draws - 1)

    def distribution(self, request: Request) -> Floats:
        context = self._contexts.get(self._key(request.features), self._blank)
        return offer(np.log(context.distribution), request)

    def learn(self, batch: Sequence[Feedback]) -> None:
        for feedback in batch:
            context = self._visit(feedback.features)
            self._learn(context, as_set(feedback, self._arms), feedback.weight)

    def learn_subsets(self, batch: Sequence[SubsetFeedback]) -> None:
        for feedback in batch:
            self._learn(self._visit(feedback.features), feedback, 1.0)

    def state(self) -> State:
        state = {"dual": self._dual.copy(), "keys": np.array(list(self._contexts), dtype=np.int64)}
        for key, context in self._contexts.items():
            state |= fields.dump(context, f"{key}.") | fields.dump(context.credits, f"credit{key}.")
        return state

    def restore(self, state: State) -> None:
        self._dual = state["dual"].copy()
        self._contexts = {key: _Context(self._arms) for key in state["keys"].tolist()}
        for key, context in self._contexts.items():
            fields.load(context, state, f"{key}.")
            fields.load(context.credits, state, f"credit{key}.")

    def _key(self, features: Floats) -> int:
        problem = self._problem
        text, extras = features[: problem.text_size], features[problem.text_size :]
        nearest = int((problem.descriptions @ text).argmax()) if self.by_text else 0
        key = zlib.crc32(extras.tobytes(), nearest)
        return key if key in self._contexts or len(self._contexts) < MAX_CONTEXTS else _OVERFLOW

    def _visit(self, features: Floats) -> _Context:
        key = self._key(features)
        if key not in self._contexts:
            self._contexts[key] = _Context(self._arms)
        self._contexts[key].visits += 1
        return self._contexts[key]

    def _learn(self, context: _Context, feedback: SubsetFeedback, weight: float) -> None:
        weights, bounds = self._scaled_rows(feedback.costs)
        # Each row's target is an interval; the dual's sign says which end supports it.
        ends = np.where(self._dual >= 0, bounds, self._far_ends)
        dual = self._dual + DUAL_RATE * (weights @ context.distribution - ends)
        self._dual = dual / max(1.0, math.sqrt(dual @ dual))
        context.credits.add(feedback, [feedback.reward] * len(feedback.draws), weight)
        if context.visits % BATCH == 0:
            tasks = 2 * self.horizon if self.horizon else 4 * context.visits
            eta = self.damping * math.sqrt(tasks * self._variance)
            point = context.distribution + context.credits.take()[0] / eta
            support = self._dual @ np.where(self._dual >= 0, bounds, self._far_ends)
            context.distribution = project_within(point, self._dual @ weights, float(support))

    def _scaled_rows(self, costs: Floats | None) -> tuple[Floats, Floats]:
        """With the dearest arm's cost as the budget's unit, so that the currency has no effect."""
        weights, bounds = self._rows.weights, self._bounds
        if self._rows.budget is None:
            return weights, bounds
        weights, bounds = weights.copy(), bounds.copy()
        if costs is not None:
            np.copyto(weights[0], costs, where=~np.isnan(costs))
        unit = max(weights[0].max(), bounds[0])
        weights[0] /= unit
        bounds[0] /= unit
        return weights, bounds


def _surrogate_bounds(bounds: Floats, problem: Problem) -> Floats:
    """The paper's rows bound one draw, as an arm runs between q and draws * q of the time.

    That can make feasible minima contradict. They are then relaxed, and left to the router.
    """

    def strict(bounds: Floats) -> Floats:
        return np.where(bounds >= 0, bounds / problem.draws, bounds)

    shares = share_rows(problem.constraints, problem.arms, problem.draws)
    if largest_audit_rate(shares._replace(bounds=strict(shares.bounds)), draws=1) is None:
        return bounds / problem.draws
    return strict(bounds)
