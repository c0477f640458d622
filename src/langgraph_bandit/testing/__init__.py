"""Stubs for testing graphs without a key, and the conformance suite for policies."""

from typing import TYPE_CHECKING

from langgraph_bandit.testing.agents import stub_agent
from langgraph_bandit.testing.conformance import POLICY_CHECKS, check_policy
from langgraph_bandit.testing.judges import StubJudge
from langgraph_bandit.testing.models import StubChatModel, tool_call

if TYPE_CHECKING:
    from langgraph_bandit.testing.fixtures import isolated_store as isolated_store

__all__ = ["POLICY_CHECKS", "StubChatModel", "StubJudge", "check_policy", "stub_agent", "tool_call"]


def __getattr__(name: str) -> object:
    if name == "isolated_store":
        from langgraph_bandit.testing.fixtures import isolated_store

        return isolated_store
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
