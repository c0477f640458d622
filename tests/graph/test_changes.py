"""Each change of an arm reaches the state once."""

import operator
from collections import Counter
from typing import Annotated, TypedDict

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command, Overwrite, Send, interrupt

from langgraph_bandit import Arm
from langgraph_bandit.testing import stub_agent
from tests.graph.graphs import Chat, around, ask, says, texts


def keyed(reducer, kind=list):
    return TypedDict("State", {"value": Annotated[kind, reducer] if reducer else kind})


def merge_lists(old, new):
    return {key: old.get(key, []) + new.get(key, []) for key in old | new}


@pytest.mark.parametrize(
    ("reducer", "before", "written"),
    [
        (operator.add, ["pre"], ["arm"]),
        (operator.add, ["same"], ["same"]),
        (operator.iadd, ["pre"], ["arm"]),
        (operator.add, 10, 1),
        (operator.add, 0.1, 0.2),
        (operator.add, "pre ", "arm"),
        (operator.add, ["pre"], Overwrite(["only"])),
        (operator.or_, {"a": 1}, {"b": 2}),
        (operator.or_, {1}, {2}),
        (operator.or_, False, True),
        (lambda old, new: max(old, new), 3, 5),
        (lambda old, new: new + old, ["a", "b"], ["a"]),
        (lambda old, new: (old + new)[-3:], [1, 2, 3], [4]),
        (lambda old, new: new, [1, 2], [1, 2, 3]),
        (lambda old, new: dict(Counter(old) + Counter(new)), {"a": 2, "b": 1}, {"a": 3}),
        (merge_lists, {"a": [1]}, {"a": [2], "b": [3]}),
        (None, [1], [1, 2]),
        (None, 10, 1),
    ],
)
def test_a_compiled_arm_changes_the_state_as_its_node_would(reducer, before, written, make):
    schema = keyed(reducer, type(before))

    def node(state):
        return {"value": written}

    routed = around(make({"a": around(node, schema)}), schema)
    assert routed.invoke({"value": before}) == around(node, schema).invoke({"value": before})


@pytest.mark.parametrize(
    ("outer", "inner", "written"),
    [
        (None, operator.add, ["arm"]),
        (operator.add, None, ["arm"]),
        (operator.add, None, ["pre", "arm"]),
    ],
)
@pytest.mark.parametrize("nested", [False, True])
def test_the_graph_and_the_arm_may_have_different_reducers(
    outer, inner, written, nested, saving, make
):
    options, config = saving
    router = make({"a": around(lambda _: {"value": written}, keyed(inner))})
    graph = around(
        make({"team": router}, name="top") if nested else router, keyed(outer), **options
    )
    assert graph.invoke({"value": ["pre"]}, config) == {"value": ["pre", "arm"]}


@pytest.mark.parametrize("kind", [list, Annotated[list, operator.add]])
def test_an_agent_keeps_the_history_in_a_state_without_add_messages(kind, saving, make):
    class Plain(TypedDict):
        messages: kind

    options, config = saving
    graph = around(make({"a": stub_agent("hello")}), Plain, **options)
    assert texts(graph.invoke({"messages": [HumanMessage("hi")]}, config)) == ["hi", "hello"]


def test_a_subgraph_wired_in_directly_repeats_what_the_router_does_not(run, saving, make):
    options, config = saving
    arm = around(lambda _: {"log": ["arm"]})
    assert around(arm).invoke({"log": ["pre"]})["log"] == ["pre", "pre", "arm"]
    assert run(around(make({"a": arm}), **options), {"log": ["pre"]}, config)["log"] == [
        "pre",
        "arm",
    ]


def test_a_functions_result_is_an_update_already(make):
    assert (
        around(make({"a": lambda _: {"log": ["pre"]}})).invoke({"log": ["pre"]})["log"]
        == ["pre"] * 2
    )


def test_changes_before_and_after_a_pause_arrive_beside_a_parallel_writer(run, thread, make):
    steps = [("one", lambda _: {"log": ["one"]}), ("two", lambda _: {"log": [interrupt("?")]})]
    arm = StateGraph(Chat).add_sequence(steps).add_edge(START, "one").compile()
    builder = StateGraph(Chat).add_node("router", make({"a": arm}))
    builder.add_node("sibling", lambda _: {"log": ["sibling"]})
    graph = builder.add_edge(START, "router").add_edge(START, "sibling").compile(InMemorySaver())
    run(graph, {"log": ["pre"]}, thread)
    assert run(graph, Command(resume="two"), thread)["log"] == ["pre", "one", "two", "sibling"]


