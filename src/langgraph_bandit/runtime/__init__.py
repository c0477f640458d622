"""The live router: the engine, with the threads that keep it in step with the log."""

from langgraph_bandit.runtime.router import LiveRouter, Nesting
from langgraph_bandit.runtime.runs import Run
from langgraph_bandit.runtime.settings import RouterSettings

__all__ = ["LiveRouter", "Nesting", "RouterSettings", "Run"]
