"""The embedding model, run in this process."""

from typing import Literal

import numpy as np

from memory_index.base.arrays import Floats
from memory_index.base.run import Run
from ranker import storage
from ranker.hub.catalogue import ModelSource, catalogue
from ranker.hub.fetch import Downloads, fetch
from ranker.hub.spec import Keyword, ModelSpec, local_model
from ranker.llama.embed import Encoder
from ranker.llama.model import open_model


class LocalEmbedder:
    def __init__(self, spec: ModelSpec, device: str, downloads: Downloads, run: Run) -> None:
        source = catalogue().embedders[catalogue().default_embedder] if spec is Keyword.DEFAULT else local_model(spec)
        path = fetch(source, downloads, run.progress)
        self.model = open_model(path, device, run.deadline)
        self._encoder = Encoder(self.model)
        self.name, self.width, self.encoded_tokens = source.name, self.model.width, 0
        self.identity = path.stem if isinstance(source, ModelSource) else storage.fingerprint(path)
        self._prefixes = (source.state_prefix, source.passage_prefix) if isinstance(source, ModelSource) else ("", "")

    def close(self) -> None:
        self._encoder.close()

    def embed(self, text: str, role: Literal["state", "passage"]) -> Floats:
        vectors = self._encoder.encode(text, self._prefixes[role == "passage"])
        self.encoded_tokens += len(vectors)
        return np.asarray(vectors.mean(axis=0))
