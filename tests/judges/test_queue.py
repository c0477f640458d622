"""Judges in the background of a live router, on a real store."""

import asyncio
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest
from sqlalchemy import select, update

from langgraph_bandit import Arm, DecisionLog, Judge
from langgraph_bandit.errors import StoreUnavailable
from langgraph_bandit.runtime import LiveRouter, judging
from langgraph_bandit.store import backends, jobs, schema
from langgraph_bandit.testing import StubChatModel, StubJudge

PATIENCE = 60

SCRIPT = """
import asyncio, os, signal, sys, time
from langgraph_bandit import Arm, Judge
from langgraph_bandit.runtime import LiveRouter, judging
judging.LEASE_SECONDS = 0.5
{judge}
router = LiveRouter("r", [Arm("a"), Arm("b")], store=sys.argv[1], encoder="hashing",
                    policy="thompson", judge=Judge(grade, name="grade"))
router.finish(router.choose("task").id, outputs="answer")
{then}
"""


@pytest.fixture
def make(store_url):
    routers = []

    def make(judge, **settings):
        settings |= {"store": store_url, "encoder": "hashing", "policy": "thompson"}
        routers.append(LiveRouter("r", [Arm("a"), Arm("b")], judge=judge, **settings))
        return routers[-1]

    yield make
    for router in routers:
        router.close(timeout=0)


class Gate:
    """A judge that scores 1 once it is let through."""

    def __init__(self):
        self.opened = threading.Event()
        self.calls = []

    def __call__(self, decision_id):
        self.calls.append(decision_id)
        return self.opened.wait(PATIENCE)


def answer(router, text="answer"):
    decision = router.choose("task")
    router.finish(decision.id, outputs=text)
    return decision


def rows(router, table=schema.jobs):
    with router.opened_store().read() as conn:
        return conn.execute(select(table).order_by(table.c.at)).all()


def scores(router):
    return [row.score for row in rows(router, schema.rewards)]


def endings(router):
    return [(row.status, row.error) for row in rows(router)]


def change_jobs(router, **values):
    with router.opened_store().write() as conn:
        conn.execute(update(schema.jobs).values(**values))


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def run_script(store_url, judge, then):
    script = SCRIPT.format(judge=judge, then=then)
    command = [sys.executable, "-c", script, str(store_url)]
    return subprocess.run(command, timeout=2 * PATIENCE).returncode


def test_a_verdict_becomes_a_reward_and_the_text_is_erased(make):
    model = StubChatModel("0.75", model_name="gpt-4o-mini")

    def grade(inputs, outputs, arm):
        seen.append((inputs["messages"][0].text, outputs["messages"][0].text, arm))
        return float(model.invoke("grade").text)

    seen, router = [], make(grade)
    decision = answer(router)
    router.flush()

    assert seen == [("task", "answer", decision.arm)]
    [reward], [job] = rows(router, schema.rewards), rows(router)
    assert (reward.decision_id, reward.source, reward.name) == (decision.id, "judge", "grade")
    assert (reward.score, job.status, job.payload, job.model) == (0.75, "done", None, "gpt-4o-mini")
    assert job.cost > 0


def test_a_failing_judge_leaves_no_reward_and_no_text(make):
    router = make(StubJudge(ConnectionError("about the task")))
    answer(router)
    router.flush()
    assert (scores(router), endings(router)) == ([], [("failed", "ConnectionError")])
    assert rows(router)[0].payload is None


def test_dimensions_count_by_their_mean_for_a_single_arm(make):
    router = make(Judge(StubJudge([1, 0]), source="tests"))
    answer(router)
    router.flush()
    assert [(row.score, row.source) for row in rows(router, schema.rewards)] == [(0.5, "tests")]


def test_a_stuck_judge_keeps_to_its_own_places(make):
    gate = Gate()
    router = make([Judge(gate, concurrency=2), StubJudge(0.5)])
    for _ in range(6):
        answer(router)
    eventually(lambda: scores(router) == [0.5] * 6 and len(gate.calls) >= 2)
    with pytest.raises(TimeoutError):
        router.flush(timeout=0.1)
    assert len(gate.calls) == 2

    gate.opened.set()
    router.flush()
    assert sorted(scores(router)) == [0.5] * 6 + [1] * 6


def test_flush_does_not_wait_for_the_poll(make, monkeypatch):
    monkeypatch.setattr(judging, "POLL_SECONDS", 3600)
    router = make(StubJudge())
    for count in range(1, 6):
        answer(router)
        router.flush(timeout=PATIENCE)
        assert len(scores(router)) == count


def test_workers_share_the_queue_and_judge_each_answer_once(make):
    gate = Gate()
    judge = Judge(gate, concurrency=3)
    producer = make(judge, run_judges=False)
    ids = [answer(producer).id for _ in range(40)]
    workers = [make(judge) for _ in range(3)]
    for worker in workers:
        worker.status()
    eventually(lambda: len(gate.calls) == 9)
    gate.opened.set()
    workers[0].flush()
    assert sorted(gate.calls) == sorted(ids)
    assert scores(producer) == [1] * 40


def test_a_slow_job_keeps_its_lease(make):
    gate = Gate()
    router = make(gate)
    answer(router)
    eventually(lambda: gate.calls)
    first = rows(router)[0].leased_until
    eventually(lambda: rows(router)[0].leased_until > first)
    gate.opened.set()
    router.flush()
    assert rows(router)[0].leases == 1


