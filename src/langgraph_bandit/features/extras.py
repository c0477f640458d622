"""Puts a user's extra features into a fixed number of slots.

Each name, or name and category, has a code: a unit vector over a few signed slots that its hash
picks. Two codes may share a slot, but they are almost never the same, so a linear model can
tell them apart. A task's extra features are the sum of their codes.
"""

import hashlib
import math
from collections.abc import Mapping, Sequence, Sized
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from numbers import Real
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.errors import InvalidInput

Extras: TypeAlias = Mapping[str, Any] | Sequence[float] | Floats

SLOTS = 32
MAX_FEATURES = SLOTS
MAX_LABEL_LENGTH = 256

_SLOTS_PER_CODE = 4
_LINEAR_DECADES = range(-2, 1)
_POSITIONS: list[Floats] = list(np.eye(SLOTS))
_LISTS = (list, tuple, set, frozenset, np.ndarray)


def encode_extras(extras: Extras) -> Floats:
    """The slots for a mapping of named features, or for a sequence of numbers."""
    is_vector = isinstance(extras, np.ndarray) and extras.ndim == 1
    if not (is_vector or isinstance(extras, Mapping | Sequence)) or isinstance(extras, str | bytes):
        raise InvalidInput(
            f"Extra features must be a dict or a list of numbers, not {type(extras).__name__}."
        )
    _check_count("Extra features", extras)
    slots = np.zeros(SLOTS)
    if isinstance(extras, Mapping):
        for name, value in extras.items():
            if not isinstance(name, str):
                raise InvalidInput(f"A feature's name must be a string, not {name!r:.60}.")
            slots += _named(name[:MAX_LABEL_LENGTH], value)
    else:
        for position, value in enumerate(extras):
            slots += _number(position, value)
    return slots


def _check_count(what: str, values: Sized) -> None:
    count = len(values)
    if count > MAX_FEATURES:
        raise InvalidInput(
            f"{what} may have at most {MAX_FEATURES} values, not {count}. Keep those that matter "
            "for routing, or pass long vectors through an Embeddings object as encoder=."
        )


def _named(name: str, value: object) -> Floats:
    if isinstance(value, np.ndarray):
        value = value.reshape(-1)
    if not isinstance(value, _LISTS):
        return _single(name, value)
    _check_count(f"The feature {name!r}", value)
    # Numbers in a list go by position; categories are tags, in any order.
    codes = [
        _single(name if _is_category(item) else f"{name}[{position}]", item)
        for position, item in enumerate(value)
    ]
    return sum(codes, np.zeros(SLOTS)) / math.sqrt(max(len(codes), 1))


def _is_category(value: object) -> bool:
    return isinstance(value, str | Enum | UUID)


def _single(name: str, value: object) -> Floats:
    if value is None:
        return np.zeros(SLOTS)
    if isinstance(value, bool | np.bool_):
        return _code(name, str(value))
    if _is_category(value):
        label = value.value if isinstance(value, Enum) else value
        return _code(name, str(label)[:MAX_LABEL_LENGTH])
    return _number(name, value)


def _number(name: str | int, value: object) -> Floats:
    """From 0.01 to 1 a number scales its code. Elsewhere it blends two powers of ten's codes.

    So no number outweighs the text, and any scale keeps its resolution without being known.
    """
    number = _finite(name, value)
    if 0.01 <= abs(number) <= 1:
        return number * _code(name, None)
    if abs(number) < 1e-300:
        return np.zeros(SLOTS)
    decade = math.floor(math.log10(abs(number)))
    above = (abs(number) / 10.0**decade - 1) / 9
    below_code, above_code = (_power_of_ten(name, number, power) for power in (decade, decade + 1))
    return (1 - above) * below_code + above * above_code


def _power_of_ten(name: str | int, sign: float, power: int) -> Floats:
    if power not in _LINEAR_DECADES:
        return _code(name, f"{'-' if sign < 0 else ''}1e{power}")
    return math.copysign(10.0**power, sign) * _code(name, None)


def _finite(name: str | int, value: object) -> float:
    if not isinstance(value, Real | Decimal | np.bool_):
        kinds = "a number" if isinstance(name, int) else "a string, bool, number or list of them"
        raise InvalidInput(f"The feature {name!r} must be {kinds}, not {type(value).__name__}.")
    try:
        if math.isfinite(value):
            return float(value)
    except (OverflowError, ValueError):
        pass
    raise InvalidInput(f"The feature {name!r} is not a finite number. Use None for unknown.")


def _code(name: str | int, label: str | None) -> Floats:
    if isinstance(name, int) and label is None:
        return _POSITIONS[name]
    return _code_of_hash(hashlib.blake2b(ascii((name, label)).encode(), digest_size=16).digest())


@lru_cache(maxsize=4096)
def _code_of_hash(digest: bytes) -> Floats:
    """One signed slot in each quarter, so that a code's own slots never cancel."""
    width = SLOTS // _SLOTS_PER_CODE
    code = np.zeros(SLOTS)
    for part, byte in enumerate(digest[:_SLOTS_PER_CODE]):
        code[part * width + byte % width] = (1 if byte >> 7 else -1) / math.sqrt(_SLOTS_PER_CODE)
    return code
