import asyncio

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, RetryPolicy, interrupt

from langgraph_bandit import DecisionLog, InvalidInput
from tests.support import two_arms

TASK = {"messages": [("user", "task")]}


def graph_of(node, checkpointer=None, **options):
    builder = StateGraph(MessagesState).add_node("triage", node, **options)
    return builder.add_edge(START, "triage").compile(checkpointer=checkpointer)


def test_a_resume_in_a_new_worker_gets_the_same_decision(store_url):
    saver, asked = InMemorySaver(), []
    for given in (TASK, Command(resume=True)):
        with two_arms(store_url, audit_rate=1.0) as router:

            def triage(state):
                asked.append(router.choose("task"))
                interrupt("approve?")

            for thread in range(10):
                graph_of(triage, saver).invoke(given, {"configurable": {"thread_id": thread}})
    assert asked[:10] == asked[10:]
    with DecisionLog(store_url) as log:
        assert [each.thread_id for each in log.decisions()] == list("0123456789")


async def test_a_retry_gets_each_of_its_decisions_back_in_any_order():
    router, attempts = two_arms(audit_rate=1.0), []

    async def triage(state):
        texts = ["one", "two"][:: -1 if attempts else 1]
        decisions = await asyncio.gather(*map(router.achoose, texts))
        attempts.append({**dict(zip(texts, decisions, strict=True)), "again": router.choose("one")})
        if len(attempts) < 3:
            raise ConnectionError

    await graph_of(triage, retry_policy=RetryPolicy(initial_interval=0, jitter=False)).ainvoke(TASK)
    assert attempts[0] == attempts[1] == attempts[2]
    assert len(DecisionLog(router).decisions()) == 3


@pytest.mark.parametrize("rule", [lambda text: "__end__", lambda text: text["key"]])
def test_a_faulty_baseline_fails_a_request_only_while_it_serves(rule, caplog):
    assert two_arms(baseline=rule).choose("task").kind == "drawn"
    assert "baseline" in caplog.text
    with pytest.raises((InvalidInput, TypeError)):
        two_arms(baseline=rule, rollout=0.5).choose("task")


def test_a_first_task_that_is_no_text_is_not_blamed_on_the_encoder():
    with pytest.raises(InvalidInput, match="must be a string"):
        two_arms().choose(123)
