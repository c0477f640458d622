"""Runs the real engine over a table of per-task outcomes."""

from langgraph_bandit.replay.results import Replay
from langgraph_bandit.replay.run import replay
from langgraph_bandit.replay.table import Table, read_table

__all__ = ["Replay", "Table", "read_table", "replay"]
