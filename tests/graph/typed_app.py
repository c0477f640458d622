"""A user's graph, which must pass the type checkers as well as run."""

from typing import Annotated, assert_type

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_bandit import (
    Arm,
    Decision,
    Payoff,
    Price,
    RewardCallback,
    Router,
    cascade,
    collect_ids,
    majority_vote,
)
from langgraph_bandit.testing import StubChatModel, stub_agent


class State(MessagesState):
    decision_id: Annotated[list[str], collect_ids]


def greet(state: State) -> MessagesState:
    return {"messages": [AIMessage("Hello")]}


def features(state: State) -> dict[str, int]:
    return {"turns": len(state["messages"])}


router = Router(
    "desk",
    [Arm("agent", stub_agent(), description="Bills"), Arm("function", greet)],
    features=features,
    eligible=lambda state: None,
    prices={"stub": Price(1, 2)},
    encoder="hashing",
)
panel = Router("panel", {"a": StubChatModel()}, draws=2, combine=majority_vote, encoder="hashing")
ladder = cascade(StubChatModel(), StubChatModel(), payoff=Payoff(per_usd=1), encoder="hashing")

builder = StateGraph(State)
builder.add_node("desk", router)
builder.add_node("panel", panel)
builder.add_node(ladder)
builder.add_edge(START, "desk").add_edge("desk", "panel").add_edge("panel", "cascade")


async def main() -> int:
    async with router, panel, ladder:
        state = State(messages=[], decision_id=[])
        result = await builder.compile().ainvoke(state, {"callbacks": [RewardCallback(router)]})
        await router.areward(result["decision_id"][0], True, source="human")
        assert_type(await router.achoose("hi"), Decision)
        assert_type((await router.areport()).arms["agent"].value, float | None)
        return len(result["decision_id"])
