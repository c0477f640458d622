"""What a caller sees while the router works, and where the decision's id shows."""

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState
from langgraph.types import Command

from langgraph_bandit import collect_ids
from langgraph_bandit.testing import StubChatModel, stub_agent
from tests.graph.graphs import UNIFORM, Chat, around, ask, asks_approval, says, texts

WORDS = ["one ", "two ", "three"]


def calls_model():
    model = StubChatModel("one two three")
    return lambda state: {"messages": [model.invoke(state["messages"])]}


def look_up(query: str) -> str:
    """Look up."""
    return "found"


@pytest.mark.parametrize("subgraphs", [False, True])
@pytest.mark.parametrize("arm", [calls_model, lambda: stub_agent("one two three", tools=[look_up])])
def test_messages_stream_as_from_the_arm_wired_in_directly(arm, subgraphs, run, saving, make):
    options, config = saving

    def streamed(node):
        graph = around(node, **options)
        chunks = run.stream(
            graph, ask(), config, stream_mode="messages", subgraphs=subgraphs, version="v2"
        )
        return [(chunk["data"][0].text, chunk["data"][1]["langgraph_node"]) for chunk in chunks]

    assert streamed(make({"a": arm()})) == streamed(arm()) != []


def test_a_chat_models_tokens_need_no_subgraphs_and_carry_the_id(run, saving, make, logged):
    options, config = saving
    router = make({"a": StubChatModel("one two three")})
    chunks = run.stream(around(router, **options), ask(), config, stream_mode="messages")
    (decision,) = logged(router)
    assert [(token.text, about["decision_id"]) for token, about in chunks] == [
        (word, decision.id) for word in WORDS
    ]


def test_an_agents_tokens_carry_the_id(run, saving, make, logged):
    options, config = saving
    router = make({"a": stub_agent("one two three")})
    chunks = run.stream(
        around(router, **options), ask(), config, stream_mode="messages", subgraphs=True
    )
    assert {about["decision_id"] for _, (_, about) in chunks} == {logged(router)[0].id}


async def test_tokens_show_in_astream_events(saving, make):
    options, config = saving
    events = around(make({"a": stub_agent("one two three")}), **options).astream_events(
        ask(), config
    )
    tokens = [e["data"]["chunk"].text async for e in events if e["event"] == "on_chat_model_stream"]
    assert tokens == WORDS


@pytest.mark.filterwarnings("ignore:.*stream_events")
def test_the_v3_stream_has_the_arms_tokens(saving, make):
    options, config = saving

    def deltas(node):
        stream = around(node, **options).stream_events(ask(), config, version="v3")
        payloads = [event["params"]["data"][0] for event in stream if event["method"] == "messages"]
        return [
            each["delta"]["text"] for each in payloads if each["event"] == "content-block-delta"
        ]

    assert deltas(make({"a": stub_agent("one two three")})) == WORDS
    assert deltas(make({"a": StubChatModel("one two three")})) == WORDS


@pytest.mark.parametrize("mode", ["values", "updates"])
def test_the_routers_own_bookkeeping_stays_out_of_the_stream(mode, run, thread, make):
    graph = around(make({"a": asks_approval("a")}), checkpointer=InMemorySaver())
    chunks = [
        chunk
        for given in (ask(), Command(resume="yes"))
        for _, chunk in run.stream(graph, given, thread, stream_mode=mode, subgraphs=True)
    ]
    known = {"values": {"messages"}, "updates": {"specialist", "__interrupt__"}}[mode]
    assert all(known & chunk.keys() for chunk in chunks)


def test_standalone_streams_tokens_or_the_update(run, make):
    router = make({"a": StubChatModel("one two three")})
    assert [token.text for token, _ in run.stream(router, ask(), stream_mode="messages")] == WORDS
    assert [texts(update) for update in run.stream(router, ask())] == [["one two three"]]


def test_the_custom_stream_announces_the_decision_before_the_answer(run, saving, make, logged):
    options, config = saving
    router = make({"a": says("a"), "b": says("b")}, **UNIFORM)
    chunks = run.stream(around(router, **options), ask(), config, stream_mode=["custom", "updates"])
    (decision,) = logged(router)
    assert [mode for mode, _ in chunks] == ["custom", "updates"]
    assert chunks[0][1] == {
        "type": "bandit_decision",
        "router": "desk",
        "decision_id": decision.id,
        "arm": decision.arm,
        "arms": [decision.arm],
        "probability": 0.5,
        "kind": "drawn",
    }


def test_handlers_hear_of_a_decision_in_a_nested_graph(run, make):
    class Listener(BaseCallbackHandler):
        def on_custom_event(self, name, data, **_):
            heard.append((name, data["decision_id"]))

    heard = []
    result = run(around(around(make({"a": says("a")}))), ask(), {"callbacks": [Listener()]})
    assert heard == [("bandit_decision", result["decision_id"])]


@pytest.mark.parametrize("arm", [says("a"), stub_agent(), StubChatModel()])
def test_traces_show_the_arm_its_probability_and_the_id(arm, run, saving, make):
    options, config = saving
    collector = RunCollectorCallbackHandler()
    config = {**(config or {}), "callbacks": [collector], "metadata": {"ticket": 7}}
    result = run(around(make({"a": arm}), **options), ask(), config)
    (node,) = (each for each in collector.traced_runs[0].child_runs if each.name == "specialist")
    (traced,) = (each for each in node.child_runs if "langsmith:hidden" not in each.tags)
    expected = {
        "decision_id": result["decision_id"],
        "bandit_arm": "a",
        "bandit_probability": 1,
        "ticket": 7,
    }
    assert traced.name == "a"
    assert expected.items() <= traced.metadata.items()


def test_the_id_is_in_the_state_only_if_declared_but_always_on_the_message(thread, make, logged):
    router = make({"a": stub_agent()})
    graph = around(router, MessagesState, checkpointer=InMemorySaver())
    assert list(graph.invoke(ask(), thread)) == ["messages"]
    saved = graph.get_state(thread).values["messages"][-1]
    (decision,) = logged(router)
    assert (saved.response_metadata["decision_id"], decision.thread_id) == (
        decision.id,
        thread["configurable"]["thread_id"],
    )


def test_id_key_renames_the_key(make):
    class Renamed(Chat):
        route: str

    result = around(make({"a": says("a")}, id_key="route"), Renamed).invoke(ask())
    assert result["route"] == result["messages"][-1].response_metadata["decision_id"]
    assert "decision_id" not in result


def test_a_message_that_an_arm_reuses_is_not_changed(make):
    canned = AIMessage("Thanks!")
    make({"a": lambda _: canned}).invoke(ask())
    assert canned.response_metadata == {}


def test_collect_ids_takes_one_or_many_and_keeps_each_once():
    assert collect_ids(collect_ids(None, "a"), ["a", "b"]) == ["a", "b"]


def test_as_graph_is_a_whole_app(run, thread, make):
    graph = make({"a": asks_approval("a")}, id_key="route").as_graph(checkpointer=InMemorySaver())
    run(graph, ask("hi"), thread)
    result = run(graph, Command(resume="yes"), thread)
    assert texts(result) == ["hi", "a:yes"]
    assert result["route"]
    assert "messages" in graph.get_input_jsonschema()["properties"]
