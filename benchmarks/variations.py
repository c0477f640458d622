"""Harder versions of a table. Each gives None for a table that it does not apply to."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from benchmarks.streams import Stream

Variation = Callable[[Stream, np.random.Generator], Stream | None]


def flipped(stream: Stream, rng: np.random.Generator) -> Stream:
    wrong = rng.random(stream.rewards.shape) < 0.15
    return replace(stream, rewards=np.where(wrong, 1 - stream.rewards, stream.rewards))


def sparse(stream: Stream, rng: np.random.Generator) -> Stream:
    rewarded = rng.random((len(stream.table), 1)) < 0.1
    return replace(stream, rewards=np.where(rewarded, stream.rewards, np.nan))


def undescribed(stream: Stream, _: np.random.Generator) -> Stream:
    table = stream.table
    return replace(stream, table=replace(table, descriptions=("",) * len(table.arms)))


def misdescribed(stream: Stream, rng: np.random.Generator) -> Stream:
    """Every arm has another's description."""
    shift = int(rng.integers(1, len(stream.table.arms)))
    descriptions = stream.table.descriptions[shift:] + stream.table.descriptions[:shift]
    return replace(stream, table=replace(stream.table, descriptions=descriptions))


def overlapping(stream: Stream, rng: np.random.Generator) -> Stream | None:
    """A specialist solves 90% of its own tasks, 70% of the previous arm's and 10% of the rest."""
    if not _has_specialists(stream):
        return None
    own = stream.table.scores
    chances = 0.1 + 0.8 * own + 0.6 * np.roll(own, 1, axis=1)
    return stream.scored((rng.random(own.shape) < chances).astype(float))


def with_generalist(stream: Stream, rng: np.random.Generator) -> Stream | None:
    """One more arm solves 65% of all tasks."""
    if not _has_specialists(stream):
        return None
    scores = np.c_[stream.table.scores, rng.random(len(stream.table)) < 0.65]
    description = "A general assistant that handles any kind of request."
    return stream.scored(scores, [*stream.table.descriptions, description])


def two_arms(stream: Stream, _: np.random.Generator) -> Stream:
    """Only the two best arms."""
    kept = np.sort(stream.table.scores.mean(axis=0).argsort()[-2:])
    return stream.scored(stream.table.scores[:, kept], [stream.table.descriptions[a] for a in kept])


def fifty_arms(stream: Stream, rng: np.random.Generator) -> Stream:
    """The arms are shuffled among copies, described alike, that fail on 10 to 60% of tasks."""
    arms = len(stream.table.arms)
    slots = rng.permutation(50)
    failure_rates = np.where(slots < arms, 0, rng.uniform(0.1, 0.6, 50))
    works = rng.random((len(stream.table), 50)) >= failure_rates
    descriptions = [stream.table.descriptions[arm] for arm in slots % arms]
    return stream.scored(stream.table.scores[:, slots % arms] * works, descriptions)


def _has_specialists(stream: Stream) -> bool:
    """Whether exactly one arm solves each task."""
    scores = stream.table.scores
    return bool(np.all(scores.sum(axis=1) == 1) and np.all(scores.max(axis=1) == 1))


VARIATIONS: dict[str, Variation] = {
    "15% of rewards flipped": flipped,
    "10% of tasks rewarded": sparse,
    "200 decisions in flight": lambda stream, _: replace(stream, delay=200),
    "Rewards 500 tasks late": lambda stream, _: replace(stream, delay=500),
    "No descriptions": undescribed,
    "Misleading descriptions": misdescribed,
    "Overlapping specialists": overlapping,
    "Specialists and a generalist": with_generalist,
    "2 arms": two_arms,
    "50 arms": fifty_arms,
}
