"""The default policy for subsets."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from langgraph_bandit.arrays import Floats, State
from langgraph_bandit.policies.auto import Auto
from langgraph_bandit.policies.base import (
    Feedback,
    Prediction,
    Problem,
    Request,
    SubsetFeedback,
    SubsetPolicy,
)
from langgraph_bandit.policies.subsets import fields
from langgraph_bandit.policies.subsets.ascent import Ascent
from langgraph_bandit.policies.subsets.context import Evidence, Skill, cover, member_evidence
from langgraph_bandit.policies.subsets.gradients import as_set
from langgraph_bandit.policies.subsets.simplex import offer

MEMBERS_TAUGHT = 2
"""The first draws are a fair sample of a set, and teaching all would multiply the time."""


class AutoSubsets(SubsetPolicy):
    """Learns which arms to run together, from a set's reward or from its members' scores.

    One learner finds the best mix for all tasks, including arms that complement each other.
    `Auto` predicts each arm's score on the task at hand, and takes over as far as its
    predictions prove to tell tasks apart.
    """

    concurrent = Auto.concurrent

    def start(self, problem: Problem) -> None:
        self._arms, self._draws = len(problem.arms), problem.draws
        self._ascent = Ascent(self._arms, self._draws)
        self._predictor = Auto()
        self._predictor.start(replace(problem, draws=1))
        described = np.ptp(problem.descriptions, axis=0).any() or any(map(len, problem.examples))
        self._skill = Skill(self._arms, presumed=bool(described))

    def predict(self, features: Floats) -> Prediction | None:
        return self._predictor.predict(features) if np.count_nonzero(features) else None

    def distribution(self, request: Request) -> Floats:
        trust = self._skill.trust
        if request.prediction is None or trust == 0:
            return offer(self._ascent.logits, request)
        for_task = cover(request.prediction, request, self._draws, self._skill.focus)
        if trust == 1:
            return for_task
        return trust * for_task + (1 - trust) * offer(self._ascent.logits, request)

    def learn(self, batch: Sequence[Feedback]) -> None:
        for feedback in batch:
            self._learn_set(as_set(feedback, self._arms), feedback.weight)

    def learn_subsets(self, batch: Sequence[SubsetFeedback]) -> None:
        for feedback in batch:
            self._learn_set(feedback)

    def unlearn(self, batch: Sequence[Feedback]) -> None:
        for feedback in batch:
            self._unlearn_set(as_set(feedback, self._arms), feedback.weight)

    def unlearn_subsets(self, batch: Sequence[SubsetFeedback]) -> None:
        for feedback in batch:
            self._unlearn_set(feedback)

    def state(self) -> State:
        predictor = {f"predictor.{name}": a for name, a in self._predictor.state().items()}
        return self._ascent.state() | fields.dump(self._skill, "skill.") | predictor

    def restore(self, state: State) -> None:
        self._ascent.restore(state)
        fields.load(self._skill, state, "skill.")
        self._predictor.restore(fields.section(state, "predictor."))

    def _learn_set(self, feedback: SubsetFeedback, weight: float = 1.0) -> None:
        self._ascent.learn(feedback, weight)
        if np.count_nonzero(feedback.features):
            predicted = self._predicted(feedback)
            evidence = member_evidence(feedback, predicted)
            self._skill.add(feedback, predicted, evidence)
            self._predictor.learn(_by_member(feedback, evidence, weight))

    def _unlearn_set(self, feedback: SubsetFeedback, weight: float = 1.0) -> None:
        self._ascent.unlearn(feedback, weight)
        if np.count_nonzero(feedback.features):
            if feedback.scores is None and feedback.prediction is None:
                raise NotImplementedError  # How the credit was split is no longer known.
            evidence = member_evidence(feedback, self._predicted(feedback))
            self._predictor.unlearn(_by_member(feedback, evidence, weight))

    def _predicted(self, feedback: SubsetFeedback) -> Floats:
        if feedback.prediction is not None:
            return feedback.prediction
        return self._predictor.predict(feedback.features).mean


def _by_member(feedback: SubsetFeedback, evidence: Evidence, weight: float) -> list[Feedback]:
    # A set's reward and its members' scores share the decision's id, and are taken back apart.
    lesson = feedback.id if feedback.scores is None else f"{feedback.id}/members"
    taught = list(dict.fromkeys(feedback.draws))[:MEMBERS_TAUGHT]
    return [
        Feedback(lesson, feedback.step, feedback.features, arm, score, weight=weight * part)
        for arm, (score, part) in evidence.items()
        if arm in taught
    ]
