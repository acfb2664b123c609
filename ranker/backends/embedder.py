"""The embedding model, as the index and a query use it."""

from dataclasses import dataclass

import numpy as np

from memory_index.base.arrays import Floats, unit
from memory_index.base.deadline import Deadline
from memory_index.base.progress import Progress
from ranker.hub.catalogue import ModelSource, catalogue
from ranker.hub.fetch import Downloads, fetch, locate
from ranker.llama.embed import Encoder
from ranker.llama.model import open_model
from ranker.state.query import Query
from ranker.storage import fingerprint


@dataclass(frozen=True)
class QueryVectors:
    mean: Floats  # of the windows' unit vectors, by weight
    windows: Floats
    window_weights: Floats  # sum to 1


class LocalEmbedder:
    def __init__(self, spec: str, device: str, downloads: Downloads, deadline: Deadline, progress: Progress) -> None:
        model = locate(catalogue().default_embedder if spec == "default" else spec)
        path = fetch(model, downloads, progress)
        self.name = model.name
        self.encoder = Encoder(open_model(path, device, deadline))
        self.width = self.encoder.model.width
        self.identity = path.stem if isinstance(model, ModelSource) else fingerprint(path)
        self._leads = (model.state_prefix, model.passage_prefix) if isinstance(model, ModelSource) else ("", "")

    def close(self) -> None:
        self.encoder.close()

    def embed_passage(self, text: str) -> Floats:
        return self.encoder.encode(self.encoder.model.tokenise(text), self._leads[1])

    def embed_query(self, query: Query, deadline: Deadline) -> QueryVectors | None:
        """As many windows as the deadline allows. None if the state gives no tokens, or there is no time at all."""
        means, ends = [], []
        for start, end in query.windows:
            if not deadline.passed and (tokens := self.encoder.model.tokenise(query.state[start:end])):
                means.append(self.encoder.encode(tokens, self._leads[0]))
                ends.append(end)
        if not means:
            return None
        windows, window_weights = unit(np.stack(means)), query.weights_at(np.array(ends))
        window_weights /= window_weights.sum()
        return QueryVectors((window_weights @ windows).astype(np.float32), windows, window_weights)
