"""One instance of what `benchmarks.subsets` and `benchmarks.panels` measure on many."""

import numpy as np
import pytest

from benchmarks.coverage import Instance, play_product
from benchmarks.subsets import BY_MEMBER, BY_SET, PAPER, TUNED, surrogate_run, two_sided


def regret(learner, instance):
    constraints = instance.constraints("tight")
    run = surrogate_run(learner, instance, constraints)
    assert instance.violation(constraints, run.ran) == 0
    return instance.optimum(constraints) - instance.reward(run.distributions)


@pytest.mark.parametrize("switching", [False, True])
def test_the_default_has_half_of_tuned_omds_regret_and_a_tenth_with_members_scores(switching):
    instance = Instance(0, switching=switching)
    tuned = regret(TUNED, instance)
    assert 0.012 < tuned < 0.03
    assert regret(BY_SET, instance) < tuned / 2
    assert regret(BY_MEMBER, instance) < tuned / 10


def test_omds_regret_falls_about_as_the_square_root():
    short, long = (regret(PAPER, Instance(0, tasks)) for tasks in (1_000, 16_000))
    assert -0.65 < np.log(long / short) / np.log(16) < -0.3


def test_two_sided_bounds_hold_on_what_ran_and_the_cap_is_used():
    instance = Instance(0, tasks=6_000)
    constraints = two_sided(instance)
    run = play_product(instance, constraints, "auto", by_member=False)
    weights, _ = instance.rows(constraints)
    assert instance.violation(constraints, run.ran) == 0
    assert weights[1] @ run.ran.mean(axis=0) > 1.9
