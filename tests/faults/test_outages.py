"""The database fails for real while users are served."""

import asyncio
import contextlib
import resource
import sqlite3
import subprocess
import sys
from datetime import timedelta

import psycopg
import pytest

from langgraph_bandit import Arm, Cap, CapExceeded, DecisionLog, StoreUnavailable
from langgraph_bandit.runtime import outbox
from langgraph_bandit.store import backends
from tests.support import eventually, teach, two_arms


@contextlib.contextmanager
def stopped(server):
    server.stop()
    yield
    server.start()


@contextlib.contextmanager
def read_only(server):
    def switch(value):
        with psycopg.connect(server.url, autocommit=True) as conn:
            conn.execute(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
        server.stop()
        server.start()

    switch("on")
    yield
    switch("off")


@contextlib.contextmanager
def locked(url):
    if url.startswith("postgres"):
        with psycopg.connect(url) as conn:
            conn.execute("LOCK bandit_routers, bandit_decisions, bandit_jobs")
            yield
    else:
        with contextlib.closing(sqlite3.connect(url, timeout=30)) as conn:
            conn.execute("BEGIN EXCLUSIVE")
            yield


@contextlib.contextmanager
def full():
    """No file of this process can be written past its first byte."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def survives(store, outage):
    with two_arms(store, judge=lambda outputs: 0.5) as router:
        teach(router, 30)
        with outage:
            served = [router.choose("task", thread_id=number) for number in range(50)]
            for decision in served:
                router.finish(decision.id, outputs="answer", cost=0.01)
            assert served[-1].probabilities["good"] > 0.7
            with pytest.raises(StoreUnavailable):
                router.reward(served[0].id, 1.0)
            status = router.status()
            assert (status.store_ok, status.backlog, status.dropped) == (False, 100, 0)
        eventually(lambda: router.status().backlog == 0)
        router.flush()
        logged = DecisionLog(router).decisions()[30:]
    assert [(d.id, d.cost, d.reward) for d in logged] == [(d.id, 0.01, 0.5) for d in served]


@pytest.mark.parametrize("outage", [stopped, read_only])
def test_users_are_served_while_postgres_is_away(outage, private_postgres):
    survives(private_postgres.url, outage(private_postgres))


def test_users_are_served_while_the_store_is_locked(store_url, monkeypatch):
    monkeypatch.setattr(backends, "LOCK_WAIT_SECONDS", 1)
    survives(store_url, locked(store_url))


def test_users_are_served_while_the_disk_is_full(tmp_path):
    script = f"from tests.faults.test_outages import *; survives({str(tmp_path / 'log')!r}, full())"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_requests_do_not_wait_for_a_lock_to_be_released(store_url, monkeypatch):
    monkeypatch.setattr(backends, "LOCK_WAIT_SECONDS", 3600)
    with two_arms(store_url) as router:
        router.choose("task")
        router.flush()
        with locked(store_url):
            for number in range(200):
                router.finish(router.choose("task", thread_id=number).id)
        assert len(DecisionLog(router).decisions()) == 201


def test_a_router_that_starts_during_an_outage_catches_up(private_postgres):
    with two_arms(private_postgres.url) as router:
        teach(router, 30)
    with two_arms(private_postgres.url) as router:
        with stopped(private_postgres):
            assert router.choose("task").probabilities["good"] == pytest.approx(0.5)
        router.flush()
        assert router.choose("task").probabilities["good"] > 0.7
        assert len(DecisionLog(router).decisions()) == 32


def test_a_cap_refuses_while_the_store_is_down(private_postgres):
    settings = {"arms": [Arm("good", cost=0.5)], "constraints": [Cap(1.0, timedelta(days=1))]}
    with two_arms(private_postgres.url, **settings) as router:
        router.choose("task")
        with stopped(private_postgres), pytest.raises(CapExceeded, match="cannot be checked"):
            router.choose("task")
        router.flush()
        assert router.choose("task").arm == "good"


def test_what_overflows_the_backlog_is_counted(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(outbox, "CAPACITY", 10)
    store = str(tmp_path / "log.sqlite")
    with two_arms(store) as router:
        teach(router, 1)
        with locked(store):
            for _ in range(25):
                router.choose("task")
        assert len(DecisionLog(router).decisions()) == 11
        assert router.status().dropped == 15
    assert caplog.text.count("backlog of writes is full") == 1


async def test_rewards_that_wait_for_the_store_do_not_hold_up_routing(tmp_path, monkeypatch):
    monkeypatch.setattr(backends, "LOCK_WAIT_SECONDS", 3600)
    monkeypatch.setattr("langgraph_bandit.runtime.journal.LONGEST_WAIT_SECONDS", 3600)
    store = str(tmp_path / "log.sqlite")
    async with two_arms(store) as router:
        decisions = [await router.achoose("task") for _ in range(40)]
        with locked(store):
            rewards = asyncio.gather(*(router.areward(each.id, 1.0) for each in decisions))
            await asyncio.sleep(0.1)
            await router.achoose("task")
            assert not rewards.done()
        await rewards