def test_a_job_that_was_taken_over_counts_once(make):
    gate = Gate()
    slow, other = make(Judge(gate, name="grade")), make(Judge(StubJudge(0.5), name="grade"))
    answer(slow)
    eventually(lambda: gate.calls)
    change_jobs(slow, leased_until=0, leased_by=None)
    other.flush()
    gate.opened.set()
    answer(slow)
    slow.flush()
    assert [
        row.score for row in rows(slow, schema.rewards) if row.decision_id == gate.calls[0]
    ] == [0.5]


def test_closing_hands_unfinished_jobs_back(make):
    gate = Gate()
    first = make(Judge(gate, name="grade"))
    answer(first)
    eventually(lambda: gate.calls)
    first.close(timeout=0)
    gate.opened.set()
    [job] = rows(make(None))
    assert (job.status, job.leases, job.leased_until) == ("queued", 0, 0)


def test_a_killed_workers_job_is_finished_by_the_next(make, store_url):
    judge = "def grade(): os.kill(os.getpid(), signal.SIGKILL)"
    assert run_script(store_url, judge, then="router.flush()") == -9
    router = make(Judge(StubJudge(0.5), name="grade"))
    router.flush(timeout=PATIENCE)
    assert (scores(router), rows(router)[0].leases) == ([0.5], 2)


def test_hung_judges_do_not_keep_the_process_alive(tmp_path):
    judge = """
import threading
started = threading.Semaphore(0)
def hang():
    started.release()
    time.sleep(3600)
def grade(outputs):
    return hang() if outputs["messages"][0].text == "answer" else asyncio.to_thread(hang)
"""
    then = "router.finish(router.choose('t').id, outputs='x'); started.acquire(); started.acquire()"
    assert run_script(tmp_path / "log", judge, then) == 0
    with closing(sqlite3.connect(tmp_path / "log")) as db:
        assert (
            db.execute("SELECT status, leases FROM bandit_jobs").fetchall() == [("queued", 0)] * 2
        )


def test_a_job_that_keeps_killing_workers_is_given_up(make):
    judge = StubJudge()
    producer = make(judge, run_judges=False)
    answer(producer)
    change_jobs(producer, leases=judging.GIVE_UP_AFTER)
    make(judge).flush()
    assert (judge.calls, endings(producer)) == ([], [("failed", "WorkerLost")])


def test_suspect_jobs_run_one_at_a_time(make):
    gate = Gate()
    producer = make(gate, run_judges=False)
    suspects = {answer(producer).id for _ in range(3)}
    change_jobs(producer, leases=judging.SUSPECT_AFTER)
    fresh = answer(producer).id
    worker = make(gate)
    worker.status()
    eventually(lambda: fresh in gate.calls)
    assert (
        sum(row.leased_by is not None for row in rows(worker) if row.decision_id in suspects) == 1
    )
    gate.opened.set()
    worker.flush()
    assert scores(worker) == [1] * 4


def test_an_old_job_expires_with_its_text(make):
    judge = StubJudge()
    producer = make(judge, run_judges=False)
    answer(producer)
    change_jobs(producer, at=time.time() - 25 * 3600)
    make(judge).flush()
    assert (judge.calls, endings(producer)) == ([], [("expired", None)])
    assert rows(producer)[0].payload is None


def test_past_the_limits_jobs_are_dropped_and_counted(make, monkeypatch):
    monkeypatch.setattr(jobs, "MAX_QUEUED", 2)
    router = make(StubJudge(), run_judges=False)
    for text in ("x" * jobs.MAX_PAYLOAD, "one", "two", "three"):
        answer(router, text)
    assert [(row.error, row.payload is None) for row in rows(router)] == [
        ("PayloadTooLarge", True),
        (None, False),
        (None, False),
        ("QueueFull", True),
    ]


def test_forgetting_a_job_that_is_running_leaves_no_trace(make, store_url):
    gate = Gate()
    router = make(Judge(gate, concurrency=1))
    forgotten = answer(router)
    eventually(lambda: gate.calls)
    DecisionLog(store_url).forget(decision_id=forgotten.id)
    kept = answer(router)
    gate.opened.set()
    router.flush()
    for table in (schema.jobs, schema.rewards):
        assert [row.decision_id for row in rows(router, table)] == [kept.id]


def test_a_verdict_waits_for_a_locked_store(tmp_path, monkeypatch):
    monkeypatch.setattr(backends, "LOCK_WAIT_SECONDS", 0.5)
    gate, path = Gate(), tmp_path / "log"
    with LiveRouter("r", [Arm("a"), Arm("b")], store=path, encoder="hashing", judge=gate) as router:
        answer(router)
        eventually(lambda: gate.calls)
        with closing(sqlite3.connect(path, timeout=PATIENCE)) as other:
            other.execute("BEGIN IMMEDIATE")
            gate.opened.set()
            with pytest.raises(StoreUnavailable):
                router.flush()
        router.flush()
        assert (scores(router), len(gate.calls)) == ([1], 1)


def test_judging_outlives_the_callers_event_loop(make):
    loop_closed = threading.Event()

    async def grade():
        return await asyncio.to_thread(loop_closed.wait, PATIENCE)

    async def serve():
        await router.afinish((await router.achoose("task")).id, outputs="answer")

    router = make(grade)
    asyncio.run(serve())
    loop_closed.set()
    router.flush()
    assert scores(router) == [1]
