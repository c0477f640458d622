"""The rewards that the policy remembers: a bounded table, with a row for each."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.policies.auto.space import Space, Tasks

CAPACITY = 4096
_KEPT_WHEN_FULL = 3584
_LEAST_ROOM = 32
EXAMPLE = -1
"""The serial of a row that is an arm's example task and not a reward."""

Integers: TypeAlias = NDArray[np.int64]


class Entry(NamedTuple):
    """What is known of a reward when it arrives. See `Rows`."""

    key: int
    step: int
    arm: int
    reward: float
    weight: float
    features: Floats


@dataclass(frozen=True)
class Rows:
    """Columns of equal length, in the order that the rewards arrived.

    Attributes:
        key: A hash of the decision's id and the arm.
        weight: As in `Feedback`, or 0 once the reward was taken back.
        serial: How many rewards arrived before this one.
        point, family, closeness: The task as the models see it. See `Tasks`.
        forecast: The reward that the policy expected just before it learned the real one.
        owner_chance: The chance, at that time, that the arm owned the task.
        gain: By how much the ownership model's forecast beat the quality model's.
        context: How much of the reward the quality model puts down to the task.
        pull: The row's push on each arm's claim to similar tasks, in the ownership model.
    """

    key: Integers
    step: Integers
    arm: Integers
    reward: Floats
    weight: Floats
    features: Floats
    serial: Integers
    point: Floats
    family: Floats
    closeness: Floats
    forecast: Floats
    owner_chance: Floats
    gain: Floats
    context: Floats
    pull: Floats

    @classmethod
    def none(cls, space: Space) -> "Rows":
        features = np.zeros((0, len(space.centre)), np.float16)
        tasks = space.locate(features)
        columns: dict[str, NDArray[Any]] = {
            **dict.fromkeys(("key", "step", "arm", "serial"), np.zeros(0, np.int64)),
            **dict.fromkeys(
                ("reward", "weight", "forecast", "owner_chance", "gain", "context"), np.zeros(0)
            ),
            **tasks._asdict(),
        }
        return cls(**columns, features=features, pull=tasks.closeness)

    def __len__(self) -> int:
        return len(self.key)

    def __getitem__(self, which: slice | Mask | Integers) -> "Rows":
        return Rows(*[column[which] for column in vars(self).values()])

    @property
    def tasks(self) -> Tasks:
        return Tasks(self.point, self.family, self.closeness)

    def of_own_arm(self, by_arm: Floats) -> Floats:
        """From a row of values for all arms, each row's value for the arm that answered."""
        return by_arm[np.arange(len(self)), self.arm]

    def located(self, space: Space) -> "Rows":
        return replace(self, **space.locate(self.features)._asdict())

    def entries(self) -> list[Entry]:
        """The rewards that still stand, as they came in."""
        rows = self[(self.weight > 0) & (self.serial != EXAMPLE)]
        return list(map(Entry, *(getattr(rows, name) for name in Entry._fields)))

    def worth_keeping(self, arms: int) -> "Rows":
        """Without cancelled rows and, when full, the oldest. A seldom used arm keeps its own."""
        keep = self.weight > 0
        if len(self) >= CAPACITY:
            reserved = self.serial == EXAMPLE
            for arm in range(arms):
                newest_first = np.flatnonzero(keep & (self.arm == arm))[::-1]
                reserved[newest_first[: CAPACITY // (4 * arms)]] = True
            surplus = max(np.count_nonzero(keep) - _KEPT_WHEN_FULL, 0)
            keep[np.flatnonzero(keep & ~reserved)[:surplus]] = False
        return self if keep.all() else self[keep]


class Memory:
    """Rows with room to append more, up to `CAPACITY`."""

    def __init__(self, rows: Rows, room: int) -> None:
        self.size = len(rows)
        self.room = min(max(room, _LEAST_ROOM), CAPACITY)
        self._table = Rows(*[_extended(column, self.room) for column in vars(rows).values()])

    @property
    def rows(self) -> Rows:
        """A writable view."""
        return self._table[: self.size]

    @property
    def is_full(self) -> bool:
        return self.size == self.room

    def append(self, entry: Entry, serial: int) -> None:
        table, row = self._table, self.size
        table.key[row], table.step[row], table.arm[row] = entry.key, entry.step, entry.arm
        table.reward[row], table.weight[row] = entry.reward, entry.weight
        table.features[row], table.serial[row] = entry.features, serial
        self.size += 1

    def cancel(self, key: int) -> int | None:
        """Blank the row with this key and give its position, or None if it is not here."""
        rows = self.rows
        found = np.flatnonzero((rows.key == key) & (rows.weight > 0))
        if not found.size:
            return None
        for column in (rows.weight, rows.pull, rows.features, *rows.tasks):
            column[found[-1]] = 0
        return int(found[-1])


def _extended(column: NDArray[Any], length: int) -> NDArray[Any]:
    extended = np.zeros((length, *column.shape[1:]), column.dtype)
    extended[: len(column)] = column
    return extended
