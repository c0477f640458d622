import pytest

from langgraph_bandit import Arm, Budget, Judge, Router, Share
from langgraph_bandit.testing import StubChatModel
from tests.report.logs import LONG_AFTER, Log, problems
from tests.support import two_arms

CHANCES = {"a": 0.85, "b": 0.6}


@pytest.mark.parametrize("seed", range(3))
def test_a_healthy_log_has_no_findings(seed):
    log = Log(seed=seed).play(300, {"a": 0.5, "b": 0.5}).play(1500, CHANCES, "a")
    assert log.report(now=LONG_AFTER).findings == ()


def test_an_arm_that_turned_bad_is_named_with_the_time():
    log = Log().play(1440, CHANCES, "a").play(60, {"a": 0.3, "b": 0.6}, "a")
    report = log.play(500, {"a": 0.3, "b": 0.6}, "b").report()
    assert problems(report) == [("drift", "a")]
    assert any(hour in report.findings[0].message for hour in ("03-01 23:", "03-02 00:"))


def only(value, **settings):
    log = Log(**settings)
    for task in range(2000):
        routed = log.decide()
        if task % 5 == 0:
            log.reward(routed, value, source="human")
    return log


@pytest.mark.parametrize(("value", "side"), [(0, "negative"), (1, "positive")])
def test_one_sided_feedback_is_named_before_the_window_ends(value, side):
    finding = only(value).report().findings[0]
    assert finding.problem == "one-sided feedback"
    assert side in finding.message


def test_complaints_alone_are_fine_where_silence_is_success():
    assert only(0, silence="success").report().findings == ()


def test_missing_feedback_is_named_once_it_is_overdue():
    log = Log().play(100, CHANCES)
    for _ in range(30):
        log.decide()
    assert log.report().findings == ()
    assert problems(log.report(now=LONG_AFTER)) == [("missing feedback", None)]


def test_a_router_without_any_feedback_is_told():
    log = Log()
    for _ in range(30):
        log.decide()
    assert problems(log.report()) == [("no feedback", None)]


def test_an_arm_that_keeps_raising_is_named():
    log = Log().play(60, CHANCES)
    for _ in range(8):
        log.ran(log.decide(arms=["b"]), "failed")
    assert problems(log.report()) == [("errors", "b")]


def test_a_judge_that_disagrees_with_people_is_named():
    log = Log()
    for task in range(60):
        routed = log.decide()
        log.reward(routed, 1, source="judge", name="lenient")
        log.reward(routed, task % 2, source="judge", name="fair")
        log.reward(routed, task % 2, source="human")
    report = log.report()
    assert problems(report) == [("judge disagrees", "lenient")]
    assert (report.judges["lenient"].compared, report.judges["lenient"].leniency) == (60, 0.5)


def test_a_failing_judge_is_named_with_its_error(store_url):
    def grade(outputs):
        raise KeyError("a secret")

    with two_arms(store_url, judge=Judge(grade, attempts=1)) as router:
        for _ in range(4):
            router.finish(router.choose("task").id, outputs="an answer")
        router.flush()
        report = router.report()
    assert problems(report) == [("failing judge", "grade")]
    assert "KeyError" in report.findings[0].message
    assert "secret" not in report.to_json()


def test_an_answer_that_the_judge_gave_up_on_does_not_hold_back_the_estimates(store_url):
    def grade(outputs):
        return float(outputs["messages"][-1].text)

    with two_arms(store_url, judge=Judge(grade, attempts=1), audit_rate=1) as router:
        for answer in ["no number", *"10" * 150]:
            router.finish(router.choose("task").id, outputs=answer)
        router.flush()
        report = router.report()
    assert (report.pending, report.waiting, report.estimated) == (0, 0, 301)
    assert report.overall.quality.value == pytest.approx(0.5, abs=0.02)


def test_a_judge_that_is_one_of_the_arms_is_named_and_its_spend_counted():
    def model(name):
        return StubChatModel("fine", model_name=name, usage=(1000, 100))

    def grade(outputs):
        return model("gpt-4o-mini").invoke("Grade it.").content == "fine"

    arms = {"mini": model("gpt-4o-mini"), "large": model("gpt-4o")}
    with Router("r", arms, judge=grade, encoder="hashing", audit_rate=1, seed=0) as router:
        for _ in range(12):
            router.invoke({"messages": [("user", "hello")]})
        router.flush()
        report = router.report()
    assert problems(report) == [("judge is an arm", "grade")]
    assert "arm mini" in report.findings[0].message
    assert report.spend.judges == pytest.approx(12 * report.arms["mini"].cost)


def test_a_budget_below_the_cheapest_arm_is_named():
    arms = [Arm("good", cost=0.001), Arm("bad", cost=0.002)]
    with two_arms(arms=arms, constraints=[Budget(0.0015)]) as router:
        for _ in range(300):
            decision = router.choose("task")
            router.finish(decision.id, cost=0.01)
            router.reward(decision.id, 0.5, source="outcome")
        (finding,) = router.report().findings
    assert finding.problem == "constraint"
    assert "budget" in finding.message.lower()


def test_a_share_that_follow_ups_break_is_named():
    log = Log(constraints=[Share("a", max=0.5)]).play(1000, CHANCES, "a", kind="sticky")
    assert problems(log.report()) == [("constraint", None)]
