from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langgraph_bandit import Arm, Budget, Cap, InvalidSettings, Limit, Router, Share

ARMS = [Arm("a"), Arm("b"), Arm("c")]


def build(constraints, **options):
    return Router("limits", ARMS, constraints=constraints, encoder="hashing", **options)


@pytest.mark.parametrize(
    ("constraints", "draws"),
    [
        ([Share("a", min=0.6), Share("b", min=0.5)], 1),
        ([Share("a", min=0.6), Share(["a", "b"], max=0.5)], 1),
        ([Share(["a", "b"], min=0.9), Share(["b", "c"], min=0.9), Share("b", max=0.7)], 1),
        ([Share(name, max=0.3) for name in "abc"], 1),
        ([Share(["a", "b", "c"], max=0)], 1),
        ([Share("a", max=0), Share("a", min=0.1)], 1),
        ([Share(["a", "b"], min=1.2)], 1),
        # Two draws at a half each run each arm on three tasks in four, and can do no better.
        ([Share("a", min=0.77), Share("b", min=0.77)], 2),
        ([Share(["a", "b", "c"], max=0.9)], 2),
    ],
)
def test_contradictory_shares_are_refused_when_built(constraints, draws):
    with pytest.raises(InvalidSettings, match=r"No routing .* Share\("):
        build(constraints, draws=draws)


@pytest.mark.parametrize(
    ("constraints", "draws"),
    [
        ([Share("a", min=0.7), Share("b", min=0.3)], 1),
        ([Share("a", min=0.5, max=0.5)], 1),
        ([Share("a", min=0, max=1)], 1),
        ([Share("a", min=0.75), Share("b", min=0.75)], 2),
        ([Budget(1e-9), Budget(1), Cap(1, timedelta(days=1))], 1),
    ],
)
def test_constraints_that_can_just_be_met_route(constraints, draws):
    with build(constraints, draws=draws, store=":memory:") as router:
        assert router.choose("a task").propensity > 0


@pytest.mark.parametrize("constraint", [Share("z", max=0.5), Limit(["a", "z"], 2)])
def test_an_unknown_arm_is_named(constraint):
    with pytest.raises(InvalidSettings, match="'z', which is not an arm"):
        build([constraint])


def test_an_audit_rate_that_breaks_a_share_is_refused_with_the_largest_that_fits():
    with pytest.raises(InvalidSettings, match=r"at most 0\.03"):
        build([Share("a", max=0.01)], audit_rate=0.05)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.floats(0.01, 1), min_size=3, max_size=3),
    st.lists(st.sets(st.sampled_from("abc"), min_size=1), min_size=1, max_size=4),
    st.integers(1, 5),
)
def test_shares_that_some_distribution_meets_exactly_are_accepted(weights, groups, draws):
    runs = dict(zip("abc", 1 - (1 - np.divide(weights, sum(weights))) ** draws, strict=True))
    means = [(sorted(group), sum(runs[name] for name in group)) for group in groups]
    shares = [Share(group, min=mean, max=mean) for group, mean in means]
    assert build(shares, draws=draws).options.constraints
