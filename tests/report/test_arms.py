from dataclasses import FrozenInstanceError
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from examples.selection_bias import TRUE_VALUE, report_after
from langgraph_bandit import Share
from langgraph_bandit.events import WHOLE
from langgraph_bandit.store.history import logged_decisions
from tests.report.logs import LONG_AFTER, Log, covers

CHANCES = {"a": 0.8, "b": 0.5}


def test_the_arm_with_the_easy_tasks_is_not_flattered():
    weak = report_after(4000, audit_rate=0.25).arms["weak"]
    assert weak.status == "ok"
    assert covers(weak, TRUE_VALUE["weak"])
    assert weak.high - weak.low < 0.1
    assert weak.naive > weak.high + 0.05


def test_without_audit_there_are_only_bounds():
    weak = report_after(1500, audit_rate=0).arms["weak"]
    assert (weak.value, weak.status) == (None, "not identifiable")
    assert "no chance" in weak.reason
    assert covers(weak, TRUE_VALUE["weak"])
    assert 0.15 < weak.low < weak.high < 1


def test_a_thin_log_gives_bounds_and_points_to_shadow_mode():
    report = Log().play(500, CHANCES, "a", audit=0.02).report()
    a, b = report.arms.values()
    assert a.status == "ok"
    assert (b.value, b.status) == (None, "not enough data")
    assert b.effective_tasks == pytest.approx(5)
    assert (b.low, b.high) == (b.anytime_low, b.anytime_high)
    assert "Shadow mode" in report.next_step
    with pytest.raises(FrozenInstanceError):
        a.value = 1


def test_estimates_stop_at_the_first_decision_that_waits():
    log = Log().play(200, CHANCES)
    slow = log.decide()
    report = log.play(100, {"a": 0, "b": 0}).report()
    assert (report.estimated, report.pending, report.rewarded) == (200, 1, 300)
    assert covers(report.arms["a"], 0.8)
    log.reward(slow, 1)
    assert log.report().estimated == 301


def test_a_log_that_starts_with_a_wait_says_so():
    log = Log()
    log.decide()
    report = log.play(100, CHANCES).report()
    assert report.arms["a"].value is None
    assert "waits" in report.arms["a"].reason
    assert "reward_window" in report.next_step


def test_a_stray_missing_reward_only_widens_the_interval():
    log = Log().play(600, CHANCES)
    whole = log.report().arms["a"]
    log.decide(arms=["a"])
    holed = log.report(now=LONG_AFTER).arms["a"]
    assert holed.status == "ok"
    assert holed.high - holed.low > whole.high - whole.low + 0.005


def reported_with(chance_if_good, chance_if_bad, **settings):
    log = Log(**settings)
    for _ in range(3000):
        routed = log.decide()
        good = log.rng.random() < CHANCES[routed.draws[0]]
        if log.rng.random() < (chance_if_good if good else chance_if_bad):
            log.reward(routed, good, source="human")
    return log


def test_rewards_missing_for_unknown_reasons_give_bounds():
    b = reported_with(0.95, 0.5).report(now=LONG_AFTER).arms["b"]
    assert (b.value, b.status) == (None, "not identifiable")
    assert "never came" in b.reason
    assert covers(b, 0.5)
    assert b.naive > 0.6


def test_rewards_declared_missing_at_random_give_a_labelled_value():
    log = reported_with(0.3, 0.3, silence="random")
    b = log.report(now=LONG_AFTER).arms["b"]
    assert covers(b, 0.5)
    assert b.effective_tasks == pytest.approx(450, rel=0.15)
    assert "at random" in b.reason
    assert log.report(now=LONG_AFTER, silence="unknown").arms["b"].value is None


def test_silence_counts_as_success_only_after_the_window():
    log = reported_with(0, 1, silence="success")
    assert log.report().estimated == pytest.approx(3000 - 1440, abs=5)
    for name, arm in log.report(now=LONG_AFTER).arms.items():
        assert covers(arm, CHANCES[name])
        assert arm.high - arm.low < 0.06


@pytest.mark.parametrize("source", ["judge", "tests"])
def test_selective_judging_is_undone_and_never_waited_for(source):
    log = Log()
    for _ in range(3000):
        good = log.rng.random() < 0.7
        rate = 0.15 if good else 0.6
        asked = ("j",) if log.rng.random() < rate else ()
        routed = log.decide(judge_rate=rate, judges=asked)
        if asked:
            log.reward(routed, good, source=source, name="j")
    report = log.report()
    assert (report.estimated, report.pending) == (3000, 0)
    assert report.arms["a"].naive < 0.45
    assert covers(report.arms["a"], 0.7)


def test_peoples_rewards_count_on_tasks_that_the_judge_passed_over():
    log = Log()
    for _ in range(400):
        routed = log.decide(judge_rate=0.01)
        log.reward(routed, log.rng.random() < 0.7, source="human")
    a = log.report().arms["a"]
    assert covers(a, 0.7)
    assert a.effective_tasks == pytest.approx(200)


def test_errors_lower_an_arms_worth_however_few_answers_are_judged():
    log = Log()
    for _ in range(4000):
        asked = ("j",) if log.rng.random() < 0.2 else ()
        routed = log.decide(judge_rate=0.2, judges=asked)
        if routed.draws == ("a",) and log.rng.random() < 0.2:
            log.ran(routed, "failed")
            routed = log.decide(eligible=["b"], kind="failover", parent_id=routed.id)
            log.reward(routed, 0, source="judge")
        elif asked:
            log.reward(routed, 1, source="judge")
    a, b = log.report().arms.values()
    assert a.naive == 1
    assert covers(a, 0.8)
    assert a.high < 0.9
    assert b.value == pytest.approx(1, abs=0.01), "failovers are not the same tasks"


