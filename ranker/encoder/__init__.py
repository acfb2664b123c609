"""The embedding model: a BERT from a GGUF, run by onnxruntime in 8 bits."""

import json
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from memory_index.base import Code, Run, Share
from memory_index.base.arrays import Floats
from memory_index.vectors import Role
from ranker import storage
from ranker.encoder.word_pieces import WordPieces
from ranker.errors import ModelError, SlowStartError
from ranker.hub.fetch import Downloads, advised, cached_path, fetch
from ranker.hub.spec import Keyword, ModelSource, ModelSpec, catalogue, local_model, require_gguf
from ranker.isolation import run_on_model

if TYPE_CHECKING:
    from ranker.llama.model import Model

VERSION = 1  # raise this when the graph gives other vectors
_CHARACTERS_PER_TOKEN = 32  # well above any real text, to bound the tokeniser's work


class LocalEmbedder:
    def __init__(self, spec: ModelSpec, downloads: Downloads, run: Run) -> None:
        source = catalogue().embedders[catalogue().default_embedder] if spec is Keyword.DEFAULT else local_model(spec)
        path = fetch(source, downloads, run.progress)
        require_gguf(path)
        try:
            self._session, about = open_graph(path, run)
            self._tokeniser = _tokeniser(about["pieces"], about["unknown"], path, run)
        except SlowStartError:
            # For this code a hook starts the background process, which has the time.
            run.notify(
                "The embedder has to start once without a deadline, as in `memhint index`.", Code.VECTORS_PENDING
            )
            raise
        self._path, self._frame, self._most_tokens = path, about["frame"], about["most_tokens"]
        self.name, self.width, self.encoded_tokens = source.name, about["width"], 0
        is_own = isinstance(source, ModelSource) and path == cached_path(source)
        self.identity = f"{path.stem if is_own else storage.fingerprint(path)} {VERSION}"
        self._prefixes = (source.state_prefix, source.passage_prefix) if isinstance(source, ModelSource) else ("", "")

    def close(self) -> None:
        self._tokeniser.close()

    def embed(self, texts: Sequence[str], role: Role) -> Floats:
        """Embed as much of each text as fits."""
        rows = [self.tokens(text, role) for text in texts]
        vectors = np.array(self._in_parallel(rows) if rows[1:] else list(map(self._vector, rows)))
        self.encoded_tokens += sum(map(len, rows))
        if not np.isfinite(vectors).all():
            raise ModelError(f"{self._path} gives vectors that are not numbers.")
        return vectors.reshape(len(rows), self.width)

    def tokens(self, text: str, role: Role) -> list[int]:
        opening, closing = self._frame
        prefix = self._tokeniser.tokenise(self._prefixes[role == "passage"])
        tokens = prefix + self._tokeniser.tokenise(text[: self._most_tokens * _CHARACTERS_PER_TOKEN])
        return [opening, *tokens[: self._most_tokens - 2], closing]

    def _in_parallel(self, rows: list[list[int]]) -> list[Floats]:
        """Give each thread whole texts, so that none waits for one that the system has put aside."""
        from concurrent.futures import ThreadPoolExecutor

        from ranker.llama.devices import thread_count

        with ThreadPoolExecutor(thread_count()) as threads:
            return list(threads.map(self._vector, rows))

    def _vector(self, tokens: list[int]) -> Floats:
        """Run one text alone: a pass shares one scale for its rounding, so others would change its vector."""
        inputs = {"tokens": np.array([tokens], np.int64), "places": np.arange(len(tokens), dtype=np.int64)[None]}
        try:
            return np.asarray(self._session.run(None, inputs)[0])
        except Exception as error:  # onnxruntime's errors have no common class
            raise ModelError(f"{self._path} failed: {error}") from None


def _tokeniser(pieces: str, unknown: int, path: Path, run: Run) -> "WordPieces | Model":
    if pieces:
        return WordPieces(pieces.split("\n"), unknown)
    from ranker.llama.loading import open_model

    return open_model(path, "cpu", run.deadline)


def open_graph(model: Path, run: Run, anew: bool = False) -> tuple[Any, dict[str, Any]]:
    """Load the graph of this GGUF, and what that says of itself. Make it first, if it is missing or damaged."""
    graph, runtime = graph_of(model), _runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL  # it is written as it should run
    if run.deadline.is_set:  # for a few texts, packing the weights takes longer than it saves
        options.add_session_config_entry("session.disable_prepacking", "1")
    fault = None
    for again in (anew, True):
        if again or not graph.exists():
            _export(model, graph, run, again)
        try:
            session = runtime.InferenceSession(graph, options, ["CPUExecutionProvider"])
            return session, json.loads(session.get_modelmeta().description)
        except Exception as error:
            fault = error
    raise ModelError(advised(f"onnxruntime cannot run {model}: {fault}", model))


def graph_of(model: Path) -> Path:
    """Give its place: beside the models, unless those are read-only and lack it."""
    name = f"encoders/{model.stem}-{storage.fingerprint(model)[:10]}-v{VERSION}.onnx"
    shared = storage.models() / name
    return shared if os.access(shared, os.R_OK) or os.access(storage.models(), os.W_OK) else storage.cache() / name


def _export(model: Path, graph: Path, run: Run, again: bool) -> None:
    """Leave it to a child, which the deadline can end, and which takes its imports and its memory with it."""
    deadline = run.deadline.share(Share.EXPORT_EMBEDDER)
    arguments = [str(graph), "--again"] if again else [str(graph)]
    code, message = run_on_model(f"{__name__}.export", model, *arguments, deadline=deadline)
    if code:
        raise ModelError(advised(message or f"Cannot read {model} (exit {code}).", model))


@cache
def _runtime() -> Any:
    # Its official builds report to their maker, and keep a device id for that. Only this stops them before they start.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import onnxruntime
    except (ImportError, OSError) as error:
        raise ModelError(f"onnxruntime did not load ({error}). Install memhint again.") from None
    onnxruntime.disable_telemetry_events()  # for a program that had imported it already
    return onnxruntime
