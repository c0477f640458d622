from decimal import Decimal
from enum import Enum

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langgraph_bandit.errors import InvalidInput
from langgraph_bandit.features import Featurizer
from langgraph_bandit.runtime import LiveRouter


class Tier(Enum):
    GOLD = "gold"


def slots(extras):
    return Featurizer("hashing").features(None, extras)[-32:]


def test_a_hundred_tenants_and_their_tiers_do_not_collide():
    named = [{"tenant": f"tenant-{n}"} for n in range(100)] + [{"tier": t} for t in "abc"]
    assert len({slots(extras).tobytes() for extras in named}) == 103


@pytest.mark.parametrize(
    ("one", "same"),
    [
        ({"a": "x", "b": 2}, {"b": 2.0, "a": "x"}),
        ({"tier": Tier.GOLD}, {"tier": "gold"}),
        ({"vip": np.True_}, {"vip": True}),
        ({"usd": Decimal("12.5")}, {"usd": np.float32(12.5)}),
        ({"tags": ["a", "b"]}, {"tags": {"b", "a"}}),
        ({"unknown": None}, {}),
        (np.array([0.5, 3]), [0.5, 3]),
    ],
)
def test_spellings_of_one_value_agree(one, same):
    assert np.array_equal(slots(one), slots(same))


def test_a_list_of_small_numbers_is_kept_as_it_is():
    assert slots([0.5, -0.25, 0, 1])[:5].tolist() == [0.5, -0.25, 0, 1, 0]


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_no_number_outweighs_the_text(number):
    assert np.linalg.norm(slots({"n": number})) <= 1.001


@pytest.mark.parametrize("scale", [1e-6, 1, 1e3, 1e12, -1e3])
def test_numbers_of_any_scale_keep_their_resolution(scale):
    low, near, high = (slots({"n": scale * factor}) for factor in (0.2, 0.21, 0.8))
    assert np.linalg.norm(near - low) < 0.03
    assert np.linalg.norm(high - low) > 0.5


@pytest.mark.parametrize(
    ("extras", "cause"),
    [
        ({"n": float("nan")}, "'n' is not a finite number"),
        ({"n": 10**400}, "'n' is not a finite number"),
        ({"n": Decimal("sNaN")}, "'n' is not a finite number"),
        ({"user": {"id": 1}}, "'user' must be a string, bool, number"),
        ({3: "x"}, "name must be a string"),
        (["gold"], "must be a number"),
        ("gold", "must be a dict or a list"),
        (np.array(1.0), "must be a dict or a list"),
        ([0.0] * 33, "at most 32 values, not 33"),
        ({"tags": ["x"] * 10**6}, "at most 32 values"),
    ],
)
def test_bad_features_are_refused_with_the_cause(extras, cause):
    with pytest.raises(InvalidInput, match=cause):
        slots(extras)


@pytest.mark.parametrize("values", [("free", "gold"), (False, True), (40, 25_000)])
def test_a_router_learns_from_a_feature_alone(values):
    rng, right = np.random.default_rng(0), []
    with LiveRouter("r", {"a": None, "b": None}, store=":memory:", encoder="hashing", seed=0) as r:
        for side in rng.integers(2, size=300):
            decision = r.choose("help me", features={"x": values[side]})
            right.append(decision.arm == "ab"[side])
            r.reward(decision.id, right[-1])
            r.flush()
    assert np.mean(right[-100:]) > 0.85
