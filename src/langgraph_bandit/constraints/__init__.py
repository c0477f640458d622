"""Long-run budgets and shares: the checks on them, and the prices that hold them."""

from langgraph_bandit.constraints.feasibility import check_constraints
from langgraph_bandit.constraints.pacer import Pacer

__all__ = ["Pacer", "check_constraints"]
