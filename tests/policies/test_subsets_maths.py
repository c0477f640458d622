from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize

from langgraph_bandit.policies import Prediction, Request, SubsetFeedback
from langgraph_bandit.policies.subsets.context import cover
from langgraph_bandit.policies.subsets.gradients import (
    Credits,
    SetCredits,
    leave_one_out,
    sum_max,
    sum_max_gradient,
)
from langgraph_bandit.policies.subsets.simplex import project_within, rescale

SCORES = np.array([[0.9, 0.1], [0.2, 0.8], [0.5, 0.5]])
Q = np.array([0.5, 0.3, 0.2])
GRADIENT = np.array([1.29, 1.41, 1.29])


def expectation(of_feedback):
    """Over all ordered pairs of draws."""
    total = 0
    for draws in product(range(3), repeat=2):
        scores = SCORES[list(draws)]
        feedback = SubsetFeedback("", 0, np.zeros(1), draws, Q, sum_max(scores), scores)
        total += Q[list(draws)].prod() * of_feedback(feedback)
    return total


def credited(feedback, credits):
    estimator = Credits(3)
    estimator.seen = 1
    estimator.add(feedback, credits)
    return estimator.total


def test_the_expected_reward_of_two_draws():
    assert expectation(lambda feedback: feedback.reward) == pytest.approx(0.663)


def test_the_sets_reward_gives_an_unbiased_gradient():
    assert expectation(lambda one: credited(one, [one.reward] * 2)) == pytest.approx(GRADIENT)


def test_leaving_one_out_gives_the_same_gradient_less_a_shift():
    found = expectation(lambda one: credited(one, leave_one_out(one.scores)))
    assert found == pytest.approx(GRADIENT - 1)


def test_the_models_gradient_is_exact():
    found = sum_max_gradient(SCORES.T, Q, draws=2)
    assert found - found[0] == pytest.approx(GRADIENT - GRADIENT[0])


def test_a_wrong_additive_model_does_not_bias_the_gradient():
    def estimate(feedback):
        estimator = SetCredits(3, draws=2)
        estimator.seen, estimator.effects = 1, np.array([0.4, -0.3, 0.1])
        estimator.add_reward(feedback)
        return estimator.take()[0]

    found = expectation(estimate)
    assert found - found[0] == pytest.approx(GRADIENT - GRADIENT[0], abs=0.01)


@pytest.mark.parametrize("seed", range(20))
def test_the_projection_agrees_with_a_general_solver(seed):
    rng = np.random.default_rng(seed)
    point, normal = rng.normal(0.1, 0.3, 8), rng.normal(size=8)
    bound = normal @ (0.1 / 8 + 0.9 * rng.dirichlet(np.ones(8)))
    solved = minimize(
        lambda q: np.sum((q - point) ** 2),
        np.full(8, 1 / 8),
        method="SLSQP",
        bounds=[(0.1 / 8, 1)] * 8,
        constraints=[
            {"type": "eq", "fun": lambda q: q.sum() - 1},
            {"type": "ineq", "fun": lambda q: bound - normal @ q},
        ],
        tol=1e-12,
    )
    assert project_within(point, normal, bound) == pytest.approx(solved.x, abs=1e-5)


def test_an_empty_half_space_gives_the_nearest_corner():
    corner = project_within(np.full(4, 0.25), np.array([1.0, 2, 3, 4]), bound=0)
    assert corner == pytest.approx([0.925, 0.025, 0.025, 0.025])


def test_rescaling_lifts_to_the_floor_and_keeps_the_other_ratios():
    assert rescale(np.array([1e-9, 3, 1e-3, 1])) == pytest.approx([0.025, 0.7125, 0.025, 0.2375])


@pytest.mark.parametrize(
    ("means", "best"),
    [
        ([0.6, 0.4, 0.0], [0.6, 0.4, 0]),  # One of them owns the task.
        ([0.9, 0.5, 0.3], [0.9, 0.1, 0]),  # Each succeeds on its own account.
    ],
)
def test_two_draws_hedge_as_far_as_it_pays(means, best):
    prediction = Prediction(np.array(means), np.zeros(3))
    request = Request(np.ones(1), np.ones(3, bool), np.zeros(3), np.zeros(3), 0, prediction)
    assert cover(prediction, request, draws=2) == pytest.approx(best, abs=1e-6)
