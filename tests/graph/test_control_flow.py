"""Interrupts, retries, branches, loops and handoffs: one decision for each task, and one arm."""

import asyncio
import operator
import subprocess
import sys
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphDrained, GraphRecursionError, NodeTimeoutError
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.runtime import RunControl
from langgraph.types import CachePolicy, Command, RetryPolicy, Send, interrupt
from pydantic import BaseModel, ValidationError

from langgraph_bandit import Arm, Limit, NoEligibleArm, collect_ids
from langgraph_bandit.testing import stub_agent
from tests.graph.graphs import IN_ORDER, UNIFORM, Chat, around, ask, asks_approval, says, texts

NAMES = "abcd"


class Many(MessagesState):
    decision_id: Annotated[list[str], collect_ids]
    log: Annotated[list, operator.add]


def approvers():
    return {name: asks_approval(name) for name in NAMES}


def asking_functions():
    return {
        name: lambda _, n=name: {"messages": [AIMessage(f"{n}:{interrupt(n)}")]} for name in NAMES
    }


def on(number):
    return {"configurable": {"thread_id": number}}


@pytest.mark.parametrize("arms", [approvers, asking_functions])
def test_a_resume_reaches_the_arm_that_asked(arms, run, make, logged):
    router = make(arms(), **UNIFORM)
    graph = around(router, checkpointer=InMemorySaver())
    asked = [run(graph, ask(), on(n))["__interrupt__"][0].value for n in range(8)]
    answers = [texts(run(graph, Command(resume="yes"), on(n)))[-1] for n in range(8)]
    assert answers == [f"{name}:yes" for name in asked]
    assert [(each.arm, each.error) for each in logged(router)] == [(name, None) for name in asked]


def test_with_the_store_lost_the_arm_that_asked_still_answers_and_is_credited(
    run, tmp_path, make, logged
):
    saver = InMemorySaver()
    before = around(make(approvers(), **UNIFORM), checkpointer=saver)
    asked = [run(before, ask(), on(n))["__interrupt__"][0].value for n in range(8)]
    router = make(approvers(), store=tmp_path / "new.sqlite", seed=1, **UNIFORM)
    after = around(router, checkpointer=saver)
    results = [run(after, Command(resume="yes"), on(n)) for n in range(8)]
    assert [texts(result)[-1] for result in results] == [f"{name}:yes" for name in asked]
    ids = [result["decision_id"] for result in results]
    assert {each.id: each.arm for each in logged(router)} == dict(zip(ids, asked, strict=True))


RESUME = """
import sys
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from langgraph_bandit import Router
from tests.graph.graphs import UNIFORM, around, asks_approval, texts

arms = {name: asks_approval(name) for name in "abcd"}
router = Router("desk", arms, store=sys.argv[1] + "/log.sqlite", encoder="hashing", **UNIFORM)
with SqliteSaver.from_conn_string(sys.argv[1] + "/threads.sqlite") as saver:
    graph = around(router, checkpointer=saver)
    for n in range(6):
        print(texts(graph.invoke(Command(resume="yes"), {"configurable": {"thread_id": n}}))[-1])
"""


def test_a_new_process_resumes_with_the_same_decision(tmp_path, make, logged):
    from langgraph.checkpoint.sqlite import SqliteSaver

    router = make(approvers(), **UNIFORM)
    with SqliteSaver.from_conn_string(str(tmp_path / "threads.sqlite")) as saver:
        graph = around(router, checkpointer=saver)
        asked = [graph.invoke(ask(), on(n))["__interrupt__"][0].value for n in range(6)]
    command = [sys.executable, "-c", RESUME, str(tmp_path)]
    printed = subprocess.check_output(command, text=True, cwd=Path(__file__).parents[2])
    assert printed.split() == [f"{name}:yes" for name in asked]
    assert [each.arm for each in logged(router)] == asked


def test_a_paused_arm_that_was_removed_gives_a_clear_error(thread, make):
    saver = InMemorySaver()
    around(make({"old": asks_approval("old")}), checkpointer=saver).invoke(ask(), thread)
    with pytest.raises(NoEligibleArm, match="removed"):
        around(make({"new": says("x")}), checkpointer=saver).invoke(Command(resume="yes"), thread)


def test_retries_share_one_decision(run, saving, make, logged):
    options, config = saving
    calls = []

    def flaky(name):
        def arm(state):
            calls.append(name)
            if len(calls) < 3:
                raise ConnectionError
            return {"log": [name]}

        return arm

    router = make({name: flaky(name) for name in NAMES}, **UNIFORM)
    retry = {"retry_policy": RetryPolicy(initial_interval=0, jitter=False)}
    result = run(around(router, node_options=retry, **options), ask(), config)
    (decision,) = logged(router)
    assert calls == [decision.arm] * 3
    assert (decision.id, decision.error) == (result["decision_id"], None)