def test_edits_made_with_the_resume_are_kept(run, thread, make):
    class Ticket(Chat):
        total: Annotated[int, operator.add]
        note: str

    def work(state):
        return {"messages": [AIMessage(interrupt("?"))], "log": ["arm"], "total": 1}

    graph = around(make({"a": around(work, Ticket)}), Ticket, checkpointer=InMemorySaver())
    run(graph, {**ask("hi"), "log": ["pre"], "total": 10, "note": "old"}, thread)
    edit = {**ask("also"), "log": ["edit"], "total": 100, "note": "new"}
    result = run(graph, Command(resume="done", update=edit), thread)
    assert texts(result) == ["hi", "also", "done"]
    assert (result["log"], result["total"], result["note"]) == (["pre", "edit", "arm"], 111, "new")


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.sampled_from(["keep", "edit", "remove"]), max_size=5),
    st.integers(0, 2),
    st.booleans(),
)
def test_messages_end_as_the_arm_left_them(make, fates, added, summarises):
    def node(state):
        pairs = list(zip(state["messages"], fates, strict=True))
        if summarises:
            kept = [message for message, fate in pairs if fate == "keep"]
            shorter = len(kept) < len(pairs)
            written = (
                [RemoveMessage(REMOVE_ALL_MESSAGES), AIMessage("summary"), *kept] if shorter else []
            )
        else:
            written = [RemoveMessage(m.id) for m, fate in pairs if fate == "remove"]
            written += [HumanMessage("edited", id=m.id) for m, fate in pairs if fate == "edit"]
        return {"messages": written + [AIMessage(f"new {n}") for n in range(added)]}

    history = {"messages": [HumanMessage(f"old {n}", id=str(n)) for n in range(len(fates))]}
    with make({"a": around(node)}, store=":memory:") as router:
        assert texts(around(router).invoke(history)) == texts(around(node).invoke(history))


@pytest.mark.parametrize("message", [("user", "part"), {"role": "user", "content": "part"}, "part"])
def test_the_messages_of_a_send_are_not_taken_for_new(message, run, saving, make):
    options, config = saving
    builder = StateGraph(Chat).add_node("router", make({"a": stub_agent("done")}))
    builder.add_conditional_edges(START, lambda _: [Send("router", {"messages": [message]})])
    assert texts(run(builder.compile(**options), ask("whole"), config)) == ["whole", "done"]


def test_keys_that_an_agent_does_not_know_are_left_alone(make):
    graph = around(make({"a": stub_agent()}))
    assert graph.invoke({**ask(), "log": ["pre"]})["log"] == ["pre"]


def test_a_key_that_the_arm_only_writes_is_not_subtracted(make):
    class Nothing(TypedDict):
        other: str

    schema = keyed(operator.add, int)
    builder = StateGraph(schema, input_schema=Nothing).add_node("n", lambda _: {"value": 10})
    arm = builder.add_edge(START, "n").compile()
    assert around(make({"a": arm}), schema).invoke({"value": 10}) == {"value": 20}


def test_a_change_in_place_is_a_change(thread, make):
    def node(state):
        state["value"].append(2)
        return state

    graph = around(
        make({"a": around(node, keyed(None))}), keyed(None), checkpointer=InMemorySaver()
    )
    graph.invoke({"value": [1]}, thread)
    assert graph.get_state(thread).values == {"value": [1, 2]}


def test_arrays_in_the_state_are_fine(make):
    schema = keyed(None, np.ndarray)
    graph = around(make({"a": around(lambda s: {"value": s["value"] * 2}, schema)}), schema)
    assert graph.invoke({"value": np.ones(3)})["value"].tolist() == [2, 2, 2]


def test_output_replaces_the_built_in_rule(make):
    arm = Arm("a", stub_agent("long"), output=lambda state, result: {"log": texts(result)})
    assert around(make([arm])).invoke(ask("hi"))["log"] == ["hi", "long"]


def test_messages_kept_as_plain_data_stay_plain(make):
    class Plain(TypedDict):
        messages: Annotated[list, operator.add]

    reply = {"role": "assistant", "content": "hello"}
    graph = around(make({"a": lambda _: {"messages": [reply]}}), Plain)
    assert graph.invoke({"messages": [{"role": "user", "content": "hi"}]})["messages"][1] == reply


def test_an_agent_with_its_own_memory_adds_only_its_new_answer(thread, make):
    router = make(
        {"a": stub_agent("a", checkpointer=True), "b": says("b")}, eligible=lambda s: texts(s)[-1:]
    )
    graph = around(router, checkpointer=InMemorySaver())
    for arm in "aba":
        result = graph.invoke(ask(arm), thread)
    assert texts(result) == list("aabbaa")
