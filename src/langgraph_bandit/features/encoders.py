"""The contract of a text encoder, and the two that need no model files."""

import re
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import ArrayLike

from langgraph_bandit.arrays import Floats

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings


class Encoder(Protocol):
    """Gives vectors of one length and any norm. Texts are short, valid Unicode and not blank."""

    name: str
    """The same in every process, and different for encoders whose vectors do not mix."""

    def task(self, text: str) -> ArrayLike: ...

    def documents(self, texts: Sequence[str]) -> Sequence[ArrayLike]: ...


class LangChainEncoder:
    """A user's `Embeddings`, for which tasks are queries and arms' descriptions are documents."""

    def __init__(self, embeddings: "Embeddings") -> None:
        self._embeddings = embeddings
        # The interface has no name for the model; these are the fields that providers use.
        fields = ("model", "model_name", "model_id", "deployment")
        models = (getattr(embeddings, field, None) for field in fields)
        names = dict.fromkeys(model for model in models if model and isinstance(model, str))
        self.name = ":".join([type(embeddings).__name__, *names])

    def task(self, text: str) -> ArrayLike:
        return self._embeddings.embed_query(text)

    def documents(self, texts: Sequence[str]) -> Sequence[ArrayLike]:
        return self._embeddings.embed_documents(list(texts))


class HashingEncoder:
    """Counts words and their four-letter pieces in signed slots. It knows no synonyms."""

    name = "hashing"
    _SLOTS = 512
    _PIECE = 4
    _WORD = re.compile(r"\w+|[^\w\s]{2,}")

    def task(self, text: str) -> Floats:
        words = self._WORD.findall(text.casefold()) or [text]
        marked = [f"<{word}>" for word in words]
        terms = {*marked} | {
            word[start : start + self._PIECE]
            for word in marked
            for start in range(len(word) - self._PIECE + 1)
        }
        hashes = np.array([zlib.crc32(term.encode()) for term in terms])
        signs = (hashes >> 31) * 2.0 - 1.0
        return np.bincount(hashes % self._SLOTS, signs, self._SLOTS).astype(np.float32)

    def documents(self, texts: Sequence[str]) -> list[Floats]:
        return [self.task(text) for text in texts]
