import dataclasses
import gc
import threading
from collections import Counter
from datetime import timedelta

import pytest
from blockbuster import blockbuster_ctx

from langgraph_bandit import (
    Arm,
    DecisionLog,
    InvalidInput,
    InvalidSettings,
    NoEligibleArm,
    Payoff,
    Router,
    UnknownDecision,
)
from tests.support import eventually, teach, two_arms


def test_a_decision_is_frozen_and_states_its_odds():
    decision = two_arms().choose("hello")
    assert decision.arms == (decision.arm,)
    assert decision.probabilities == pytest.approx({"good": 0.5, "bad": 0.5})
    assert decision.propensity == decision.probabilities[decision.arm]
    assert (decision.kind, decision.parent_id) == ("drawn", None)
    with pytest.raises(dataclasses.FrozenInstanceError):
        decision.arm = "bad"


def test_arms_run_as_often_as_their_logged_probabilities_say():
    router = two_arms(audit_rate=0.3, seed=0)
    teach(router)
    decisions = [router.choose("task") for _ in range(3000)]
    expected = sum(decision.probabilities["bad"] for decision in decisions)
    assert expected == pytest.approx(450, abs=10)
    assert sum(decision.arm == "bad" for decision in decisions) == pytest.approx(expected, abs=60)
    audited = Counter(decision.arm for decision in decisions if decision.audited)
    assert audited["good"] == pytest.approx(450, abs=60)
    assert audited["bad"] == pytest.approx(450, abs=60)


def test_only_eligible_arms_are_chosen_or_audited():
    router = two_arms(arms=[Arm("a"), Arm("b"), Arm("c")], audit_rate=1.0)
    decision = router.choose("task", eligible=["a", "c"])
    assert decision.probabilities == {"a": 0.5, "b": 0.0, "c": 0.5}
    assert router.choose("task", eligible="b").arm == "b"
    with pytest.raises(NoEligibleArm):
        router.choose("task", eligible=[])
    with pytest.raises(InvalidInput, match="'d', which is no arm"):
        router.choose("task", eligible=["a", "d"])
    assert len(DecisionLog(router).decisions()) == 2


@pytest.mark.parametrize("flush_every", [1, 20, None])
@pytest.mark.parametrize("in_memory", [True, False])
def test_a_seed_repeats_a_run(flush_every, in_memory, tmp_path):
    def run(seed, name):
        store = ":memory:" if in_memory else tmp_path / name
        arms = []
        with two_arms(store, seed=seed, audit_rate=0.3) as router:
            for number in range(1, 100):
                decision = router.choose("task")
                router.reward(decision.id, decision.arm == "good")
                arms.append(decision.arm)
                if flush_every and number % flush_every == 0:
                    router.flush()
        return arms

    assert run(1, "first") == run(1, "second") != run(2, "third")


def test_a_reopened_seeded_router_does_not_repeat_its_draws(tmp_path):
    def draws():
        with two_arms(tmp_path / "log", seed=1, audit_rate=1.0) as router:
            return [router.choose("task").arm for _ in range(40)]

    assert draws() != draws()


def test_rewards_are_learned_without_a_flush():
    router = two_arms(policy="ucb1")
    decision = router.choose("task")
    router.reward(decision.id, 1.0)
    eventually(lambda: router.explain(router.choose("task").id)[decision.arm].prediction > 0.6)


def test_finish_logs_the_run_once_and_only_the_type_of_an_error(store_url):
    with two_arms(store_url) as router:
        answered, failed = router.choose("task"), router.choose("task")
        for _ in range(2):
            router.finish(answered.id, cost=0.25, seconds=2)
            router.finish(failed.id, error=KeyError("card 4111"))
        first, second = DecisionLog(store_url).decisions("support")
    assert (first.cost, first.seconds, first.error, first.reward) == (0.25, 2, None, None)
    assert (second.cost, second.error, second.reward) == (None, "KeyError", None)


def test_finish_hands_the_task_and_the_answer_to_the_judges():
    def echo(inputs, outputs):
        return inputs["messages"][-1].content == outputs["messages"][-1].content

    router = two_arms(judge=echo)
    router.finish(router.choose("ping").id, outputs="ping")
    router.finish(router.choose("ping").id, outputs="pong")
    router.finish(router.choose("ping").id)
    router.flush()
    assert [decision.reward for decision in DecisionLog(router).decisions()] == [1.0, 0.0, None]


def test_finish_refuses_bad_reports():
    router = two_arms()
    decision = router.choose("task", eligible=["good"])
    with pytest.raises(UnknownDecision):
        router.finish("nope")
    for report in ({"cost": -1}, {"cost": float("nan")}, {"cost": {"bad": 1}}, {"arm": "bad"}):
        with pytest.raises(InvalidInput):
            router.finish(decision.id, **report)
    assert DecisionLog(router).decisions()[0].seconds is None