def test_continuing_after_an_error_keeps_the_arm_and_its_progress(run, thread, make, logged):
    refunds, replies = [], iter([ConnectionError(), "done"])

    def refund(reason: str) -> str:
        """Refund."""
        refunds.append(reason)
        return "ok"

    arms = {name: stub_agent(lambda _: next(replies), tools=[refund]) for name in NAMES}
    router = make(arms, **UNIFORM)
    graph = around(router, checkpointer=InMemorySaver())
    with pytest.raises(ConnectionError):
        run(graph, ask(), thread)
    assert texts(run(graph, None, thread))[-1] == "done"
    assert len(refunds) == len(logged(router)) == 1


def test_an_error_after_the_arm_does_not_run_it_again(run, thread, make):
    calls, edges = [], iter([1, 0])
    router = make({"a": around(lambda _: calls.append(1) or {"log": ["arm"]})})
    builder = StateGraph(Chat).add_node("router", router).add_edge(START, "router")
    graph = builder.add_conditional_edges("router", lambda _: [END][next(edges)]).compile(
        InMemorySaver()
    )
    with pytest.raises(IndexError):
        run(graph, ask(), thread)
    assert (run(graph, None, thread)["log"], calls) == (["arm"], [1])


def test_retry_then_interrupt_resumes_as_a_direct_subgraph_does(thread, make, logged):
    def outcome(wrap):
        errors = [ConnectionError()]

        def node(state):
            if errors:
                raise errors.pop()
            return {"log": [interrupt("?")]}

        retry = {"retry_policy": RetryPolicy(initial_interval=0, jitter=False)}
        graph = around(wrap(around(node)), node_options=retry, checkpointer=InMemorySaver())
        graph.invoke(ask(), thread)
        return graph.invoke(Command(resume="yes"), thread)["log"]

    assert outcome(lambda arm: make({"a": arm})) == outcome(lambda arm: arm) == ["yes"]


def test_resuming_twice_from_one_checkpoint_counts_once(thread, make, logged):
    router = make(approvers(), cost=lambda run: float(run.status == "answered"), **UNIFORM)
    graph = around(router, checkpointer=InMemorySaver())
    asked = graph.invoke(ask(), thread)["__interrupt__"][0].value
    paused = graph.get_state(thread).config
    for _ in range(2):
        assert texts(graph.invoke(Command(resume="yes"), paused))[-1] == f"{asked}:yes"
    assert [each.cost for each in logged(router)] == [1]


def test_update_state_makes_a_new_task_and_resuming_by_id_asks_again(thread, make, logged):
    router = make(approvers(), **UNIFORM)
    graph = around(router, checkpointer=InMemorySaver())
    (question,) = graph.invoke(ask(), thread)["__interrupt__"]
    graph.update_state(thread, {"log": ["edit"]}, as_node=START)
    assert "__interrupt__" in graph.invoke(Command(resume={question.id: "yes"}), thread)
    assert len(logged(router)) == 2


def test_a_replay_from_an_earlier_checkpoint_is_a_new_decision(thread, make):
    graph = around(make({"a": stub_agent()}), checkpointer=InMemorySaver())
    first = graph.invoke(ask(), thread)["decision_id"]
    earlier = next(
        state for state in graph.get_state_history(thread) if state.next == ("specialist",)
    )
    assert graph.invoke(None, earlier.config)["decision_id"] != first


def test_send_branches_and_loops_get_their_own_decisions(run, saving, make, logged):
    options, config = saving
    router = make({name: says(name) for name in NAMES}, audit_rate=1, sticky=True)
    builder = StateGraph(Many).add_node("branch", router).add_node("loop", router)
    builder.add_conditional_edges(START, lambda _: [Send("branch", ask("yes"))] * 5)
    builder.add_edge("branch", "loop")
    builder.add_conditional_edges("loop", lambda s: "loop" if len(s["decision_id"]) < 8 else END)
    result = run(builder.compile(**options), ask(), config)
    assert len(result["decision_id"]) == 8
    assert {each.id for each in logged(router)} == set(result["decision_id"])


def test_two_calls_in_one_node_are_two_decisions_across_a_resume(run, thread, make, logged):
    def node(state):
        return {"log": [texts(router.invoke(ask(arm)))[-1] for arm in "ab"]}

    async def async_node(state):
        return {"log": [texts(await router.ainvoke(ask(arm)))[-1] for arm in "ab"]}

    router = make(
        {"a": stub_agent("a"), "b": asks_approval("b")}, eligible=lambda s: [s["messages"][0][1]]
    )
    graph = around(async_node if run.is_async else node, checkpointer=InMemorySaver())
    run(graph, ask(), thread)
    assert run(graph, Command(resume="yes"), thread)["log"] == ["a", "b:yes"]
    assert [each.arm for each in logged(router)] == ["a", "b"]


