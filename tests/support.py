"""Helpers that several folders of tests share."""

import time

from langgraph_bandit import Arm, Router


def two_arms(store=":memory:", **settings):
    """A router for `choose`, quick to open."""
    settings = {"encoder": "hashing", "policy": "thompson", **settings}
    arms = settings.pop("arms", None) or [Arm("good"), Arm("bad")]
    return Router(settings.pop("name", "support"), arms, store=store, **settings)


def teach(router, tasks=60, best="good", **choose):
    """Route and reward tasks one at a time, and return their decisions."""
    decisions = []
    for number in range(tasks):
        decision = router.choose(f"task {number}", **choose)
        router.reward(decision.id, decision.arm == best, source="outcome")
        router.flush()
        decisions.append(decision)
    return decisions


def predictions(router, text="a probe"):
    explained = router.explain(router.choose(text).id)
    return {name: arm.prediction for name, arm in explained.items()}


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