def test_a_payoff_prefers_the_cheaper_of_two_equal_arms():
    arms = [Arm("dear", cost=0.1), Arm("cheap", cost=0.001)]
    router = two_arms(arms=arms, payoff=Payoff(per_usd=5), seed=0)
    for _ in range(50):
        decision = router.choose("task")
        router.reward(decision.id, 0.8)
        router.flush()
    assert decision.probabilities["cheap"] > 0.9
    assert router.explain(decision.id)["dear"].price == pytest.approx(0.5)


def test_shadow_mode_serves_the_rule_and_learns_from_it():
    router = two_arms(baseline=lambda text: text, rollout=0.0, seed=0)
    for arm in ["good", "bad"] * 20:
        decision = router.choose(arm)
        assert (decision.arm, decision.kind, decision.propensity) == (arm, "shadow", 1.0)
        router.reward(decision.id, arm == "good")
    router.flush()
    assert router.explain(router.choose("bad").id)["good"].probability > 0.95


def test_a_rollout_gives_the_router_its_share():
    router = two_arms(baseline="bad", rollout=0.25, seed=0)
    kinds = Counter(router.choose("task").kind for _ in range(1000))
    assert kinds["drawn"] == pytest.approx(250, abs=45)
    assert kinds["shadow"] == 1000 - kinds["drawn"]


def test_a_warm_start_is_learned_once_and_is_no_draw(store_url):
    records = [("a task", "good", 1.0), ("a task", "bad", False)] * 20
    with two_arms(store_url) as router:
        with pytest.raises(InvalidInput, match=r"Record 41 .* 'ugly'"):
            router.warm_start([*records, ("a task", "ugly", 1)])
        assert (router.warm_start(records), router.warm_start(records)) == (40, 0)
        assert router.choose("a task").probabilities["good"] > 0.95
        kinds = Counter(decision.kind for decision in DecisionLog(router).decisions())
    assert kinds == {"imported": 40, "drawn": 1}


async def test_the_async_calls_never_block_the_loop(tmp_path):
    store = tmp_path / "log.sqlite"
    with blockbuster_ctx():
        async with two_arms(store) as router, DecisionLog(store) as log:
            decision = await router.achoose("task", thread_id="chat")
            await router.afinish(decision.id, cost=0.5)
            await router.areward(decision.id, 0.25, source="judge")
            await log.areward(decision.id, 1.0, source="human")
            await router.aflush()
            (logged,) = await log.adecisions("support")
    assert (logged.cost, logged.reward, logged.thread_id) == (0.5, 1.0, "chat")


@pytest.mark.parametrize("let_go", ["close", "collect"])
def test_a_router_leaves_no_threads(let_go):
    before = set(threading.enumerate())
    router = two_arms(judge=lambda outputs: 1.0)
    router.finish(router.choose("task").id, outputs="answer")
    router.flush()
    assert set(threading.enumerate()) - before
    if let_go == "close":
        router.close()
    else:
        del router
        gc.collect()
    eventually(lambda: not set(threading.enumerate()) - before)


@pytest.mark.parametrize(
    ("arms", "settings", "cause"),
    [
        ([], {}, "no arms"),
        ([Arm("a"), Arm("a")], {}, "Duplicate arm names: \\['a'\\]"),
        (["a"], {}, "list of Arm"),
        ([Arm(str(number)) for number in range(501)], {}, "limit is 500"),
        ([Arm("a")], {"audit_rate": 1.5}, "audit_rate"),
        ([Arm("a")], {"reward_window": 60}, "timedelta"),
        ([Arm("a")], {"retention": timedelta(0)}, "retention"),
        ([Arm("a")], {"silence": "failure"}, "silence"),
        ([Arm("a")], {"baseline": "b"}, "baseline"),
        ([Arm("a")], {"rollout": 0.5}, "needs baseline="),
        ([Arm("a")], {"trial_rate": 0.1}, "side_effects=False"),
        ([Arm("a")], {"draws": 0}, "draws"),
        ([Arm("a")], {"seed": -1}, "seed"),
        ([Arm("a")], {"sticky": "yes"}, "sticky"),
        ([Arm("a")], {"constraints": [0.5]}, "a Budget, Share"),
        ([Arm("a")], {"judges": []}, "Did you mean judge="),
    ],
)
def test_bad_settings_are_refused_when_the_router_is_built(arms, settings, cause):
    with pytest.raises(InvalidSettings, match=cause):
        Router("support", arms, **settings)
