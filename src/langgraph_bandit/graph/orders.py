"""What the router keeps in a thread's checkpoints."""

from typing import NotRequired, TypedDict

from langgraph_bandit.graph.agents import Commands
from langgraph_bandit.graph.changes import Received
from langgraph_bandit.records import Decision, Kind


class Order(TypedDict):
    """Tells one arm to run. It is checkpointed, so a resume needs nothing else to go on."""

    decision_id: str
    kind: Kind
    parent_id: str | None
    arm: str
    arms: list[str]
    tried: list[str]
    """The arms that failed on this task before."""
    received: NotRequired[Received]
    draft: Commands
    """In a cascade, the cheap arm's answer."""


class Answer(TypedDict):
    decision_id: str
    arm: str
    rank: int
    commands: Commands


def orders_of(decision: Decision, tried: list[str], draft: Commands) -> list[Order]:
    return [
        Order(
            decision_id=decision.id,
            kind=decision.kind,
            parent_id=decision.parent_id,
            arm=arm,
            arms=list(decision.arms),
            tried=tried,
            draft=draft,
        )
        for arm in decision.arms
    ]
