from datetime import timedelta

import numpy as np
import pytest

from langgraph_bandit import Arm, InvalidInput
from langgraph_bandit.events import KEEP
from tests.report.logs import LONG_AFTER, Log, covers
from tests.support import two_arms

CHANCES, COSTS = {"a": 0.9, "b": 0.6}, {"a": 0.001, "b": 0.01}


def test_the_gain_over_the_baseline_in_quality_and_cost():
    report = Log(baseline="b").play(2000, CHANCES, "a", COSTS).report()
    assert report.baseline.rival == "b"
    assert covers(report.baseline.quality, 0.27)
    assert covers(report.baseline.cost, -0.0081)
    assert report.verdict == "The router does better than your baseline, and costs less."
    assert report.next_step is None
    assert report.best_arm.rival == "a"
    assert covers(report.best_arm.quality, -0.03)
    assert report.spend.arms == pytest.approx(
        sum(arm.decisions * COSTS[name] for name, arm in report.arms.items())
    )


def test_a_router_that_loses_is_told_so():
    report = Log(baseline="a").play(2000, CHANCES, "b", COSTS).report()
    assert report.verdict == "The router does worse than your baseline, and costs more."


def test_an_unknown_price_is_never_zero():
    report = Log(baseline="b").play(300, CHANCES, costs={"a": 0.001, "b": None}).report()
    assert report.arms["b"].cost is None
    assert report.baseline.cost.value is None
    assert "no price" in report.baseline.cost.reason
    assert report.spend.unpriced_runs == report.arms["b"].decisions
    assert Log().play(50, CHANCES).report().overall.cost is None


def test_shadow_mode_alone_gives_agreement_and_bounds():
    log = Log(baseline="b").play(300, CHANCES, "a", audit=0.02, rollout=0)
    report = log.play(700, CHANCES, "b", audit=0.02, rollout=0).report()
    assert report.rollout.agreement == pytest.approx(0.696)
    assert (report.rollout.router_tasks, report.rollout.baseline_tasks) == (0, 1000)
    assert covers(report.rollout.baseline.quality, 0.6)
    assert report.baseline.quality.status == "not identifiable"
    assert covers(report.baseline.quality, 0.09)
    assert report.baseline.quality.high - report.baseline.quality.low < 0.45
    assert "rollout=" in report.next_step


def test_a_rollout_gives_the_verdict_that_the_audit_could_not():
    log = Log(baseline="b").play(200, CHANCES, "a", audit=0.02, rollout=0)
    assert "cannot tell" in log.play(600, CHANCES, "a", audit=0.02).report().verdict
    report = log.play(400, CHANCES, "a", audit=0.02, rollout=0.5).report()
    assert report.verdict == "The router does better than your baseline."
    assert report.rollout.router_tasks + report.rollout.baseline_tasks == 400
    assert covers(report.rollout.router.quality, 0.897)
    assert covers(report.rollout.baseline.quality, 0.6)
    assert covers(report.rollout.gain.quality, 0.297)
    assert report.arms["a"].tasks == 1000, "pure shadow mode showed nothing of it"


def test_trials_give_a_verdict_without_serving_anything_new():
    log = Log(baseline="b")
    for _ in range(1200):
        served = log.decide("a", rollout=0, per_arm={"trial": 0.1})
        on_trial = log.rng.random() < 0.1
        aside = [log.decide(kind="trial", arms=["a"], parent_id=served.id)] if on_trial else []
        for routed in (served, *aside):
            log.ran(routed, cost=COSTS[routed.draws[0]])
            log.reward(routed, log.rng.random() < CHANCES[routed.draws[0]], source="judge")
    report = log.report()
    assert (report.decisions, report.arms["a"].decisions) == (1200, 0)
    assert report.arms["a"].effective_tasks == pytest.approx(120)
    assert covers(report.arms["a"], 0.9)
    assert report.verdict == "The router does better than your baseline, and costs less."
    assert report.spend.trials == pytest.approx(0.001 * report.kinds["trial"])


def test_a_live_rollout_against_a_rule(store_url):
    def rule(text):
        return "good" if text.endswith("0") else "bad"

    with two_arms(store_url, baseline=rule, rollout=0.5, seed=0) as router:
        for task in range(150):
            decision = router.choose(f"task {task}")
            router.reward(decision.id, decision.arm == "good", source="outcome")
            router.flush()
        report = router.report()
    assert report.baseline.rival is None
    assert report.baseline.quality.low > 0.6
    assert report.rollout.baseline.quality.value == pytest.approx(0.1, abs=0.1)


def test_the_audits_price_and_the_rate_for_a_width():
    report = Log().play(3000, CHANCES, "a", COSTS, audit=0.1).report()
    assert covers(report.audit.effect.quality, -0.015)
    assert covers(report.audit.effect.cost, 0.00045)
    assert report.audit.tasks_per_day == pytest.approx(1440)
    plan = report.plan(0.1, timedelta(days=2))
    assert plan.tasks == 2880
    assert plan.reward_lost == pytest.approx(0.15 * plan.audit_rate, rel=0.4)
    planned = Log().play(plan.tasks, CHANCES, "a", audit=plan.audit_rate).report().arms["b"]
    assert planned.high - planned.low == pytest.approx(0.1, rel=0.12)
    assert report.plan(0.01, timedelta(days=1)).audit_rate is None
    with pytest.raises(InvalidInput, match="future"):
        report.plan(0.1, timedelta(days=-1))


