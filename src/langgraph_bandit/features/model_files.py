"""Finds an ONNX sentence encoder's files in a folder or on the Hugging Face Hub."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
DEFAULT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"

_DEFAULT_NAMES = (DEFAULT_MODEL, "sentence-transformers/all-MiniLM-L6-v2", "all-MiniLM-L6-v2")
_GRAPHS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class ModelFiles:
    graph: Path
    tokenizer: Path
    pooling: Path | None

    def digest(self) -> str:
        """Names the weights, so that a copy in another place counts as the same encoder."""
        with self.graph.open("rb") as graph:
            return hashlib.file_digest(graph, "sha256").hexdigest()[:16]


def locate(model: str | Path | None) -> ModelFiles:
    """The files of a folder or a Hub model. A model that is cached needs no network."""
    if model is None:
        return _from_hub(DEFAULT_MODEL, DEFAULT_REVISION)
    folder = Path(model).expanduser()
    if folder.is_dir():
        return _in_folder(folder)
    if isinstance(model, Path) or model.startswith((".", "~")) or folder.is_absolute():
        raise FileNotFoundError(f"there is no folder {folder}")
    name, _, revision = model.partition("@")
    return locate(None) if model in _DEFAULT_NAMES else _from_hub(name, revision or None)


def _in_folder(folder: Path) -> ModelFiles:
    graph = _best_graph([name for name in _GRAPHS if (folder / name).is_file()])
    if not (folder / _TOKENIZER).is_file():
        raise FileNotFoundError(f"it has no {_TOKENIZER}")
    pooling = folder / _POOLING
    return ModelFiles(folder / graph, folder / _TOKENIZER, pooling if pooling.is_file() else None)


def _best_graph(present: list[str]) -> str:
    for name in _GRAPHS:
        if name in present:
            return name
    raise FileNotFoundError(f"it has none of the ONNX files {', '.join(_GRAPHS)}")


def _from_hub(name: str, revision: str | None) -> ModelFiles:
    from huggingface_hub import hf_hub_download, model_info, try_to_load_from_cache

    # The tokenizer is fetched last, so a cache that has it and a graph has everything.
    tokenizer = try_to_load_from_cache(name, _TOKENIZER, revision=revision)
    if isinstance(tokenizer, str):
        folder = Path(tokenizer).parent
        if any((folder / graph).is_file() for graph in _GRAPHS):
            return _in_folder(folder)
    listing = model_info(name, revision=revision, timeout=_TIMEOUT_SECONDS).siblings
    present = [file.rfilename for file in listing or ()]
    graph = _best_graph(present)
    for file in (f"{graph}_data", _POOLING, graph):
        if file in present:
            hf_hub_download(name, file, revision=revision)
    return _in_folder(Path(hf_hub_download(name, _TOKENIZER, revision=revision)).parent)
