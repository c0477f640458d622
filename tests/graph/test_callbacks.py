import pytest
from langchain_core.callbacks import dispatch_custom_event
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send

from langgraph_bandit import Arm, InvalidSettings, RewardCallback, keep_all
from langgraph_bandit.testing import stub_agent
from tests.graph.graphs import Chat, around, ask, says, texts


@tool
def run_tests(request: str) -> float:
    """The share of tests that pass, which these tests put in the request."""
    return float(request)


def returning(result):
    return tool("check", description="Check.")(lambda: result)


def rewards(decisions):
    return [each.reward for each in decisions]


def with_callback(config, router, **options):
    return {**(config or {}), "callbacks": [RewardCallback(router, **options)]}


@pytest.mark.parametrize(
    ("result", "reward"),
    [(True, 1), (0.25, 0.25), ({"score": 0.5}, 0.5), ("3 passed", None), (7, None), (None, None)],
)
def test_a_named_tools_result_is_the_reward(result, reward, run, make, logged):
    router = make({"a": stub_agent(tools=[returning(result), run_tests])})
    run(around(router), ask("0.9"), with_callback(None, router, tools=["check"]))
    assert rewards(logged(router)) == [reward]


def test_a_function_can_score_a_result_and_a_human_outranks_it(make, logged):
    router = make({"a": stub_agent(tools=[returning("3 passed")])})
    scorers = {"check": lambda report: "failed" not in report}
    update = router.invoke(ask(), with_callback(None, router, tools=scorers, source="tests"))
    assert rewards(logged(router)) == [1]
    router.reward(update["decision_id"], 0, source="human")
    assert rewards(logged(router)) == [0]


def test_a_custom_event_is_the_reward_and_the_last_one_stands(run, saving, make, logged):
    options, config = saving

    def arm(state):
        for name, data in [("reward", 0.1), ("reward", {"score": 0.6}), ("other", 1)]:
            dispatch_custom_event(name, data)

    router = make({"a": arm})
    run(around(router, **options), ask(), with_callback(config, router))
    assert rewards(logged(router)) == [0.6]


def test_an_event_may_name_an_earlier_decision(make, logged):
    router = make({"a": says("a")})
    earlier = router.invoke(ask())["decision_id"]
    graph = around(lambda _: dispatch_custom_event("reward", {"decision_id": earlier, "score": 1}))
    graph.invoke(ask(), with_callback(None, router))
    assert rewards(logged(router)) == [1]


def check_answer(state):
    run_tests.invoke(texts(state)[0])


def pipeline(router, schema):
    steps = [("before", check_answer), ("router", router), ("after", check_answer)]
    return StateGraph(schema).add_sequence(steps).add_edge(START, "before").compile()


@pytest.mark.parametrize("where", ["in the arm", "in a later node"])
def test_parallel_branches_each_get_their_own_reward(where, run, saving, make, logged):
    options, config = saving
    inside = where == "in the arm"
    router = make({"a": stub_agent(lambda m: m[0].text, tools=[run_tests] if inside else [])})
    builder = StateGraph(MessagesState).add_node(
        "branch", router if inside else pipeline(router, MessagesState)
    )
    builder.add_conditional_edges(
        START, lambda _: [Send("branch", ask(f"0.{n}")) for n in range(5)]
    )
    result = run(
        builder.compile(**options),
        {"messages": []},
        with_callback(config, router, tools="run_tests"),
    )
    answers = [
        each for each in result["messages"] if "decision_id" in each.response_metadata and each.text
    ]
    expected = {each.response_metadata["decision_id"]: float(each.text) for each in answers}
    assert len(expected) == 5
    assert {each.id: each.reward for each in logged(router)} == expected


def test_a_tool_before_the_router_does_not_credit_the_last_turn(make, logged):
    router = make({"a": lambda _: None})
    graph, config = pipeline(router, Chat), with_callback(None, router, tools="run_tests")
    first = graph.invoke(ask("0.1"), config)
    graph.invoke({**ask("0.2"), "decision_id": first["decision_id"]}, config)
    assert rewards(logged(router)) == [0.1, 0.2]


def test_a_tool_after_branches_have_joined_credits_none(make, logged):
    router = make({"a": says("a")})
    builder = StateGraph(MessagesState).add_sequence([("router", router), ("after", check_answer)])
    builder.add_conditional_edges(START, lambda _: [Send("router", ask())] * 2)
    builder.compile().invoke(ask("1"), with_callback(None, router, tools="run_tests"))
    assert rewards(logged(router)) == [None, None]


@pytest.mark.parametrize("listener", ["inner", "outer"])
def test_nested_routers_are_both_credited_and_a_bystander_is_not(listener, run, make, logged):
    inner = make({"a": stub_agent(tools=[run_tests])}, name="inner")
    routers = {"inner": inner, "outer": make({"team": inner}, name="outer")}
    bystander = make({"a": says("a")}, name="bystander")
    graph = (
        StateGraph(Chat)
        .add_sequence([("outer", routers["outer"]), ("other", bystander)])
        .add_edge(START, "outer")
    )
    callbacks = [RewardCallback(each, tools="run_tests") for each in (routers[listener], bystander)]
    run(graph.compile(), ask("0.5"), {"callbacks": callbacks})
    routers[listener].flush()
    assert [rewards(logged(each)) for each in (*routers.values(), bystander)] == [
        [0.5],
        [0.5],
        [None],
    ]


def test_a_reward_for_the_outer_decision_finds_an_inner_one_that_is_still_running(make, logged):
    def arm(state, config):
        outer.reward(config["metadata"]["bandit_path"]["outer"][0], 0.5)

    inner = make({"a": arm}, name="inner")
    outer = make({"team": inner}, name="outer")
    for _ in range(5):
        outer.invoke(ask())
    assert rewards(logged(inner)) == [0.5] * 5


def test_in_a_subset_each_member_gets_its_own_score(make):
    def member(score):
        return lambda _: AIMessage(str(run_tests.invoke(score)))

    arms = [Arm(score, member(score), side_effects=False) for score in ("0.25", "0.75")]
    router = make(arms, draws=32, audit_rate=1, combine=keep_all)
    router.invoke(ask(), with_callback(None, router, tools="run_tests"))
    router.flush()
    assert [arm.naive for arm in router.report().arms.values()] == [0.25, 0.75]


def test_a_long_lived_handler_keeps_nothing_of_finished_runs(make):
    router = make({"a": stub_agent(tools=[run_tests])})
    handler = RewardCallback(router, tools="run_tests")
    router.invoke(ask("1"), {"callbacks": [handler]})
    with pytest.raises(ValueError, match="not a number"):
        router.invoke(ask("not a number"), {"callbacks": [handler]})
    assert handler._scopes == handler._tool_runs == {}


@pytest.mark.parametrize(
    "options", [{"source": "me"}, {"tools": [run_tests]}, {"events": {"e": 1}}]
)
def test_bad_options_are_refused(options, make):
    with pytest.raises(InvalidSettings):
        RewardCallback(make({"a": says("a")}), **options)
