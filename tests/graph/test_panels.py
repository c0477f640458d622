"""Subsets: several arms side by side, and one answer."""

import random
import threading
import time
from functools import partial

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from langgraph_bandit import Arm, InvalidSettings, Judge, best_by, keep_all, majority_vote
from langgraph_bandit.testing import StubChatModel, stub_agent
from tests.graph.graphs import around, ask, asks_approval, raises, says, texts


@pytest.fixture
def panel(make):
    """So many uniform draws that, with this seed, every arm is a member."""

    def build(agents, combine=keep_all, **settings):
        arms = [Arm(name, agent, side_effects=False) for name, agent in agents.items()]
        return make(arms, **{"draws": 32, "audit_rate": 1, "combine": combine, **settings})

    return build


def test_members_run_at_the_same_time_and_all_answers_can_be_kept(run, saving, panel, logged):
    options, config = saving
    together = threading.Barrier(3, timeout=60)

    def member(name, state):
        together.wait()
        return {"messages": [AIMessage(name)], "log": [name]}

    router = panel({name: partial(member, name) for name in "abc"})
    result = run(around(router, **options), ask(), config)
    (decision,) = logged(router)
    assert texts(result)[1:] == result["log"] == list(decision.arms)
    stamps = [message.response_metadata for message in result["messages"][1:]]
    assert stamps == [{"decision_id": decision.id, "bandit_arm": arm} for arm in decision.arms]


def test_keep_all_puts_other_values_in_a_dict_by_arm():
    assert keep_all({"a": {"label": 1}, "b": {"label": 2}}) == {"label": {"a": 1, "b": 2}}


def test_the_majority_wins(run, panel):
    router = panel({"a": says("Lyon"), "b": says("Paris."), "c": says(" paris")}, majority_vote)
    assert texts(run(router, ask())) in (["Paris."], [" paris"])


def test_a_vote_compares_whole_updates_or_a_key_and_a_tie_goes_to_the_first():
    answers = {
        "a": {"label": [0], "why": 1},
        "b": {"label": [1], "why": 2},
        "c": {"label": [1], "why": 3},
    }
    assert majority_vote(answers) is answers["a"]
    assert majority_vote(answers, key=lambda update: update["label"]) is answers["b"]


def test_the_best_by_a_judge_is_kept_and_every_member_is_rewarded(run, saving, panel):
    options, config = saving

    def grade(outputs):
        return float(outputs["messages"][-1].text)

    agents = {"a": says("0.2"), "b": says("0.9"), "c": says("unreadable")}
    router = panel(agents, best_by(Judge(grade, attempts=1)))
    assert texts(run(around(router, **options), ask("hi"), config)) == ["hi", "0.9"]
    router.flush()
    arms = router.report().arms
    assert [arms[name].naive for name in "ab"] == pytest.approx([0.2, 0.9])


def test_a_background_judge_scores_each_member(panel, logged):
    router = panel({"a": says("a"), "b": says("b")}, judge=lambda outputs: texts(outputs) == ["b"])
    router.invoke(ask())
    assert logged(router)[0].reward == 1
    assert [arm.naive for arm in router.report().arms.values()] == [0, 1]


def test_a_combine_function_may_be_async_and_ask_for_the_inputs(run, panel):
    async def summarise(answers, inputs):
        return AIMessage(f"{texts(inputs)[0]}: {sorted(answers)}")

    update = run(panel({"a": says("a"), "b": says("b")}, summarise), ask("hi"))
    assert texts(update) == ["hi: ['a', 'b']"]
    assert update["messages"][0].response_metadata["decision_id"] == update["decision_id"]


@pytest.mark.parametrize("together", [True, False])
def test_each_member_gets_the_answer_to_its_own_question(together, run, panel, logged):
    def jittery(name):
        def arm(state):
            time.sleep(random.random() / 200)
            return asks_approval(name).invoke({"messages": []})

        return arm

    router = panel({name: jittery(name) for name in "abc"})
    graph = around(router, checkpointer=InMemorySaver())
    for number in range(3):
        config = {"configurable": {"thread_id": number}}
        questions = run(graph, ask(), config)["__interrupt__"]
        replies = [{question.id: question.value.upper()} for question in questions]
        for reply in [{k: v for each in replies for k, v in each.items()}] if together else replies:
            result = run(graph, Command(resume=reply), config)
        assert sorted(texts(result)[1:]) == ["a:A", "b:B", "c:C"]
    assert len(logged(router)) == 3


