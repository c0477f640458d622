"""One judge on one answer, without the queue."""

import asyncio
import dataclasses
import functools
import math
import sys
import threading
from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.types import Overwrite
from pydantic import BaseModel, SecretStr

from langgraph_bandit.errors import InvalidSettings
from langgraph_bandit.judges import Judge, as_judges
from langgraph_bandit.judges.judge import MAX_HUNG
from langgraph_bandit.testing import StubChatModel, StubJudge
from langgraph_bandit.usage import Price


def verdict(fn, **options):
    return Judge(fn, **options).submit({"q": 1}, {"a": 2}, "tech", "d1").result()


def seen(inputs, outputs=None):
    judge = StubJudge()
    Judge(judge).submit(inputs, outputs).result()
    return judge.calls[0]


@pytest.mark.parametrize(
    ("result", "score"),
    [
        (True, (1.0,)),
        (False, (0.0,)),
        (0, (0.0,)),
        (np.True_, (1.0,)),
        (np.float32(0.5), (0.5,)),
        ({"key": "k", "score": 0.25, "comment": "so-so"}, (0.25,)),
        ({"key": "k", "value": True}, (1.0,)),
        ([{"score": True}, {"score": 0.5}], (0.75,)),
        ({"results": [{"score": 1}, {"score": 0}]}, (0.5,)),
        ([1, 0, 0.5], (1.0, 0.0, 0.5)),
    ],
)
def test_results(result, score):
    assert verdict(lambda: result).score == score


@pytest.mark.parametrize(
    "result",
    [None, "good", "1", 7, -0.1, math.nan, [], {}, {"score": None}, {"value": "ok"}, [1, None]],
    ids=repr,
)
def test_nonsense_is_retried_and_then_is_no_score(result):
    judge = StubJudge(result)
    assert verdict(judge)[:2] == (None, "InvalidScore")
    assert len(judge.calls) == 3


def test_a_failure_is_retried_on_a_fresh_copy():
    def flaky(outputs):
        attempts.append(outputs.pop("a"))
        if len(attempts) < 3:
            raise ConnectionError
        return 1

    attempts = []
    assert verdict(flaky).score == (1.0,)
    assert attempts == [2, 2, 2]


def test_arguments_go_by_name():
    def by_keyword(*, decision_id, outputs, arm, style="strict"):
        return (decision_id, outputs, arm, style) == ("d1", {"a": 2}, "tech", "strict")

    def by_position(outputs, inputs, /):
        return (inputs, outputs) == ({"q": 1}, {"a": 2})

    def anything(**kwargs):
        return kwargs == {"inputs": {"q": 1}, "outputs": {"a": 2}}

    class Grader:
        async def __call__(self, outputs):
            return outputs["a"] == 2

    bound = functools.partial(lambda outputs, wanted: outputs["a"] == wanted, wanted=2)
    for fn in (by_keyword, by_position, anything, Grader(), bound):
        assert verdict(fn).score == (1.0,)


@pytest.mark.parametrize(
    ("fn", "options", "message"),
    [
        (lambda state, update: 1, {}, "'state'.*inputs, outputs"),
        (lambda outputs, reference_outputs: 1, {}, "reference="),
        (StubChatModel(), {}, "LLMJudge"),
        (StubJudge(), {"rate": 1.5}, "rate"),
        (StubJudge(), {"limit": 10}, "limit and per"),
        (StubJudge(), {"limit": 10, "per": 60}, "timedelta"),
        (StubJudge(), {"timeout": 0}, "timeout"),
        (StubJudge(), {"concurrency": 0}, "concurrency"),
        (StubJudge(), {"name": "a\nb"}, "name"),
        (StubJudge(), {"source": "gossip"}, "source"),
        (StubJudge(), {"reference": "expected"}, "function"),
        (StubJudge(), {"retries": 2}, "attempts"),
    ],
)
def test_what_cannot_work_is_refused_when_built(fn, options, message):
    with pytest.raises(InvalidSettings, match=message):
        Judge(fn, **options)


def test_names_are_unique_and_options_can_be_changed():
    def grade(outputs): ...

    daily = Judge(grade, limit=5, per=timedelta(days=1), source="tests")
    judges = as_judges([lambda: 1, lambda: 0, Judge(daily, rate=0.5)])
    assert [judge.name for judge in judges] == ["lambda", "lambda-2", "grade"]
    assert (judges[2].quota.rate, judges[2].quota.limit, judges[2].source) == (0.5, 5, "tests")
    assert as_judges(None) == ()


