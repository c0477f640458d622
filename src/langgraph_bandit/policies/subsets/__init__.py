"""Policies for `draws=` above 1, where the distinct arms among several draws all run."""

from langgraph_bandit.policies.subsets.omd import OMD
from langgraph_bandit.policies.subsets.policy import AutoSubsets

__all__ = ["OMD", "AutoSubsets"]
