"""Sentence embeddings from an ONNX model, which the operator names by hub name or folder.

A session records its model as `NAME@DIGEST`. The digest is of the model's files and alone decides
whether two models are the same; a name in a config is never fetched.
"""

import hashlib
import os
import threading
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from regretless.errors import NoEmbeddingModel, show

SETTING = "REGRETLESS_EMBEDDING_MODEL"
DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

_GRAPHS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_TOKENIZER, _POOLING = "tokenizer.json", "1_Pooling/config.json"
_MOST_TOKENS = 256
_MOST_CHARACTERS = 16 * _MOST_TOKENS  # so that a long text is not tokenised only to be cut
_REMEMBERED = 4096  # texts, since most are read twice: to predict, and to learn
_SECONDS_PER_TEXT, _SECONDS_PER_CHARACTER = 5e-3, 3e-5

_loaded: dict[str, "Embedder"] = {}
_loading = threading.Lock()


class Embedder:
    """One model, which all sessions and threads share."""

    def __init__(self, name: str) -> None:
        import onnxruntime
        import tokenizers

        graph, tokenizer, pooling = _files(name)
        pooled_by = orjson.loads(pooling.read_bytes()) if pooling else {}
        self._pools_first = bool(pooled_by.get("pooling_mode_cls_token"))
        digest = hashlib.sha256(bytes([self._pools_first]))
        for path in (graph, tokenizer, *sorted(graph.parent.glob(f"{graph.name}?data"))):
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        self.name, self.digest = name, digest.hexdigest()[:16]
        settings = tokenizers.Tokenizer.from_file(str(tokenizer))
        settings.padding, settings.truncation = None, tokenizers.Truncation(_MOST_TOKENS)
        self._tokenizer = settings.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the service has its own threads
        self._graph = onnxruntime.InferenceSession(str(graph), options, ["CPUExecutionProvider"])
        self._inputs = [one.name for one in self._graph.get_inputs()]
        outputs = [one.name for one in self._graph.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        self._recent: OrderedDict[bytes, NDArray[np.float32]] = OrderedDict()
        self._lock = threading.Lock()
        self.size = len(self._run("a " * _MOST_TOKENS))  # and a model that cannot run fails now

    def __reduce__(self) -> tuple[Any, ...]:
        return embedder, (self.identity,)

    @property
    def identity(self) -> str:
        return f"{self.name}@{self.digest}"

    def embed(self, text: str) -> NDArray[np.float32]:
        """A vector of length 1, which the caller must not change."""
        text = text[:_MOST_CHARACTERS]
        key = xxh3_128_digest(text.encode(errors="replace"))
        if (vector := self._recent.get(key)) is None:
            vector = self._run(text)
            with self._lock:
                self._recent[key] = vector
                if len(self._recent) > _REMEMBERED:
                    self._recent.popitem(last=False)
        return vector

    def _run(self, text: str) -> NDArray[np.float32]:
        """One text at a time: a quantised model scales by its whole batch, so a text's vector
        would else depend on the texts beside it."""
        ids = np.array([self._tokenizer.encode(text).ids or [0]], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        (output,) = self._graph.run([self._output], {name: given[name] for name in self._inputs})[0]
        if output.ndim > 1:
            output = output[0] if self._pools_first else output.mean(axis=0, dtype=np.float64)
        vector = np.nan_to_num(output.astype(np.float64), posinf=0, neginf=0)
        return np.asarray(vector / max(np.sqrt((vector**2).sum()), 1e-30), np.float32)


def embedder(wanted: str | None = None) -> Embedder:
    """The operator's model with this identity or name, or else the first. It may be downloaded.

    Raises `NoEmbeddingModel`.
    """
    names = [name.strip() for name in os.environ.get(SETTING, "").split(",") if name.strip()]
    names = names or [DEFAULT_MODEL]
    if wanted is None or wanted in names:
        return _load(wanted or names[0])
    name, _, digest = wanted.rpartition("@")
    for model in map(_load, sorted(names, key=name.__ne__)):
        if model.digest == digest:
            return model
    present = ", ".join(_load(name).identity for name in names)
    raise NoEmbeddingModel(
        f"The session's embedding model is {wanted[:300]}, and this server has {present}. Add its "
        f"name or folder to {SETTING}, after a comma; another model's vectors would mislead it."
    )


def embedding_seconds(texts: int, characters: int) -> float:
    """Roughly what so many texts take, with so many characters in all."""
    read = min(characters, texts * _MOST_CHARACTERS // 4)
    return texts * _SECONDS_PER_TEXT + read * _SECONDS_PER_CHARACTER


def _load(name: str) -> Embedder:
    if name in _loaded:
        return _loaded[name]
    with _loading:
        try:
            return _loaded.get(name) or _loaded.setdefault(name, Embedder(name))
        except ImportError as error:
            raise NoEmbeddingModel(
                f'features.embed needs {error.name}: run pip install "regretless[embeddings]" '
                "where the server runs."
            ) from None
        except Exception as error:  # the three libraries share no base class of errors
            cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
            raise NoEmbeddingModel(
                f"The embedding model {show(name)} cannot be loaded: {cause.rstrip('.')}. Set "
                f"{SETTING} to a model on the Hugging Face hub, or to a folder, that has "
                f"{_TOKENIZER} and {_GRAPHS[1]}."
            ) from None


def _files(name: str) -> tuple[Path, Path, Path | None]:
    """The graph, the tokeniser and any choice of pooling. A copy in the hub's cache comes first,
    so that a restart needs no network and is not handed a newer revision."""
    if Path(name).is_dir():
        return _found_in(Path(name))
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(name, _TOKENIZER)
    if isinstance(cached, str):
        return _found_in(Path(cached).parent)
    listed = hub.list_repo_files(name)
    graph = next((graph for graph in _GRAPHS if graph in listed), None)
    if graph is None:
        raise FileNotFoundError("it has no ONNX file")
    for file in listed:
        if file == _POOLING or file.startswith(graph):
            hub.hf_hub_download(name, file)
    # Last, since it marks the copy as whole.
    return _found_in(Path(hub.hf_hub_download(name, _TOKENIZER)).parent)


def _found_in(folder: Path) -> tuple[Path, Path, Path | None]:
    graph = next((folder / graph for graph in _GRAPHS if (folder / graph).is_file()), None)
    if graph is None:
        raise FileNotFoundError(f"{folder} has no ONNX file")
    pooling = folder / _POOLING
    return graph, folder / _TOKENIZER, pooling if pooling.is_file() else None
