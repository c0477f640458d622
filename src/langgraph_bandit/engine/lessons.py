"""What a decision and its standing rewards have to teach a policy."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.events import WHOLE, Case, Routed, Score, Setup, align
from langgraph_bandit.policies.base import Feedback, Problem, SubsetFeedback

OLD_VERSION_EVIDENCE = 20
"""How many rewards all the evidence on an arm's other versions is worth."""

Lesson: TypeAlias = Feedback | SubsetFeedback


def gist(lesson: Lesson) -> object:
    """What can differ between two lessons from one decision."""
    if isinstance(lesson, Feedback):
        return lesson.arm, lesson.reward
    return lesson.reward, None if lesson.scores is None else lesson.scores.tobytes()


class Lessons:
    """Puts cases from any setup, past or present, in terms of today's arms and encoder."""

    def __init__(self, setup: Setup, problem: Problem) -> None:
        self._setup = setup
        self._problem = problem
        self.old_weights: Floats = np.full(len(setup.arms), 0.5)

    def weaken_old_versions(self, counts: Iterable[tuple[Setup, str, int]]) -> None:
        old = np.zeros(len(self._setup.arms))
        for setup, name, count in counts:
            if name in self._setup.index and self._is_other_version(setup, name):
                old[self._setup.index[name]] += count
        self.old_weights = np.minimum(0.5, OLD_VERSION_EVIDENCE / np.maximum(old, 1))

    def of(self, case: Case) -> list[Lesson]:
        if not case.ratings.latest:
            return []
        routed = case.routed
        standing = case.ratings.standing(silence=self._setup.silence == "success")
        if len(routed.draws) > 1 and self._setup.draws > 1 and self._is_still_a_set(case, standing):
            return self._of_set(case, standing)
        if WHOLE in standing and len(routed.arms) == 1:
            standing = {routed.draws[0]: standing[WHOLE]}
        index, chances = self._setup.index, routed.chances()
        return [
            Feedback(
                routed.id,
                routed.step,
                self._features(routed),
                index[name],
                sum(score) / len(score),
                chances.item(routed.setup.index[name]) * routed.judge_rate,
                self._weight(routed.setup, name),
            )
            for name, score in standing.items()
            if name in index
        ]

    def _is_still_a_set(self, case: Case, standing: dict[str, Score]) -> bool:
        """Once a member is gone, or is redeployed and has a score, each teaches on its own."""
        setup = case.routed.setup
        return setup is self._setup or all(
            name in self._setup.index
            and not (name in standing and self._is_other_version(setup, name))
            for name in case.routed.arms
        )

    def _of_set(self, case: Case, standing: dict[str, Score]) -> list[Lesson]:
        """The set's reward and its members' scores are two lessons: neither undoes the other."""
        routed = case.routed
        outcomes: list[tuple[float, Floats | None]] = []
        if WHOLE in standing:
            outcomes.append((standing[WHOLE][0], None))
        if (scores := _member_scores(case, standing)) is not None:
            outcomes.append((float(scores.max(axis=0).sum()) / scores.shape[1], scores))
        if not outcomes:
            return []
        per_arm = self._per_arm(routed)
        prediction = per_arm["prediction"]
        draws = tuple(self._setup.index[name] for name in routed.draws)
        return [
            SubsetFeedback(
                routed.id,
                routed.step,
                self._features(routed),
                draws,
                per_arm["probability"],
                reward,
                member_scores,
                routed.judge_rate,
                per_arm["price"],
                per_arm["cost"],
                None if np.isnan(prediction.sum()) else prediction,
            )
            for reward, member_scores in outcomes
        ]

    def _per_arm(self, routed: Routed) -> np.ndarray:
        if routed.setup.arms == self._setup.arms:
            return routed.per_arm
        per_arm = np.zeros(len(self._setup.arms), dtype=routed.per_arm.dtype)
        per_arm["cost"] = per_arm["prediction"] = np.nan
        for name, record in zip(routed.setup.arms, routed.per_arm, strict=True):
            if name in self._setup.index:
                per_arm[self._setup.index[name]] = record
        return per_arm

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
        if setup is not self._setup and self._is_other_version(setup, name):
            return self.old_weights.item(self._setup.index[name])
        return 1.0


def _member_scores(case: Case, standing: dict[str, Score]) -> Floats | None:
    """A row for each draw, once every member has a score or has failed."""
    draws, failed = case.routed.draws, case.failed
    if not all(name in standing or name in failed for name in draws):
        return None
    scored = next((standing[name] for name in draws if name in standing), None)
    if scored is None:
        return None
    nothing = (0.0,) * len(scored)  # A member that failed added nothing to the set.
    return align([standing.get(name, nothing) for name in draws])
