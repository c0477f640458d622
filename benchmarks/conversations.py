"""Whether follow-ups stay with a thread's agent and changes of topic move, by default settings.

Every turn goes through `choose(text, thread_id=)`. None of them was used to fit the rule.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import numpy as np

from benchmarks.common import Setup, main, markdown_table
from benchmarks.turns import (
    DESK_TABLES,
    REPLY_INTENTS,
    SHORT_WORDS,
    TEST_ROWS,
    Turn,
    Utterance,
    after_another_desk,
    after_any,
    schema_guided,
    utterances,
    written,
)
from langgraph_bandit import Arm
from langgraph_bandit.replay import read_table
from langgraph_bandit.runtime import LiveRouter

ENCODERS = {"default encoder": None, "hashing": "hashing"}
WARM_UP = 1000
LEAD_INS = ("thanks, ", "okay great. ", "cool. next: ", "oh and ", "right. on another note, ")
DIALOGUE_FILES = ("dialogues_013.json", "dialogues_017.json", "dialogues_024.json")

Case = tuple[str, Sequence[Turn], bool]
"""A label, its turns, and whether they are follow-ups."""


class Corpus(NamedTuple):
    arms: Sequence[Arm]
    past: Sequence[Utterance]
    """Routed and rewarded before the cases."""
    cases: Sequence[Case]


def desk_cases(name: str, pool: Sequence[Utterance]) -> Iterator[Case]:
    rng = np.random.default_rng(1)
    generic, _, _ = written("test")
    yield f"{name}: model-written follow-ups", after_any(generic, pool, rng), True
    if replies := [u.text for u in pool if u.group in REPLY_INTENTS]:
        yield f"{name}: its own replies (yes, no, repeat, ...)", after_any(replies, pool, rng), True
    changes = after_another_desk([u for u in pool if u.is_request], pool, rng)
    yield f"{name}: a request for another desk", changes, False
    short = [turn for turn in changes if turn.is_short]
    yield f"{name}: those of at most {SHORT_WORDS} words", short, False
    led_in = [Turn(t.opening, rng.choice(LEAD_INS) + t.text) for t in changes[:300]]
    yield f'{name}: one after "thanks," or the like', led_in, False
    unfiltered = after_another_desk(pool[:1000], pool, rng)
    yield f"{name}: any row of another desk, replies included", unfiltered, False


def corpora(tables: Path) -> Iterator[Corpus]:
    for name in DESK_TABLES:
        table = tables / f"{name}.parquet"
        pool = utterances(table, 0, TEST_ROWS)
        arms = read_table(table, rows=1).router_arms()
        yield Corpus(arms, pool[:WARM_UP], [*desk_cases(name, pool[WARM_UP:])])

    _, on_topic, openings = written("test")
    changes = after_another_desk(openings, openings, np.random.default_rng(1))
    past = written("fit")[2]
    yield Corpus(
        [Arm(desk, description=desk) for desk in sorted({u.desk for u in past})],
        past,
        [
            ("Model-written: follow-ups that add to the subject", on_topic, True),
            ("Model-written: a request on another subject", changes, False),
        ],
    )
    if (tables / "schema_guided").is_dir():
        yield dialogue_corpus(tables / "schema_guided")


def dialogue_corpus(folder: Path) -> Corpus:
    """Half of the dialogues teach the router the services, and half are measured on."""
    dialogues = [d for name in DIALOGUE_FILES for d in json.loads((folder / name).read_bytes())]
    past = [
        Utterance(turn.text, service, service)
        for turn, service, stays in schema_guided(dialogues[::2])
        if not stays
    ]
    arms = [
        Arm(service["service_name"], description=service["description"])
        for service in json.loads((folder / "schema.json").read_bytes())
        if service["service_name"] in {utterance.desk for utterance in past}
    ]
    later = [(turn, stays) for turn, _, stays in schema_guided(dialogues[1::2]) if turn.opening]
    cases = [
        (f"Schema-Guided Dialogue: {label}", [t for t, s in later if s == stays], stays)
        for label, stays in (("a later turn for one service", True), ("a new service", False))
    ]
    return Corpus(arms, past, cases)


def shares_right(router: LiveRouter, turns: Sequence[Turn], stays: bool) -> tuple[float, float]:
    """How often the turn's kind was right, and how often its arm rightly changed or did not."""
    right = []
    for turn in turns:
        thread = uuid4()
        first = router.choose(turn.opening, thread_id=thread)
        second = router.choose(turn.text, thread_id=thread)
        right.append([(second.kind == "sticky") == stays, (second.arm == first.arm) == stays])
    by_kind, by_arm = np.mean(right, axis=0)
    return by_kind, by_arm


def run(setup: Setup) -> None:
    rows: dict[str, list[str]] = {}
    for corpus, encoder in product(corpora(setup.tables), ENCODERS.values()):
        with LiveRouter("desk", corpus.arms, store=":memory:", encoder=encoder, seed=0) as router:
            for utterance in corpus.past:
                decision = router.choose(utterance.text)
                router.reward(decision.id, decision.arm == utterance.desk, source="outcome")
                router.flush()
            for label, turns, stays in corpus.cases:
                by_kind, by_arm = shares_right(router, turns, stays)
                row = rows.setdefault(label, ["stay" if stays else "move", f"{len(turns):,}"])
                row.append(f"{by_kind:.1%} ({by_arm:.1%})")
    header = ["Turns", "Should", "Count", *(f"Right, {label}" for label in ENCODERS)]
    setup.write("conversations", markdown_table(header, [[k, *row] for k, row in rows.items()]))


if __name__ == "__main__":
    main(run)
