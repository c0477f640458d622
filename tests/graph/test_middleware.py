from collections import Counter

import pytest
from blockbuster import blockbuster_ctx
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelRetryMiddleware, before_model
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from pydantic import BaseModel

from langgraph_bandit import Arm, DecisionLog, InvalidSettings, Limit, RewardCallback, Router
from langgraph_bandit.graph.middleware import RouterMiddleware, Variant
from langgraph_bandit.testing import StubChatModel, StubJudge, stub_agent, tool_call
from langgraph_bandit.usage import Price

HI = {"messages": [("user", "hi")]}
THREAD = {"configurable": {"thread_id": "t"}}
APPROVE = Command(resume={"decisions": [{"type": "approve"}]})
PRICES = {name: Price(input=1, output=0) for name in "ab"}


def check():
    """Run the checks."""
    return 0.25


def model(name, **fields):
    """Calls `check` once a turn, then says its name. Each call costs a thousandth."""

    def reply(messages):
        return name if messages[-1].type == "tool" else tool_call("check")

    return StubChatModel(reply, model_name=name, usage=(1000, 1), **fields)


def agent_with(*middleware, tools=(check,), **options):
    return create_agent(StubChatModel("default"), list(tools), middleware=middleware, **options)


def logged(chooser):
    chooser.flush()
    return DecisionLog(chooser).decisions(chooser.options.name)


def models_of(result):
    return [m.response_metadata["model_name"] for m in result["messages"] if m.type == "ai"]


@pytest.fixture
def make():
    made = []

    def make(arms=None, name="model", **settings):
        defaults = {"encoder": "hashing", "policy": "thompson", "seed": 0, "prices": PRICES}
        arms = arms or {"a": model("a"), "b": model("b")}
        made.append(RouterMiddleware(name, arms, **defaults | settings))
        return made[-1]

    yield make
    for chooser in made:
        chooser.close()


@pytest.fixture(params=["sync", "async"])
def call(request):
    async def call(agent, *args):
        return agent.invoke(*args) if request.param == "sync" else await agent.ainvoke(*args)

    return call


async def test_one_decision_covers_a_turn(make, call):
    judge = StubJudge(0.5)
    chooser = make(judge=judge)
    result = await call(agent_with(chooser), HI)

    [decision] = logged(chooser)
    assert models_of(result) == [decision.arm] * 2
    assert result.keys() == {"messages", "decision_id"}
    assert result["decision_id"] == result["messages"][-1].response_metadata["decision_id"]
    assert (decision.id, decision.reward) == (result["decision_id"], 0.5)
    assert (decision.cost, decision.input_tokens) == (pytest.approx(0.002), 2000)
    [(inputs, outputs)] = judge.calls
    assert inputs["messages"] + outputs["messages"] == result["messages"]
    assert len(inputs["messages"]) == 1
    assert chooser.report().arms[decision.arm].decisions == 1


def test_it_learns_which_prompt_works(make):
    echo = StubChatModel(lambda messages: messages[0].text)
    arms = {name: Variant(prompt=name) for name in ("terse", "friendly", "formal")}
    chooser = make(arms, judge=lambda outputs: outputs["messages"][-1].text == "friendly")
    agent = create_agent(echo, system_prompt="original", middleware=[chooser])
    answers = []
    for _ in range(50):
        answers.append(agent.invoke(HI)["messages"][-1].text)
        chooser.flush()
    assert Counter(answers[-20:])["friendly"] >= 16


def test_a_function_can_change_the_request(make):
    arms = {"brief": lambda request: request.override(messages=request.messages[-1:])}
    counter = StubChatModel(lambda messages: str(len(messages)))
    agent = create_agent(counter, middleware=[make(arms)])
    assert agent.invoke({"messages": ["one", "two"]})["messages"][-1].text == "1"


