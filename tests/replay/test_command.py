import json

import pytest
from typer.testing import CliRunner

from langgraph_bandit.cli import app


def run(table, *options, **runner):
    arguments = ["replay", str(table), "--encoder=hashing", "--horizon=80", "--seeds=2", *options]
    return CliRunner(**runner).invoke(app, arguments)


def test_it_states_the_set_up_and_compares_with_the_baselines(table_file):
    result = run(table_file, "--per-usd=2", "--budget=0.03")
    assert result.exit_code == 0
    for part in (
        "80 tasks, 2 seeds",
        "score - 2 * USD",
        "0.03 USD a task",
        "[red]$bad$",
        "round-robin",
        "The best arm in hindsight is cheap",
        "Cumulative regret",
        "±",
    ):
        assert part in result.stdout
    assert "160/160" in result.stderr
    assert "first 80 rows" in result.stderr


def test_json_is_all_that_goes_to_stdout(table_file):
    options = ["--share=cheap,dear=0.5:", "--cap=9", "--policy=thompson", "--delay=3", "--json"]
    found = json.loads(run(table_file, *options).stdout)
    assert (found["policy"], found["delay"], found["horizon"]) == ("thompson", 3, 80)
    assert found["constraints"] == [
        {"type": "Share", "names": ["cheap", "dear"], "min": 0.5, "max": None},
        {"type": "Cap", "usd": 9, "per": 100},
    ]
    assert found["best_fixed"]["score"] == {"mean": 0.75, "low": 0.75, "high": 0.75}


def test_it_draws_regret_and_the_frontier(table_file, tmp_path):
    result = run(table_file, "--frontier", f"--plot={tmp_path / 'plot.svg'}")
    assert "Mean score against USD a task" in result.stdout
    image = (tmp_path / "plot.svg").read_text()
    assert all(label in image for label in ("cumulative regret", "USD a task", "[red]$bad$"))


def test_one_task_one_arm_and_one_seed_are_enough(tmp_path):
    table = tmp_path / "t.csv"
    table.write_text("text,score:only\nhi,1\n")
    result = run(table, "--seeds=1", f"--plot={tmp_path / 'plot.png'}")
    assert result.exit_code == 0
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_terminal_without_unicode_still_gets_the_result(table_file):
    result = run(table_file, charset="ascii")
    assert result.exit_code == 0
    assert "round-robin" in result.stdout


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--share=dear", "ARMS=MIN:MAX"),
        ("--share=nobody=0.1:", "'nobody', which is not an arm"),
        ("--per-second=1", "'seconds:cheap'"),
        ("--plot=plot.doc", ".png"),
        ("--plot=missing/plot.png", "no folder"),
        ("--descriptions=missing.json", "missing.json"),
    ],
)
def test_a_bad_option_gets_a_plain_error_and_no_result(table_file, option, cause):
    result = run(table_file, option)
    assert (result.exit_code, result.stdout) == (1, "")
    assert cause in result.stderr
