"""The default policy."""

from langgraph_bandit.policies.auto.policy import Auto

__all__ = ["Auto"]
