import json
from statistics import fmean

from typer.testing import CliRunner

from langgraph_bandit import DecisionLog
from langgraph_bandit.cli import app


def test_routing_improves_and_no_file_is_left(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, ["demo", "--json"])
    shares = json.loads(result.stdout)["resolved"]
    assert fmean(shares[-3:]) > max(shares[0] + 0.1, 0.75)
    assert not list(tmp_path.iterdir())


def test_a_kept_log_can_be_reported_on(tmp_path):
    store = str(tmp_path / "my demo.sqlite")
    result = CliRunner().invoke(app, ["demo", "--encoder", "hashing", "--store", store])
    assert f"langgraph-bandit report --store '{store}'" in result.stdout
    assert [each.reward is not None for each in DecisionLog(store).decisions()] == [True] * 200


def test_without_the_encoder_it_names_the_way_out(tmp_path):
    result = CliRunner().invoke(app, ["demo", "--encoder", str(tmp_path)])
    assert result.exit_code == 1
    assert "--encoder hashing" in result.stderr
