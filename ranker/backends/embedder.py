"""The embedding model, run in this process."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from memory_index.base import Code, Run
from memory_index.base.arrays import Floats
from memory_index.vectors import Role
from ranker import storage
from ranker.errors import ModelError
from ranker.hub.fetch import Downloads, cached_path, fetch
from ranker.hub.spec import Keyword, ModelSource, ModelSpec, catalogue, local_model
from ranker.llama.context import PLAIN, BatchToken, Context
from ranker.llama.loading import open_model
from ranker.llama.model import EVERY_TOKEN
from ranker.llama.runtime import SlowStartError

if TYPE_CHECKING:
    from ranker.llama.bert import Bert


class LocalEmbedder:
    def __init__(self, spec: ModelSpec, device: str, downloads: Downloads, run: Run) -> None:
        source = catalogue().embedders[catalogue().default_embedder] if spec is Keyword.DEFAULT else local_model(spec)
        path = fetch(source, downloads, run.progress)
        try:
            self.model = open_model(path, device, run.deadline)
        except SlowStartError:
            # For this code a hook starts the background process, which has the time.
            run.notify(
                "The embedder has to start once without a deadline, as in `memhint index`.", Code.VECTORS_PENDING
            )
            raise
        if not self.model.is_encoder or self.model.has_rank_head:
            self.model.close()
            raise ModelError(f"{path} is not a BERT-style embedding model.")
        self._context = Context(self.model, PLAIN.pass_tokens, 1, embeddings=True)
        self.name, self.width, self.encoded_tokens = source.name, self.model.width, 0
        is_own = isinstance(source, ModelSource) and path == cached_path(source)
        self.identity = path.stem if is_own else storage.fingerprint(path)
        if self.model.pooled != EVERY_TOKEN:  # stored vectors under the bare name are means
            self.identity += "-one-token"
        self._prefixes = (source.state_prefix, source.passage_prefix) if isinstance(source, ModelSource) else ("", "")

    def close(self) -> None:
        self._context.close()
        self.model.close()

    def embed(self, texts: Sequence[str], role: Role) -> Floats:
        """Embed as much of each text as fits."""
        rows = [self.tokens(text, role) for text in texts]
        # The two encoders round differently. Passages always get the same one, however many there are.
        if rows and role == "passage" and self._bert:
            vectors = self._bert.mean_vectors(rows)
        else:
            vectors = np.array(list(map(self._mean_vector, rows))).reshape(len(rows), self.width)
        self.encoded_tokens += sum(map(len, rows))
        if not np.isfinite(vectors).all():
            raise ModelError(f"{self.model.path} gives vectors that are not numbers.")
        return vectors

    def tokens(self, text: str, role: Role) -> list[int]:
        opening, closing = self.model.frame
        opening = opening + self.model.tokenise(self._prefixes[role == "passage"])
        room = min(PLAIN.pass_tokens, self.model.context_length) - len(opening) - len(closing)
        return opening + self.model.tokenise(text)[:room] + closing

    def _mean_vector(self, tokens: list[int]) -> Floats:
        self._context.clear()
        self._context.decode([BatchToken(token, at, 0, True) for at, token in enumerate(tokens)])
        return np.asarray(self._context.token_vectors(len(tokens))[self.model.pooled].mean(axis=0))

    @cached_property
    def _bert(self) -> "Bert | None":
        from ranker.llama.bert import Bert

        return Bert.of(self.model)
