"""Loads the encoder that a router was given, and makes each task's features with it."""

import hashlib
import math
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from langgraph_bandit.arrays import Floats
from langgraph_bandit.errors import EncoderUnavailable, InvalidInput, InvalidSettings
from langgraph_bandit.features.batching import Batching
from langgraph_bandit.features.encoders import Encoder, HashingEncoder, LangChainEncoder
from langgraph_bandit.features.extras import SLOTS, Extras, encode_extras
from langgraph_bandit.features.model_files import DEFAULT_MODEL, locate

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

EncoderSetting: TypeAlias = "Embeddings | str | os.PathLike[str] | None"

MAX_CHARACTERS = 4000
MAX_TEXT_SIZE = 512

_model_lock = threading.Lock()


def _renew_model_lock() -> None:
    global _model_lock
    _model_lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_model_lock)


@dataclass(frozen=True, slots=True)
class _Loaded:
    encoder: Encoder
    width: int
    """The length of the encoder's own vectors."""

    def unit_vector(self, raw: ArrayLike) -> Floats:
        vector = np.asarray(raw, dtype=np.float64)
        if vector.shape != (self.width,):
            raise ValueError(f"The encoder gave shape {vector.shape}, not {self.width} numbers.")
        if self.width > MAX_TEXT_SIZE:
            slots, signs = _folding(self.width)
            vector = np.bincount(slots, vector * signs, MAX_TEXT_SIZE).astype(np.float64)
        norm = math.sqrt(vector.dot(vector))
        if not math.isfinite(norm):
            raise ValueError("The encoder gave NaN or infinity.")
        return vector / norm if norm else vector


class Featurizer:
    """A task's features: its text's unit vector, then slots for the user's extra features.

    Building one does no I/O; whatever needs the encoder loads it. Threads may share one.
    """

    def __init__(self, encoder: EncoderSetting = None) -> None:
        is_embeddings = not isinstance(encoder, type) and all(
            callable(getattr(encoder, method, None))
            for method in ("embed_query", "embed_documents")
        )
        is_name = isinstance(encoder, str | os.PathLike) and encoder != ""
        if not (encoder is None or is_name or is_embeddings):
            raise InvalidSettings(
                "encoder= takes a LangChain Embeddings object, a model's name or folder, or "
                f'"hashing", not {type(encoder).__name__ if encoder else repr(encoder)}.'
            )
        self._setting = encoder
        self._loaded: _Loaded | None = None

    def load(self, sample: str | None = None) -> None:
        """Make the encoder ready, or raise `EncoderUnavailable`. A failed load may be repeated.

        Args:
            sample: A text to try it on. An `Embeddings` object tells its width in no other way.
        """
        self._ready(sample)

    @property
    def label(self) -> str:
        """The encoder as its user named it."""
        if self._setting is None or isinstance(self._setting, str | os.PathLike):
            return os.fspath(self._setting or DEFAULT_MODEL)
        return type(self._setting).__name__

    @property
    def id(self) -> str:
        """Names the encoder in the log. Features from different ids do not mix."""
        loaded = self._ready()
        return f"{loaded.encoder.name}/{loaded.width}"

    @property
    def text_size(self) -> int:
        return min(self._ready().width, MAX_TEXT_SIZE)

    @property
    def size(self) -> int:
        return self.text_size + SLOTS

    def features(self, text: str | None, extra: Extras | None = None) -> Floats:
        """One task's features, rounded as the log stores them so that a rebuild learns the same."""
        slots = None if extra is None else encode_extras(extra)
        text = bounded(text)
        loaded = self._ready(text)
        features = np.zeros(min(loaded.width, MAX_TEXT_SIZE) + SLOTS, dtype=np.float16)
        if text:
            features[:-SLOTS] = loaded.unit_vector(loaded.encoder.task(text))
        if slots is not None:
            features[-SLOTS:] = slots
        return features.astype(np.float32)

    def embed(self, texts: Sequence[str]) -> Floats:
        """The unit vectors of descriptions or examples, as rows; zeros for a blank text."""
        kept = {row: cut for row, text in enumerate(texts) if (cut := bounded(text))}
        loaded = self._ready(next(iter(kept.values()), None))
        vectors = np.zeros((len(texts), self.text_size), dtype=np.float32)
        if kept:
            for row, raw in zip(kept, loaded.encoder.documents([*kept.values()]), strict=True):
                vectors[row] = loaded.unit_vector(raw)
        return vectors

    def _ready(self, sample: str | None = None) -> _Loaded:
        if self._loaded is None:
            sample = bounded(sample) or "hello"
            try:
                encoder = _open(self._setting)
                (width,) = np.shape(encoder.task(sample))
                if not width:
                    raise ValueError("it gave an empty vector")
            except Exception as error:
                raise _unavailable(self._setting, self.label, error) from error
            self._loaded = _Loaded(encoder, width)
        return self._loaded


def bounded(text: str | None) -> str:
    """The part of a text that is read, as valid Unicode; "" if there is nothing to read."""
    if text is None:
        return ""
    if not isinstance(text, str):
        raise InvalidInput(f"A task's text must be a string or None, not {type(text).__name__}.")
    if len(text) > MAX_CHARACTERS:
        text = text.lstrip()[:MAX_CHARACTERS]
    if text.isspace():
        return ""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _open(setting: EncoderSetting) -> Encoder:
    if isinstance(setting, str) and setting == "hashing":
        return HashingEncoder()
    if setting is None or isinstance(setting, str | os.PathLike):
        with _model_lock:
            from langgraph_bandit.features.onnx_encoder import shared_encoder

            model = setting if setting is None or isinstance(setting, str) else Path(setting)
            return shared_encoder(locate(model))
    return Batching(LangChainEncoder(setting))


def _unavailable(setting: EncoderSetting, name: str, error: Exception) -> EncoderUnavailable:
    if setting is None or isinstance(setting, str | os.PathLike):
        ways_out = (
            "Allow one download from the Hugging Face Hub, or set encoder= to a folder with "
            "tokenizer.json and model.onnx, to a LangChain Embeddings object"
        )
    else:
        ways_out = "Check its embed_query, or set encoder= to None for the local default model"
    cause = " ".join(str(error).split())[:300].rstrip(".")
    return EncoderUnavailable(
        f"Cannot load the encoder {name} ({type(error).__name__}: {cause}). "
        f'{ways_out}, or to "hashing", which needs no download and routes less well.'
    )


@cache
def _folding(width: int) -> tuple[np.ndarray, Floats]:
    """A count sketch, which keeps angles on average. Its signs are the same in every release."""
    bits = np.frombuffer(hashlib.shake_128(b"folding").digest(width), dtype=np.uint8) & 1
    return np.arange(width) % MAX_TEXT_SIZE, bits * 2.0 - 1.0
