"""Whether follow-ups stay with a thread's agent and changes of topic move, by default settings.

Every turn goes through `choose(text, thread_id=)`. None of them was used to fit the rule.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from uuid import uuid4

import numpy as np

from benchmarks.common import Setup, main, markdown_table
from benchmarks.turns import (
    DESK_TABLES,
    REPLY_INTENTS,
    TEST_ROWS,
    Turn,
    Utterance,
    after_another_desk,
    after_any,
    schema_guided,
    utterances,
    written,
)
from langgraph_bandit.replay import read_table
from langgraph_bandit.runtime import LiveRouter

ENCODERS = {"default encoder": None, "hashing": "hashing"}
WARM_UP = 1000
SHORT = 4
LEAD_INS = ("thanks, ", "okay great. ", "cool. next: ", "oh and ", "right. on another note, ")
DIALOGUE_FILES = ("dialogues_013.json", "dialogues_017.json", "dialogues_024.json")
TURNS_PER_DIALOGUE_FILE = 600

Case = tuple[str, Sequence[Turn], bool]
"""A label, its turns, and whether they are follow-ups."""


def desk_cases(name: str, pool: Sequence[Utterance]) -> Iterator[Case]:
    rng = np.random.default_rng(1)
    generic, _, _ = written("test")
    yield f"{name}: model-written follow-ups", after_any(generic, pool, rng), True
    if replies := [u.text for u in pool if u.group in REPLY_INTENTS]:
        yield f"{name}: its own replies (yes, no, repeat, ...)", after_any(replies, pool, rng), True
    changes = after_another_desk([u for u in pool if u.is_request], pool, rng)
    yield f"{name}: a request for another desk", changes, False
    short = [turn for turn in changes if len(turn.text.split()) <= SHORT]
    yield f"{name}: those of at most {SHORT} words", short, False
    led_in = [Turn(t.opening, rng.choice(LEAD_INS) + t.text) for t in changes[:300]]
    yield f'{name}: one after "thanks," or the like', led_in, False
    unfiltered = after_another_desk(pool[:1000], pool, rng)
    yield f"{name}: any row of another desk, replies included", unfiltered, False


def other_cases(tables: Path) -> Iterator[Case]:
    _, on_topic, openings = written("test")
    yield "Model-written follow-ups that add to the subject", on_topic, True
    changes = after_another_desk(openings, openings, np.random.default_rng(1))
    yield "Model-written support requests on another subject", changes, False
    files = [tables / "schema_guided" / name for name in DIALOGUE_FILES]
    if all(file.exists() for file in files):
        turns = [turn for f in files for turn in [*schema_guided(f)][:TURNS_PER_DIALOGUE_FILE]]
        for label, stays in (("later turns for one service", True), ("a new service", False)):
            yield f"Schema-Guided Dialogue: {label}", [t for t, s in turns if s == stays], stays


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


def trained_router(table: Path, past: Sequence[Utterance], encoder: str | None) -> LiveRouter:
    arms = read_table(table, rows=1).router_arms()
    router = LiveRouter(table.stem, arms, store=":memory:", encoder=encoder, seed=0)
    for utterance in past:
        decision = router.choose(utterance.text)
        router.reward(decision.id, decision.arm == utterance.desk, source="outcome")
        router.flush()
    return router


def run(setup: Setup) -> None:
    rows: dict[str, list[str]] = {}
    for encoder in ENCODERS.values():
        for name in DESK_TABLES:
            table = setup.tables / f"{name}.parquet"
            pool = utterances(table, 0, TEST_ROWS)
            own = list(desk_cases(name, pool[WARM_UP:]))
            others = list(other_cases(setup.tables)) if name == DESK_TABLES[-1] else []
            with trained_router(table, pool[:WARM_UP], encoder) as router:
                for case in (*own, *others):
                    label, turns, stays = case
                    by_kind, by_arm = shares_right(router, turns, stays)
                    row = rows.setdefault(label, ["stay" if stays else "move", f"{len(turns):,}"])
                    # These desks say nothing about which arm another corpus's turn belongs to.
                    row.append(f"{by_kind:.1%}" + (f" ({by_arm:.1%})" if case in own else ""))
    header = ["Turns", "Should", "Count", *(f"Right, {label}" for label in ENCODERS)]
    setup.write("conversations", markdown_table(header, [[k, *row] for k, row in rows.items()]))


if __name__ == "__main__":
    main(run)
