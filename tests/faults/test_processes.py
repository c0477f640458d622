import contextlib
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import delete, select
from threadpoolctl import threadpool_info

from langgraph_bandit import DecisionLog
from langgraph_bandit.store import schema
from langgraph_bandit.store.database import open_store
from tests.faults.crashing_workers import KILLS, build
from tests.support import predictions, teach, two_arms


def test_nothing_is_lost_or_doubled_when_workers_are_killed(store_url, tmp_path):
    acknowledged = tmp_path / "acknowledged"
    acknowledged.touch()
    with build(store_url) as bystander:
        bystander.flush()
        command = [sys.executable, "-m", "tests.faults.crashing_workers", store_url, acknowledged]
        subprocess.run(command, check=True, timeout=600)
        bystander.flush(timeout=300)
        live = predictions(bystander)
        logged = DecisionLog(bystander).decisions()
    with build(store_url) as restarted:
        assert predictions(restarted) == live

    promised = dict(line.split() for line in acknowledged.read_text().splitlines())
    assert len(promised) >= KILLS
    assert {d.id: str(d.reward) for d in logged if d.id in promised} == promised
    with contextlib.closing(open_store(store_url, create=False)) as store, store.write() as conn:
        given = Counter((r.decision_id, r.source) for r in conn.execute(select(schema.rewards)))
        jobs = conn.execute(select(schema.jobs)).all()
        conn.execute(delete(schema.snapshots))
    assert set(given.values()) == {1}
    assert {job.decision_id for job in jobs} == {d.id for d in logged if d.cost}
    assert not [job for job in jobs if job.status == "queued" or job.payload]
    with build(store_url) as rebuilt:
        rebuilt.flush()
        assert predictions(rebuilt) == live


FORKED_AT_ONCE = """
import multiprocessing, sys
import langgraph_bandit.runtime.session
from tests.support import two_arms

router = two_arms(sys.argv[1], seed=0, audit_rate=1.0)
context = multiprocessing.get_context("fork")
together = context.Barrier(8)

def serve():
    together.wait()
    arms = "".join(router.choose("task").arm[0] for _ in range(40))
    router.close()
    sys.stdout.write(arms + "\\n")

workers = [context.Process(target=serve) for _ in range(8)]
[worker.start() for worker in workers]
[worker.join() for worker in workers]
"""


def test_workers_that_start_together_share_one_new_store_and_no_random_numbers(store_url):
    output = subprocess.check_output([sys.executable, "-c", FORKED_AT_ONCE, store_url], text=True)
    assert len(set(output.split())) == 8
    with DecisionLog(store_url) as log:
        assert len(log.decisions()) == 8 * 40


APP = """
import os
from langgraph_bandit import Arm, Router

def grade(inputs, outputs):
    return os.getpid() != int(outputs["messages"][-1].content)

router = Router("support", [Arm("good")], encoder="hashing", judge=grade, run_judges=False)
"""


def test_judges_run_in_a_worker_process_after_the_server_has_exited(
    store_url, tmp_path, monkeypatch
):
    monkeypatch.setenv("LANGGRAPH_BANDIT_STORE", store_url)
    (tmp_path / "app.py").write_text(APP)
    serve = "from app import *; router.finish(router.choose('task').id, outputs=str(os.getpid()))"
    subprocess.run([sys.executable, "-c", serve], cwd=tmp_path, check=True)
    with two_arms(store_url) as router:
        assert DecisionLog(router).decisions()[0].reward is None
        worker = [sys.executable, "-m", "langgraph_bandit", "worker", "app:router", "--once"]
        subprocess.run(worker, cwd=tmp_path, check=True)
        assert DecisionLog(router).decisions()[0].reward == 1.0


def test_requests_that_overtake_close_are_logged(store_url):
    router = two_arms(store_url)
    with ThreadPoolExecutor(4) as pool:
        decisions = pool.map(router.choose, ["task"] * 300)
        for _ in range(10):
            router.flush()
            router.close()
    router.close()
    with DecisionLog(store_url) as log:
        assert {each.id for each in log.decisions()} == {each.id for each in decisions}


def test_seeded_workers_that_open_together_draw_differently(store_url):
    with (
        two_arms(store_url, seed=0, audit_rate=1.0) as one,
        two_arms(store_url, seed=0, audit_rate=1.0) as other,
    ):
        one.flush()
        other.flush()
        assert any(one.choose("task").arm != other.choose("task").arm for _ in range(40))


def test_learning_leaves_the_hosts_blas_threads_as_they_were():
    def learn(name):
        with two_arms(name=name, policy="auto") as router:
            teach(router, 100)

    before = threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(learn, "abc"))
    assert [pool for pool in before if pool not in threadpool_info()] == []
