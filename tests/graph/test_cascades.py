from datetime import timedelta

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from benchmarks.cascade import PER_USD, always, served, tasks
from langgraph_bandit import Arm, Cap, CapExceeded, InvalidSettings, Payoff, ask_person, cascade
from langgraph_bandit.testing import StubChatModel, StubJudge, stub_agent
from tests.graph.graphs import IN_ORDER, InOrder, around, ask, raises, says, texts


class Defers(InOrder):
    def distribution(self, request):
        return super().distribution(request._replace(eligible=request.eligible[::-1]))[::-1]


KEEPS, DEFERS = IN_ORDER, {"policy": Defers(), "audit_rate": 0}


def cost(run):
    return {"cheap": 1, "strong": 20}.get(run.arm)


def summary(decisions):
    return [(each.kind, each.arm, each.cost, each.reward) for each in decisions]


def test_a_kept_answer_is_paid_for_and_judged_once(run, saving, make, logged):
    options, config = saving
    judge, strong = StubJudge(0.5), StubChatModel()
    node = make(stub_agent("draft"), strong, using=cascade, judge=judge, cost=cost, **KEEPS)
    result = run(around(node, **options), ask("hi"), config)
    first, second = logged(node)
    assert summary([first, second]) == [("drawn", "cheap", 1, 0.5), ("escalation", "keep", 0, 0.5)]
    assert (texts(result), strong.call_count, len(judge.calls)) == (["hi", "draft"], 0, 1)
    assert second.parent_id == first.id
    assert (
        result["messages"][-1].response_metadata["decision_id"]
        == result["decision_id"]
        == second.id
    )


def test_after_a_deferral_each_attempt_has_its_own_reward_and_cost(run, saving, make, logged):
    options, config = saving
    judge = StubJudge(lambda inputs, outputs: texts(outputs) == ["much better"])
    agents = stub_agent("a draft"), StubChatModel("much better")
    node = make(*agents, using=cascade, judge=judge, cost=cost, **DEFERS)
    chunks = run.stream(
        around(node, **options), ask(), config, stream_mode="messages", subgraphs=True
    )
    assert [token.text for _, (token, _) in chunks] == ["much ", "better"]
    assert summary(logged(node)) == [("drawn", "cheap", 1, 0), ("escalation", "strong", 20, 1)]


def test_a_person_sees_the_draft_and_answers_in_another_process(run, thread, make, logged):
    cheap, saver, results = StubChatModel("draft"), InMemorySaver(), []
    for given in (ask("hi"), Command(resume="by hand")):
        node = make(cheap, Arm("person", ask_person), using=cascade, **DEFERS)
        results.append(run(around(node, checkpointer=saver), given, thread))
    question = results[0]["__interrupt__"][0].value
    assert (question["task"], texts(question["draft"])) == ("hi", ["draft"])
    assert (texts(results[1]), cheap.call_count) == (["hi", "by hand"], 1)
    assert [each.arm for each in logged(node)] == ["cheap", "person"]


def test_each_arm_covers_for_the_other(run, saving, make):
    options, config = saving
    down, up = StubChatModel(OSError()), StubChatModel("up")
    for agents in [(down, up), (up, down)]:
        node = make(*agents, using=cascade, **DEFERS)
        assert texts(run(around(node, **options), ask(), config))[-1] == "up"


def test_a_strong_arm_that_fails_with_side_effects_is_not_hidden(make):
    with pytest.raises(OSError, match="half done"):
        make(StubChatModel(), raises(OSError("half done")), using=cascade, **DEFERS).invoke(ask())


@pytest.mark.parametrize("only", ["cheap", "strong"])
def test_eligible_can_rule_out_either_arm(only, make):
    agents = StubChatModel("cheap"), StubChatModel("strong")
    node = make(*agents, using=cascade, eligible=lambda _: [only], **DEFERS)
    assert texts(node.invoke(ask())) == [only]


def test_a_cap_first_stops_deferrals_then_the_cheap_arm(make):
    cheap = StubChatModel("cheap")
    arms = Arm("cheap", cheap, cost=1), Arm("strong", says("strong"), cost=20)
    node = make(
        *arms, using=cascade, cost=cost, constraints=[Cap(22.5, timedelta(days=1))], **DEFERS
    )
    assert [texts(node.invoke(ask())) for _ in range(2)] == [["strong"], ["cheap"]]
    with pytest.raises(CapExceeded):
        node.invoke(ask())
    assert cheap.call_count == 2


@pytest.mark.parametrize("sign", ["confidence", "wording"])
def test_by_default_it_learns_to_defer_from_what_the_cheap_answer_shows(sign, make):
    def cheap(state):
        if sign == "confidence":
            return {"right": str(state["easy"]), "confidence": 0.9 if state["easy"] else 0.1}
        text = "It is done." if state["easy"] else "Sorry, I am not sure about that."
        return {"right": str(state["easy"]), "messages": [AIMessage(text)]}

    arms = Arm("cheap", cheap, side_effects=False), lambda _: {"right": "True", "deferred": True}
    node = make(
        *arms,
        using=cascade,
        cost=cost,
        payoff=Payoff(per_usd=0.01),
        store=":memory:",
        audit_rate=0.2,
    )
    sensible = []
    for easy in [True, False] * 75:
        update = node.invoke({"task": "a task", "easy": easy})
        node.reward(update["decision_id"], update["right"] == "True", source="tests")
        node.flush()
        sensible.append(("deferred" in update) != easy)
    assert sum(sensible[-50:]) >= 38  # the audit alone misroutes 5


def test_it_beats_always_deferring_on_the_benchmarks_problem():
    stream = tasks(seed=0, count=500)
    ours, strong = served("cascade", "auto", stream, seed=0), always("strong", stream, seed=0)
    assert ours[0] - PER_USD * ours[1] > strong[0] - PER_USD * strong[1] + 0.03


@pytest.mark.parametrize(
    ("cheap", "settings", "message"),
    [
        (says("x"), {}, "side_effects=False"),
        (StubChatModel(), {"draws": 2}, "no setting draws="),
        (StubChatModel(), {"answer_features": {}}, "answer_features= takes"),
        (Arm("keep", StubChatModel()), {}, "Duplicate"),
        (None, {}, "no agent"),
    ],
)
def test_bad_cascades_are_refused(cheap, settings, message):
    with pytest.raises(InvalidSettings, match=message):
        cascade(cheap, StubChatModel(), **settings)


async def test_a_cascade_cannot_choose_without_running(make):
    node = make(stub_agent(), stub_agent(), using=cascade)
    with pytest.raises(InvalidSettings, match="has to run"):
        node.choose("hi")
    with pytest.raises(InvalidSettings, match="has to run"):
        await node.achoose("hi")


@pytest.mark.filterwarnings("error")
def test_a_cascade_without_prices_has_a_report_without_costs(make):
    node = make(stub_agent(), stub_agent(), using=cascade, judge=StubJudge(0.5), **KEEPS)
    for _ in range(3):
        node.invoke(ask())
    node.flush()
    report = node.report()
    assert (report.decisions, report.rewarded, report.overall.cost) == (3, 3, None)
