import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import UsageMetadataCallbackHandler
from langchain_core.language_models import FakeListChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers import context as tracer_context
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from langgraph_bandit import Price
from langgraph_bandit.testing import StubChatModel, stub_agent
from langgraph_bandit.usage import ModelCall
from tests.graph.graphs import around, ask, says

PRICES = {"stub": Price(input=1000, output=2000)}
USAGE = (100, 50)
ONE_CALL = 0.2


def look_up(query: str) -> str:
    """Look up."""
    return "found"


def approve(reason: str) -> str:
    """Ask a person."""
    return interrupt(reason)


def test_a_listed_model_is_priced_call_by_call(run, saving, make, logged):
    options, config = saving
    router = make({"a": stub_agent(tools=[look_up], model_name="gpt-4o-mini", usage=(1000, 100))})
    run(around(router, **options), ask(), config)
    (decision,) = logged(router)
    assert (decision.input_tokens, decision.output_tokens) == (2000, 200)
    assert decision.cost == pytest.approx(2 * (1000 * 0.15 + 100 * 0.6) / 1e6)
    assert decision.seconds > 0


def test_a_model_class_of_ones_own_gets_the_price_of_the_model_that_it_reports(make, logged):
    class GatewayChat(GenericFakeChatModel):
        pass

    usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
    reply = AIMessage("hi", usage_metadata=usage, response_metadata={"model_name": "gpt-4o-mini"})
    router = make({"a": GatewayChat(messages=iter([reply]))})
    router.invoke(ask())
    assert logged(router)[0].cost == pytest.approx((1000 * 0.15 + 100 * 0.6) / 1e6)


def test_streamed_calls_are_priced(run, make, logged):
    router = make({"a": StubChatModel("one two", usage=USAGE)}, prices=PRICES)
    run.stream(around(router), ask(), stream_mode="messages")
    assert logged(router)[0].cost == pytest.approx(ONE_CALL)


def mixed(state):
    StubChatModel(model_name="gpt-4o-mini").invoke("priced")
    return StubChatModel().invoke("not priced")


@pytest.mark.parametrize(
    "arm",
    [
        StubChatModel(),
        StubChatModel(model_name="llama3", provider="ollama"),
        StubChatModel(model_name="openai:gpt-4o"),
        mixed,
        says("no model"),
    ],
)
def test_an_unknown_price_is_never_zero(arm, make, logged):
    router = make({"a": arm})
    router.invoke(ask())
    assert logged(router)[0].cost is None


def test_a_call_that_reports_no_usage_has_no_price(make, logged):
    router = make({"a": FakeListChatModel(responses=["hi"])})
    router.invoke(ask())
    (decision,) = logged(router)
    assert (decision.cost, decision.input_tokens) == (None, None)


def test_cached_input_is_cheaper_and_impossible_counts_are_unknown():
    call = ModelCall("gpt-4o-mini", input_tokens=1000, output_tokens=0, cache_read_tokens=1000)
    assert call.cost({}) == pytest.approx(1000 * 0.075 / 1e6)
    assert call.cost({"gpt-4o-mini": Price(9, 9, cached_input=1)}) == pytest.approx(0.001)
    assert call._replace(cache_read_tokens=1001).cost({}) is None
    assert call._replace(cache_read_tokens=9999).cost({"gpt-4o-mini": Price(9, 9, 0)}) is None


def test_own_prices_match_the_name_that_was_asked_for(make, logged):
    dated = AIMessage("hi", response_metadata={"model_name": "stub-2031-01-01"})
    router = make({"a": StubChatModel(dated, usage=USAGE)}, prices=PRICES)
    router.invoke(ask())
    assert logged(router)[0].cost == pytest.approx(ONE_CALL)


def test_a_cache_hit_is_free(make, logged):
    router = make({"a": StubChatModel(usage=USAGE, cache=InMemoryCache())}, prices=PRICES)
    router.batch([ask()] * 2, {"max_concurrency": 1})
    assert [each.cost for each in logged(router)] == pytest.approx([ONE_CALL, 0])


def test_costs_add_up_over_a_pause_and_a_new_process(run, thread, make, logged):
    saver = InMemorySaver()
    for given in (ask(), Command(resume="yes")):
        router = make({"a": stub_agent(tools=[approve], usage=USAGE)}, prices=PRICES)
        run(around(router, checkpointer=saver), given, thread)
    (decision,) = logged(router)
    assert (decision.cost, decision.input_tokens) == (pytest.approx(2 * ONE_CALL), 200)


def test_a_failed_run_costs_what_it_spent(run, make, logged):
    router = make(
        {"a": stub_agent(ConnectionError("secret"), tools=[look_up], usage=USAGE)}, prices=PRICES
    )
    with pytest.raises(ConnectionError):
        run(router, ask())
    (decision,) = logged(router)
    assert (decision.cost, decision.error) == (pytest.approx(ONE_CALL), "ConnectionError")


@pytest.mark.parametrize(
    ("cost", "expected"),
    [
        (lambda run: run.model_cost + 0.01 * len(run.calls), 0.21),
        (lambda run: None, ONE_CALL),
        (lambda run: -1, None),
        (lambda run: 1 / 0, None),
    ],
)
def test_a_cost_function_has_the_last_word_and_never_fails_the_task(cost, expected, make, logged):
    router = make({"a": StubChatModel(usage=USAGE)}, prices=PRICES, cost=cost)
    router.invoke(ask())
    assert logged(router)[0].cost == pytest.approx(expected)


def test_only_the_arm_is_metered_and_the_callers_handlers_still_see_it(run, make, logged):
    model, theirs = StubChatModel(usage=USAGE), UsageMetadataCallbackHandler()
    router = make({"a": model}, prices=PRICES)
    hooks = len(tracer_context._configure_hooks)
    run(
        around(router | RunnableLambda(lambda _: {"messages": model.invoke("after")})),
        ask(),
        {"callbacks": [theirs]},
    )
    assert logged(router)[0].input_tokens == 100
    assert theirs.usage_metadata["stub"]["input_tokens"] == 200
    assert len(tracer_context._configure_hooks) == hooks
