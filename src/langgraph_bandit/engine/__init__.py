"""Deciding and learning as a pure state machine, given a clock and a random generator."""

from langgraph_bandit.engine.core import Engine, Task
from langgraph_bandit.engine.options import Options

__all__ = ["Engine", "Options", "Task"]
