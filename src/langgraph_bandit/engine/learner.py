"""Turns the log's rewards into feedback for a policy."""

import hashlib
import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np

from langgraph_bandit.arrays import State
from langgraph_bandit.engine.lessons import Lesson, Lessons, gist
from langgraph_bandit.events import Case, Event, Ran, Routed, Setup
from langgraph_bandit.policies.base import Feedback, Policy, Problem, SubsetPolicy

logger = logging.getLogger("langgraph_bandit")

CACHED_CASES = 4_000

Recall: TypeAlias = Callable[[Collection[str]], Iterable[Case]]


class Learner:
    """A policy and what it has been taught. One thread teaches; any may ask the policy."""

    def __init__(self, setup: Setup, problem: Problem, policy: Policy) -> None:
        self._setup = setup
        self._lessons = Lessons(setup, problem)
        self._cases: OrderedDict[str, Case] = OrderedDict()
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
        self._lessons.weaken_old_versions(counts)

    def state(self) -> State:
        with self.lock:
            learned = {f"policy.{name}": np.array(a) for name, a in self.policy.state().items()}
        return {"old_weights": self._lessons.old_weights, **learned}

    def restore(self, state: State) -> None:
        learned = dict(state)
        self._lessons.old_weights = learned.pop("old_weights")
        self.policy.restore({name.removeprefix("policy."): a for name, a in learned.items()})

    def study(self, events: Sequence[Event], recall: Recall = lambda _: ()) -> None:
        """Learn from the log's next events. `recall` gives decisions as they stood before."""
        self._open_cases(events, recall)
        changes: list[tuple[bool, Lesson]] = []
        previous: Case | None = None
        after: list[Lesson] = []
        for event in events:
            if isinstance(event, Routed) or not self._matters(event):
                continue
            if case := self._cases.get(event.decision_id):
                # A subset's scores come one after another, so the last result is often at hand.
                before = after if case is previous else self._lessons.of(case)
                case.add(event)
                previous, after = case, self._lessons.of(case)
                changes += self._changes(before, after)
        while len(self._cases) > CACHED_CASES:
            self._cases.popitem(last=False)
        self._teach(changes)

    def adopt(self, cases: Iterable[Case]) -> None:
        """Learn only what finally stands, which needs no unlearning."""
        self._teach([(True, lesson) for case in cases for lesson in self._lessons.of(case)])

    def _matters(self, event: Event) -> bool:
        return not isinstance(event, Ran) or (event.status == "failed" and self._setup.draws > 1)

    def _open_cases(self, events: Sequence[Event], recall: Recall) -> None:
        missing = set()
        for event in events:
            if isinstance(event, Routed):
                if event.id not in self._cases:
                    self._cases[event.id] = Case(event)
            elif event.decision_id not in self._cases and self._matters(event):
                missing.add(event.decision_id)
        if missing:
            self._cases.update((case.routed.id, case) for case in recall(missing))

    def _changes(self, before: list[Lesson], after: list[Lesson]) -> list[tuple[bool, Lesson]]:
        """Pairs of whether to learn, as opposed to unlearn, and the lesson."""
        if not before:
            return [(True, lesson) for lesson in after]
        old, new = ({gist(lesson): lesson for lesson in side} for side in (before, after))
        gone = [(False, lesson) for key, lesson in old.items() if key not in new]
        if gone and not self.can_unlearn:
            self.outdated = True
            return []
        return gone + [(True, lesson) for key, lesson in new.items() if key not in old]

    def _teach(self, changes: list[tuple[bool, Lesson]]) -> None:
        for (learn, kind), group in groupby(changes, lambda pair: (pair[0], type(pair[1]))):
            method = ("learn" if learn else "unlearn") + ("" if kind is Feedback else "_subsets")
            try:
                with self.lock:
                    getattr(self.policy, method)([lesson for _, lesson in group])
            except Exception as error:
                if isinstance(error, NotImplementedError) and not learn:
                    self.outdated = True
                    continue
                if not self.faulty:
                    logger.exception("The policy of %r failed to learn.", self._setup.router)
                self.faulty = True
