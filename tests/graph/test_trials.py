"""Trial arms run on the side, to be judged. The user never notices."""

import asyncio
import threading

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt

from langgraph_bandit import Arm
from langgraph_bandit.testing import StubChatModel, stub_agent
from tests.graph.graphs import IN_ORDER, around, ask, asks_approval, raises, says, texts


def on_trial(make, served, **others):
    arms = [Arm(name, agent, side_effects=False) for name, agent in others.items()]
    return make(
        [Arm("served", served), *arms, Arm("risky", says("risky"))],
        trial_rate=1,
        judge=lambda outputs: texts(outputs) == ["good"],
        **IN_ORDER,
    )


def test_trials_are_judged_and_leave_no_trace_in_the_run(run, thread, make, logged):
    class Listener(BaseCallbackHandler):
        def on_llm_end(self, *_, **__):
            heard.append(1)

    heard, saver = [], InMemorySaver()
    others = {"good": stub_agent("good"), "down": raises(OSError()), "asks": asks_approval("asks")}
    router = on_trial(make, StubChatModel("served"), **others)
    graph, config = around(router, checkpointer=saver), {**thread, "callbacks": [Listener()]}
    options = {"stream_mode": "messages", "subgraphs": True}

    async def serve():
        chunks = [chunk async for chunk in graph.astream(ask("hi"), config, **options)]
        await router.aflush()
        return chunks

    chunks = run.wait(serve()) if run.is_async else run.stream(graph, ask("hi"), config, **options)
    assert {each.arm: (each.kind, each.reward, each.error) for each in logged(router)} == {
        "served": ("drawn", 0, None),
        "good": ("trial", 1, None),
        "down": ("trial", None, "OSError"),
        "asks": ("trial", None, None),
    }
    assert ([message.text for _, (message, _) in chunks], heard) == (["served"], [1])
    state = graph.get_state(thread)
    assert (texts(state.values), state.interrupts) == (["hi", "served"], ())
    assert not any(
        "good" in each.config["configurable"]["checkpoint_ns"] for each in saver.list(None)
    )


def test_the_user_does_not_wait_for_a_trial_which_has_the_runs_context(make, logged):
    answered, store = threading.Event(), InMemoryStore()

    def slow(state, config, runtime):
        answered.wait(60)
        seen = runtime.context, runtime.store, config["configurable"]["user"], answered.is_set()
        return AIMessage("good" if seen == ({"plan": "pro"}, store, "ada", True) else "bad")

    router = on_trial(make, says("served"), slow=slow)
    around(router, store=store).invoke(
        ask(), {"configurable": {"user": "ada"}}, context={"plan": "pro"}
    )
    answered.set()
    assert [each.reward for each in logged(router)] == [0, 1]


def test_a_resume_starts_no_second_trial(thread, make):
    model = StubChatModel()
    router = on_trial(make, lambda _: AIMessage(interrupt("?")), other=model)
    graph = around(router, checkpointer=InMemorySaver())
    graph.invoke(ask(), thread), graph.invoke(Command(resume="yes"), thread)
    router.flush()
    assert model.call_count == 1


def test_a_trial_cut_off_by_the_end_of_the_loop_is_no_failure(make, logged):
    router = on_trial(make, says("served"), slow=StubChatModel(delay=600))
    assert texts(asyncio.run(router.ainvoke(ask()))) == ["served"]
    assert [(each.reward, each.error) for each in logged(router)] == [(0, None), (None, None)]