def test_the_functional_api_can_call_a_router(thread, make, logged):
    router = make(approvers(), **UNIFORM)

    @entrypoint(checkpointer=InMemorySaver())
    def flow(state):
        return task(router.invoke, name="route")(state).result()

    asked = flow.invoke(ask(), thread)["__interrupt__"][0].value
    assert texts(flow.invoke(Command(resume="yes"), thread)) == [f"{asked}:yes"]
    assert len(logged(router)) == 1


def test_a_cache_hit_on_the_node_makes_no_decision(make, logged):
    router = make({"a": lambda _: {"log": ["a"]}})
    graph = around(router, node_options={"cache_policy": CachePolicy()}, cache=InMemoryCache())
    assert graph.invoke({"log": []})["decision_id"] == graph.invoke({"log": []})["decision_id"]
    assert len(logged(router)) == 1


def transfer(call_id: Annotated[str, InjectedToolCallId]) -> Command:
    """Hand over."""
    update = {"messages": [ToolMessage("over", tool_call_id=call_id)], "log": ["arm"]}
    return Command(goto="human", update=update, graph=Command.PARENT)


HANDOFFS = {
    "function": lambda: lambda _: Command(goto="human", update={"log": ["arm"]}),
    "list": lambda: lambda _: [Command(update={"log": ["arm"]}), Command(goto=Send("human", {}))],
    "graph": lambda: around(
        lambda _: Command(goto="human", update={"log": ["arm"]}, graph=Command.PARENT)
    ),
}


def with_human(node, **options):
    builder = StateGraph(Chat).add_node("router", node).add_edge(START, "router")
    return builder.add_node("human", lambda _: {"log": ["human"]}).compile(**options)


@pytest.mark.parametrize("kind", [*HANDOFFS, "tool", "nested"])
def test_a_handoff_reaches_the_routers_graph(kind, run, saving, make, logged):
    options, config = saving
    arm = HANDOFFS[kind]() if kind in HANDOFFS else stub_agent(tools=[transfer])
    router = make({"a": make({"b": arm}, name="inner") if kind == "nested" else arm})
    result = run(with_human(router, **options), ask(), config)
    assert result["log"] == ["arm", "human"]
    assert [(each.id, each.error) for each in logged(router)] == [(result["decision_id"], None)]


def test_a_functions_command_for_the_parent_goes_one_graph_up(run, saving, make):
    options, config = saving
    router = make({"a": lambda _: Command(goto="human", graph=Command.PARENT)})
    assert run(with_human(around(router), **options), ask(), config)["log"] == ["human"]


def test_standalone_an_interrupt_is_returned(run, make):
    assert run(make({"a": asks_approval("a")}), ask())["__interrupt__"][0].value == "a"


def test_a_breakpoint_in_an_arm_is_no_failure(run, thread, make, logged):
    router = make({"a": around(says("a"), interrupt_before=["specialist"])})
    graph = around(router, checkpointer=InMemorySaver())
    assert texts(run(graph, ask("hi"), thread)) == ["hi"]
    assert texts(run(graph, None, thread)) == ["hi", "a"]
    assert [each.error for each in logged(router)] == [None]


def test_a_drain_is_no_failure(run, thread, make, logged):
    steps = [("one", lambda _, runtime: runtime.control.request_drain()), ("two", says("done"))]
    arm = StateGraph(Chat).add_sequence(steps).add_edge(START, "one").compile()
    router = make([Arm(name, arm, side_effects=False) for name in NAMES], **UNIFORM)
    graph = around(router, checkpointer=InMemorySaver())
    with pytest.raises(GraphDrained):
        run(graph, ask(), thread, control=RunControl())
    assert [each.error for each in logged(router)] == [None]
    assert texts(run(graph, None, thread))[-1] == "done"
    assert len(logged(router)) == 1


def test_a_drain_before_the_arm_starts_frees_its_place(thread, make):
    control = RunControl()
    limit = Limit("a", concurrent=1, wait=timedelta(milliseconds=1))
    router = make({"a": says("a")}, constraints=[limit], text=lambda _: control.request_drain())
    graph = around(router, checkpointer=InMemorySaver())
    with pytest.raises(GraphDrained):
        graph.invoke(ask(), thread, control=control)
    assert router.choose("next").arm == "a"


