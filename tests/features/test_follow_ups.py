from uuid import uuid4

import numpy as np
import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from benchmarks import conversations, turns
from langgraph_bandit import Arm
from langgraph_bandit.runtime import LiveRouter

ARMS = [
    Arm("billing", description="Invoices, refunds and payment methods"),
    Arm("travel", description="Flights, hotels and visas"),
]
FOLLOW_UPS = [
    "yes please",
    "and the other one?",
    "ORD-88231",
    "order 4471",
    "ok thanks, and how long will that take?",
    "ana@example.com",
    "sí, por favor",
    "",
]
NEW_TOPICS = [
    "I was charged twice",
    "play jazz",
    "what time is it",
    "ok thanks. now my laptop won't boot",
    "I need a refund for order 5521",
    "我的订单在哪里已经两个星期了还没有收到",
    "my invoice is wrong " * 100_000,
]


class Counting(DeterministicFakeEmbedding):
    texts: list[str]

    def embed_query(self, text):
        self.texts.append(text)
        return super().embed_query(text)


def second_kind(router, opening, text):
    thread = uuid4()
    router.choose(opening, thread_id=thread)
    return router.choose(text, thread_id=thread).kind


@pytest.mark.parametrize("encoder", [None, "hashing", DeterministicFakeEmbedding(size=64)])
def test_follow_ups_stay_and_new_topics_move_with_any_encoder(encoder):
    with LiveRouter("desk", ARMS, store=":memory:", encoder=encoder) as router:
        kinds = {
            text[:50]: second_kind(router, "how do I renew my passport?", text)
            for text in FOLLOW_UPS + NEW_TOPICS
        }
    assert [text for text, kind in kinds.items() if kind == "sticky"] == FOLLOW_UPS


def test_the_threads_topic_decides_a_turn_that_could_go_either_way():
    with LiveRouter("desk", ARMS, store=":memory:") as router:
        text = "is the hotel near the beach?"
        assert second_kind(router, "find me a beach hotel in Crete", text) == "sticky"
        assert second_kind(router, "my invoice is wrong", text) == "drawn"


def test_a_turn_is_encoded_once():
    encoder = Counting(size=8, texts=[])
    with LiveRouter("desk", ARMS, store=":memory:", encoder=encoder) as router:
        router.choose("my invoice is wrong", thread_id=1)
        encoder.texts.clear()
        router.choose("yes please", thread_id=1)
    assert encoder.texts == ["yes please"]


def test_nine_in_ten_unseen_follow_ups_stay():
    generic, _, openings = turns.written("test")
    unseen = turns.after_any(generic, openings, np.random.default_rng(0))
    with LiveRouter("desk", ARMS, store=":memory:") as router:
        assert conversations.shares_right(router, unseen, stays=True)[0] >= 0.9


def test_no_measured_follow_up_was_fitted_to():
    def texts(name):
        generic, on_topic, openings = turns.written(name)
        return {*generic, *(turn.text for turn in (*on_topic, *openings))}

    assert not texts("test") & texts("fit")


@pytest.mark.parametrize("name", turns.DESK_TABLES)
def test_nine_in_ten_real_changes_of_topic_move(tables, name):
    pool = turns.utterances(tables / f"{name}.parquet", 0, 500)
    requests = [utterance for utterance in pool if utterance.is_request]
    changes = turns.after_another_desk(requests, pool, np.random.default_rng(0))
    with LiveRouter("desk", ARMS, store=":memory:") as router:
        assert conversations.shares_right(router, changes, stays=False)[0] >= 0.9