def test_an_async_judge_is_cancelled_at_its_timeout():
    cancelled = threading.Event()

    async def slow():
        try:
            await asyncio.sleep(600)
        finally:
            cancelled.set()

    assert verdict(slow, timeout=0.5, attempts=1).error == "TimeoutError"
    assert cancelled.wait(30)


def test_hung_calls_do_not_pile_up_and_the_judge_recovers():
    release, started = threading.Event(), []

    def hangs():
        started.append(threading.current_thread())
        return release.wait()

    judge = Judge(hangs, timeout=0.01, attempts=1)
    assert {judge.submit({}, {}).result().error for _ in range(MAX_HUNG + 9)} == {"TimeoutError"}
    release.set()
    for thread in started:
        thread.join()
    assert len(started) <= MAX_HUNG
    judge.timeout = 30
    assert judge.submit({}, {}).result().score == (1.0,)


def test_a_judge_that_exits_harms_no_other():
    async def exits():
        sys.exit(0)

    async def fine():
        return await asyncio.to_thread(lambda: 1)

    assert verdict(lambda: sys.exit(0)).error == "SystemExit"
    assert verdict(exits).error == "RuntimeError"
    assert verdict(fine).score == (1.0,)


def test_async_judges_always_get_the_same_loop():
    async def notes_loop():
        loops.add(asyncio.get_running_loop())
        return 1

    loops = set()
    verdict(notes_loop), verdict(notes_loop)
    assert len(loops) == 1


@pytest.mark.parametrize("is_async", [False, True])
def test_spend_covers_every_attempt(is_async):
    model = StubChatModel(["nan", "1"], model_name="grader", usage=(1000, 0))

    async def agrade():
        return float((await model.ainvoke("grade")).text)

    fn = agrade if is_async else lambda: float(model.invoke("grade").text)
    result = verdict(fn, prices={"grader": Price(input=2, output=2)})
    assert result == ((1.0,), None, pytest.approx(0.004), "grader")
    assert verdict(fn).cost is None


def test_messages_arrive_intact():
    messages = [
        HumanMessage([{"type": "text", "text": "héllo \ud800"}], id="1", name="ann"),
        AIMessage(
            "",
            id="2",
            tool_calls=[{"name": "find", "args": {"n": 1}, "id": "c"}],
            usage_metadata={"input_tokens": 1, "output_tokens": 2, "total_tokens": 3},
            response_metadata={"model_name": "m"},
        ),
        ToolMessage("none", id="3", tool_call_id="c", status="error", artifact={"rows": [1]}),
        RemoveMessage("1"),
    ]
    state = {"messages": messages, "drafts": {"last": messages[1]}}
    assert seen(state, {"messages": Overwrite(messages)}) == (state, {"messages": messages})


@pytest.mark.parametrize(
    "messages", ["hi", [("user", "hi")], [{"role": "user", "content": "hi"}], HumanMessage("hi")]
)
def test_shorthand_becomes_messages(messages):
    [message] = seen({"messages": messages})[0]["messages"]
    assert (message.type, message.text) == ("human", "hi")


def test_a_state_of_any_kind_arrives_as_plain_data():
    class Ticket(BaseModel):
        opened: date
        key: SecretStr

    @dataclasses.dataclass
    class State:
        ticket: Ticket
        tags: set
        vector: np.ndarray
        lock: object
        rows: object
        loop: list

    rows, loop = iter([1, 2]), []
    loop.append(loop)
    ticket = Ticket(opened=date(2025, 1, 2), key="hunter2")
    assert seen(State(ticket, {"vip"}, np.ones(2), threading.Event(), rows, loop))[0] == {
        "ticket": {"opened": "2025-01-02", "key": "<SecretStr>"},
        "tags": ["vip"],
        "vector": [1.0, 1.0],
        "lock": "<Event>",
        "rows": "<list_iterator>",
        "loop": "<list>",
    }
    assert list(rows) == [1, 2]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(JSON)
def test_plain_data_arrives_unchanged(value):
    assert seen({"x": value}, {"y": value}) == ({"x": value}, {"y": value})
