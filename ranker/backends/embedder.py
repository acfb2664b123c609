"""The embedding model, run in this process."""

from typing import Literal

import numpy as np

from memory_index.base import Run
from memory_index.base.arrays import Floats
from ranker import storage
from ranker.errors import ModelError
from ranker.hub.fetch import Downloads, fetch
from ranker.hub.spec import Keyword, ModelSource, ModelSpec, catalogue, local_model
from ranker.llama.context import PLAIN, BatchToken, Context
from ranker.llama.loading import open_model


class LocalEmbedder:
    def __init__(self, spec: ModelSpec, device: str, downloads: Downloads, run: Run) -> None:
        source = catalogue().embedders[catalogue().default_embedder] if spec is Keyword.DEFAULT else local_model(spec)
        path = fetch(source, downloads, run.progress)
        self.model = open_model(path, device, run.deadline)
        if not self.model.is_encoder or self.model.has_rank_head:
            self.model.close()
            raise ModelError(f"{path} is not a BERT-style embedding model.")
        self._context = Context(self.model, PLAIN.pass_tokens, 1, embeddings=True)
        self.name, self.width, self.encoded_tokens = source.name, self.model.width, 0
        self.identity = path.stem if isinstance(source, ModelSource) else storage.fingerprint(path)
        self._prefixes = (source.state_prefix, source.passage_prefix) if isinstance(source, ModelSource) else ("", "")

    def close(self) -> None:
        self._context.close()
        self.model.close()

    def embed(self, text: str, role: Literal["state", "passage"]) -> Floats:
        """Take the mean over as much of the text as fits. Texts go singly: attention costs the square of the batch."""
        opening, closing = self.model.frame
        opening = opening + self.model.tokenise(self._prefixes[role == "passage"])
        room = min(PLAIN.pass_tokens, self.model.context_length) - len(opening) - len(closing)
        tokens = opening + self.model.tokenise(text)[:room] + closing
        self._context.clear()
        self._context.decode([BatchToken(token, at, 0, True) for at, token in enumerate(tokens)])
        self.encoded_tokens += len(tokens)
        vectors = self._context.token_vectors(len(tokens))  # (tokens, width)
        if not np.isfinite(vectors).all():
            raise ModelError(f"{self.model.path} gives vectors that are not numbers.")
        return np.asarray(vectors.mean(axis=0))
