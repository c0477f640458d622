"""Whatever a log holds, its report is well formed."""

import dataclasses
import math

import numpy as np
import pytest

from langgraph_bandit import Arm, DecisionLog, Payoff, Router, cascade
from langgraph_bandit.report import Estimate
from langgraph_bandit.testing import StubChatModel
from tests.report.logs import LONG_AFTER, Log
from tests.support import teach, two_arms

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

QUESTION = {"messages": [("user", "hello")]}


def check(part):
    """No figure is NaN or infinite, and each value lies in its interval."""
    if isinstance(part, Estimate):
        assert (part.value is not None) == (part.status == "ok")
        assert part.status == "ok" or part.reason
        assert part.value is None or part.low <= part.value <= part.high
    if dataclasses.is_dataclass(part):
        part = vars(part)
    if isinstance(part, dict | tuple):
        for each in part.values() if isinstance(part, dict) else part:
            check(each)
    assert not isinstance(part, float) or math.isfinite(part)


def random_log(seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    log = Log(seed=seed)
    for _ in range(pick(1, 1, 3)):
        arms = pick(["a"], ["a", "b"], ["c", "b", "a"])
        baseline, silence = pick(None, "a"), pick("unknown", "success", "random")
        log.deploy(arms, draws=pick(1, 1, 2), baseline=baseline, silence=silence)
        spell = {"audit": pick(0, 1e-30, 0.3, 1), "rollout": pick(0, 0.5, 1) if baseline else 1}
        judge_rate, rewarded, failing = pick(0, 0.5, 1, 1), pick(0, 0.5, 1, 1), pick(0, 0, 0.2, 1)
        cost, score = pick(None, 0, 1e-9, 3), pick(0, 1, None)
        for _ in range(pick(1, 3, 90)):
            judges = ("j",) if rng.random() < judge_rate else ()
            kind = pick("drawn", "drawn", "drawn", "sticky", "failover", "imported", "forgotten")
            routed = log.decide(
                pick(*arms), kind=kind, judge_rate=judge_rate, judges=judges, **spell
            )
            log.ran(routed, "failed" if rng.random() < failing else "answered", cost=cost)
            if rng.random() < rewarded:
                value = rng.random() if score is None else score
                log.reward(routed, value, source=pick("human", "judge"))
    return log


@pytest.mark.parametrize("seed", range(40))
def test_a_random_log(seed):
    log = random_log(seed)
    for report in (log.report(), log.report(now=LONG_AFTER)):
        check(report)
        assert report.verdict[:20] in str(report)
    check(log.what_if(lambda task: "a", now=LONG_AFTER))


def test_a_log_that_was_forgotten_keeps_only_its_spend(store_url):
    with two_arms(store_url) as router:
        for decision in teach(router, 3, thread_id="t"):
            router.finish(decision.id, cost=2)
        router.flush()
        DecisionLog(router).forget(thread_id="t")
        report = router.report()
    check(report)
    assert (report.decisions, report.spend.arms, report.spend.per_task) == (0, 6, 2)


def grade(outputs):
    return outputs["messages"][-1].content == "right"


def test_the_log_of_a_real_cascade():
    cheap = Arm("cheap", StubChatModel("wrong"), cost=1)
    strong = Arm("strong", StubChatModel("right"), cost=10)
    settings = {"encoder": "hashing", "audit_rate": 1, "payoff": Payoff(per_usd=0.01), "seed": 0}
    with cascade(cheap, strong, judge=grade, baseline="strong", **settings) as router:
        for _ in range(70):
            router.invoke(QUESTION)
        router.flush()
        report = router.report()
    check(report)
    assert (report.decisions, report.estimated) == (70, 70)
    assert report.arms["cheap"].value < 0.1
    assert report.baseline.quality.high < -0.3


def test_the_log_of_real_trials_in_shadow_mode():
    arms = {"old": StubChatModel("wrong"), "new": StubChatModel("right")}
    arms = [Arm(name, model, side_effects=False) for name, model in arms.items()]
    settings = {"encoder": "hashing", "baseline": "old", "rollout": 0, "trial_rate": 0.8, "seed": 0}
    with Router("r", arms, judge=grade, **settings) as router:
        for _ in range(50):
            router.invoke(QUESTION)
            router.flush()
        report = router.report()
    check(report)
    assert report.arms["new"].decisions == 0
    assert report.arms["new"].value > 0.9
    assert report.verdict == "The router does better than your baseline."
