"""Saves and restores an object whose public attributes are all its state."""

import numpy as np

from langgraph_bandit.arrays import State


def section(state: State, prefix: str) -> State:
    return {key.removeprefix(prefix): a for key, a in state.items() if key.startswith(prefix)}


def dump(owner: object, prefix: str) -> State:
    fields = vars(owner).items()
    return {prefix + name: np.array(value) for name, value in fields if not name.startswith("_")}


def load(owner: object, state: State, prefix: str) -> None:
    for name, array in section(state, prefix).items():
        setattr(owner, name, array.copy() if array.ndim else array.item())
