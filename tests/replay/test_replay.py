from dataclasses import replace
from datetime import timedelta
from functools import partial

import numpy as np
import pytest

from langgraph_bandit import Budget, Cap, Payoff, Share
from langgraph_bandit.engine import Options
from langgraph_bandit.errors import InvalidInput, InvalidSettings
from langgraph_bandit.events import Rewarded, Routed
from langgraph_bandit.features import Featurizer
from langgraph_bandit.replay import read_table, replay
from langgraph_bandit.replay.results import Interval
from langgraph_bandit.replay.simulation import combined_score, encode_tasks, simulate

quick = partial(replay, encoder="hashing", seeds=2)


def test_the_router_beats_every_single_arm_where_the_text_matters(table_file):
    result = quick(table_file)
    assert result.best_arms == ("cheap",)
    assert (result.best_fixed.score.mean, result.oracle.score.mean) == (0.75, 1)
    assert result.round_robin.score.mean == pytest.approx(1 / 3, abs=0.05)
    assert result.router.score.mean > 0.85
    assert result.router.regret.mean == pytest.approx(400 * (0.75 - result.router.score.mean))
    assert (result.steps[-1], result.router.curve[-1]) == (400, result.router.regret)


def test_a_replay_repeats_exactly(table_file):
    assert quick(table_file, horizon=100) == quick(read_table(table_file), horizon=100)


def test_nothing_is_learned_before_rewards_arrive(table_file):
    table = read_table(table_file)
    other_scores = replace(table, scores=1 - table.scores)
    late = [quick(each, delay=400, seeds=1).router.shares for each in (table, other_scores)]
    assert late[0] == late[1]


def test_the_engine_gets_only_the_chosen_arms_score_after_the_delay(table_file):
    table, featurizer, events = read_table(table_file, rows=30), Featurizer("hashing"), []
    features, options = encode_tasks(table.texts, featurizer), Options("r", table.router_arms())
    trace = simulate(table, features, featurizer, options, seed=3, delay=5, observe=events.append)
    assert trace.order.tolist() == np.random.default_rng(3).permutation(30).tolist()
    rewards = [event for event in events if isinstance(event, Rewarded)]
    assert [reward.score[0] for reward in rewards] == table.scores[trace.order][trace.ran][
        :25
    ].tolist()
    before_first = events[:12]
    assert sum(isinstance(event, Routed) for event in before_first) == 6
    assert events[12] is rewards[0]


def test_a_full_audit_routes_uniformly(table_file):
    shares = quick(table_file, audit_rate=1).router.shares
    assert list(shares.values()) == pytest.approx([1 / 3] * 3, abs=0.06)


def test_the_interval_is_students():
    interval = Interval.of([1, 2, 3])
    assert (interval.low, interval.high) == pytest.approx((2 - 2.4841, 2 + 2.4841), abs=1e-3)
    assert Interval.of([1]) == Interval(1, None, None)


def test_a_price_on_money_changes_what_is_best(table_file):
    result = quick(table_file, payoff=Payoff(per_usd=20))
    assert result.best_fixed.payoff.mean == pytest.approx(0.75 - 20 * 0.01)
    assert result.oracle.shares["dear"] == 0
    assert result.router.shares["dear"] < 0.1


def test_a_budget_and_a_share_hold(table_file):
    result = quick(table_file, constraints=[Budget(0.025), Share("dear", min=0.1)])
    assert result.router.cost.mean < 0.025 * 1.08
    assert result.router.shares["dear"] > 0.08
    assert result.best_mix.score == pytest.approx(0.9 * 0.75 + 0.1 * 0.25)


def test_tasks_that_a_cap_refuses_cost_and_earn_nothing(table_file):
    router = quick(table_file, constraints=[Cap(0.5, timedelta(seconds=100))]).router
    assert router.cost.mean <= 0.5 / 100 + 1e-9
    assert router.refused >= 0.5
    assert router.score.mean <= 1 - router.refused


def test_the_frontier_buys_quality_with_money(table_file):
    tight, loose = quick(table_file, frontier=[0.05, 0.012]).frontier
    assert tight.cost.mean < 0.015 < loose.cost.mean < 0.05
    assert loose.score.mean > tight.score.mean + 0.08


def test_subsets_are_compared_with_the_best_fixed_set(table_file):
    result = quick(table_file, draws=2, seeds=1)
    assert result.best_arms == ("cheap", "dear")
    assert result.best_fixed.cost.mean == pytest.approx(0.11)
    assert sum(result.round_robin.shares.values()) == pytest.approx(2)
    assert result.router.score.mean > result.round_robin.score.mean + 0.1


def test_a_majority_counts_a_tie_as_a_half():
    ran = np.array([[1, 1, 1], [1, 0, 1], [0, 0, 1], [0, 0, 0]], dtype=bool)
    assert combined_score(np.array([1.0, 1, 0]), ran, "majority").tolist() == [1, 0.5, 0, 0]


@pytest.mark.parametrize(
    "setting", [{"constraints": [Budget(1)]}, {"frontier": True}, {"payoff": Payoff(per_usd=1)}]
)
def test_money_settings_need_every_cost(table_file, setting):
    table = read_table(table_file)
    table.costs[7, 1] = np.nan
    with pytest.raises(InvalidInput, match="'cost:dear', and 1 of 400 have none"):
        quick(table, **setting)


@pytest.mark.parametrize(
    "setting", [{"seeds": 0}, {"horizon": 1.5}, {"delay": -1}, {"combine": "sum"}, {"policy": "x"}]
)
def test_bad_settings_are_refused_before_any_work(table_file, setting):
    with pytest.raises(InvalidSettings, match=next(iter(setting))):
        quick(table_file, **setting, progress=pytest.fail)


def test_the_default_router_finds_the_right_desk_on_real_requests(tables):
    assert replay(tables / "clinc_desks.parquet", seeds=1).router.score.mean >= 0.8
