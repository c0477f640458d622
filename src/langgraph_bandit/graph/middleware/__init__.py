"""Middleware for `create_agent`. Importing it loads `langchain.agents`."""

from langgraph_bandit.graph.middleware.hooks import RouterMiddleware
from langgraph_bandit.graph.middleware.variants import Variant

__all__ = ["RouterMiddleware", "Variant"]
