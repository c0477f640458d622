"""How audit traffic buys precision for an arm that the router otherwise avoids."""

import math

from langgraph_bandit.estimators.weighted import Z_95

_WIDEST_SD = 0.5  # of a reward from 0 to 1


def interval_width(audit_rate: float, arms: int, rewarded_tasks: float) -> float:
    """The full width of the 95% interval, for rewards as noisy as they can be."""
    samples = audit_rate * rewarded_tasks / arms
    return min(1.0, 2 * Z_95 * _WIDEST_SD / math.sqrt(samples)) if samples else 1.0


def audit_rate_for(width: float, arms: int, rewarded_tasks: float) -> float:
    """The rate that gives this width. Above 1, no rate does."""
    samples = (2 * Z_95 * _WIDEST_SD / width) ** 2
    return samples * arms / rewarded_tasks if rewarded_tasks else math.inf
