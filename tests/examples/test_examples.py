import json
import re
import runpy
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from langgraph_bandit import DecisionLog

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs a script in this process, which saves importing LangChain for each."""

    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


def numbers(pattern, output):
    return [float(number) for number in re.findall(pattern, output)]


def test_a_script_runs_from_any_folder_and_leaves_nothing(tmp_path):
    result = subprocess.run(
        [sys.executable, EXAMPLES / "support_desk.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert numbers(r"(\d+) refunds", result.stdout)[0] > 0
    first, _, last = numbers(r"reward (\S+)", result.stdout)
    assert last > max(first, 0.7)
    assert not list(tmp_path.iterdir())


def test_coding_agents_are_scored_by_their_tests(run):
    run("coding_agents", "--tasks", "8", "--store", "log")
    scores = {(each.arm, round(each.reward, 2)) for each in DecisionLog("log").decisions()}
    assert ("careful", 1) in scores
    assert scores <= {("careful", 1), ("hasty", 0), ("hasty", 0.33)}


def test_both_routers_of_the_research_pipeline_learn(run):
    output = run("research_pipeline")
    assert numbers(r"(\d+) decisions", output) == [90, 30]
    assert min(numbers(r"last third +reward (\S+)", output)) > 0.7


def test_the_budget_goes_to_the_hard_tasks(run):
    output = run("budget")
    (easy_small, hard_small), (easy_large, hard_large) = (
        numbers(rf"tasks:.*{arm} (\d+)", output) for arm in ("small", "large")
    )
    assert easy_small > easy_large
    assert hard_large > hard_small
    spent = (easy_small + hard_small) * 0.0001 + (easy_large + hard_large) * 0.002
    assert spent / 300 < 0.0011


def test_the_panel_beats_a_random_solver_within_its_share(run):
    output = run("panel")
    assert numbers(r"right on (\d+)", output)[0] > 0.75 * 150
    assert sum(numbers(r"stepwise (\d+)", output)) < 0.68 * 150


def test_the_cascade_defers_the_hard_tasks(run):
    output = run("cascade")
    (easy, hard), (easy_deferred, hard_deferred) = (
        numbers(rf"{label} (\d+)", output) for label in ("tasks:", "deferred")
    )
    assert hard_deferred / hard > 2 * easy_deferred / easy


class ChatCompletions(BaseHTTPRequestHandler):
    """OpenAI's protocol, for a model that calls its tool once and then says 42."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        message = {"role": "assistant", "content": "It is 42."}
        if request.get("tools") and request["messages"][-1]["role"] != "tool":
            tool = request["tools"][0]["function"]
            arguments = json.dumps(dict.fromkeys(tool["parameters"]["required"], "42"))
            function = {"name": tool["name"], "arguments": arguments}
            message["tool_calls"] = [{"id": "call", "type": "function", "function": function}]
        reply = {
            "id": uuid.uuid4().hex,
            "object": "chat.completion",
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
        }
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def provider(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), ChatCompletions) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "name", ["support_desk", "coding_agents", "research_pipeline", "budget", "panel", "cascade"]
)
def test_with_a_real_client(run, provider, name):
    run(name, "--model", "openai:gpt-4o-mini", "--tasks", "2", "--store", "log")
    log = DecisionLog("log")
    decisions = [each for router in log.routers() for each in log.decisions(router)]
    assert {request["model"] for request in provider.requests} == {"gpt-4o-mini"}
    assert all(each.reward is not None and each.error is None for each in decisions)
    usd_per_call = (100 * 0.15 + 10 * 0.6) / 1e6
    assert sum(each.cost for each in decisions) == pytest.approx(
        len(provider.requests) * usd_per_call
    )
