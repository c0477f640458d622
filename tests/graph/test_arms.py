"""Every kind of arm, in every kind of state."""

import asyncio
from dataclasses import dataclass, field
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langgraph.channels import UntrackedValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.graph import START, StateGraph, add_messages
from langgraph.runtime import Runtime, get_runtime
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, StreamWriter
from pydantic import BaseModel

from langgraph_bandit import Arm, InvalidInput, InvalidSettings
from langgraph_bandit.testing import StubChatModel, stub_agent
from tests.graph.graphs import Chat, around, ask, says, texts


class Model(BaseModel):
    messages: Annotated[list, add_messages] = []
    decision_id: str | None = None
    tier: str = "free"


@dataclass
class Record:
    messages: Annotated[list, add_messages] = field(default_factory=list)
    decision_id: str | None = None
    tier: str = "free"


async def answers_later(state):
    await asyncio.sleep(0)
    return {"messages": [("ai", "hello")]}


PROMPT = ChatPromptTemplate([("system", "Be brief."), ("placeholder", "{messages}")])
AGENTS = {
    "create_agent": lambda: stub_agent("hello"),
    "agent with config": lambda: stub_agent("hello").with_config(tags=["x"]).with_retry(),
    "graph": lambda: around(says("hello"), Model),
    "chat model": lambda: StubChatModel("hello"),
    "model with tools": lambda: StubChatModel("hello").bind_tools([Model]),
    "chain": lambda: PROMPT | StubChatModel("hello") | StrOutputParser(),
    "runnable": lambda: RunnableLambda(says("hello")),
    "function": lambda: says("hello"),
    "async function": lambda: answers_later,
    "command": lambda: lambda state: Command(update={"messages": AIMessage("hello")}),
}


@pytest.mark.parametrize("kind", AGENTS)
def test_each_kind_of_arm_answers_in_each_kind_of_state(kind, run, saving, make, logged):
    options, config = saving
    router = make({"only": AGENTS[kind]()})
    ids = []
    for schema in (Chat, Model, Record):
        if config:
            config = {"configurable": {"thread_id": schema.__name__}}
        result = run(around(router, schema, **options), ask("hi"), config)
        assert texts(result) == ["hi", "hello"]
        assert result["messages"][-1].response_metadata["decision_id"] == result["decision_id"]
        ids.append(result["decision_id"])
    assert [(each.id, each.error) for each in logged(router)] == [(id, None) for id in ids]


@pytest.mark.parametrize("kind", AGENTS)
def test_each_kind_of_arm_answers_standalone(kind, run, make):
    router = make({"only": AGENTS[kind]()})
    first, second = run(router, ask()), run(router, "bare text")
    assert texts(first) == texts(second) == ["hello"]
    assert first["decision_id"] != second["decision_id"]


def test_a_function_gets_what_it_asks_for(run, saving, make):
    def arm(
        state, config: RunnableConfig, runtime: Runtime, store: BaseStore, writer: StreamWriter
    ):
        writer("working")
        assert get_runtime().context == runtime.context
        assert get_config()["configurable"]["user"] == config["configurable"]["user"]
        return {"log": [runtime.context["plan"], config["configurable"]["user"], store]}

    def summed_up(state, result):
        return {"log": [*result["log"][:2], result["log"][2] is store]}

    options, config = saving
    store = InMemoryStore()
    graph = around(make([Arm("a", arm, output=summed_up)]), store=store, **options)
    config = {"configurable": {"user": "ada", **(config or {}).get("configurable", {})}}
    chunks = run.stream(
        graph, ask(), config, context={"plan": "pro"}, stream_mode=["custom", "values"]
    )
    assert ("custom", "working") in chunks
    assert chunks[-1][1]["log"] == ["pro", "ada", True]


def test_context_and_store_reach_a_compiled_arm(run, saving, make):
    options, config = saving
    store = InMemoryStore()
    inner = around(lambda _, runtime: {"log": [runtime.context["plan"], runtime.store is store]})
    graph = around(make({"a": inner}), store=store, **options)
    assert run(graph, ask(), config, context={"plan": "pro"})["log"] == ["pro", True]


def test_a_function_gets_the_schema_that_it_names(make):
    def arm(state: Model):
        return {"log": [state.tier, len(state.messages)]}

    assert around(make({"a": arm})).invoke(ask())["log"] == ["free", 1]


@pytest.mark.parametrize("schema", [Model, Record])
def test_a_function_may_return_the_state_object(schema, make):
    result = around(make({"a": lambda state: schema(tier="gold")}), schema).invoke(ask("hi"))
    assert (result["tier"], texts(result)) == ("gold", ["hi"])


