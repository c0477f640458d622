"""A judge is no part of the run that it judges."""

import threading
from contextvars import ContextVar

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_bandit import DecisionLog, Router
from langgraph_bandit.testing import StubJudge, stub_agent

request = ContextVar("request", default=None)


class State(MessagesState):
    client: object


class ModelCalls(BaseCallbackHandler):
    count = 0

    def on_llm_end(self, *_, **__):
        self.count += 1


def router_with(judge):
    arms = {"a": stub_agent("the answer"), "b": stub_agent("the answer")}
    return Router("r", arms, judge=judge, encoder="hashing", policy="thompson")


def rewards():
    return [decision.reward for decision in DecisionLog(None).decisions("r")]


@pytest.mark.parametrize("is_async", [False, True])
async def test_an_agent_as_judge_stays_out_of_stream_callbacks_and_checkpoints(is_async):
    critic = stub_agent("CRITIQUE")

    def grade(outputs):
        return bool(critic.invoke(outputs)) and request.get() is None

    async def agrade(outputs):
        return bool(await critic.ainvoke(outputs)) and request.get() is None

    async def wait_for_judge(state):
        await router.aflush()

    saver, calls = InMemorySaver(), ModelCalls()
    request.set("user's")
    async with router_with(agrade if is_async else grade) as router:
        builder = StateGraph(MessagesState).add_sequence([("r", router), wait_for_judge])
        graph = builder.add_edge(START, "r").compile(checkpointer=saver)
        config = {"configurable": {"thread_id": "t"}, "callbacks": [calls]}
        stream = graph.astream({"messages": "hi"}, config, stream_mode="messages", subgraphs=True)
        text = "".join([message.text async for _, (message, _) in stream])

    assert rewards() == [1]
    assert (text, calls.count) == ("the answer", 1)
    assert "CRITIQUE" not in repr(list(saver.list(None)))


def test_the_answer_does_not_wait_for_the_judge():
    answered = threading.Event()
    with router_with(lambda: answered.wait(60)) as router:
        router.invoke({"messages": [("user", "hi")]})
        answered.set()
    assert rewards() == [1]


def test_the_judge_sees_the_state_and_the_update_even_beside_a_live_object():
    judge = StubJudge()
    with router_with(judge) as router:
        graph = StateGraph(State).add_node("r", router).add_edge(START, "r").compile()
        graph.invoke({"messages": "hi", "client": threading.Event()})
    [(inputs, outputs)] = judge.calls
    assert inputs["client"] == "<Event>"
    assert [message.text for message in inputs["messages"]] == ["hi"]
    assert [message.text for message in outputs["messages"]] == ["the answer"]