async def test_each_turn_draws_again_and_a_follow_up_stays(make, call):
    judge = StubJudge()
    chooser = make(sticky=True, judge=judge)
    agent = agent_with(chooser, checkpointer=InMemorySaver())
    ids = [(await call(agent, HI, THREAD))["decision_id"] for _ in range(2)]
    assert [(d.id, d.kind) for d in logged(chooser)] == [(ids[0], "drawn"), (ids[1], "sticky")]
    sizes = sorted((len(i["messages"]), len(o["messages"])) for i, o in judge.calls)
    assert sizes == [(1, 3), (5, 3)]


async def test_a_resume_in_a_new_router_keeps_the_arm_and_adds_up_the_cost(make, call):
    saver, approval = InMemorySaver(), HumanInTheLoopMiddleware({"check": True})
    first = make()
    paused = await call(agent_with(first, approval, checkpointer=saver), HI, THREAD)
    assert "__interrupt__" in paused
    assert logged(first)[0].cost == pytest.approx(0.001)
    first.close()

    second = make(seed=1)
    result = await call(agent_with(second, approval, checkpointer=saver), APPROVE, THREAD)
    [decision] = logged(second)
    assert models_of(result) == [decision.arm] * 2
    assert decision.cost == pytest.approx(0.002)


def test_an_arm_that_was_removed_during_a_pause_is_replaced(make):
    saver, approval = InMemorySaver(), HumanInTheLoopMiddleware({"check": True})
    before = make(eligible=lambda state: ["a"])
    agent_with(before, approval, checkpointer=saver).invoke(HI, THREAD)
    before.close()
    result = agent_with(make({"b": model("b")}), approval, checkpointer=saver).invoke(
        APPROVE, THREAD
    )
    assert models_of(result) == ["a", "b"]


async def test_a_model_that_fails_mid_turn_is_replaced_and_no_tool_runs_twice(make, call):
    def check():
        """Run the checks."""
        runs.append(1)

    runs = []
    breaks = StubChatModel([tool_call("check"), ConnectionError()], model_name="a")
    chooser = make({"a": breaks, "b": model("b")}, baseline="a", rollout=0, judge=StubJudge())
    result = await call(agent_with(chooser, tools=[check]), HI)

    assert (models_of(result), runs) == (["a", "b"], [1])
    failed, answered = logged(chooser)
    assert (failed.error, failed.reward) == ("ConnectionError", None)
    assert (answered.id, answered.kind, answered.reward) == (result["decision_id"], "failover", 1)


@pytest.mark.parametrize("retry_inside", [True, False])
def test_a_retry_is_not_a_new_decision(make, retry_inside):
    chooser = make({"a": StubChatModel([OSError(), "fine"])})
    retry = ModelRetryMiddleware(retry_on=(OSError,), initial_delay=0)
    middleware = (chooser, retry) if retry_inside else (retry, chooser)
    assert agent_with(*middleware).invoke(HI)["messages"][-1].text == "fine"
    assert [decision.error for decision in logged(chooser)] == [None]


def test_the_judge_finds_the_turn_after_the_history_was_rewritten(make):
    @before_model
    def summarise(state, runtime):
        return {"messages": [RemoveMessage(state["messages"][0].id), ("user", "summary")]}

    judge = StubJudge()
    chooser = make({"a": StubChatModel("answer")}, judge=judge)
    agent_with(chooser, summarise).invoke(HI)
    chooser.flush()
    assert [[m.text for m in part["messages"]] for part in judge.calls[0]] == [
        ["summary"],
        ["answer"],
    ]


async def test_a_slow_model_times_out(make):
    arms = [Arm("a", model("a", delay=600), timeout=0.05), Arm("b", model("b"))]
    chooser = make(arms, baseline="a", rollout=0)
    assert models_of(await agent_with(chooser).ainvoke(HI)) == ["b", "b"]
    assert logged(chooser)[0].error == "TimeoutError"


async def test_when_every_model_fails_the_error_is_raised_and_logged(make, call):
    judge = StubJudge()
    chooser = make(dict.fromkeys("ab", StubChatModel(ConnectionError("down"))), judge=judge)
    with pytest.raises(ConnectionError, match="down"):
        await call(agent_with(chooser), HI)
    assert [decision.error for decision in logged(chooser)] == ["ConnectionError"] * 2
    assert judge.calls == []


