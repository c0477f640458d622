"""Regret on textbook problems, against figures from an independent implementation."""

import itertools

import numpy as np
import pytest
from scipy import stats

from benchmarks.classical import FOUR_ARMS, linear, pulls, regret, regrets, stationary, switching
from langgraph_bandit.policies import UCB1, LinUCB, ucb1_regret_bound


def assert_near(values, reference):
    """Within three standard errors, widened for how few runs there are."""
    assert np.mean(values) == pytest.approx(
        reference, abs=stats.t.ppf(0.9987, len(values) - 1) * stats.sem(values)
    )
    assert np.mean(values) == pytest.approx(reference, rel=0.25)


@pytest.mark.parametrize(
    ("policy", "delay", "runs", "reference"),
    [
        ("ucb1", 0, 15, 63.7),
        ("ucb1", 50, 15, 65.1),
        (UCB1(xi=0.5), 0, 15, 23.2),
        ("thompson", 0, 15, 15.4),
        ("thompson", 50, 10, 25.5),
        ("exp3ix", 0, 15, 74.1),
    ],
)
def test_regret_on_four_bernoulli_arms(policy, delay, runs, reference):
    assert_near(regrets(policy, stationary(), runs, delay), reference)


@pytest.mark.parametrize(
    ("policy", "reference"),
    [("ucb1", 172), ("discounted_ucb", 155), ("sliding_ucb", 137), ("exp3ix", 717)],
)
def test_regret_when_the_best_arm_switches(policy, reference):
    assert_near(regrets(policy, switching(), runs=6), reference)


def test_linucb_regret_on_a_linear_problem():
    problems = [linear(seed) for seed in range(6)]
    assert_near(
        [
            regret(means, pulls(LinUCB(0.5), means, seed, features=features))
            for seed, (means, features) in enumerate(problems)
        ],
        130,
    )


def test_ucb1_stays_under_its_bound():
    assert max(regrets("ucb1", stationary(), 5)) < ucb1_regret_bound(FOUR_ARMS, 1000)


def test_late_rewards_do_not_keep_ucb1_on_a_worse_arm():
    pulled = pulls("ucb1", stationary(), seed=0, delay=50)
    streaks = [len(list(run)) for arm, run in itertools.groupby(pulled) if arm != 0]
    assert max(streaks) < 25
