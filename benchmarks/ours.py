"""Our router with its default settings, as the benchmarks drive it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from langchain_core.embeddings import Embeddings

from benchmarks.streams import ENCODER, Lineup, Stream, embed_descriptions
from langgraph_bandit import Budget, Router
from langgraph_bandit.arrays import Floats
from langgraph_bandit.engine import Options
from langgraph_bandit.replay.simulation import Rows, simulate


def replay(stream: Stream) -> Rows:
    """The arms that the engine picks, as `langgraph-bandit replay` runs it."""
    constraints = [Budget(stream.budget)] if stream.budget else []
    trace = simulate(
        replace(stream.table, scores=stream.rewards),
        stream.features,
        ENCODER,
        Options("benchmark", stream.table.router_arms(), constraints=constraints),
        seed=stream.seed,
        delay=stream.delay,
        order=np.arange(len(stream.table)),
        feedback=lambda reward: None if np.isnan(reward.score[0]) else reward,
    )
    return trace.ran.argmax(axis=1)


class ReadyVectors(Embeddings):
    """Looks up the vectors of a stream's tasks and descriptions."""

    def __init__(self, stream: Stream) -> None:
        texts = (*stream.table.texts, *stream.table.descriptions)
        vectors = (*stream.vectors, *embed_descriptions(stream.table.descriptions))
        self._vectors: Mapping[str, Floats] = dict(zip(texts, vectors, strict=True))

    def embed_query(self, text):
        return self._vectors[text]

    def embed_documents(self, texts):
        return [self._vectors[text] for text in texts]


class Redeployed:
    """A `Router` that is reopened on the same log whenever its arms change, as in production."""

    def __init__(self, stream: Stream, store: Path) -> None:
        self._stream, self._store, self._encoder = stream, store, ReadyVectors(stream)
        self._router = None

    def offer(self, lineup: Lineup) -> None:
        self.close()
        arms = [
            replace(arm, version=version)
            for arm, offered, version in zip(self._stream.table.router_arms(), *lineup, strict=True)
            if offered
        ]
        self._router = Router(
            "benchmark", arms, store=self._store, encoder=self._encoder, seed=self._stream.seed
        )

    def choose(self, step: int) -> tuple[int, str]:
        decision = self._router.choose(self._stream.table.texts[step])
        return self._stream.table.arms.index(decision.arm), decision.id

    def learn(self, ticket: str, reward: float) -> None:
        self._router.reward(ticket, reward, source="outcome")
        self._router.flush()

    def close(self) -> None:
        if self._router:
            self._router.close()
