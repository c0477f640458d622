"""What a rule would have earned on logged traffic. Arrays in, arrays out."""

from langgraph_bandit.estimators.anytime import anytime_bounds
from langgraph_bandit.estimators.estimate import Estimate, Status, estimate
from langgraph_bandit.estimators.sample import Column, Sample
from langgraph_bandit.estimators.weighted import doubly_robust, ips, snips

__all__ = [
    "Column",
    "Estimate",
    "Sample",
    "Status",
    "anytime_bounds",
    "doubly_robust",
    "estimate",
    "ips",
    "snips",
]
