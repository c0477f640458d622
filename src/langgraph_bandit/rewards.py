"""Checks a reward at the call, before anything is logged."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias, get_args

import numpy as np

from langgraph_bandit.errors import InvalidInput
from langgraph_bandit.events import WHOLE, Score
from langgraph_bandit.records import Source
from langgraph_bandit.settings import check_name, check_number

RewardValue: TypeAlias = bool | float | Sequence[float] | None

MAX_DIMENSIONS = 64
SOURCES = get_args(Source)


class Reward(NamedTuple):
    """A checked reward, not yet matched with the log."""

    decision_id: str
    score: Score | None
    source: str
    name: str
    arm: str


def check_reward(
    decision_id: str, value: RewardValue, source: str, name: str | None, arm: str | None
) -> Reward:
    check_id(decision_id)
    if source not in SOURCES:
        raise InvalidInput(f"source must be one of {SOURCES}, not {source!r:.60}.")
    return Reward(
        decision_id,
        None if value is None else check_score(value),
        source,
        check_name("A reward's name", name, InvalidInput) if name else "",
        WHOLE if arm is None else check_name("arm", arm, InvalidInput),
    )


def check_id(decision_id: object) -> None:
    if not isinstance(decision_id, str):
        raise InvalidInput(
            f"A decision's id is a string, such as `decision.id`, not {decision_id!r:.60}."
        )


def check_score(value: object) -> Score:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    dimensions = value if isinstance(value, list | tuple) else [value]
    if not 1 <= len(dimensions) <= MAX_DIMENSIONS:
        raise InvalidInput(f"A score has 1 to {MAX_DIMENSIONS} dimensions, not {len(dimensions)}.")
    return tuple(check_number("A reward", part, 0, 1, InvalidInput) for part in dimensions)


def credited_arm(decision_id: str, draws: Sequence[str], arm: str, score: Score | None) -> str:
    """The member that a reward is filed under. A single draw has only its whole."""
    if arm != WHOLE and arm not in draws:
        raise InvalidInput(
            f"Arm {arm!r} did not run in decision {decision_id}; {sorted(set(draws))} did."
        )
    credited = arm if len(draws) > 1 else WHOLE
    if credited == WHOLE and score and len(score) > 1:
        raise InvalidInput(
            "A reward is one number. A list of dimensions scores a subset's member, with arm=."
        )
    return credited
