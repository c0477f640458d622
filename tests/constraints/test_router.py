from collections import Counter
from datetime import timedelta

import numpy as np
import pytest

from langgraph_bandit import Arm, Budget, Cap, DecisionLog, Limit, Payoff, Router, Share
from tests.support import two_arms

PRICES = {"small": 0.01, "medium": 0.05, "large": 0.2}
QUALITY = {"small": 0.5, "medium": 0.7, "large": 0.9}


def priced(store=":memory:", hints=PRICES, **settings):
    arms = [Arm(name, cost=hints.get(name)) for name in PRICES]
    settings = {"encoder": "hashing", "seed": 0, "policy": "thompson", **settings}
    return Router("priced", arms, store=store, **settings)


def serve(router, tasks):
    """Route, bill and reward tasks. Returns the decisions."""
    decisions = []
    for number in range(tasks):
        decision = router.choose("")
        router.finish(decision.id, cost=sum(PRICES[arm] for arm in decision.arms))
        router.reward(decision.id, max(QUALITY[arm] for arm in decision.arms), source="outcome")
        if number % 20 == 19:
            router.flush()
        decisions.append(decision)
    return decisions


def spend(decisions):
    return np.mean([sum(PRICES[arm] for arm in decision.arms) for decision in decisions])


@pytest.mark.parametrize("settings", [{}, {"draws": 2, "policy": "auto"}], ids=["one", "two"])
def test_a_budget_and_a_share_hold_over_many_restarts(settings, tmp_path):
    decisions = []
    for seed in range(10):
        limits = [Budget(0.06), Share("small", min=0.6)]
        with priced(tmp_path / "log.db", constraints=limits, seed=seed, **settings) as router:
            decisions += serve(router, 150)
    assert 0.054 < spend(decisions) < 0.063
    assert np.mean(["small" in decision.arms for decision in decisions]) > 0.585


def test_a_debt_outlives_the_process_that_ran_it_up(tmp_path):
    with priced(tmp_path / "log.db", constraints=[Budget(0.1)]) as router:
        serve(router, 100)
        router.finish(router.choose("", eligible=["small"]).id, cost=0.01)
        router.finish(router.choose("", eligible=["large"]).id, cost=20.0)
    with priced(tmp_path / "log.db", constraints=[Budget(0.1)]) as router:
        assert spend(serve(router, 100)) < 0.03


def test_a_wrong_hint_gives_way_to_the_first_real_cost():
    with priced(hints={**PRICES, "large": 200.0}, constraints=[Budget(0.1)]) as router:
        router.finish(router.choose("", eligible=["large"]).id, cost=0.2)
        assert router.explain(router.choose("").id)["large"].cost == pytest.approx(0.5)


def test_a_share_of_zero_shuts_an_arm_out_unless_nothing_else_is_eligible():
    with priced(constraints=[Share("large", max=0)], audit_rate=0.5) as router:
        assert {decision.probabilities["large"] for decision in serve(router, 50)} == {0}
        assert router.choose("", eligible=["large"]).arm == "large"


def test_a_given_audit_rate_is_honoured_under_a_budget_that_it_breaks():
    with priced(constraints=[Budget(0.011)], audit_rate=0.3) as router:
        decisions = serve(router, 300)
    assert min(min(decision.probabilities.values()) for decision in decisions) > 0.0999


def test_routing_goes_on_under_an_infeasible_budget_and_says_so():
    with priced(constraints=[Budget(0.001)]) as router:
        assert Counter(decision.arm for decision in serve(router, 100))["small"] > 90
        assert router.status().infeasible == ("Budget(0.001)",)


@pytest.mark.parametrize("settings", [{}, {"draws": 2, "policy": "auto"}], ids=["one", "two"])
def test_a_payoff_picks_the_arm_that_is_worth_its_price(settings):
    with priced(payoff=Payoff(per_usd=3), **settings) as router:
        late = serve(router, 900)[-200:]
    assert Counter(decision.arm for decision in late).most_common(1)[0][0] == "medium"


@pytest.mark.parametrize(
    "ceiling", [Limit(list(PRICES), concurrent=2), Cap(0.22, timedelta(days=1))], ids=repr
)
def test_a_subset_is_narrowed_to_what_fits_under_a_ceiling(ceiling):
    for seed in range(8):
        with priced(constraints=[ceiling], draws=8, policy="auto", seed=seed) as router:
            decision = router.choose("")
            possible = [arm for arm, chance in decision.probabilities.items() if chance]
            assert len(possible) == 2
            assert isinstance(ceiling, Limit) or sum(PRICES[arm] for arm in possible) <= 0.22


@pytest.mark.parametrize("settings", [{}, {"draws": 3, "policy": "auto"}], ids=["one", "three"])
def test_logged_probabilities_are_true_while_constraints_push(settings):
    limits = [Budget(0.05), Share("medium", min=0.4)]
    with priced(constraints=limits, **settings) as router:
        serve(router, 1_000)
        logged = DecisionLog(router).decisions("priced")
    for arm in PRICES:
        chances = np.array([decision.probabilities[arm] for decision in logged])
        runs = sum(arm in decision.arms for decision in logged)
        assert abs(runs - chances.sum()) < 4 * np.sqrt(chances @ (1 - chances)) + 1


@pytest.mark.parametrize("hint", [0.02, None])
def test_one_dear_run_does_not_shut_out_the_arm_that_fits_the_budget(hint):
    costs, quality = {"fits": 0.02, "poor": 0.05}, {"fits": 0.9, "poor": 0.3}
    arms = [Arm("fits", cost=hint), Arm("poor", cost=0.05)]
    rng, runs = np.random.default_rng(0), Counter()
    with two_arms(arms=arms, constraints=[Budget(0.04)], seed=0, audit_rate=0) as router:
        # By the end of these, the budget's price is high enough to outweigh any quality.
        for task, eligible in enumerate([["fits"]] + [["poor"]] * 200 + [None] * 200):
            decision = router.choose("", eligible=eligible)
            cost = costs[decision.arm] * rng.lognormal(-0.5, 1) if task else 0.1
            router.finish(decision.id, cost=cost)
            router.reward(decision.id, quality[decision.arm])
            router.flush()
            runs[decision.arm] += 1
    assert runs["fits"] > 150
