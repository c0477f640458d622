"""Lets concurrent requests share calls to an encoder, without delaying a lone request."""

import os
import threading
import weakref
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue

import numpy as np
from numpy.typing import ArrayLike

from langgraph_bandit.features.encoders import Encoder

CALLS_AT_ONCE = 2
LARGEST_BATCH = 64
LONGEST_WAIT_SECONDS = 0.02
_SAME_VECTOR = 0.999


@dataclass
class _Batch:
    texts: list[str] = field(default_factory=list)
    vectors: Sequence[ArrayLike] | None = None
    done: threading.Event = field(default_factory=threading.Event)


class Batching:
    """While `CALLS_AT_ONCE` calls are under way, new tasks gather for one call to `documents`.

    An encoder that turns out to treat documents and tasks differently gets no more batches.
    """

    def __init__(self, encoder: Encoder) -> None:
        self.name = encoder.name
        self._encoder = encoder
        self._is_symmetric: bool | None = None
        self._start_idle()
        _instances.add(self)

    def documents(self, texts: Sequence[str]) -> Sequence[ArrayLike]:
        return self._encoder.documents(texts)

    def task(self, text: str) -> ArrayLike:
        try:
            self._turns.get_nowait()
        except Empty:
            shared = None if self._is_symmetric is False else self._join(text)
            return self._encoder.task(text) if shared is None else shared
        try:
            return self._encoder.task(text)
        finally:
            self._turns.put(None)

    def _start_idle(self) -> None:
        self._lock = threading.Lock()
        self._gathering: _Batch | None = None
        self._turns: SimpleQueue[None] = SimpleQueue()
        for _ in range(CALLS_AT_ONCE):
            self._turns.put(None)

    def _join(self, text: str) -> ArrayLike | None:
        with self._lock:
            batch = self._gathering
            if batch is None or len(batch.texts) == LARGEST_BATCH:
                batch = self._gathering = _Batch()
            position = len(batch.texts)
            batch.texts.append(text)
        if position == 0:
            self._send(batch)
        batch.done.wait()
        return None if batch.vectors is None else batch.vectors[position]

    def _send(self, batch: _Batch) -> None:
        with ExitStack() as afterwards:
            afterwards.callback(batch.done.set)
            # The wait is short, so that a slow or hung call does not hold up other requests.
            with suppress(Empty):
                self._turns.get(timeout=LONGEST_WAIT_SECONDS)
                afterwards.callback(self._turns.put, None)
            with self._lock:
                if self._gathering is batch:
                    self._gathering = None
            # After a failure each request asks for itself, so one bad text fails alone.
            with suppress(Exception):
                batch.vectors = self._encode(batch.texts)

    def _encode(self, texts: list[str]) -> Sequence[ArrayLike] | None:
        if len(texts) == 1:
            return None
        vectors = self._encoder.documents(texts)
        if self._is_symmetric is None:
            alone, shared = np.asarray(self._encoder.task(texts[0])), np.asarray(vectors[0])
            lengths = np.linalg.norm(alone) * np.linalg.norm(shared)
            self._is_symmetric = bool(alone @ shared >= _SAME_VECTOR * lengths)
        return vectors if self._is_symmetric and len(vectors) == len(texts) else None


_instances: weakref.WeakSet[Batching] = weakref.WeakSet()


def _forget_parents_calls() -> None:
    for batching in _instances:
        batching._start_idle()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_calls)
