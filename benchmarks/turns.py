"""Pairs of consecutive user turns, each known to be a follow-up or a change of topic."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from langgraph_bandit.replay.files import read_rows

DATA = Path(__file__).parent / "data"
DESK_TABLES = ("clinc_desks", "hwu_desks")
SHORT_WORDS = 4
TEST_ROWS = 3000
"""A desk table's first rows are kept for measuring; the rule is fitted to the others."""

REPLY_INTENTS = ("yes", "no", "maybe", "repeat", "cancel", "thank_you", "goodbye")
"""CLINC's intents that answer the last turn, and so are follow-ups."""
MIXED_SCENARIO = "general"
"""HWU's scenario that mixes such replies ("that is right") with small talk."""


class Turn(NamedTuple):
    opening: str
    text: str

    @property
    def is_short(self) -> bool:
        return len(self.text.split()) <= SHORT_WORDS


class Utterance(NamedTuple):
    text: str
    desk: str
    group: str

    @property
    def is_request(self) -> bool:
        return self.group not in (*REPLY_INTENTS, MIXED_SCENARIO)


def utterances(table: Path, start: int, stop: int | None = None) -> list[Utterance]:
    return [
        Utterance(
            cells["text"],
            next(name[6:] for name in cells if name.startswith("score:") and cells[name]),
            cells["group"],
        )
        for _, cells in islice(read_rows(table), start, stop)
    ]


def written(name: str) -> tuple[list[str], list[Turn], list[Utterance]]:
    """A file's follow-ups that fit any opening, those that fit their own, and its openings."""
    generic: list[str] = []
    on_topic: list[Turn] = []
    openings: list[Utterance] = []
    for line in (DATA / f"conversations_{name}.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("#"):
            continue
        subject, opening, *follow_ups = line.split(" | ")
        if subject == "any":
            generic += follow_ups
        else:
            on_topic += [Turn(opening, text) for text in follow_ups]
            openings.append(Utterance(opening, subject, subject))
    return generic, on_topic, openings


def after_any(
    texts: Sequence[str], pool: Sequence[Utterance], rng: np.random.Generator
) -> list[Turn]:
    """Each text after a random request."""
    requests = [utterance.text for utterance in pool if utterance.is_request]
    return [Turn(requests[rng.integers(len(requests))], text) for text in texts]


def after_another_desk(
    changes: Sequence[Utterance], pool: Sequence[Utterance], rng: np.random.Generator
) -> list[Turn]:
    """Each utterance after a random request that belongs to another desk."""
    others = {
        desk: [u.text for u in pool if u.is_request and u.desk != desk]
        for desk in {change.desk for change in changes}
    }
    return [Turn(others[u.desk][rng.integers(len(others[u.desk]))], u.text) for u in changes]


def schema_guided(dialogues: Iterable[Any]) -> Iterator[tuple[Turn, str, bool]]:
    """Schema-Guided Dialogue's user turns, with their service and whether it was the last turn's.

    A turn's opening is the one that brought up the last turn's service, or "" for the first.
    """
    for dialogue in dialogues:
        opening, service = "", ""
        for turn in dialogue["turns"]:
            if turn["speaker"] != "USER":
                continue
            pair = Turn(opening, turn["utterance"])
            if new := {frame["service"] for frame in turn["frames"]} - {service}:
                opening, service = pair.text, min(new)
            yield pair, service, not new
