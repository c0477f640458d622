"""A log in each released format opens whole. `N.sql` is the log, and `N.json` what it held."""

import contextlib
import json
import sqlite3
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path

import pytest

from langgraph_bandit import Arm, DecisionLog, Judge
from langgraph_bandit.runtime import worker
from langgraph_bandit.store import migrations
from tests.support import predictions, two_arms

FORMATS = Path(__file__).parent / "formats"


@pytest.fixture(params=range(1, len(migrations.STEPS) + 1))
def released(request, tmp_path):
    store = tmp_path / "old.sqlite"
    with contextlib.closing(sqlite3.connect(store)) as conn:
        conn.executescript((FORMATS / f"{request.param}.sql").read_text())
    return store, json.loads((FORMATS / f"{request.param}.json").read_text())


def test_every_decision_reads_as_it_did(released):
    store, held = released
    with DecisionLog(store) as log:
        assert log.routers() == list(held)
        for name, decisions in held.items():
            for now, then in zip(log.decisions(name), decisions, strict=True):
                fields = json.loads(json.dumps(asdict(now), default=str))
                assert {field: fields[field] for field in then} == then
            assert log.report(name).arms


def test_a_router_learns_from_it_and_ends_its_queued_jobs(released, monkeypatch):
    store, _ = released
    monkeypatch.setattr(worker, "JOB_EXPIRY", timedelta(days=100_000))
    monkeypatch.setattr("langgraph_bandit.runtime.upkeep.JOB_EXPIRY", timedelta(days=100_000))
    judge = Judge(lambda outputs: outputs["messages"][-1].text == "Refunded.", name="grade")
    with two_arms(store, arms=[Arm("good", version="2"), Arm("bad")], judge=judge) as router:
        router.flush()
        rewards = [each.reward for each in DecisionLog(router).decisions() if each.reward]
        assert len(rewards) > 2
        assert predictions(router)["good"] == pytest.approx((len(rewards) + 1) / (len(rewards) + 2))


def test_migrating_it_gives_the_tables_of_a_new_store(released, tmp_path):
    def tables(store):
        with two_arms(store) as router:
            router.flush()
        with contextlib.closing(sqlite3.connect(store)) as conn:
            names = conn.execute("SELECT type, name FROM sqlite_master").fetchall()
            return {
                name: [row[1:] for row in conn.execute(f"PRAGMA {kind}_info({name})")]
                for kind, name in names
            }

    assert tables(released[0]) == tables(tmp_path / "new.sqlite")
