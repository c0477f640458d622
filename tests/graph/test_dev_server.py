"""The router under the real `langgraph dev`, which fails a run that blocks its event loop."""

import json
import os
import re
import signal
import socket
import subprocess
import sys

import httpx
import pytest
from langgraph_sdk import get_sync_client
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from langgraph_bandit import DecisionLog

pytest.importorskip("langgraph_api", reason='needs "langgraph-cli[inmem]"')
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="redirects the data folder by XDG")

APP = '''
from langgraph.types import interrupt
from langgraph_bandit import Router
from langgraph_bandit.testing import stub_agent

def refund(reason: str) -> str:
    """Ask a person."""
    return interrupt(reason)

arms = {name: stub_agent(name, tools=[refund], model_name="gpt-4o-mini") for name in "abcd"}
router = Router("desk", arms, encoder="hashing", audit_rate=1, sticky=True, judge=lambda outputs: 1)
graph = router.as_graph()
'''


@pytest.fixture
def client(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    (project / "app.py").write_text(APP)
    settings = {"dependencies": ["."], "graphs": {"app": "./app.py:graph"}}
    (project / "langgraph.json").write_text(json.dumps(settings))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # With no keys and these switches, the server contacts nobody. The store is the default one.
    env = {key: value for key, value in os.environ.items() if not key.startswith("LANG")} | {
        "XDG_DATA_HOME": str(tmp_path / "data"),
        "LANGGRAPH_CLI_NO_ANALYTICS": "1",
        "LANGGRAPH_NO_VERSION_CHECK": "1",
        "LANGSMITH_TRACING": "false",
    }
    command = [sys.executable, "-m", "langgraph_cli", "dev", "--no-browser", "--port", str(port)]
    with (tmp_path / "server.log").open("w") as log:
        server = subprocess.Popen(
            command, cwd=project, env=env, stdout=log, stderr=log, start_new_session=True
        )
    client = get_sync_client(url=f"http://127.0.0.1:{port}", api_key=None)

    @retry(
        retry=retry_if_exception_type(httpx.TransportError),
        stop=stop_after_delay(300),
        wait=wait_fixed(0.2),
    )
    def wait_until_up():
        assert server.poll() is None, (tmp_path / "server.log").read_text()
        client.assistants.search()

    try:
        wait_until_up()
        yield client
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def test_a_conversation_pauses_resumes_and_causes_no_reload(client, tmp_path):
    thread, results = client.threads.create()["thread_id"], []
    for text in ("I was charged twice", "and the other one?"):
        paused = client.runs.wait(thread, "app", input={"messages": [("user", text)]})
        assert paused["__interrupt__"][0]["value"] == text
        (arm,) = client.threads.get_state(thread, subgraphs=True)["tasks"][0]["state"]["tasks"]
        results.append(client.runs.wait(thread, "app", command={"resume": "approved"}))
        assert results[-1]["messages"][-1]["content"] == arm["name"]
    drawing = client.assistants.get_graph("app", xray=True)
    assert "desk:a:tools" in {node["id"] for node in drawing["nodes"]}

    (store,) = (tmp_path / "data").rglob("*.sqlite")
    with DecisionLog(store) as log:
        decisions = list(log.decisions("desk"))
    assert [each.id for each in decisions] == [result["decision_id"] for result in results]
    assert [each.kind for each in decisions] == ["drawn", "sticky"]
    assert all(each.cost > 0 for each in decisions)
    assert not list((tmp_path / "project").rglob("*.sqlite*"))

    @retry(stop=stop_after_delay(120), wait=wait_fixed(0.2), reraise=True)
    def first_reload():
        return re.findall(r"detected changes in .*", (tmp_path / "server.log").read_text())[0]

    # The server does watch the project: the first change that it notices is this one.
    (tmp_path / "project" / "edited.py").touch()
    assert "edited.py" in first_reload()
