import numpy as np
import pytest

from langgraph_bandit.estimators import (
    Column,
    Sample,
    anytime_bounds,
    doubly_robust,
    estimate,
    ips,
    snips,
)
from langgraph_bandit.estimators.change import find_fall
from langgraph_bandit.estimators.pooling import Cells, pooled_values, steadied
from langgraph_bandit.estimators.predictions import calibrated, running_mean

WEAK = 0.673


def column(chance, ran, reward, prediction=0.5):
    chance, rows = np.asarray(chance, float), np.flatnonzero(ran)
    prediction = np.broadcast_to(prediction, chance.shape)
    outcome = np.asarray(reward, float)[rows]
    return Column(chance, np.ones(len(chance)), prediction, rows, outcome, np.ones(len(rows)))


def always(arm):
    return Sample.of([(1.0, arm)], np.ones(len(arm.chance), bool))


def easy_to_weak(seed, tasks, audit_rate):
    """The weak and the strong arm's columns when the weak gets the tasks that look easy."""
    rng = np.random.default_rng(seed)
    difficulty = rng.random(tasks)
    chance = (1 - audit_rate) * (difficulty + rng.normal(0, 0.13, tasks) < 0.3) + audit_rate / 2
    weak, luck = rng.random(tasks) < chance, rng.random(tasks)
    return (
        column(chance, weak, luck < 0.97 - 0.594 * difficulty),
        column(1 - chance, ~weak, luck < 0.99 - 0.082 * difficulty),
    )


def test_a_case_small_enough_for_pencil_and_paper():
    sample = always(column([0.5, 0.25, 0.5, 1], [1, 1, 0, 1], [1, 0, 0, 1], 0.5))
    assert ips(sample) == (2 + 0 + 1) / 4
    assert snips(sample) == pytest.approx(3 / 7)
    assert doubly_robust(sample).value == (1.5 - 1.5 + 0.5 + 1) / 4
    assert sample.effective == pytest.approx(16 / 9)


def test_selection_bias_is_removed_and_the_interval_covers():
    runs = []
    for seed in range(200):
        arms, everywhere = easy_to_weak(seed, 8000, 0.05), np.ones(8000, bool)
        sample = always(arms[0]._replace(prediction=calibrated(arms[0])))
        modelled = pooled_values([Cells.of(arm, everywhere) for arm in arms])[0]
        result = steadied(estimate(sample), modelled)
        runs.append((arms[0].outcome.mean(), ips(sample), result.value, result.low, result.high))
    naive, plain, value, low, high = np.array(runs).T
    assert naive.mean() == pytest.approx(0.849, abs=0.003)
    assert value.mean() == pytest.approx(WEAK, abs=0.006)
    assert value.std() < 0.75 * plain.std()
    assert np.mean(high - low) == pytest.approx(0.114, rel=0.1)
    assert np.mean((low <= WEAK) & (high >= WEAK)) >= 0.93


def test_the_anytime_interval_holds_over_all_looks_where_the_fixed_one_does_not():
    looks, anytime, fixed, widths = np.arange(200, 4001, 200), [], [], []
    for seed in range(80):
        weak, _ = easy_to_weak(seed, 4000, 0.2)
        low, high = anytime_bounds(always(weak), looks)
        anytime.append(np.all((low <= WEAK) & (high >= WEAK)))
        widths.append(high[-1] - low[-1])
        each = (doubly_robust(Sample.of([(1.0, weak)], np.arange(4000) < end)) for end in looks)
        fixed.append(all(look.low <= WEAK <= look.high for look in each))
    assert np.mean(widths) < 0.2
    assert np.mean(anytime) >= 0.95
    assert np.mean(fixed) < 0.9


def test_the_anytime_interval_follows_the_running_mean_of_an_arm_that_changes():
    rng, means = np.random.default_rng(0), np.repeat([0.9, 0.2], 2000)
    arm = column(np.full(4000, 0.5), rng.random(4000) < 0.5, rng.random(4000) < means)
    looks = np.arange(100, 4001, 100)
    low, high = anytime_bounds(always(arm), looks)
    truth = means.cumsum()[looks - 1] / looks
    assert np.all((low <= truth) & (truth <= high))
    assert high[-1] - low[-1] < 0.15


def test_a_difference_of_two_rules_is_bounded_on_both_sides():
    weak, strong = easy_to_weak(0, 8000, 0.25)
    gap = estimate(Sample.of([(1.0, weak), (-1.0, strong)], np.ones(8000, bool)))
    assert gap.anytime_low < gap.low < WEAK - 0.949 < gap.high < gap.anytime_high < 0


def test_a_prediction_never_sees_its_own_outcome_or_a_later_one():
    weak, _ = easy_to_weak(0, 300, 0.5)
    changed = weak._replace(outcome=np.where(weak.rows >= 200, 1 - weak.outcome, weak.outcome))
    first = weak.rows[weak.rows >= 200][0]
    for predict in (calibrated, lambda arm: running_mean(arm.rows, arm.outcome, 300)):
        assert np.flatnonzero(predict(weak) != predict(changed))[0] > first


@pytest.mark.parametrize("audit_rate", [0.1, 0.3, 0.6])
def test_the_shared_model_does_not_bring_selection_bias_back(audit_rate):
    arms, everywhere = easy_to_weak(0, 200_000, audit_rate), np.ones(200_000, bool)
    modelled = pooled_values([Cells.of(arm, everywhere) for arm in arms])
    assert modelled == pytest.approx([WEAK, 0.949], abs=0.01)


def test_a_wrong_model_moves_a_value_by_one_standard_error_at_most():
    result = estimate(always(easy_to_weak(0, 8000, 0.1)[0]))
    assert steadied(result, 0.0).value == pytest.approx(result.value, abs=0.002)
    moved = steadied(result, result.low)
    assert moved.value == pytest.approx((result.value + result.low) / 2)
    assert (moved.low, moved.high) == (result.low, result.high)


def test_a_fall_is_found_and_steady_or_rising_rewards_raise_no_alarm():
    rng = np.random.default_rng(0)
    fall = find_fall(rng.random(3040) < np.repeat([0.9, 0.4], [3000, 40]))
    assert fall.position == pytest.approx(3000, abs=10)
    assert not any(find_fall(rng.random(2000) < 0.7) for _ in range(200))
    assert find_fall(rng.random(2000) < np.linspace(0.3, 0.9, 2000)) is None
