"""Another arm takes over only where that can do no harm."""

import queue
import threading

import pytest
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from langgraph_bandit import Arm
from langgraph_bandit.testing import StubChatModel, stub_agent, tool_call
from tests.graph.graphs import IN_ORDER, around, ask, asks_approval, raises, says, texts

BACKUP = Arm("backup", says("backup"))


@pytest.fixture
def refund():
    def refund(reason: str) -> str:
        """Refund."""
        refund.count += 1
        return "ok"

    refund.count = 0
    return refund


def agent_that_fails_at_once(refund):
    from langchain.agents import create_agent

    return create_agent(StubChatModel(ConnectionError()), [refund])


HARMLESS = {
    "chat model": lambda _: Arm("first", StubChatModel(ConnectionError())),
    "agent before its tool": lambda refund: Arm("first", agent_that_fails_at_once(refund)),
    "declared": lambda _: Arm("first", raises(ConnectionError()), side_effects=False),
}
RISKY = {
    "function": lambda _: Arm("first", raises(ConnectionError())),
    "graph": lambda _: Arm("first", around(raises(ConnectionError()))),
    "agent after its tool": lambda refund: Arm(
        "first", stub_agent(ConnectionError(), tools=[refund])
    ),
    "declared": lambda _: Arm("first", StubChatModel(ConnectionError()), side_effects=True),
}


@pytest.mark.parametrize("kind", HARMLESS)
def test_a_harmless_failure_is_taken_over(kind, refund, run, saving, make, logged):
    options, config = saving
    router = make([HARMLESS[kind](refund), BACKUP], **IN_ORDER)
    result = run(around(router, **options), ask("hi"), config)
    router.reward(result["decision_id"], 1, source="human")
    failed, answered = logged(router)
    assert texts(result) == ["hi", "backup"]
    assert (failed.arm, failed.error, failed.reward) == ("first", "ConnectionError", None)
    assert (answered.id, answered.kind, answered.parent_id) == (
        result["decision_id"],
        "failover",
        failed.id,
    )
    assert answered.reward == 1


@pytest.mark.parametrize("kind", RISKY)
def test_any_other_failure_reaches_the_caller(kind, refund, run, saving, make, logged):
    options, config = saving
    router = make([RISKY[kind](refund), BACKUP], **IN_ORDER)
    with pytest.raises(ConnectionError):
        run(around(router, **options), ask(), config)
    assert [(each.arm, each.error, each.reward) for each in logged(router)] == [
        ("first", "ConnectionError", None)
    ]


def test_when_all_arms_fail_the_last_error_is_raised(run, saving, make, logged):
    options, config = saving
    arms = {"a": StubChatModel(KeyError()), "b": StubChatModel(OSError()), "barred": says("x")}
    router = make(arms, eligible=lambda _: ["a", "b"], **IN_ORDER)
    with pytest.raises(OSError, match="specialist"):
        run(around(router, **options), ask(), {**(config or {}), "recursion_limit": 2})
    assert [each.error for each in logged(router)] == ["KeyError", "OSError"]


class BreaksOff(StubChatModel):
    def _stream(self, *_, **__):
        yield ChatGenerationChunk(message=AIMessageChunk("Half a"))
        raise ConnectionError

    async def _astream(self, *_, **__):
        for chunk in self._stream():
            yield chunk


def test_no_failover_once_a_token_was_streamed(run, saving, make, logged):
    options, config = saving
    router = make([Arm("first", BreaksOff()), BACKUP], **IN_ORDER)
    with pytest.raises(ConnectionError):
        run.stream(around(router, **options), ask(), config, stream_mode="messages")
    assert len(logged(router)) == 1


def test_a_tool_that_ran_before_a_pause_still_rules_out_failover(refund, run, thread, make):
    agent = stub_agent(ConnectionError(), tools=[refund], interrupt_after=["tools"])
    router = make({"first": agent, "second": stub_agent(tools=[refund])}, **IN_ORDER)
    graph = around(router, checkpointer=InMemorySaver())
    run(graph, ask(), thread)
    with pytest.raises(ConnectionError):
        run(graph, None, thread)
    assert refund.count == 1


def test_the_arm_that_took_over_can_pause_and_the_failed_one_does_not_run_again(
    run, thread, make, logged
):
    down, saver = StubChatModel(ConnectionError()), InMemorySaver()
    for given in (ask(), Command(resume="yes")):
        router = make(
            {"first": stub_agent(down.invoke), "second": asks_approval("second")}, **IN_ORDER
        )
        result = run(around(router, checkpointer=saver), given, thread)
    assert (texts(result)[-1], down.call_count) == ("second:yes", 1)
    assert [each.kind for each in logged(router)] == ["drawn", "failover"]


def test_a_humans_answer_is_never_passed_on_to_the_arm_that_takes_over(run, thread, make):
    def asks_then_fails(state):
        raise ConnectionError(interrupt("first"))

    arms = [
        Arm("first", asks_then_fails, side_effects=False),
        Arm("second", asks_approval("second")),
    ]
    graph = around(make(arms, **IN_ORDER), checkpointer=InMemorySaver())
    run(graph, ask(), thread)
    assert run(graph, Command(resume="yes"), thread)["__interrupt__"][0].value == "second"
    assert texts(run(graph, Command(resume="no"), thread))[-1] == "second:no"


def test_a_nested_router_of_harmless_arms_is_harmless(run, make):
    team = make({"down": StubChatModel(ConnectionError())}, name="team")
    assert texts(run(make([Arm("team", team), BACKUP], **IN_ORDER), ask())) == ["backup"]


def test_a_slow_arm_times_out_and_is_taken_over(run, saving, make, logged):
    options, config = saving
    router = make([Arm("slow", StubChatModel(delay=600), timeout=0.02), BACKUP], **IN_ORDER)
    assert texts(run(around(router, **options), ask(), config))[-1] == "backup"
    assert [each.error for each in logged(router)] == ["TimeoutError", None]


def test_a_slow_arm_with_side_effects_raises(run, make):
    arms = [Arm("slow", StubChatModel(delay=600), timeout=0.02, side_effects=True), BACKUP]
    with pytest.raises(TimeoutError, match=r"'slow' gave no answer within 0\.02 seconds"):
        run(make(arms, **IN_ORDER), ask())


def test_an_arm_with_a_timeout_can_pause_and_stream(run, thread, make):
    def approve(reason: str) -> str:
        """Ask."""
        return interrupt(reason)

    arm = Arm("a", stub_agent("one two", tools=[approve]), timeout=600)
    graph = around(make([arm]), checkpointer=InMemorySaver())
    run(graph, ask(), thread)
    chunks = run.stream(
        graph, Command(resume="yes"), thread, stream_mode="messages", subgraphs=True
    )
    assert [message.text for _, (message, _) in chunks] == ["yes", "one ", "two"]


def test_an_agent_that_wakes_after_its_timeout_runs_no_tool(refund, saving, make):
    from langchain.agents import create_agent

    options, config = saving
    taken_over = threading.Event()

    def late(messages):
        taken_over.wait()
        return tool_call("refund", reason="late")

    slow = Arm("slow", create_agent(StubChatModel(late), [refund]), timeout=0.05)
    router = make([slow, Arm("backup", stub_agent(tools=[refund]))], **IN_ORDER)
    abandoned = queue.Queue()
    slow_run = slow.agent.invoke
    slow.agent.invoke = lambda *args: abandoned.put(threading.current_thread()) or slow_run(*args)
    around(router, **options).invoke(ask(), config)
    taken_over.set()
    abandoned.get().join()
    assert refund.count == 1
