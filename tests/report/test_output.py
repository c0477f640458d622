import csv
import json
import sqlite3
from contextlib import closing

import pytest
from pyarrow import parquet
from typer.testing import CliRunner

from langgraph_bandit import DecisionLog, InvalidInput
from langgraph_bandit.cli import app
from tests.report.logs import Log
from tests.support import teach, two_arms

MARKUP, FORMULA = "[bold red]a[/] :smile:", "=HYPERLINK(1)"


@pytest.fixture
def path(tmp_path):
    log = Log([MARKUP, FORMULA], store=tmp_path / "log.sqlite", baseline=FORMULA)
    log.play(200, {MARKUP: 0.9, FORMULA: 0.4}, costs={MARKUP: 1, FORMULA: 2}, thread_id="@thread")
    log.written().close()
    return tmp_path / "log.sqlite"


def command(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def test_the_router_the_log_and_the_command_agree(store_url):
    with two_arms(store_url, audit_rate=1, seed=0) as router:
        teach(router, 80)
        report = router.report()
    with closing(DecisionLog(store_url)) as log:
        assert log.report() == report
    printed = json.loads(command("report", "--store", store_url, "--json").stdout)
    assert printed == json.loads(report.to_json())
    assert printed["arms"]["good"]["naive"] == 1
    assert printed["arms"]["good"]["value"] == pytest.approx(1, abs=0.05)


def test_a_new_router_reports_in_every_form():
    with two_arms() as router:
        report = router.report()
    good = report.arms["good"]
    assert (good.decisions, good.naive, good.value, good.status) == (
        0,
        None,
        None,
        "not enough data",
    )
    for form in (str(report), report.to_json(), report.to_html()):
        assert "no decisions yet" in form


def test_names_stay_text_in_the_terminal(path):
    for text in (command("report", "--store", path).stdout, str(DecisionLog(path).report())):
        assert "[bold red]a[/]" in text
        assert ":smile:" in text


def test_control_characters_do_not_reach_the_terminal():
    log = Log()
    routed = log.decide()
    log.reward(routed, 1, source="judge", name="\x1b[2Jjudge")
    log.reward(routed, 1, source="human")
    assert r"\x1b[2Jjudge" in str(log.report())


def test_reading_never_changes_the_log(path, tmp_path):
    def dump():
        with closing(sqlite3.connect(path)) as conn:
            return list(conn.iterdump())

    before = dump()
    for arguments in (
        ["report", "--html", tmp_path / "page.html", "--silence", "success"],
        ["report", "--if-policy", "thompson"],
        ["export", tmp_path / "log.csv"],
    ):
        assert command(*arguments, "--store", path).exit_code == 0
    assert dump() == before


def test_the_command_answers_single_questions(path):
    def ask(*question):
        return json.loads(command("report", "--store", path, "--json", *question).stdout)

    assert ask("--if-arm", MARKUP)["quality"]["value"] == pytest.approx(0.9, abs=0.1)
    assert ask("--if-budget", 1)["shares"][MARKUP] == 1
    assert ask("--plan", 0.1, 10)["tasks"] == 14_400
    assert ask("--since", "2026-03-01 03:00:30")["decisions"] == 20
    assert "audit_rate=0.053" in command("report", "--store", path, "--plan", 0.1, 10).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["report", "--router", "other"], "no router 'other'"),
        (["report", "--html", "missing/page.html"], "Cannot write"),
        (["report", "--html", "log.sqlite"], ".html or .json"),
        (["report", "--if-arm", "x", "--if-budget", 1], "only one of"),
        (["export", "log.sqlite"], ".parquet, .csv or .jsonl"),
    ],
)
def test_bad_requests_get_a_plain_error(path, monkeypatch, arguments, message):
    monkeypatch.chdir(path.parent)
    result = command(*arguments, "--store", path)
    assert result.exit_code == 1
    assert message in result.stderr
    assert DecisionLog(path).report().decisions == 200


def test_a_log_of_several_routers_needs_a_name(store_url):
    for name, tasks in (("first", 2), ("second", 3)):
        with two_arms(store_url, name=name) as router:
            teach(router, tasks)
    with closing(DecisionLog(store_url)) as log:
        assert log.report("second").rewarded == 3
        with pytest.raises(InvalidInput, match=r"first.*second"):
            log.report()


def test_every_export_holds_the_decisions(store_url, tmp_path):
    log = Log(store=store_url).play(1100, {"a": 0.9, "b": 0.4}, "a", {"a": 1, "b": None})
    log.deploy(["a", "c"])
    log.decide()
    log.written().close()
    with closing(DecisionLog(store_url)) as reader:
        expected = [(d.id, d.arm, d.reward, d.cost) for d in reader.decisions("r")]
        for suffix in ("parquet", "jsonl", "csv"):
            assert reader.export(tmp_path / f"out.{suffix}") == 1101
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    for rows in (parquet.read_table(tmp_path / "out.parquet").to_pylist(), map(json.loads, lines)):
        rows = list(rows)
        assert [(r["id"], r["arm"], r["reward"], r["cost"]) for r in rows] == expected
        assert [rows[0][f"probability:{arm}"] for arm in "abc"] == [0.9, 0.1, None]
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 1102


def test_names_stay_text_in_a_spreadsheet(path, tmp_path):
    command("export", tmp_path / "out.csv", "--store", path)
    with (tmp_path / "out.csv").open(newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert {f"'{FORMULA}", "'@thread", MARKUP} <= cells
    assert not any(cell.startswith(("=", "@", "+", "-")) for cell in cells)


def test_printing_needs_no_more_than_ascii():
    assert str(Log(baseline="b").play(1500, {"a": 0.9, "b": 0.4}, "a").report()).isascii()
