"""Runs a sentence encoder on ONNX Runtime. All routers of a process share a loaded model."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from langgraph_bandit.arrays import Floats
from langgraph_bandit.features.model_files import ModelFiles

MAX_TOKENS = 128


class OnnxEncoder:
    def __init__(self, files: ModelFiles) -> None:
        self._tokenizer = _load_tokenizer(files.tokenizer)
        pooling = json.loads(files.pooling.read_bytes()) if files.pooling else {}
        self._first_token = bool(pooling.get("pooling_mode_cls_token"))
        self.name = f"onnx:{files.digest()}" + (":cls" if self._first_token else "")

        # Each text runs on its caller's thread. With no pool of its own, the session takes no
        # cores from the host while idle and still works after a fork.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            str(files.graph), options, providers=["CPUExecutionProvider"]
        )
        self._inputs = [node.name for node in self._session.get_inputs()]
        outputs = [node.name for node in self._session.get_outputs()]
        self._output = ["sentence_embedding"] if "sentence_embedding" in outputs else outputs[:1]

    def task(self, text: str) -> Floats:
        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        feed = {name: known[name] for name in self._inputs}
        tokens = np.atleast_2d(self._session.run(self._output, feed)[0][0])
        vector: Floats = tokens[0] if self._first_token else tokens.mean(axis=0)
        return vector

    def documents(self, texts: Sequence[str]) -> list[Floats]:
        # A padded batch is slower on a CPU, and quantisation lets its texts change each other.
        return [self.task(text) for text in texts]


@cache
def shared_encoder(files: ModelFiles) -> OnnxEncoder:
    return OnnxEncoder(files)


def _load_tokenizer(path: Path) -> Any:
    # The file format is the one way to set these that tokenizers 0.2x and 1.x have in common.
    definition = json.loads(path.read_bytes())
    definition["padding"] = None
    definition["truncation"] = {
        "direction": "Right",
        "max_length": MAX_TOKENS,
        "strategy": "LongestFirst",
        "stride": 0,
    }
    tokenizer = Tokenizer.from_str(json.dumps(definition))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