def test_an_unknown_price_stays_unknown(make):
    chooser = make(prices={})
    agent_with(chooser).invoke(HI)
    assert logged(chooser)[0].cost is None


def test_a_turn_that_calls_no_model_makes_no_decision(make):
    @before_model(can_jump_to=["end"])
    def guardrail(state, runtime):
        if state["messages"][-1].text == "stop":
            return {"messages": [AIMessage("No.")], "jump_to": "end"}
        return None

    chooser = make()
    agent = agent_with(chooser, guardrail, checkpointer=InMemorySaver())
    agent.invoke(HI, THREAD)
    assert agent.invoke({"messages": "stop"}, THREAD)["decision_id"] is None
    assert len(logged(chooser)) == 1


def test_two_routers_on_one_agent(make):
    models = make()
    prompts = make({"x": Variant(prompt="x")}, name="my:prompt", id_key="prompt_id")
    result = agent_with(models, prompts).invoke(HI)
    assert result["decision_id"] == logged(models)[0].id
    assert result["prompt_id"] == logged(prompts)[0].id


def test_tokens_stream_with_the_decision_in_their_metadata(make):
    chooser = make({"a": StubChatModel("one two")})
    parts = list(agent_with(chooser).stream(HI, stream_mode=["messages", "custom"]))
    [decision] = logged(chooser)
    assert [(mode, part["decision_id"]) for mode, part in parts[:1]] == [("custom", decision.id)]
    assert [(chunk.text, meta["decision_id"]) for _, (chunk, meta) in parts[1:]] == [
        ("one ", decision.id),
        ("two", decision.id),
    ]


async def test_a_tools_result_rewards_the_turn(make, call):
    chooser = make()
    await call(agent_with(chooser), HI, {"callbacks": [RewardCallback(chooser, tools="check")]})
    assert logged(chooser)[0].reward == 0.25


def test_structured_output_reaches_the_caller_and_the_judge(make):
    class Answer(BaseModel):
        total: int

    judge = StubJudge()
    chooser = make({"a": StubChatModel({"total": 3})}, judge=judge)
    result = agent_with(chooser, response_format=Answer).invoke(HI)
    chooser.flush()
    assert result["structured_response"] == Answer(total=3)
    assert judge.calls[0][1]["structured_response"] == {"total": 3}


def test_a_turn_that_ends_in_a_handoff_is_judged(make):
    def check():
        """Hand over."""
        return Command(graph=Command.PARENT, goto="person")

    chooser = make(judge=StubJudge(0.5))
    builder = StateGraph(MessagesState).add_node("agent", agent_with(chooser, tools=[check]))
    builder.add_node("person", lambda state: {"messages": "Hello."}).add_edge(START, "agent")
    assert builder.compile().invoke(HI)["messages"][-1].text == "Hello."
    assert logged(chooser)[0].reward == 0.5


def test_a_reward_for_the_outer_router_reaches_the_middleware(make):
    chooser = make()
    with Router("team", {"agent": agent_with(chooser)}, encoder="hashing") as team:
        team.reward(team.invoke(HI)["decision_id"], 1)
    assert logged(chooser)[0].reward == 1


async def test_the_event_loop_is_never_blocked(make):
    chooser = make(judge=StubJudge())
    agent = agent_with(chooser)
    with blockbuster_ctx("langgraph_bandit") as guard:
        guard.functions["threading.Lock.acquire"].deactivate()
        result = await agent.ainvoke(HI)
    assert len(models_of(result)) == 2


@pytest.mark.parametrize(
    ("arms", "settings", "message"),
    [
        ({"a": stub_agent()}, {}, "use Router"),
        ({"a": "Answer briefly."}, {}, r"Variant\(prompt="),
        (None, {"draws": 2}, "one arm a turn"),
        (None, {"constraints": [Limit("a", 1)]}, "rate_limiter"),
    ],
)
def test_what_cannot_work_is_refused(make, arms, settings, message):
    with pytest.raises(InvalidSettings, match=message):
        make(arms, **{"policy": "auto", **settings})