def test_a_retry_that_answers_is_no_error_and_costs_add_up():
    log = Log()
    routed = log.decide(arms=["a"])
    log.ran(routed, "failed", part="1", cost=1)
    log.ran(routed, "answered", part="2", cost=2)
    a = log.report().arms["a"]
    assert (a.errors, a.cost) == (0, 3)


@pytest.mark.parametrize("kind", ["sticky", "imported", "forgotten"])
def test_only_true_draws_are_used_or_waited_for(kind):
    log = Log()
    log.decide(kind=kind)
    report = log.play(300, CHANCES).play(300, {"a": 0, "b": 0}, kind=kind).report()
    assert report.estimated == 300
    assert covers(report.arms["a"], 0.8)
    assert report.decisions == (601 if kind == "sticky" else 300)


def test_an_arm_is_rated_where_it_was_eligible():
    log = Log(["a", "b", "c"]).play(400, {"a": 0.1, "b": 0.1}, eligible=["a", "b"])
    c = log.play(400, dict.fromkeys("abc", 0.9)).report().arms["c"]
    assert c.tasks == 400
    assert covers(c, 0.9)


def test_a_new_version_and_a_new_list_of_arms_start_afresh():
    log = Log(["a", "b", "old"]).play(600, {"a": 0.9, "b": 0.5, "old": 0.2})
    log.deploy(["new", "b", "a"], versions=[None, None, "2"])
    arms = log.play(500, {"a": 0.3, "b": 0.5, "new": 0.7}).report().arms
    assert {name: (arm.tasks, arm.active) for name, arm in arms.items()} == {
        "new": (500, True),
        "b": (1100, True),
        "a": (500, True),
        "old": (600, False),
    }
    assert arms["a"].version == "2"
    for name, truth in {"a": 0.3, "b": 0.5, "new": 0.7, "old": 0.2}.items():
        assert arms[name].value == pytest.approx(truth, abs=0.1)


def test_since_leaves_out_earlier_decisions():
    log = Log().play(300, {"a": 0, "b": 0})
    since = log.soon - timedelta(seconds=1)
    report = log.play(200, {"a": 1, "b": 1}).report(since=since)
    assert (report.decisions, report.arms["a"].naive) == (200, 1)


def panel(score_members):
    log, chances = Log(["a", "b", "c"], draws=2), {"a": 0.8, "b": 0.5, "c": 0.2}
    for _ in range(1500):
        routed = log.decide("a", audit=0.4)
        scores = {name: log.rng.random() < chances[name] for name in routed.arms}
        for arm, score in scores.items() if score_members else [(WHOLE, max(scores.values()))]:
            log.reward(routed, score, arm=arm)
    return log.report()


def test_members_of_subsets_are_rated_by_their_own_scores():
    report = panel(score_members=True)
    assert [arm.value for arm in report.arms.values()] == pytest.approx([0.8, 0.5, 0.2], abs=0.06)
    assert report.best_arm.rival == "a"


def test_a_reward_for_the_whole_set_rates_the_router_and_no_member():
    report = panel(score_members=False)
    assert report.overall.quality.status == "ok"
    assert (report.arms["c"].value, report.arms["c"].status) == (None, "not identifiable")
    assert "as a whole" in report.arms["c"].reason


RATINGS = st.lists(
    st.tuples(
        st.integers(0, 2),
        st.none() | st.sampled_from([0.0, 0.25, 1.0, (1.0, 0.0), (0.0, 0.5)]),
        st.sampled_from(["human", "outcome", "judge"]),
        st.sampled_from(["", "x"]),
        st.sampled_from([WHOLE, "a", "b"]),
    ),
    max_size=12,
)


@given(RATINGS)
@settings(max_examples=40, deadline=None, derandomize=True)
def test_the_rewards_that_stand_are_those_of_the_log(ratings):
    log = Log(draws=2)
    made = [log.decide(arms=["a", "b"]) for _ in range(3)]
    for which, value, source, name, arm in ratings:
        if arm or not isinstance(value, tuple):
            log.reward(made[which], value, source, name, arm)
    report = log.report()
    standing = [d.reward for d in logged_decisions(log.store, "r") if d.reward is not None]
    assert report.rewarded == len(standing)
    assert report.timeline[0].reward == (pytest.approx(np.mean(standing)) if standing else None)


def specialists(costs=None, **settings):
    """Two arms that each own half of the tasks, and one that is poor at all."""
    log = Log(["left", "right", "poor"], **settings)
    for task in range(2500):
        owner = ("left", "right")[task % 2]
        chances = {"left": 0.05, "right": 0.05, "poor": 0.3, owner: 0.95}
        known = {"prediction": list(chances.values()), "cost": costs or np.nan}
        log.play(1, chances, owner, audit=0.3, per_arm=known)
    return {name: arm.advice for name, arm in log.report().arms.items()}


def test_specialists_are_kept_and_a_useless_arm_is_dropped():
    assert specialists() == {"left": "keep", "right": "keep", "poor": "drop"}


def test_a_cheaper_or_promised_arm_is_not_called_useless():
    assert specialists(costs=[1, 1, 0.1])["poor"] == "saves cost"
    assert specialists(constraints=[Share("poor", min=0.1)])["poor"] == "undecided"


def test_equal_arms_stay_undecided():
    report = Log().play(2000, {"a": 0.6, "b": 0.6}).report()
    assert [arm.advice for arm in report.arms.values()] == ["undecided"] * 2


def test_a_member_without_a_score_does_not_borrow_anothers():
    log = Log(draws=2)
    log.reward(log.decide(arms=["a", "b"]), 0.9, arm="a")
    b = log.report().arms["b"]
    assert (b.rewarded, b.naive) == (0, None)