def test_members_that_ended_do_not_run_again_when_a_sibling_resumes(run, thread, panel):
    down, quick, saver = StubChatModel(ConnectionError()), StubChatModel("quick"), InMemorySaver()
    agents = {"down": down, "quick": quick, "asks": lambda _: AIMessage(interrupt("?"))}
    for given in (ask(), Command(resume="late")):
        result = run(around(panel(agents), checkpointer=saver), given, thread)
    assert sorted(texts(result)[1:]) == ["late", "quick"]
    assert (down.call_count, quick.call_count) == (1, 1)


def test_if_every_member_fails_the_error_is_raised_and_the_run_can_go_on(run, thread, panel):
    down = [True]

    def arm(state):
        return raises(ConnectionError())(state) if down else AIMessage("up")

    graph = around(panel({"a": arm, "b": arm}), checkpointer=InMemorySaver())
    with pytest.raises(ConnectionError):
        run(graph, ask(), thread)
    down.clear()
    assert texts(run(graph, None, thread))[-1] == "up"


def test_if_every_member_fails_arms_that_were_not_drawn_take_over(panel, logged):
    router = panel({"up": says("up"), **dict.fromkeys("abcdef", raises(OSError()))}, draws=2)
    assert [texts(router.invoke(ask())) for _ in range(3)] == [["up"]] * 3
    assert "failover" in {each.kind for each in logged(router)}


def test_one_members_change_in_place_is_not_seen_by_another(run, panel):
    changed = threading.Event()

    def vandal(state):
        state["notes"]["seen"].append("vandal")
        changed.set()

    def reader(state):
        changed.wait(60)
        return {"log": [len(state["notes"]["seen"])]}

    assert run(panel({"a": vandal, "b": reader}), {"notes": {"seen": []}})["log"] == [0]


@pytest.mark.parametrize("subgraphs", [False, True])
def test_only_the_kept_answer_is_streamed(subgraphs, run, saving, panel):
    options, config = saving
    agents = {
        "a": stub_agent("the answer"),
        "b": StubChatModel("the answer"),
        "c": stub_agent("no"),
    }
    graph = around(panel(agents, majority_vote), **options)
    chunks = run.stream(
        graph, ask(), config, stream_mode="messages", subgraphs=subgraphs, version="v2"
    )
    assert [chunk["data"][0].text for chunk in chunks] == ["the answer"]


def test_the_cost_is_that_of_all_members(panel, logged):
    router = panel({"a": says("a"), "b": says("b")}, cost=lambda run: {"a": 1, "b": 2}[run.arm])
    router.invoke(ask())
    assert logged(router)[0].cost == 3


def refund(reason: str) -> str:
    """Refund."""
    return "ok"


@pytest.mark.parametrize(
    ("agent", "settings", "message"),
    [
        (says("a"), {"draws": 2, "combine": keep_all}, r"\['a'\] may have side effects"),
        (stub_agent(tools=[refund]), {"draws": 2, "combine": keep_all}, "side_effects=False"),
        (stub_agent(), {"draws": 2}, "set combine="),
        (stub_agent(), {"combine": keep_all}, "Set draws="),
        (stub_agent(), {"draws": 2, "combine": "vote"}, "combine= takes"),
        (stub_agent(), {"draws": 2, "combine": best_by}, "combine= takes"),
    ],
)
def test_unsafe_or_incomplete_subsets_are_refused(agent, settings, message, make):
    with pytest.raises(InvalidSettings, match=message):
        make({"a": agent, "b": StubChatModel()}, **settings)


def test_arms_without_agents_need_no_assurance(make):
    assert make([Arm("a"), Arm("b")], draws=2).choose("hi").arms
