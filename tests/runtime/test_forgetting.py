import contextlib
import json
import subprocess
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from sqlalchemy import select
from typer.testing import CliRunner

from langgraph_bandit import DecisionLog, InvalidInput, UnknownDecision
from langgraph_bandit.cli import app
from langgraph_bandit.features import Featurizer
from langgraph_bandit.store import schema
from langgraph_bandit.store.database import open_store
from tests.support import eventually, predictions, teach, two_arms

SECRET = "my diagnosis came back positive on tuesday"


def stored_bytes(store_url, tmp_path):
    """Every row, and for SQLite also every byte of its files."""
    store = open_store(store_url, create=False)
    with store.read() as conn:
        tables = schema.metadata.sorted_tables
        cells = [cell for table in tables for row in conn.execute(select(table)) for cell in row]
    store.close()
    rows = b"".join(cell if isinstance(cell, bytes) else str(cell).encode() for cell in cells)
    # Read by another process: closing a file here would drop this one's locks on it.
    files = [str(path) for path in tmp_path.glob("log.sqlite*")]
    return rows + (subprocess.check_output(["cat", *files]) if files else b"")


def test_forget_leaves_no_trace_but_the_spend(store_url, tmp_path):
    settings = {"policy": "auto", "judge": lambda outputs: 1.0, "run_judges": False}
    vector = Featurizer("hashing").features(SECRET).astype(np.float16).tobytes()
    with two_arms(store_url, **settings) as router:
        decision = router.choose(SECRET, thread_id="patient-7")
        router.finish(decision.id, outputs="sorry to hear", cost=0.5)
        router.reward(decision.id, 1.0)
        teach(router, 110, thread_id="others")
    traces = [vector, SECRET.encode(), b"patient-7", decision.id.encode()]
    assert all(trace in stored_bytes(store_url, tmp_path) for trace in traces)

    with two_arms(store_url, **settings) as router, DecisionLog(store_url) as log:
        knowing = predictions(router, "unrelated")
        assert log.forget(thread_id="patient-7") == 1
        left = stored_bytes(store_url, tmp_path)
        assert not any(trace in left for trace in traces)
        with pytest.raises(UnknownDecision):
            router.reward(decision.id, 0.0)
        router.flush()
        unknowing = predictions(router, "unrelated")
        forgotten = log.decisions()[0]
    assert (forgotten.kind, forgotten.cost, forgotten.reward) == ("forgotten", 0.5, None)
    with two_arms(store_url, **settings) as rebuilt:
        assert predictions(rebuilt, "unrelated") == unknowing != knowing


def test_no_text_is_stored_without_a_judge(store_url, tmp_path):
    with two_arms(store_url) as router:
        router.finish(router.choose(SECRET).id, outputs=SECRET)
        router.finish(router.choose(SECRET).id, error=ValueError(SECRET))
        router.finish(router.choose(SECRET).id, error=SECRET)
    assert b"diagnosis" not in stored_bytes(store_url, tmp_path)


def test_forgetting_a_decision_takes_the_follow_ups_that_hold_its_features():
    router = two_arms(sticky=True)
    first = router.choose(SECRET, thread_id="chat")
    assert router.choose("yes", thread_id="chat").parent_id == first.id
    assert DecisionLog(router).forget(decision_id=first.id) == 2
    router.flush()
    assert router.choose("yes", thread_id="chat").kind == "drawn"


def test_the_command_forgets_by_time(store_url):
    with two_arms(store_url) as router:
        teach(router, 3)
        cut_off = datetime.now(UTC).isoformat()
        teach(router, 2)
        command = ["forget", "--before", cut_off, "--store", store_url, "--json"]
        assert json.loads(CliRunner().invoke(app, command).stdout) == {"forgotten": 3}
        with pytest.raises(InvalidInput, match="Say what to forget"):
            DecisionLog(router).forget()


def test_retention_forgets_by_itself_and_only_in_its_router(store_url):
    with (
        two_arms(store_url, retention=timedelta(seconds=0.3)) as brief,
        two_arms(store_url, name="lasting") as lasting,
    ):
        teach(lasting, 2)
        brief.choose("task")
        eventually(lambda: DecisionLog(brief).decisions()[0].kind == "forgotten")
        assert {decision.kind for decision in DecisionLog(lasting).decisions()} == {"drawn"}


def test_work_in_flight_does_not_bring_a_forgotten_task_back(store_url, tmp_path):
    settings = {"judge": lambda outputs: 1.0, "run_judges": False, "sticky": True}
    vector = Featurizer("hashing").features(SECRET).astype(np.float16).tobytes()
    with two_arms(store_url, **settings) as router, DecisionLog(store_url) as log:
        decision = router.choose(SECRET, thread_id="chat")
        router.flush()
        log.forget(thread_id="chat")
        with contextlib.suppress(UnknownDecision):  # if the worker has heard of it already
            router.finish(decision.id, outputs="sorry to hear", cost=0.5)
        for _ in range(3):
            router.choose("yes", thread_id="chat")
            router.flush()
    left = stored_bytes(store_url, tmp_path)
    assert not any(trace in left for trace in (vector, SECRET.encode(), decision.id.encode()))


def test_forgetting_goes_through_every_page(store_url, monkeypatch):
    monkeypatch.setattr("langgraph_bandit.store.erasure.PAGE", 4)
    with two_arms(store_url) as router:
        teach(router, 9)
        assert DecisionLog(router).forget(before=timedelta(0)) == 9
