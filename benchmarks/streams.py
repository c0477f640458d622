"""Outcome tables with their vectors, and the streams of tasks that are made from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import joblib
import numpy as np

from benchmarks.common import Setup
from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.features import Featurizer
from langgraph_bandit.replay.simulation import Rows, encode_tasks, shuffled
from langgraph_bandit.replay.table import Table, read_table

TASKS = 3000
FEWEST_TASKS = 500
DELAY = 20
ENCODER = Featurizer()


class Lineup(NamedTuple):
    """The arms on offer, and their versions."""

    offered: Mask
    versions: Sequence[int]


@dataclass(frozen=True)
class Stream:
    """Tasks in the order that they are routed, and the conditions under which that happens.

    Attributes:
        table: The true outcomes.
        features: The tasks' features.
        rewards: What a router is told for each task and arm; NaN if it is told nothing.
        seed: For the router's own randomness.
        delay: How many more decisions are made before a reward arrives.
        budget: USD a task.
        lineups: By task number, where the arms change.
    """

    table: Table
    features: Floats
    rewards: Floats
    seed: int = 0
    delay: int = DELAY
    budget: float | None = None
    lineups: Mapping[int, Lineup] = field(default_factory=dict)

    @property
    def vectors(self) -> Floats:
        return self.features[:, : ENCODER.text_size]

    @property
    def best_arm(self) -> int:
        return int(self.table.scores.mean(axis=0).argmax())

    def rows(self, rows: Rows) -> "Stream":
        table = replace(
            self.table,
            texts=tuple(self.table.texts[row] for row in rows),
            scores=self.table.scores[rows],
            costs=self.table.costs[rows],
            seconds=self.table.seconds[rows],
        )
        return replace(self, table=table, features=self.features[rows], rewards=self.rewards[rows])

    def shuffled(self, seed: int) -> "Stream":
        return replace(self.rows(shuffled(self.table, seed)), seed=seed)

    def scored(self, scores: Floats, descriptions: Sequence[str] | None = None) -> "Stream":
        """With other outcomes, and with other arms if they are described."""
        table = replace(self.table, scores=scores)
        if descriptions is not None:
            unknown = np.full(scores.shape, np.nan)
            arms = tuple(f"arm {arm}" for arm in range(len(descriptions)))
            table = replace(
                table, arms=arms, descriptions=tuple(descriptions), costs=unknown, seconds=unknown
            )
        return replace(self, table=table, rewards=scores)


def load_streams(setup: Setup) -> list[Stream]:
    """The top of each table that has enough tasks to learn from, in the file's order."""
    tables = [read_table(path, rows=TASKS) for path in sorted(setup.tables.glob("*.parquet"))]
    tables = [table for table in tables if len(table) >= FEWEST_TASKS]
    if not tables:
        raise SystemExit(f"{setup.tables} has no Parquet table of {FEWEST_TASKS} rows or more.")
    encode = joblib.Memory(setup.cache, verbose=0).cache(_encode)
    return [
        Stream(
            table, encode(table.texts, ENCODER.features(max(table.texts, key=len))), table.scores
        )
        for table in tables
    ]


@cache
def embed_descriptions(descriptions: tuple[str, ...]) -> Floats:
    return ENCODER.embed(descriptions)


def _encode(texts: Sequence[str], sample: Floats) -> Floats:
    """`sample` is only part of the cache's key: it changes when the encoder does."""
    return encode_tasks(texts, ENCODER)
