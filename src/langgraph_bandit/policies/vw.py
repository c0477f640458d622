"""Vowpal Wabbit as a policy. It needs the `vw` extra."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from vowpalwabbit import Workspace

from langgraph_bandit.arrays import Floats, State
from langgraph_bandit.errors import InvalidSettings
from langgraph_bandit.policies.base import Feedback, Policy, Problem, Request
from langgraph_bandit.policies.choice import apply_penalties


@dataclass(eq=False)
class VowpalWabbit(Policy):
    """Vowpal Wabbit's contextual bandit with action-dependent features, SquareCB by default.

    Namespace U holds the task's features, A the arm's identity, and D the task's cosine to the
    arm's description. SquareCB is randomised, so pending pulls are not counted. Gradient steps
    cannot be taken back, so a corrected reward rebuilds the policy from the log.

    Foster and Rakhlin (2020), "Beyond UCB: Optimal and Efficient Contextual Bandits with
    Regression Oracles", arXiv:2002.04926.

    Attributes:
        arguments: Vowpal Wabbit's options, after `--cb_explore_adf`.
    """

    arguments: str = "--squarecb -q UA --gamma_scale 1000"

    def __post_init__(self) -> None:
        # Wrong options should fail where the router is built, not at its first task.
        self._open()

    def start(self, problem: Problem) -> None:
        self._problem = problem
        self._unspent_weight = np.zeros(len(problem.arms))
        self._task_format = "shared |U " + " ".join(f"{i}:%.4g" for i in range(problem.size))
        self._workspace = self._open()

    def distribution(self, request: Request) -> Floats:
        arms = np.flatnonzero(request.eligible).tolist()
        weights = np.zeros(len(request.eligible))
        weights[arms] = self._workspace.predict(self._example(request.features, arms))
        return apply_penalties(weights, request)

    def learn(self, batch: Sequence[Feedback]) -> None:
        for feedback in batch:
            # A bandit label has no weight, so light rewards are thinned: one in 1 / weight counts.
            self._unspent_weight[feedback.arm] += feedback.weight
            if self._unspent_weight[feedback.arm] < 1:
                continue
            self._unspent_weight[feedback.arm] -= 1
            lines = self._example(feedback.features, range(len(self._problem.arms)))
            label = f"0:{1 - feedback.reward:g}:{feedback.propensity:g} "
            lines[1 + feedback.arm] = label + lines[1 + feedback.arm]
            self._workspace.learn(lines)

    def state(self) -> State:
        with TemporaryDirectory() as folder:
            path = Path(folder, "model")
            self._workspace.save(path)
            model = np.fromfile(path, dtype=np.uint8)
        return {"model": model, "unspent_weight": self._unspent_weight.copy()}

    def restore(self, state: State) -> None:
        self._unspent_weight = state["unspent_weight"].copy()
        with TemporaryDirectory() as folder:
            path = Path(folder, "model")
            state["model"].tofile(path)
            self._workspace = self._open("--initial_regressor", str(path))

    def _open(self, *more: str) -> Workspace:
        try:
            options = ["--quiet", "--cb_explore_adf", *shlex.split(self.arguments), *more]
            return Workspace(arg_list=options)
        except (RuntimeError, ValueError) as error:
            raise InvalidSettings(f"Vowpal Wabbit refused {self.arguments!r}: {error}") from error

    def _example(self, features: Floats, arms: Sequence[int]) -> list[str]:
        cosines = self._problem.descriptions @ features[: self._problem.text_size]
        # Positions stand for the arms: a name could hold characters of Vowpal Wabbit's syntax.
        actions = [f"|A arm{arm} |D cosine:{cosines[arm]:.4g}" for arm in arms]
        return [self._task_format % tuple(features.tolist()), *actions]