@pytest.fixture(scope="module")
def mixed():
    """The cheap arm fails the hard half of the tasks; the router favours the dear one."""
    log = Log(["cheap", "dear"])
    for task in range(3000):
        chances = {"cheap": 0.1 if task % 2 else 0.85, "dear": 0.9}
        features = np.zeros(34, np.float32)
        features[task % 2] = 1
        known = {"prediction": list(chances.values()), "cost": [1, 11]}
        costs = {"cheap": 1, "dear": 11}
        log.play(1, chances, "dear", costs, audit=0.3, per_arm=known, features=features)
    return log


def test_what_if_one_arm_is_that_arms_value(mixed):
    assert mixed.what_if("cheap").quality.value == mixed.report().arms["cheap"].value


def test_what_if_a_rule_by_every_estimator(mixed):
    answer = mixed.what_if(lambda task: "dear" if task.features[1] else "cheap")
    assert covers(answer.quality, 0.875)
    assert covers(answer.cost, 6)
    assert covers(answer.gain.quality, 0.875 - 0.83625)
    assert answer.shares == {"cheap": 0.5, "dear": 0.5}
    assert [answer.ips, answer.snips, answer.replay] == pytest.approx([0.875] * 3, abs=0.07)
    assert answer.replay_tasks == pytest.approx(450, rel=0.15)


def test_what_if_a_budget_spends_it_where_it_buys_most(mixed):
    answer = mixed.what_if(budget=3.5)
    assert answer.shares["dear"] == pytest.approx(0.25)
    assert covers(answer.quality, 0.675)


def test_what_if_a_policy_that_learns(mixed):
    answer = mixed.what_if(policy="ucb1")
    assert answer.shares["dear"] > 0.7
    assert answer.quality.value == pytest.approx(0.475 + 0.425 * answer.shares["dear"], abs=0.04)
    assert 0.75 < answer.replay < 0.92


def test_what_if_gives_no_point_estimate_where_the_log_cannot():
    answer = Log().play(300, CHANCES, "a", audit=0).what_if(lambda task: {"a": 0.5, "b": 0.5})
    assert answer.quality.status == "not identifiable"
    assert [answer.quality.value, answer.ips, answer.snips, answer.replay] == [None] * 4
    assert covers(answer.quality, 0.75)
    assert "not identifiable" in str(answer)


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({}, "exactly one"),
        ({"rule": "cheap", "budget": 1}, "exactly one"),
        ({"rule": "nobody"}, "must pick one of"),
        ({"rule": lambda task: None}, "must pick one of"),
        ({"rule": lambda task: {"cheap": 0.5}}, "sum to 1"),
        ({"budget": 0.5}, r"cheapest arms cost \$1.00"),
        ({"rule": "cheap", "since": "May"}, "must be a datetime"),
        ({"rule": "cheap", "until": None}, "no option 'until'"),
    ],
)
def test_a_bad_question_is_refused(mixed, question, message):
    with pytest.raises(InvalidInput, match=message):
        mixed.what_if(**question)


def test_price_hints_stand_in_for_costs_that_were_not_measured():
    arms = [Arm("good", cost=1), Arm("bad", cost=3)]
    with two_arms(arms=arms, audit_rate=1, baseline="bad", seed=0) as router:
        for _ in range(200):
            router.reward(router.choose("task").id, 1, source="outcome")
        report = router.report()
    assert covers(report.baseline.cost, -1)
    assert report.spend.arms is None


def test_a_cascade_is_judged_by_the_answers_that_users_got():
    log = Log(["cheap", KEEP, "strong"], baseline="strong")
    for task in range(2000):
        draft = log.decide(eligible=["cheap"])
        log.ran(draft, cost=4)
        easy = task % 2
        choice = log.decide(
            KEEP if easy else "strong",
            eligible=[KEEP, "strong"],
            kind="escalation",
            parent_id=draft.id,
        )
        kept = choice.draws == (KEEP,)
        log.ran(choice, cost=0 if kept else 10)
        for routed in (choice, draft) if kept else (choice,):
            log.reward(routed, easy or not kept)
    report = log.report(now=LONG_AFTER)
    assert (report.decisions, report.estimated, report.findings) == (2000, 2000, ())
    assert covers(report.overall.quality, 0.95)
    assert covers(report.overall.cost, 9)
    assert covers(report.baseline.cost, -1)
    assert covers(report.arms["cheap"], 0.5)
    assert report.spend.per_task == pytest.approx(9, abs=0.3)


def test_going_straight_from_shadow_mode_to_all_traffic_still_gives_a_verdict():
    log = Log(baseline="b").play(800, CHANCES, "a", rollout=0)
    report = log.play(600, CHANCES, "a", audit=0.4).report()
    assert report.rollout.share == 1
    assert report.verdict == "The router does better than your baseline."
