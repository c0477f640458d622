"""From a `policy=` setting to a policy."""

import copy
import pkgutil
from importlib.util import find_spec

from langgraph_bandit.errors import InvalidSettings
from langgraph_bandit.policies.base import Policy, SubsetPolicy

# Paths rather than classes, so that a policy's dependencies load only when it is used.
_SINGLE = {
    "auto": "auto:Auto",
    "ucb1": "ucb1:UCB1",
    "discounted_ucb": "discounted_ucb:DiscountedUCB",
    "sliding_ucb": "sliding_ucb:SlidingUCB",
    "thompson": "thompson:Thompson",
    "linucb": "linucb:LinUCB",
    "exp3ix": "exp3ix:Exp3IX",
    "vw": "vw:VowpalWabbit",
    "omd": "subsets:OMD",
}
_SUBSETS = {"auto": "subsets:AutoSubsets", "omd": "subsets:OMD"}

POLICY_NAMES = tuple(_SINGLE)


def check_policy_setting(policy: str | Policy, draws: int) -> None:
    """Raise `InvalidSettings` unless the setting gives a policy that can make `draws` draws."""
    if isinstance(policy, Policy):
        label, serves_subsets = type(policy).__name__, isinstance(policy, SubsetPolicy)
    elif policy in POLICY_NAMES:
        label, serves_subsets = policy, policy in _SUBSETS
    else:
        raise InvalidSettings(
            f"policy={policy!r} is not a policy. Pass an instance of a Policy class, "
            f"or one of these names: {', '.join(POLICY_NAMES)}."
        )
    if draws > 1 and not serves_subsets:
        raise InvalidSettings(
            f"The policy {label} picks one arm, so it cannot serve draws={draws}. "
            f"Use {' or '.join(_SUBSETS)}, or a SubsetPolicy."
        )
    if policy == "vw" and find_spec("vowpalwabbit") is None:
        raise InvalidSettings(
            "The policy vw needs Vowpal Wabbit. Run: pip install 'langgraph-bandit[vw]'"
        )


def make_policy(policy: str | Policy, draws: int = 1) -> Policy:
    """A fresh policy that has not been started. An object is copied, so routers can share it."""
    check_policy_setting(policy, draws)
    if isinstance(policy, Policy):
        return copy.deepcopy(policy)
    path = (_SINGLE if draws == 1 else _SUBSETS)[policy]
    made: Policy = pkgutil.resolve_name(f"{__package__}.{path}")()
    return made
