"""Turns the log's rewards into feedback for a policy."""

import hashlib
import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import groupby
from statistics import fmean
from typing import Any, TypeAlias

import numpy as np

from langgraph_bandit.arrays import Floats, State
from langgraph_bandit.events import WHOLE, Case, Event, Ran, Routed, Setup, align, overall
from langgraph_bandit.policies.base import (
    Feedback,
    Policy,
    Problem,
    SubsetFeedback,
    SubsetPolicy,
)

logger = logging.getLogger("langgraph_bandit")

CACHED_CASES = 4_000
OLD_VERSION_EVIDENCE = 20
"""How many rewards all the evidence on an arm's other versions is worth."""

Lesson: TypeAlias = Feedback | SubsetFeedback
Recall: TypeAlias = Callable[[Collection[str]], Iterable[Case]]


class Learner:
    """A policy and what it has been taught. One thread teaches; any may ask the policy."""

    def __init__(self, setup: Setup, problem: Problem, policy: Policy) -> None:
        self._setup = setup
        self._problem = problem
        self._cases: OrderedDict[str, Case] = OrderedDict()
        self._old_weights: Floats = np.full(len(setup.arms), 0.5)
        self.policy = policy
        policy.start(problem)
        self.lock: AbstractContextManager[Any] = (
            nullcontext() if policy.concurrent else threading.Lock()
        )
        self.can_unlearn = type(policy).unlearn is not Policy.unlearn and (
            setup.draws == 1
            or getattr(type(policy), "unlearn_subsets", None) is not SubsetPolicy.unlearn_subsets
        )
        self.outdated = False
        """Whether the policy holds feedback that no longer stands, and must be rebuilt."""
        self.faulty = False
        """Whether the policy raised while learning, so that its state is not worth saving."""

    def digest(self, *more: object) -> str:
        """Of a new learner: equal for two that learn the same state from the same log."""
        policy, setup = self.policy, self._setup
        own_repr = type(policy).__repr__ is not object.__repr__
        facts = (
            f"{type(policy).__module__}.{type(policy).__qualname__}",
            repr(policy) if own_repr else "",
            sorted((name, array.shape) for name, array in policy.state().items()),
            (setup.arms, setup.versions, setup.encoder, setup.draws, setup.silence),
            more,
        )
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]

    def weaken_old_versions(self, counts: Iterable[tuple[Setup, str, int]]) -> None:
        """Before teaching: take how many rewards each arm has under each setup."""
        old = np.zeros(len(self._setup.arms))
        for setup, name, count in counts:
            if name in self._setup.index and self._is_other_version(setup, name):
                old[self._setup.index[name]] += count
        self._old_weights = np.minimum(0.5, OLD_VERSION_EVIDENCE / np.maximum(old, 1))

    def state(self) -> State:
        with self.lock:
            learned = {f"policy.{name}": np.array(a) for name, a in self.policy.state().items()}
        return {"old_weights": self._old_weights, **learned}

    def restore(self, state: State) -> None:
        learned = dict(state)
        self._old_weights = learned.pop("old_weights")
        self.policy.restore({name.removeprefix("policy."): a for name, a in learned.items()})

    def study(self, events: Sequence[Event], recall: Recall = lambda _: ()) -> None:
        """Learn from the log's next events. `recall` gives decisions as they stood before."""
        self._open_cases(events, recall)
        changes: list[tuple[bool, Lesson]] = []
        for event in events:
            if isinstance(event, Routed) or not self._matters(event):
                continue
            if case := self._cases.get(event.decision_id):
                before = self._lessons(case)
                case.add(event)
                changes += self._changes(before, self._lessons(case))
        while len(self._cases) > CACHED_CASES:
            self._cases.popitem(last=False)
        self._teach(changes)

    def adopt(self, cases: Iterable[Case]) -> None:
        """Learn only what finally stands, which needs no unlearning."""
        self._teach([(True, lesson) for case in cases for lesson in self._lessons(case)])

    def _matters(self, event: Event) -> bool:
        return not isinstance(event, Ran) or (event.status == "failed" and self._setup.draws > 1)

    def _open_cases(self, events: Sequence[Event], recall: Recall) -> None:
        missing = set()
        for event in events:
            if isinstance(event, Routed):
                self._cases.setdefault(event.id, Case(event))
            elif event.decision_id not in self._cases and self._matters(event):
                missing.add(event.decision_id)
        if missing:
            self._cases.update((case.routed.id, case) for case in recall(missing))

    def _changes(self, before: list[Lesson], after: list[Lesson]) -> list[tuple[bool, Lesson]]:
        """Pairs of whether to learn, as opposed to unlearn, and the lesson."""
        if not before:
            return [(True, lesson) for lesson in after]
        old, new = ({_gist(lesson): lesson for lesson in side} for side in (before, after))
        gone = [(False, lesson) for gist, lesson in old.items() if gist not in new]
        if gone and not self.can_unlearn:
            self.outdated = True
            return []
        return gone + [(True, lesson) for gist, lesson in new.items() if gist not in old]

    def _teach(self, changes: list[tuple[bool, Lesson]]) -> None:
        for (learn, kind), group in groupby(changes, lambda pair: (pair[0], type(pair[1]))):
            method = ("learn" if learn else "unlearn") + ("" if kind is Feedback else "_subsets")
            try:
                with self.lock:
                    getattr(self.policy, method)([lesson for _, lesson in group])
            except Exception:
                if not self.faulty:
                    logger.exception("The policy of %r failed to learn.", self._setup.router)
                self.faulty = True

    def _lessons(self, case: Case) -> list[Lesson]:
        standing = case.ratings.standing(silence=self._setup.silence == "success")
        if not standing:
            return []
        routed, index = case.routed, self._setup.index
        features = self._features(routed)
        in_one_piece = all(name in index for name in routed.draws)
        if len(routed.draws) > 1 and self._setup.draws > 1 and in_one_piece:
            return self._subset_lessons(case, standing, features)
        if len(routed.arms) == 1 and WHOLE in standing:
            standing = {routed.draws[0]: standing[WHOLE]}
        chances = routed.chances()
        return [
            Feedback(
                routed.id,
                routed.step,
                features,
                index[name],
                fmean(score),
                float(chances[routed.setup.index[name]]) * routed.judge_rate,
                self._weight(routed.setup, name),
            )
            for name, score in standing.items()
            if name in index
        ]

    def _subset_lessons(
        self, case: Case, standing: dict[str, tuple[float, ...]], features: Floats
    ) -> list[Lesson]:
        routed = case.routed
        scores = None
        scored = [name for name in routed.arms if name in standing]
        if scored and all(name in standing or name in case.failed for name in routed.arms):
            rows = dict(zip(scored, align(standing[name] for name in scored), strict=True))
            # A member that failed added nothing to the set.
            nothing = np.zeros_like(rows[scored[0]])
            scores = np.array([rows.get(name, nothing) for name in routed.draws])
        reward = overall(standing)
        if reward is None or (scores is None and WHOLE not in standing):
            return []
        theirs = dict(zip(routed.setup.arms, routed.per_arm["probability"].tolist(), strict=True))
        return [
            SubsetFeedback(
                routed.id,
                routed.step,
                features,
                tuple(self._setup.index[name] for name in routed.draws),
                np.array([theirs.get(name, 0.0) for name in self._setup.arms]),
                reward,
                scores,
                routed.judge_rate,
            )
        ]

    def _features(self, routed: Routed) -> Floats:
        size, theirs = self._problem.size, routed.features
        if theirs is not None and routed.setup.encoder == self._setup.encoder:
            return theirs
        # Vectors of two encoders do not mix, but the extra features at their end still hold.
        features = np.zeros(size, dtype=np.float32)
        if theirs is not None and (extras := size - self._problem.text_size) <= len(theirs):
            features[size - extras :] = theirs[len(theirs) - extras :]
        return features

    def _is_other_version(self, setup: Setup, name: str) -> bool:
        return setup.versions[setup.index[name]] != self._setup.versions[self._setup.index[name]]

    def _weight(self, setup: Setup, name: str) -> float:
        if self._is_other_version(setup, name):
            return float(self._old_weights[self._setup.index[name]])
        return 1.0


def _gist(lesson: Lesson) -> object:
    """What can differ between two lessons from one decision."""
    if isinstance(lesson, Feedback):
        return lesson.arm, lesson.reward
    return lesson.reward, None if lesson.scores is None else lesson.scores.tobytes()
