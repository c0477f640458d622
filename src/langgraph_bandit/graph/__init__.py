"""The router as a LangGraph node, and what goes with it."""

from langgraph_bandit.graph.attempt import ArmRun
from langgraph_bandit.graph.callbacks import RewardCallback
from langgraph_bandit.graph.cascades import ask_person, cascade
from langgraph_bandit.graph.panels import best_by, keep_all, majority_vote
from langgraph_bandit.graph.router import Router
from langgraph_bandit.graph.stamps import collect_ids
from langgraph_bandit.graph.wiring import NodeSettings

__all__ = [
    "ArmRun",
    "NodeSettings",
    "RewardCallback",
    "Router",
    "ask_person",
    "best_by",
    "cascade",
    "collect_ids",
    "keep_all",
    "majority_vote",
]
