"""What the router reads from the state, and what its judges and report get."""

import pytest
from langchain_core.embeddings import Embeddings
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.runtime import get_runtime

from langgraph_bandit import Arm, InvalidInput, NoEligibleArm
from langgraph_bandit.testing import StubJudge, stub_agent
from tests.graph.graphs import UNIFORM, Chat, around, ask, says, texts


class Spy(Embeddings):
    def __init__(self):
        self.seen = []

    def embed_query(self, text):
        self.seen.append(text)
        return [1.0, 0.0]

    def embed_documents(self, texts):
        return [[0.0, 1.0] for _ in texts]


IMAGE = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}


@pytest.mark.parametrize(
    ("state", "text"),
    [
        ({"messages": [("user", "old"), ("ai", "x"), ("user", "new"), ("ai", "draft")]}, "new"),
        (
            {"messages": [HumanMessage([{"type": "text", "text": "What is it?"}, IMAGE])]},
            "What is it?",
        ),
        ({"messages": [HumanMessage([IMAGE])]}, None),
        ({"messages": [AIMessage("a summary")]}, "a summary"),
        ({"messages": [], "user": "ada", "question": "Why?"}, "Why?"),
        ({"subject": "Refund", "body": "Please", "decision_id": "old", "n": 3}, "Refund\nPlease"),
        ({"messages": [{"not": "a message"}], "task": "Fix it"}, "Fix it"),
        ({"n": 3}, None),
        (ask("x" * 5_000_000), "x" * 4000),
    ],
    ids=range(9),
)
def test_the_tasks_text_is_found(state, text, make):
    spy = Spy()
    router = make({"a": lambda _: None}, encoder=spy)
    router.choose("first")
    spy.seen.clear()
    router.invoke(state)
    assert spy.seen == ([text] if text else [])


def test_text_and_eligible_are_functions_of_the_state_and_may_read_the_context(run, saving, make):
    options, config = saving
    spy = Spy()
    router = make(
        {name: says(name) for name in "abc"},
        encoder=spy,
        text=lambda state: state["log"][0],
        eligible=lambda state: get_runtime().context["allowed"],
    )
    result = run(around(router, **options), {"log": ["custom"]}, config, context={"allowed": ["c"]})
    assert (spy.seen[-1], texts(result)) == ("custom", ["c"])


@pytest.mark.parametrize(("names", "error"), [([], NoEligibleArm), (["z"], InvalidInput)])
def test_bad_eligible_names_stop_the_task(names, error, run, saving, make):
    options, config = saving
    with pytest.raises(error):
        run(around(make({"a": says("a")}, eligible=lambda _: names), **options), ask(), config)


def test_it_learns_from_features_and_a_background_judge(make):
    def grade(inputs, outputs):
        return outputs["messages"][-1].text == inputs["log"][0]

    arms = {"gold": says("gold"), "free": says("free")}
    router = make(arms, features=lambda s: {"tier": s["log"][0]}, judge=grade, policy="linucb")
    graph, right = around(router), []
    for tier in ["gold", "free"] * 30:
        right.append(texts(graph.invoke({**ask(), "log": [tier]}))[-1] == tier)
        router.flush()
    assert sum(right[-20:]) >= 18


def test_a_judge_gets_the_arms_state_and_only_its_update(run, saving, make, logged):
    options, config = saving
    judge = StubJudge(
        lambda inputs, outputs: (texts(inputs), texts(outputs)) == (["hi"], ["hello"])
    )
    router = make({"a": stub_agent("hello")}, judge=judge)
    run(around(router, Chat, **options), ask("hi"), config)
    assert [each.reward for each in logged(router)] == [1]


def test_shadow_mode_serves_the_rule_on_the_state(make, logged):
    router = make(
        {"a": says("a"), "b": says("b")}, baseline=lambda state: state["log"][0], rollout=0
    )
    served = [texts(around(router).invoke({**ask(), "log": [arm]}))[-1] for arm in "abba"]
    assert served == list("abba")
    assert {each.kind for each in logged(router)} == {"shadow"}


async def test_the_report_counts_what_the_node_did(make):
    router = make([Arm("a", says("a")), Arm("b", says("b"))], **UNIFORM)
    assert router.report().arms["a"].decisions == 0
    for _ in range(10):
        update = await router.ainvoke(ask())
        await router.areward(update["decision_id"], texts(update) == ["a"], source="human")
    arms = (await router.areport()).arms
    assert (arms["a"].naive, arms["b"].naive) == (1, 0)
    assert arms["a"].decisions + arms["b"].decisions == 10