def test_a_chat_model_gets_the_text_of_a_state_without_messages(make):
    class Quiz(TypedDict):
        question: str
        answer: str

    model = StubChatModel("Paris")
    router = make([Arm("a", model, output=lambda state, reply: {"answer": reply.text})])
    assert around(router, Quiz).invoke({"question": "Capital?"})["answer"] == "Paris"
    assert model.calls[0] == [HumanMessage("Capital?")]


def test_a_result_that_is_no_update_is_refused(make):
    with pytest.raises(InvalidInput, match=r"Arm 'a' returned a str.*output="):
        make({"a": lambda state: "Paris"}).invoke({"question": "Capital?"})


def test_a_value_that_no_checkpoint_can_hold_passes_through(run, saving, make):
    class Live(Chat):
        socket: Annotated[object, UntrackedValue]

    options, config = saving
    given, returned = object(), object()

    def arm(state):
        return {"socket": state["socket"] is given and returned}

    steps = [("open", lambda _: {"socket": given}), ("route", make({"a": arm}))]
    graph = StateGraph(Live).add_sequence(steps).add_edge(START, "open").compile(**options)
    assert run(graph, ask(), config)["socket"] is returned


def test_an_untracked_value_stays_out_of_the_checkpoints(thread, make):
    class Private(Chat):
        token: Annotated[str, UntrackedValue]

    saver = InMemorySaver()
    graph = around(make({"a": lambda _: {"token": "s3cret"}}), Private, checkpointer=saver)
    assert graph.invoke(ask(), thread)["token"] == "s3cret"
    assert "s3cret" not in str(list(saver.list(None)))


def test_names_that_langgraph_reserves_are_fine(run, thread, make):
    names = ["openai:gpt-5", "a|b", "__start__", "answers", "7"]
    router = make(
        {name: says(name) for name in names}, name="llm:router", eligible=lambda s: [s["arm"]]
    )
    for name in names:
        assert texts(run(router, {"arm": name}, thread)) == [name]


@pytest.mark.parametrize(
    ("arms", "settings", "message"),
    [
        ({"a": StateGraph(Chat)}, {}, r"needs `\.compile\(\)`"),
        ({"a": "gpt-5"}, {}, "must be a compiled graph"),
        ({"a": says("x")}, {"text": "question"}, "text= takes a plain"),
        ({"a": says("x")}, {"eligible": answers_later}, "not async"),
        ({"a": says("x")}, {"id_key": ""}, "id_key"),
        ({"a": says("x")}, {"prices": {"m": 3}}, "prices= maps"),
        ({"a": says("x")}, {"elegible": None}, "Did you mean eligible="),
    ],
)
def test_bad_settings_are_refused_when_built(arms, settings, message, make):
    with pytest.raises(InvalidSettings, match=message):
        make(arms, **settings)


def test_an_arm_without_an_agent_serves_choose_but_not_the_node(make):
    router = make([Arm("a"), Arm("b", says("x"))])
    assert router.choose("hi").arm in ("a", "b")
    with pytest.raises(InvalidSettings, match=r"\['a'\] have no agent"):
        around(router).invoke(ask())


def test_building_and_compiling_do_no_io(tmp_path, make):
    around(make({"a": stub_agent()}, encoder=tmp_path / "missing")).get_graph(xray=True)
    assert not list(tmp_path.iterdir())


def test_a_router_composes_like_any_runnable(run, make):
    router = make({"a": says("hello")})
    chain = RunnableLambda(ask) | router | RunnableLambda(texts)
    assert run(chain, "hi") == ["hello"]
    assert run.stream(chain, "hi") == [["hello"]]
    assert len({update["decision_id"] for update in router.batch([ask()] * 5)}) == 5
    assert router in {router}
    assert repr(router) == "Router('desk', ['a'])"


def test_a_message_that_the_state_has_no_room_for_is_refused_before_the_model_runs(run, make):
    class Quiz(TypedDict):
        question: str
        answer: str

    model = StubChatModel("Four.")
    with pytest.raises(InvalidSettings, match="output="):
        run(around(make({"a": model}), Quiz), {"question": "2 + 2?"})
    assert model.call_count == 0
    inner = make({"a": model}, name="inner")
    team = Arm("team", inner, output=lambda _, update: {"answer": update["messages"][-1].text})
    assert run(around(make([team]), Quiz), {"question": "2 + 2?"})["answer"] == "Four."
    assert texts(run(inner, {"question": "2 + 2?"})) == ["Four."]
