import contextlib
import json
import socket
import sqlite3
import traceback

import pytest
from sqlalchemy import make_url
from typer.testing import CliRunner

from langgraph_bandit import DecisionLog, InvalidInput, InvalidStore, StoreUnavailable
from langgraph_bandit.cli import app
from tests.support import predictions, teach, two_arms


def test_the_store_is_made_on_first_use_and_is_private(tmp_path):
    store = tmp_path / "new folder" / "a?b#c.sqlite"
    with two_arms(store) as router:
        assert not store.parent.exists()
        router.choose("task")
        assert {path.stat().st_mode & 0o777 for path in store.parent.iterdir()} == {0o600}
    assert len(DecisionLog(store).decisions()) == 1


def test_each_working_directory_has_a_default_store_outside_it(tmp_path, monkeypatch):
    monkeypatch.delenv("LANGGRAPH_BANDIT_STORE")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for project in (tmp_path / "one" / "app", tmp_path / "two" / "app"):
        project.mkdir(parents=True)
        monkeypatch.chdir(project)
        with two_arms(None) as router:
            router.choose("task")
        assert len(DecisionLog().decisions()) == 1
        assert not list(project.iterdir())


def test_a_log_never_creates_a_store(tmp_path, store_url):
    with pytest.raises(InvalidStore, match="A router makes one"):
        DecisionLog(store_url).decisions("support")
    assert not list(tmp_path.iterdir())


def foreign(path):
    with contextlib.closing(sqlite3.connect(path)) as conn:
        conn.execute("CREATE TABLE customers (name)")


def newer(path):
    with two_arms(path) as router:
        router.choose("task")
    with contextlib.closing(sqlite3.connect(path)) as conn, conn:
        conn.execute("INSERT INTO bandit_format VALUES (99)")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (foreign, "other tables, such as 'customers'"),
        (newer, "newer release"),
        (lambda path: path.write_text("notes\n" * 100), "nor a SQLite database"),
    ],
)
def test_a_store_that_is_not_ours_is_refused_and_left_alone(make, cause, tmp_path):
    path = tmp_path / "other.db"
    make(path)
    before = path.read_bytes()
    for use in (lambda: two_arms(path).choose("task"), lambda: DecisionLog(path).routers()):
        with pytest.raises(InvalidStore, match=cause):
            use()
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:hunter2@127.0.0.1:{port}/log",
        "postgresql://ann@127.0.0.1:{port}/log?password=hunter2",
        "postgresql://ann:p@hunter2@127.0.0.1:{port}/log",
        "postgresql://ann:hunter2@127.0.0.1:port/log",
        "postgresql:/ann:hunter2@127.0.0.1:{port}/log",
        "ann:hunter2@127.0.0.1:{port}/log",
        "postgresql://ann:p@hunter2?1@127.0.0.1:{port}/log",
        "mysql://ann:hunter2@127.0.0.1:{port}/log",
        "host=127.0.0.1 port={port} password=hunter2",
    ],
)
def test_a_password_is_never_shown(url, caplog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    caplog.set_level("DEBUG")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = url.format(port=closed.getsockname()[1])
        with pytest.raises((InvalidStore, StoreUnavailable)) as raised, two_arms(url) as router:
            router.reward(router.choose("task").id, 1.0)
        printed = CliRunner().invoke(app, ["reward", "id", "1", "--store", url]).output
    shown = [*traceback.format_exception(raised.value), caplog.text, printed, repr(router)]
    assert "Error" in printed
    assert "hunter2" not in "".join(shown)


def test_a_log_with_several_routers_asks_which(store_url):
    for name in ("one", "two"):
        with two_arms(store_url, name=name) as router:
            router.choose("task")
    with DecisionLog(store_url) as log, pytest.raises(InvalidInput, match=r"\['one', 'two'\]"):
        log.decisions()


def test_any_thread_id_can_be_stored_and_found(store_url):
    with two_arms(store_url) as router:
        for thread_id in (7, "a\0b", "x" * 10_000, "\ud800", "'--"):
            decision = router.choose("task", thread_id=thread_id)
            (logged,) = DecisionLog(router).decisions(thread_id=thread_id)
            assert logged.id == decision.id


def test_a_sqlite_log_moves_to_postgres_whole(tmp_path, postgres_url):
    source = str(tmp_path / "log.sqlite")
    with two_arms(source, policy="auto") as router:
        router.finish(teach(router, 110)[0].id, cost=0.5)
        learned = predictions(router)
    command = ["copy", postgres_url, "--store", source, "--json"]
    assert json.loads(CliRunner().invoke(app, command).stdout)["decisions"] == 111
    again = CliRunner().invoke(app, command)
    assert again.exit_code == 1
    assert f"{make_url(postgres_url).database} already has a log" in again.stderr
    with DecisionLog(source) as old, DecisionLog(postgres_url) as new:
        assert new.decisions() == old.decisions()
    with two_arms(postgres_url, policy="auto") as router:
        assert predictions(router) == learned
