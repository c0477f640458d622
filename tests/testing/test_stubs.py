import subprocess
import sys

import pytest
from langchain_core.messages import AIMessage
from pydantic import BaseModel

from langgraph_bandit.testing import StubChatModel, StubJudge, stub_agent, tool_call


class Order(BaseModel):
    number: int


def look_up(order: str, depth: int = 1):
    """Find an order."""
    return f"found {order}"


def test_a_script_plays_in_order_and_its_last_reply_repeats():
    model = StubChatModel(["one", ConnectionError("down"), "three"])
    assert model.invoke("a").text == "one"
    with pytest.raises(ConnectionError):
        model.invoke("b")
    assert [model.invoke("c").text, model.invoke("d").text] == ["three", "three"]
    assert [call[0].text for call in model.calls] == ["a", "b", "c", "d"]


async def test_streamed_chunks_add_up_to_the_whole_answer():
    reply = AIMessage("let me  check", tool_calls=tool_call("look_up", order="7").tool_calls)
    model = StubChatModel(reply, model_name="gpt-4o-mini", usage=(10, 3))
    for chunks in (list(model.stream("hi")), [chunk async for chunk in model.astream("hi")]):
        whole = sum(chunks[1:], chunks[0])
        assert [chunk.text for chunk in chunks] == ["let ", "me  ", "check"]
        assert whole.tool_calls[0]["args"] == {"order": "7"}
        assert whole.usage_metadata["total_tokens"] == 13
        assert whole.response_metadata["model_name"] == "gpt-4o-mini"


@pytest.mark.parametrize("reply", [{"number": 7}, Order(number=7)])
def test_structured_output(reply):
    assert StubChatModel(reply).with_structured_output(Order).invoke("hi") == Order(number=7)
    agent = stub_agent(reply, tools=[look_up], response_format=Order)
    assert agent.invoke({"messages": "hi"})["structured_response"] == Order(number=7)


async def test_an_agent_calls_its_tools_on_every_turn():
    agent = stub_agent(lambda messages: f"I {messages[-1].text}", tools=[look_up])
    first = agent.invoke({"messages": "A1"})["messages"]
    second = (await agent.ainvoke({"messages": [*first, ("user", "B2")]}))["messages"]
    assert [message.type for message in second] == ["human", "ai", "tool", "ai"] * 2
    assert [first[-1].text, second[-1].text] == ["I found A1", "I found B2"]


def test_a_stub_judge_plays_its_results():
    judge = StubJudge(ValueError(), 0.5, lambda inputs, outputs: inputs == outputs)
    with pytest.raises(ValueError):  # noqa: PT011
        judge(1, 1)
    assert [judge(1, 1), judge(1, 1), judge(1, 2)] == [0.5, True, False]
    assert len(judge.calls) == 4


def test_the_stubs_need_no_pytest():
    script = "import sys; sys.modules['pytest'] = None; from langgraph_bandit.testing import *"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_fixture_gives_each_test_its_own_store(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    (tmp_path / "conftest.py").write_text("from langgraph_bandit.testing import isolated_store")
    (tmp_path / "test_app.py").write_text(
        "import os, pytest\n"
        "seen = {os.environ['LANGGRAPH_BANDIT_STORE']}\n"
        "@pytest.mark.parametrize('count', [2, 3])\n"
        "def test_store(count):\n"
        "    seen.add(os.environ['LANGGRAPH_BANDIT_STORE'])\n"
        "    assert len(seen) == count\n"
    )
    assert subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path).returncode == 0
