"""Cases small enough for pencil and paper."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from langgraph_bandit.errors import InvalidInput, InvalidSettings
from langgraph_bandit.policies import (
    UCB1,
    DiscountedUCB,
    Feedback,
    LinUCB,
    Problem,
    Request,
    SlidingUCB,
    make_policy,
    ucb1_regret_bound,
)
from langgraph_bandit.policies.vw import VowpalWabbit

TASK = np.array([0.6, 0.8], np.float32)
ADDITIVE = ["ucb1", "discounted_ucb", "sliding_ucb", "thompson", "linucb", "exp3ix"]


def started(setting, arms=2, names=None):
    policy = make_policy(setting)
    names = names or tuple(map(str, range(arms)))
    policy.start(Problem(names, 2, 2, np.zeros((len(names), 2)), ()))
    return policy


def reward(arm, value, step=0, features=TASK, **more):
    return Feedback(str(step), step, features, arm, value, **more)


def chances(policy, arms=2, step=0, penalties=0.0, pending=0.0, features=TASK):
    per_arm = np.ones(arms)
    return policy.distribution(
        Request(features, per_arm > 0, per_arm * penalties, per_arm * pending, step, None)
    )


def thompson_with(posteriors):
    policy = started("thompson", len(posteriors))
    for arm, (a, b) in enumerate(posteriors):
        policy.learn([reward(arm, 1, weight=a - 1), reward(arm, 0, weight=b - 1)])
    return policy


def test_the_ucb1_bound():
    assert ucb1_regret_bound([0.8, 0.6, 0.5, 0.3], 1000) == pytest.approx(575.3, abs=0.05)
    assert ucb1_regret_bound([0.5, 0.5], 1000) == 0


@pytest.mark.parametrize(("means", "tasks"), [([], 5), ([2, 0], 5), ([math.nan], 5), ([1], 0)])
def test_the_ucb1_bound_refuses_what_it_does_not_cover(means, tasks):
    with pytest.raises(InvalidInput):
        ucb1_regret_bound(means, tasks)


@pytest.mark.parametrize("name", ["ucb1", "discounted_ucb", "sliding_ucb"])
def test_untried_arms_go_first_unless_their_price_forbids(name):
    policy = started(name, 3)
    policy.learn([reward(0, 1)])
    assert chances(policy, 3, step=1).tolist() == [0, 0.5, 0.5]
    assert chances(policy, 3, step=1, penalties=[0, 50, 50]).tolist() == [1, 0, 0]


def test_a_pending_pull_is_not_a_failure():
    policy = started(UCB1(xi=0))
    policy.learn([reward(0, 0.9), reward(1, 0.8)])
    assert chances(policy, pending=[1000, 0]).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("posteriors", "expected"),
    [([(2, 1), (1, 1)], [2 / 3, 1 / 3]), ([(9, 3), (7, 5), (2, 2)], [0.704, 0.144, 0.152])],
)
def test_thompson_gives_each_arm_its_chance_of_being_best(posteriors, expected):
    assert chances(thompson_with(posteriors), len(expected)) == pytest.approx(expected, abs=1e-3)


def test_two_wins_and_a_loss_give_beta_3_2():
    policy = started("thompson")
    policy.learn([reward(0, 1), reward(0, 1), reward(0, 0)])
    mean, sd = policy.predict(TASK)
    assert (mean[0], sd[0]) == pytest.approx((stats.beta(3, 2).mean(), stats.beta(3, 2).std()))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 100_000), min_size=4, max_size=4), st.floats(-0.3, 0.3))
def test_thompson_agrees_with_exact_integration(shapes, penalty):
    first, second = stats.beta(*shapes[:2]), stats.beta(*shapes[2:])
    levels = np.linspace(0, 1, 4001)
    exact = integrate.trapezoid(second.cdf(first.ppf(levels) - penalty), levels)
    policy = thompson_with([shapes[:2], shapes[2:]])
    assert chances(policy, penalties=[penalty, 0])[0] == pytest.approx(exact, abs=2e-3)


def test_a_late_reward_is_discounted_by_its_age():
    policy = started(DiscountedUCB(discount=0.5))
    policy.learn([reward(0, 0, step=3), reward(0, 1, step=1)])
    assert policy.predict(TASK).mean[0] == pytest.approx((0.25 + 1) / (1.25 + 2))


def test_the_window_drops_old_rewards_in_whatever_order_they_came():
    policy = started(SlidingUCB(window=4))
    policy.learn([reward(0, 1, step=2), reward(0, 0, step=9), reward(0, 1, step=5)])
    policy.learn([reward(0, 0, step=9), reward(0, 1, step=6)])
    assert policy.predict(TASK).mean[0] == pytest.approx((1 + 1) / (3 + 2))


def test_linucb_is_ridge_regression():
    rng = np.random.default_rng(0)
    tasks, values, weights = rng.normal(size=(30, 2)), rng.random(30), rng.random(30)
    policy = started("linucb")
    for task, value, weight in zip(tasks, values, weights, strict=True):
        policy.learn([reward(0, value, features=task, weight=weight)])
    rows, x = np.c_[np.ones(30), tasks], np.r_[1, TASK]
    direction = np.linalg.solve(np.eye(3) + (rows.T * weights) @ rows, x)
    mean, sd = policy.predict(TASK)
    assert mean[0] == pytest.approx(0.5 + direction @ rows.T @ (weights * (values - 0.5)))
    assert sd[0] ** 2 == pytest.approx(direction @ x)


def test_exp3ix_weights_a_loss_by_the_chance_it_was_seen():
    policy = started("exp3ix")
    policy.learn([reward(0, 0.25, step=0, propensity=0.1)])
    loss = 0.75 / (0.1 + math.sqrt(math.log(2) / 2) / 2)
    first, second = chances(policy, step=9)
    assert first / second == pytest.approx(math.exp(-math.sqrt(math.log(2) / 20) * loss), rel=1e-4)


@pytest.mark.parametrize("name", ADDITIVE)
def test_unlearning_is_exact(name):
    rng = np.random.default_rng(0)
    log = [
        reward(step % 3, rng.random(), step, rng.normal(size=2), propensity=0.3, weight=0.7)
        for step in range(60)
    ]
    corrected, clean = started(name, 3), started(name, 3)
    corrected.learn(log)
    corrected.unlearn([feedback for feedback in log if feedback.arm == 0] + log[1:20:3])
    clean.learn([f for f in log if f.arm == 2 or (f.arm == 1 and f.step >= 20)])
    assert chances(corrected, 3, step=60) == pytest.approx(chances(clean, 3, step=60))
    if name != "exp3ix":
        assert np.allclose(corrected.predict(TASK), clean.predict(TASK))


@pytest.mark.parametrize("name", ["linucb", "vw"])
def test_contextual_policies_route_by_the_task(name):
    policy = started(name, names=("a | b:1", "shared\nc"))
    tasks = np.eye(2, dtype=np.float32)
    for _ in range(30):
        for topic, arm in np.ndindex(2, 2):
            policy.learn([reward(arm, arm == topic, features=tasks[topic], propensity=0.5)])
    assert chances(policy, features=tasks[0])[0] > 0.9
    assert chances(policy, features=tasks[1])[1] > 0.9


@pytest.mark.parametrize(
    "build",
    [
        lambda: UCB1(xi=-1),
        lambda: LinUCB(alpha=math.nan),
        lambda: DiscountedUCB(discount=1),
        lambda: SlidingUCB(window=0),
        lambda: SlidingUCB(window=2.5),
        lambda: VowpalWabbit("--no_such_option"),
        lambda: VowpalWabbit("-q 'UA"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_once(build):
    with pytest.raises(InvalidSettings):
        build()


def test_thompson_tells_two_well_known_arms_apart_among_hundreds():
    policy = thompson_with([(90_200, 9_800), (90_000, 10_000), *[(3, 30)] * 498])
    first, second = stats.beta(90_200, 9_800), stats.beta(90_000, 10_000)
    exact = stats.norm.cdf((first.mean() - second.mean()) / math.hypot(first.std(), second.std()))
    assert chances(policy, 500)[:2] == pytest.approx([exact, 1 - exact], abs=2e-3)


@pytest.mark.parametrize("name", [*ADDITIVE, "vw"])
@pytest.mark.parametrize("propensity", [0.0, 1e-300])
def test_a_reward_that_had_next_to_no_chance_does_no_lasting_harm(name, propensity, capfd):
    policy = started(name)
    policy.learn([reward(0, 0.3, propensity=propensity)])
    policy.learn([reward(step % 2, step % 2, step, propensity=0.5) for step in range(1, 200)])
    assert chances(policy, step=200)[1] > 0.9
    assert capfd.readouterr() == ("", "")
