"""Turns of a conversation, several routers in one graph, and routers inside routers."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send, interrupt

from langgraph_bandit.testing import stub_agent
from tests.graph.graphs import UNIFORM, Chat, around, ask, asks_approval, says, texts

STICKY = {"sticky": True, "audit_rate": 1}


def team():
    return {name: says(name) for name in "abcd"}


def kinds(decisions):
    return [each.kind for each in decisions]


def test_new_turns_stay_with_the_threads_arm_also_in_a_new_process(run, thread, make, logged):
    saver = InMemorySaver()
    for turns in (2, 1):
        with make(team(), **STICKY) as router:
            for _ in range(turns):
                result = run(around(router, checkpointer=saver), ask("yes"), thread)
    assert len(set(texts(result)[1::2])) == 1
    assert kinds(logged(router)) == ["drawn", "sticky", "sticky"]


def test_by_default_a_follow_up_stays(thread, make, logged):
    router = make(team(), audit_rate=1)
    graph = around(router, checkpointer=InMemorySaver())
    for text in ("I was charged twice for my subscription this month", "yes please"):
        graph.invoke(ask(text), thread)
    assert kinds(logged(router)) == ["drawn", "sticky"]


@pytest.mark.parametrize("state", [ask("yes"), {"question": "yes"}])
def test_a_thread_id_alone_makes_a_conversation(state, run, thread, make, logged):
    router = make(team(), **STICKY)
    run(router, state, thread), run(router, state, thread)
    assert kinds(logged(router)) == ["drawn", "sticky"]


BETWEEN = {
    "nothing": lambda _: None,
    "a critique": lambda _: {"messages": [HumanMessage("try again")]},
    "an approval": lambda _: {"log": [interrupt("go on?")]},
}


def looping(router, between):
    builder = StateGraph(Chat).add_sequence([("router", router), ("between", between)])
    builder.add_conditional_edges(
        "between", lambda s: END if sum(m.type == "ai" for m in s["messages"]) == 2 else "router"
    )
    return builder.add_edge(START, "router").compile(InMemorySaver())


@pytest.mark.parametrize("between", BETWEEN)
def test_a_loop_within_a_turn_draws_again(between, thread, make, logged):
    router = make(team(), **STICKY)
    graph = looping(router, BETWEEN[between])
    if "__interrupt__" in graph.invoke(ask(), thread):
        graph.invoke(Command(resume="yes"), thread)
    assert kinds(logged(router)) == ["drawn", "drawn"]


def test_a_loop_that_waits_for_the_users_next_message_is_a_conversation(thread, make, logged):
    router = make(team(), **STICKY)
    graph = looping(router, lambda _: {"messages": [HumanMessage(interrupt("your turn"))]})
    graph.invoke(ask(), thread)
    graph.invoke(Command(resume="yes"), thread)
    assert kinds(logged(router)) == ["drawn", "sticky"]


def test_send_branches_never_stick(run, thread, make, logged):
    router = make(team(), id_key="unused", **STICKY)
    builder = StateGraph(Chat).add_node("router", router)
    builder.add_conditional_edges(START, lambda _: [Send("router", ask("yes"))] * 2)
    graph = builder.compile(InMemorySaver())
    run(graph, ask(), thread), run(graph, ask(), thread)
    assert kinds(logged(router)) == ["drawn"] * 4


def test_a_thumb_on_any_earlier_message_credits_its_turn(thread, make, logged):
    def look_up(query: str) -> str:
        """Look up."""
        return "found"

    router = make({name: stub_agent(name, tools=[look_up]) for name in "ab"}, **UNIFORM)
    graph = around(router, checkpointer=InMemorySaver())
    ids = [graph.invoke(ask(), thread)["decision_id"] for _ in range(3)]
    answers = [
        each for each in graph.get_state(thread).values["messages"] if isinstance(each, AIMessage)
    ]
    assert [each.response_metadata["decision_id"] for each in answers] == [
        id for id in ids for _ in range(2)
    ]
    router.reward(answers[1].response_metadata["decision_id"], False, source="human")
    assert [each.reward for each in logged(router)] == [0, None, None]


def test_an_arm_that_returns_the_whole_history_leaves_earlier_ids_alone(thread, make):
    router = make({"a": lambda state: {"messages": [*state["messages"], AIMessage("a")]}})
    graph = around(router, checkpointer=InMemorySaver())
    first, second = graph.invoke(ask(), thread), graph.invoke(ask(), thread)
    assert second["messages"][1].response_metadata["decision_id"] == first["decision_id"]


def test_two_routers_in_one_graph_keep_apart(run, thread, make, logged):
    class Both(Chat):
        review_id: str

    writer, reviewer = (
        make(team(), name="writer", **STICKY),
        make(team(), name="reviewer", id_key="review_id", seed=1, **STICKY),
    )
    builder = (
        StateGraph(Both)
        .add_node(writer)
        .add_node(reviewer)
        .add_edge(START, "writer")
        .add_edge("writer", "reviewer")
    )
    graph = builder.compile(InMemorySaver())
    run(graph, ask(), thread)
    result = run(graph, ask("yes"), thread)
    reviewer.reward(result["review_id"], 1, source="human")
    assert [(each.kind, each.reward) for each in logged(writer)] == [
        ("drawn", None),
        ("sticky", None),
    ]
    assert [(each.kind, each.reward) for each in logged(reviewer)] == [
        ("drawn", None),
        ("sticky", 1),
    ]
    assert [m.response_metadata["decision_id"] for m in result["messages"][-2:]] == [
        result["decision_id"],
        result["review_id"],
    ]


@pytest.mark.parametrize("wrap", [lambda router: router, around], ids=["direct", "in a graph"])
def test_one_reward_credits_every_router_on_the_path(wrap, run, saving, make, logged):
    options, config = saving
    bottom = make(team(), name="bottom")
    middle = make({"bottom": wrap(bottom)}, name="middle")
    top = make({"middle": wrap(middle)}, name="top")
    result = run(around(top, **options), ask(), config)
    top.reward(result["messages"][-1].response_metadata["decision_id"], 0.75, source="human")
    (first,), (second,), (third,) = map(logged, (top, middle, bottom))
    assert (first.id, second.parent_id, third.parent_id) == (
        result["decision_id"],
        first.id,
        second.id,
    )
    assert first.reward == second.reward == third.reward == 0.75


def test_a_nested_arm_can_pause_and_the_tree_sticks(run, thread, make, logged):
    inner = make({name: asks_approval(name) for name in "abcd"}, name="inner", **STICKY)
    graph = around(make({"team": inner}, **STICKY), checkpointer=InMemorySaver())
    for _ in range(2):
        asked = run(graph, ask(), thread)["__interrupt__"][0].value
        assert texts(run(graph, Command(resume="yes"), thread))[-1] == f"{asked}:yes"
    assert kinds(logged(inner)) == ["drawn", "sticky"]


def test_nested_routers_on_different_stores_are_pointed_out(tmp_path, make, caplog):
    make({"team": make(team(), name="inner", store=tmp_path / "other.sqlite")})
    assert "same store" in caplog.text
