"""The demo's support graph: four specialists, a router and a judge."""

import random
import tomllib
from collections.abc import Iterator
from importlib.resources import files
from typing import Any, NamedTuple

from langchain_core.messages import ToolMessage
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_bandit.graph import Router
from langgraph_bandit.settings import Arm
from langgraph_bandit.testing import stub_agent

TICKETS: dict[str, list[str]] = tomllib.loads(
    files(__package__).joinpath("tickets.toml").read_text(encoding="utf-8")
)
RESOLVED = "Resolved."


class Handled(NamedTuple):
    ticket: str
    specialist: str
    resolved: bool


def specialist(desk: str) -> Arm:
    """A ReAct agent whose tool can resolve only its own desk's tickets."""

    def apply_runbook(ticket: str) -> str:
        """Look the ticket up in this desk's runbook, and carry out the fix."""
        return RESOLVED if ticket in TICKETS[desk] else "Nothing in this desk's runbook fits."

    agent = stub_agent(lambda messages: messages[-1].text, tools=[apply_runbook], name=desk)
    return Arm(desk, agent)


def resolved(outputs: dict[str, Any]) -> bool:
    """The judge. It sees what the specialist did, not which desk would have been right."""
    results = (message for message in outputs["messages"] if isinstance(message, ToolMessage))
    return any(result.text == RESOLVED for result in results)


def build_router(store: str, encoder: str | None, seed: int) -> Router:
    specialists = [specialist(desk) for desk in TICKETS]
    return Router("demo", specialists, judge=resolved, store=store, encoder=encoder, seed=seed)


def serve(router: Router, seed: int) -> Iterator[Handled]:
    """Send each ticket through the graph once, in random order."""
    builder = StateGraph(MessagesState)
    builder.add_node("specialist", router)
    builder.add_edge(START, "specialist")
    graph = builder.compile()

    tickets = [ticket for desk in TICKETS.values() for ticket in desk]
    random.Random(seed).shuffle(tickets)
    for ticket in tickets:
        request: Any = {"messages": [("user", ticket)]}
        result = graph.invoke(request)
        router.flush()  # stands for the time between two customers, in which the judge finishes
        yield Handled(ticket, result["messages"][-1].name, resolved(result))
