"""Token vectors from an encoder such as MiniLM."""

import numpy as np

from memory_index.base.arrays import Floats
from ranker.errors import ModelError
from ranker.llama.context import PLAIN, BatchToken, Context
from ranker.llama.model import Model


class Encoder:
    def __init__(self, model: Model) -> None:
        if not model.is_encoder or model.has_rank_head:
            model.close()
            raise ModelError(f"{model.path} is not a BERT-style embedding model.")
        self.model = model
        self._context = Context(model, PLAIN.pass_tokens, 1, embeddings=True)

    def close(self) -> None:
        self._context.close()
        self.model.close()

    def encode(self, text: str, prefix: str = "") -> Floats:
        """Encode the text as far as it fits: (tokens, width). `prefix` is a prompt such as `query: `.

        Texts go one at a time: an encoder's attention costs the square of the whole batch.
        """
        opening, closing = self.model.frame
        opening = opening + self.model.tokenise(prefix)
        tokens = self.model.tokenise(text)[
            : min(PLAIN.pass_tokens, self.model.context_length) - len(opening) - len(closing)
        ]
        framed = opening + tokens + closing
        self._context.clear()
        self._context.decode([BatchToken(token, at, 0, True) for at, token in enumerate(framed)])
        vectors = self._context.token_vectors(len(framed))
        if not np.isfinite(vectors).all():
            raise ModelError(f"{self.model.path} gives vectors that are not numbers.")
        return vectors
