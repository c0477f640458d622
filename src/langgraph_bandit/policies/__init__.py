"""Policies: the contract, the ones that ship, and the names that `policy=` accepts."""

from langgraph_bandit.policies.base import (
    Feedback,
    Policy,
    Prediction,
    Problem,
    Request,
    SubsetFeedback,
    SubsetPolicy,
)
from langgraph_bandit.policies.choice import apply_penalties, share_best
from langgraph_bandit.policies.discounted_ucb import DiscountedUCB
from langgraph_bandit.policies.exp3ix import Exp3IX
from langgraph_bandit.policies.linucb import LinUCB
from langgraph_bandit.policies.registry import POLICY_NAMES, check_policy_setting, make_policy
from langgraph_bandit.policies.sliding_ucb import SlidingUCB
from langgraph_bandit.policies.thompson import Thompson
from langgraph_bandit.policies.ucb1 import UCB1, ucb1_regret_bound

__all__ = [
    "POLICY_NAMES",
    "UCB1",
    "DiscountedUCB",
    "Exp3IX",
    "Feedback",
    "LinUCB",
    "Policy",
    "Prediction",
    "Problem",
    "Request",
    "SlidingUCB",
    "SubsetFeedback",
    "SubsetPolicy",
    "Thompson",
    "apply_penalties",
    "check_policy_setting",
    "make_policy",
    "share_best",
    "ucb1_regret_bound",
]
