import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from langchain_core.embeddings import Embeddings

from langgraph_bandit.features import Featurizer, batching

TASKS = [str(number) for number in range(1, 13)]


class Remote(Embeddings):
    """Keeps calls for the text "hold" waiting until it is released."""

    def __init__(self, documents_differ=False):
        self.sign = -1 if documents_differ else 1
        self.holding, self.released = threading.Semaphore(0), threading.Event()
        self.batches = []

    def embed_query(self, text):
        if text == "hold":
            self.holding.release()
            self.released.wait(120)
            text = "0"
        return [1.0, float(text)]

    def embed_documents(self, texts):
        self.batches.append(texts)
        return [[self.sign, float(text)] for text in texts]


def while_busy(remote, texts):
    """The requests' futures, all finished while the encoder's other calls still hang."""
    featurizer = Featurizer(remote)
    featurizer.load("0")
    with ThreadPoolExecutor(len(texts) + batching.CALLS_AT_ONCE) as pool:
        for _ in range(batching.CALLS_AT_ONCE):
            pool.submit(featurizer.features, "hold")
            assert remote.holding.acquire(timeout=60)
        futures = [pool.submit(featurizer.features, text) for text in texts]
        unfinished = wait(futures, 60).not_done
        remote.released.set()
    assert not unfinished
    return futures


def numbers(futures):
    return [round(float(np.divide(*future.result()[1::-1]))) for future in futures]


@pytest.fixture(autouse=True)
def _time_to_gather(monkeypatch):
    monkeypatch.setattr(batching, "LONGEST_WAIT_SECONDS", 0.5)


def test_concurrent_requests_share_calls_and_get_their_own_vectors():
    remote = Remote()
    assert numbers(while_busy(remote, TASKS)) == list(range(1, 13))
    assert max(map(len, remote.batches)) > 1


def test_an_encoder_that_embeds_documents_differently_still_gives_query_vectors():
    assert numbers(while_busy(Remote(documents_differ=True), TASKS)) == list(range(1, 13))


def test_one_bad_text_fails_alone():
    *good, bad = while_busy(Remote(), [*TASKS, "not a number"])
    assert numbers(good) == list(range(1, 13))
    assert isinstance(bad.exception(), ValueError)


def test_requests_one_after_another_are_never_batched():
    remote = Remote()
    featurizer = Featurizer(remote)
    for text in TASKS:
        featurizer.features(text)
    assert remote.batches == []
