from dataclasses import replace

import numpy as np
import pytest

from benchmarks.pacing import NAMES, SUBSET_WORKLOADS, WORKLOADS, Workload, play
from langgraph_bandit import Budget, Policy, Share


class Stubborn(Policy):
    """Always wants the dearest arm, whatever its penalty."""

    def start(self, problem):
        pass

    def distribution(self, request):
        return np.eye(len(NAMES))[np.flatnonzero(request.eligible)[-1]]

    def learn(self, batch):
        pass

    def state(self):
        return {}

    def restore(self, state):
        pass


def assert_holds(workload, policy, tasks=3_000):
    outcome = play(workload, policy, 0, tasks)
    assert not outcome.overspend(workload.constraints) > 0.05
    assert outcome.share_miss(workload.constraints) <= 0.01
    assert outcome.infeasible == []
    return outcome


@pytest.mark.parametrize("name", WORKLOADS)
def test_constraints_hold_and_a_budget_is_used(name):
    outcome = assert_holds(WORKLOADS[name], "ucb1")
    assert not outcome.overspend(WORKLOADS[name].constraints) < -0.1


@pytest.mark.parametrize("name", SUBSET_WORKLOADS)
def test_constraints_hold_on_the_members_that_ran(name):
    assert_holds(SUBSET_WORKLOADS[name], "auto", tasks=1_000)


@pytest.mark.parametrize(
    "policy", ["auto", "exp3ix", "omd", pytest.param(Stubborn(), id="stubborn")]
)
def test_shares_hold_with_a_budget_under_any_policy(policy):
    assert_holds(WORKLOADS["shares with a budget"], policy)


def test_a_budget_goes_to_the_tasks_where_it_buys_most():
    workload = Workload([Budget(0.1)])
    assert play(workload, "linucb", 0).reward > play(workload, Stubborn(), 0).reward + 0.05


def test_the_currency_has_no_effect():
    dollars = Workload([Budget(0.04)])
    scale = 2.0**-20
    tiny = replace(
        dollars, constraints=[Budget(0.04 * scale)], cheapest=0.01 * scale, dearest=scale
    )
    assert (play(dollars, "ucb1", 0, 500).ran == play(tiny, "ucb1", 0, 500).ran).all()


def test_a_budget_that_never_binds_costs_no_reward():
    free, slack = (play(Workload(limits), "ucb1", 0, 1_000) for limits in ([], [Budget(5.0)]))
    assert slack.reward == pytest.approx(free.reward, abs=0.01)


def test_a_budget_below_every_price_is_reported_and_the_cheapest_arm_serves():
    outcome = play(Workload([Budget(0.005)]), "ucb1", 0, 500)
    assert outcome.infeasible == ["Budget(0.005)"]
    assert outcome.ran[:, 0].mean() > 0.97


def test_a_budget_outranks_a_share_which_is_reported():
    workload = Workload([Budget(0.03), Share("c", min=0.95)])
    outcome = play(workload, "ucb1", 0)
    assert outcome.infeasible == ["Share('c', min=0.95)"]
    assert outcome.overspend(workload.constraints) < 0.05


def test_a_share_beyond_eligibility_is_reported_and_gets_all_it_can():
    workload = replace(WORKLOADS["a share, eligible for half"], constraints=[Share("a", min=0.7)])
    outcome = play(workload, "ucb1", 0, 1_500)
    assert outcome.infeasible == ["Share('a', min=0.7)"]
    assert outcome.ran[:, 0].mean() > 0.45
