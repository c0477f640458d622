import asyncio
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import RetryPolicy

from langgraph_bandit import (
    Arm,
    Budget,
    Cap,
    CapExceeded,
    DecisionLog,
    InvalidSettings,
    Limit,
    LimitExceeded,
)
from tests.support import two_arms

DAY = timedelta(days=1)
PRICED = [Arm("good", cost=0.1), Arm("bad", cost=0.1)]


def granted(router, tries):
    def attempt(_):
        try:
            return router.choose("task", thread_id="chat")
        except CapExceeded:
            return None

    with ThreadPoolExecutor(8) as pool:
        return [decision for decision in pool.map(attempt, range(tries)) if decision]


def test_parallel_requests_fill_a_cap_exactly(store_url):
    for store in (":memory:", store_url):
        with two_arms(store, arms=PRICED, constraints=[Cap(1.0, DAY)]) as router:
            assert len(granted(router, 40)) == 10


def test_processes_cannot_pass_a_cap_together(store_url):
    script = f"""
from tests.runtime.test_ceilings import *
with two_arms({store_url!r}, arms=PRICED, constraints=[Cap(5.0, DAY)]) as router:
    router.flush()
    print(flush=True)
    input()
    print(len(granted(router, 40)))
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(3)]
    for worker in workers:
        worker.stdout.readline()
    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(lambda worker: int(worker.communicate("\n")[0]), workers)) == 50


def test_a_real_cost_settles_its_reservation(store_url):
    with two_arms(store_url, arms=PRICED[:1], constraints=[Cap(1.0, DAY)]) as router:
        decisions = granted(router, 12)
        for decision in decisions[:5]:
            router.finish(decision.id, cost=0.0)
            router.finish(decision.id, cost=0.0)
        router.finish(decisions[5].id, cost=0.55)
        with pytest.raises(CapExceeded, match=r"\$0.95 is spent or reserved"):
            router.choose("task")


def test_a_cap_outlasts_a_restart_a_forget_and_a_workers_memory(store_url):
    settings = {"arms": PRICED, "constraints": [Cap(211.0, DAY)]}
    with two_arms(store_url, arms=PRICED) as router:
        router.finish(router.choose("task", thread_id="early").id, cost=0.1)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(router.choose, ["task"] * 2099))
    with two_arms(store_url, **settings) as router:
        assert len(granted(router, 4)) == 4
        with DecisionLog(store_url) as log:
            assert log.forget(thread_id="early") + log.forget(thread_id="chat") == 5
        assert len(granted(router, 20)) == 6


def test_a_cap_leaves_the_arms_that_fit_and_frees_up_with_time():
    arms = [Arm("dear", cost=2.0), Arm("cheap", cost=0.5)]
    router = two_arms(arms=arms, constraints=[Cap(1.0, timedelta(seconds=1))])
    assert [decision.arm for decision in granted(router, 2)] == ["cheap", "cheap"]
    time.sleep(1.05)
    assert router.choose("task").probabilities == {"dear": 0.0, "cheap": 1.0}


@pytest.mark.parametrize("constraint", [Budget(0.1), Cap(1e6, DAY)])
def test_a_price_that_is_never_learned_is_an_error(constraint):
    router = two_arms(arms=[Arm("good")], constraints=[constraint])

    def serve():
        for _ in range(20):
            router.finish(router.choose("task").id)

    with pytest.raises(InvalidSettings, match=r"no run of .*'good'.* known cost"):
        serve()


def test_a_limit_is_shared_and_sends_tasks_elsewhere(store_url):
    limit = Limit(["good"], concurrent=2, wait=timedelta(seconds=0.05))
    with (
        two_arms(store_url, constraints=[limit]) as one,
        two_arms(store_url, constraints=[limit]) as other,
    ):
        first = one.choose("task", eligible=["good"])
        other.choose("task", eligible=["good"])
        assert one.choose("task").probabilities == {"good": 0.0, "bad": 1.0}
        with pytest.raises(LimitExceeded, match="Limit of 2"):
            other.choose("task", eligible=["good"])
        one.finish(first.id)
        one.flush()
        assert other.choose("task", eligible=["good"]).arm == "good"


def test_a_place_is_freed_when_its_lease_ends():
    limit = Limit(["good", "bad"], concurrent=1, lease=timedelta(seconds=0.2))
    router = two_arms(constraints=[limit])
    router.choose("task")
    router.choose("task")
    first, second = DecisionLog(router).decisions()
    assert second.at - first.at >= limit.lease


async def test_many_async_tasks_wait_their_turn():
    router = two_arms(constraints=[Limit(["good", "bad"], concurrent=3)])
    running, most = 0, 0

    async def task():
        nonlocal running, most
        decision = await router.achoose("task")
        running += 1
        most = max(most, running)
        await asyncio.sleep(0.02)
        running -= 1
        await router.afinish(decision.id)

    await asyncio.gather(*(task() for _ in range(40)))
    assert 1 < most <= 3


def test_a_cost_that_follows_the_answer_replaces_the_reservation():
    router = two_arms(arms=PRICED, constraints=[Cap(1.0, DAY)])
    for _ in range(10):
        decision = router.choose("task")
        router.finish(decision.id, outputs="answer", seconds=2)
        router.finish(decision.id, cost=0.1)
    assert granted(router, 1) == []
    assert {(each.cost, each.seconds) for each in DecisionLog(router).decisions()} == {(0.1, 2)}


def test_a_run_that_ends_on_another_worker_counts_once(store_url):
    settings = {"arms": PRICED, "constraints": [Cap(1.0, DAY)]}
    with two_arms(store_url, **settings) as one, two_arms(store_url, **settings) as other:
        other.flush()
        for _ in range(6):
            other.finish(one.choose("task").id, cost=0.1)
        assert len(granted(other, 10)) == 4


def test_a_new_worker_knows_of_runs_that_began_long_before_the_latest(store_url, monkeypatch):
    monkeypatch.setattr("langgraph_bandit.runtime.follower.RECENT_DECISIONS", 5)
    limit = Limit("good", concurrent=1)
    with two_arms(store_url, constraints=[limit]) as router:
        router.choose("task", eligible=["good"])
        granted(router, 10)
    with two_arms(store_url, constraints=[limit]) as router:
        assert router.choose("task").probabilities["good"] == 0


async def test_retries_wait_for_their_place_like_new_tasks(store_url):
    running, most, tried = 0, 0, set()

    async def limited(state):
        nonlocal running, most
        if state["messages"][0].id not in tried:
            tried.add(state["messages"][0].id)
            raise ConnectionError
        running += 1
        most = max(most, running)
        await asyncio.sleep(0.3)
        running -= 1

    arms, limit = [Arm("good", limited)], Limit("good", concurrent=2)
    async with two_arms(store_url, arms=arms, constraints=[limit]) as router:
        retry = RetryPolicy(initial_interval=0.5, jitter=False)
        builder = StateGraph(MessagesState).add_node("answer", router, retry_policy=retry)
        graph = builder.add_edge(START, "answer").compile()
        await graph.abatch([{"messages": [("user", "task")]}] * 8)
        assert len(await DecisionLog(router).adecisions()) == 8
    assert most <= 2