def test_a_humans_malformed_answer_is_not_the_arms_fault(run, thread, make, logged):
    class Approval(BaseModel):
        amount: int

    def arm(state):
        return {"log": [interrupt("?", response_schema=Approval).amount]}

    router = make([Arm("a", arm, side_effects=False), Arm("b", says("b"))], **IN_ORDER)
    graph = around(router, checkpointer=InMemorySaver())
    run(graph, ask(), thread)
    with pytest.raises(ValidationError):
        run(graph, Command(resume={"amount": "lots"}), thread)
    assert [each.error for each in logged(router)] == [None]
    assert run(graph, Command(resume={"amount": 3}), thread)["log"] == [3]


async def test_a_cancelled_run_is_no_failure_and_frees_its_place(saving, make, logged):
    options, config = saving
    started = asyncio.Event()

    async def hangs(state):
        started.set()
        await asyncio.Event().wait()

    limit = Limit("a", concurrent=1)
    router = make(
        [Arm("a", hangs, side_effects=False), Arm("b", says("b"))], constraints=[limit], **IN_ORDER
    )
    running = asyncio.create_task(around(router, **options).ainvoke(ask(), config))
    await started.wait()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert [(each.arm, each.error) for each in logged(router)] == [("a", None)]
    assert router.choose("next").arm == "a"


def test_an_arm_that_runs_out_of_steps_has_failed(run, saving, make, logged):
    options, config = saving
    loop = StateGraph(Chat).add_node("n", lambda _: None).add_edge(START, "n").add_edge("n", "n")
    router = make({"a": loop.compile()})
    with pytest.raises(GraphRecursionError):
        run(around(router, **options), ask(), {**(config or {}), "recursion_limit": 5})
    assert [(each.error, each.reward) for each in logged(router)] == [("GraphRecursionError", None)]


def test_the_arms_show_in_xray(make):
    graph = around(make({"billing": stub_agent(tools=[transfer]), "tech": says("x")}))
    nodes = set(graph.get_graph(xray=True).nodes)
    assert {"specialist:billing:model", "specialist:billing:tools", "specialist:tech"} <= nodes


def test_a_wrapped_router_hides_its_arms_but_still_resumes(thread, make):
    router = make(approvers(), **UNIFORM).with_config(tags=["wrapped"])
    graph = around(router, checkpointer=InMemorySaver())
    asked = graph.invoke(ask(), thread)["__interrupt__"][0].value
    assert texts(graph.invoke(Command(resume="yes"), thread))[-1] == f"{asked}:yes"
    assert "specialist" in graph.get_graph(xray=True).nodes


def test_a_paused_arms_own_state_can_be_edited(thread, make, logged):
    router = make(
        {"a": around(lambda s: {"log": ["saw " + s["log"][-1]]}, interrupt_before=["specialist"])}
    )
    graph = around(router, checkpointer=InMemorySaver())
    graph.invoke({"log": ["pre"]}, thread)
    (arm,) = graph.get_state(thread, subgraphs=True).tasks[0].state.tasks
    graph.update_state(arm.state.config, {"log": ["edit"]})
    assert graph.invoke(None, thread)["log"] == ["pre", "edit", "saw edit"]
    assert len(logged(router)) == 1


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_resume_works_at_any_durability(durability, run, thread, make):
    graph = around(make(approvers(), **UNIFORM), checkpointer=InMemorySaver())
    asked = run(graph, ask(), thread, durability=durability)["__interrupt__"][0].value
    result = run(graph, Command(resume="yes"), thread, durability=durability)
    assert texts(result)[-1] == f"{asked}:yes"


async def test_the_nodes_own_timeout_is_not_the_arms_failure(make, logged):
    router = make({"a": stub_agent(delay=600)})
    await router.achoose("opens the store")
    with pytest.raises(NodeTimeoutError):
        await around(router, node_options={"timeout": 0.2}).ainvoke(ask())
    assert {each.error for each in logged(router)} == {None}


async def test_a_timeout_of_a_node_inside_the_arm_is(make, logged):
    async def hangs(state):
        await asyncio.Event().wait()

    router = make({"a": around(hangs, node_options={"timeout": 0.01})})
    with pytest.raises(NodeTimeoutError):
        await around(router).ainvoke(ask())
    assert [each.error for each in logged(router)] == ["NodeTimeoutError"]


def test_get_state_shows_the_paused_arm(thread, make):
    graph = around(make({"billing": asks_approval("billing")}), checkpointer=InMemorySaver())
    graph.invoke(ask("hi"), thread)
    (arm,) = graph.get_state(thread, subgraphs=True).tasks[0].state.tasks
    assert (arm.name, texts(arm.state.values), arm.state.next) == (
        "billing",
        ["hi"],
        ("specialist",),
    )
    assert texts(graph.get_state(arm.state.config).values) == ["hi"]
