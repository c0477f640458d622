"""Arms, policies and encoders that misbehave."""

import numpy as np
import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from langgraph_bandit import Arm, DecisionLog
from langgraph_bandit.policies import Prediction, Thompson
from tests.support import teach, two_arms


def serve(router, tasks, quality, fails=lambda arm: False):
    """Returns the arms that ran."""
    chance, arms = np.random.default_rng(0), []
    for number in range(tasks):
        decision = router.choose(f"task {number % 7}")
        arms.append(decision.arm)
        if fails(decision.arm):
            router.finish(decision.id, error=ConnectionError())
        else:
            router.finish(decision.id)
            router.reward(decision.id, chance.random() < quality[decision.arm])
        router.flush()
    return arms


@pytest.mark.parametrize("policy", ["auto", "thompson"])
def test_an_arm_that_was_down_gets_its_traffic_back(policy):
    router, quality = two_arms(policy=policy, seed=0), {"good": 0.9, "bad": 0.6}
    before = serve(router, 400, quality)[-300:].count("good")
    assert serve(router, 300, quality, lambda arm: arm == "good").count("good") <= 25
    assert router.status().broken == ("good",)
    assert serve(router, 300, quality).count("good") >= 0.9 * before
    assert router.status().broken == ()


def test_an_arm_is_worth_its_chance_of_answering_times_its_quality():
    def share_of_flaky(error_every):
        router, calls = two_arms(seed=0), iter(range(1, 10_000))
        quality = {"good": 1.0, "bad": 0.8}
        arms = serve(router, 600, quality, lambda a: a == "good" and next(calls) % error_every == 0)
        return arms[200:].count("good") / 400

    assert share_of_flaky(50) > 0.9
    assert share_of_flaky(2) < 0.15


def test_a_breaker_is_shared_and_never_shuts_out_the_last_arm(store_url):
    with two_arms(store_url) as one, two_arms(store_url) as other:
        for _ in range(5):
            one.finish(one.choose("task", eligible=["good"]).id, error=OSError())
        one.flush()
        other.flush()
        assert other.choose("task").probabilities == {"good": 0.0, "bad": 1.0}
        assert other.choose("task", eligible=["good"]).arm == "good"


def explode(*_):
    raise RuntimeError("broken")


@pytest.mark.parametrize(
    "fault",
    [
        {"distribution": explode},
        {"distribution": lambda *_: np.full(3, np.nan)},
        {"distribution": lambda *_: np.array([2.0, -1.0, 0.0])},
        {"distribution": lambda *_: np.ones(7)},
        {"predict": explode, "distribution": lambda *_: np.ones(3)},
        {"predict": lambda *_: Prediction(np.full(3, np.nan), np.ones(3))},
        {"learn": explode},
    ],
)
def test_a_faulty_policy_neither_stops_routing_nor_falsifies_the_log(fault, caplog):
    policy = type("Faulty", (Thompson,), fault)()
    router = two_arms(arms=[Arm("good"), Arm("bad"), Arm("barred")], policy=policy)
    for decision in teach(router, 10, eligible=["good", "bad"]):
        assert decision.probabilities["barred"] == 0
        assert sum(decision.probabilities.values()) == pytest.approx(1)
    assert None not in [decision.reward for decision in DecisionLog(router).decisions()]
    assert caplog.text.count("The policy of 'support' failed") == 1


class Unreliable(DeterministicFakeEmbedding):
    def embed_query(self, text):
        if text == "secret that raises":
            raise ConnectionError(text)
        return [np.nan] * self.size if text == "nan" else super().embed_query(text)


@pytest.mark.parametrize("text", ["secret that raises", "nan"])
def test_a_faulty_encoder_costs_one_task_its_context(text, caplog):
    router = two_arms(policy="auto", encoder=Unreliable(size=8), audit_rate=0.5, seed=0)
    teach(router, 5)
    router.reward(router.choose(text).id, 0.5)
    assert teach(router, 40)[-1].probabilities["good"] > 0.7
    assert "routing without text" in caplog.text
    assert "secret" not in caplog.text
