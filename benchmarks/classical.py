"""The classical policies on textbook problems, with no audit."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from benchmarks.common import Setup, main, markdown_table, mean_and_margin
from langgraph_bandit.arrays import Floats
from langgraph_bandit.policies import UCB1, Feedback, Policy, Problem, Request, make_policy

FOUR_ARMS = np.array([0.8, 0.6, 0.5, 0.3])
POLICIES = ("ucb1", UCB1(xi=0.5), "discounted_ucb", "sliding_ucb", "thompson", "exp3ix")


def stationary() -> Floats:
    """Each arm's chance of success on each of 1,000 tasks."""
    return np.tile(FOUR_ARMS, (1000, 1))


def switching() -> Floats:
    """The same for 4,000 tasks, with the means moving on by one arm every 1,000."""
    return np.concatenate([np.roll(stationary(), shift, axis=1) for shift in range(4)])


def linear(seed: int) -> tuple[Floats, Floats]:
    """The means of five arms that are linear in nine features, and those, for 5,000 tasks."""
    rng = np.random.default_rng([seed, 1])
    features = rng.normal(0, 1 / 3, (5000, 9))
    means = rng.normal(0.5, 0.05, 5) + features @ rng.normal(0, 0.15, (9, 5))
    return means.clip(0, 1), features


def pulls(
    setting: str | Policy, means: Floats, seed: int, delay: int = 0, features: Floats | None = None
) -> list[int]:
    """The arm that the policy pulls on each task, when rewards are 0 or 1."""
    tasks, arms = means.shape
    features = np.zeros((tasks, 0)) if features is None else features
    policy = make_policy(setting)
    names = tuple(map(str, range(arms)))
    policy.start(Problem(names, features.shape[1], 0, np.zeros((arms, 0)), ()))
    eligible, penalties, pending = np.ones(arms, bool), np.zeros(arms), np.zeros(arms)
    waiting: deque[Feedback] = deque()
    pulled = []
    for step, (draw, luck) in enumerate(np.random.default_rng(seed).random((tasks, 2))):
        request = Request(features[step], eligible, penalties, pending, step, None)
        chances = policy.distribution(request)
        arm = int(chances.cumsum().searchsorted(draw))
        pulled.append(arm)
        pending[arm] += 1
        reward = float(luck < means[step, arm])
        waiting.append(Feedback("", step, features[step], arm, reward, chances[arm]))
        if len(waiting) > delay:
            pending[waiting[0].arm] -= 1
            policy.learn([waiting.popleft()])
    return pulled


def regret(means: Floats, pulled: Sequence[int]) -> float:
    return float((means.max(axis=1) - means[np.arange(len(means)), pulled]).sum())


def regrets(setting: str | Policy, means: Floats, runs: int, delay: int = 0) -> list[float]:
    return [regret(means, pulls(setting, means, seed, delay)) for seed in range(runs)]


def run(setup: Setup) -> None:
    rows = [
        [
            f"`{policy}`",
            mean_and_margin(regrets(policy, stationary(), 10 * setup.seeds), 1),
            mean_and_margin(regrets(policy, stationary(), 10 * setup.seeds, delay=50), 1),
            mean_and_margin(regrets(policy, switching(), 3 * setup.seeds), 0),
        ]
        for policy in POLICIES
    ]
    header = ["Policy", "Immediate rewards", "Rewards 50 tasks late", "Switching"]
    setup.write("classical", markdown_table(header, rows))


if __name__ == "__main__":
    main(run)
