"""How near is embedding to this machine's limit? The same tokens through memhint, llama.cpp and onnxruntime.

pip install onnxruntime huggingface_hub
python benchmarks/embedding_speed.py NOTES
"""

import argparse
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from workload import side_by_side

from memory_index.base import Run
from memory_index.sources import Sources
from ranker.backends.embedder import LocalEmbedder
from ranker.hub.spec import Keyword
from ranker.llama.devices import thread_count
from ranker.settings.config import Config
from ranker.workspace import Workspace

ROUNDS = 3


def through_onnx(file: str, texts: list[list[int]]) -> Callable[[], object]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count()
    session = onnxruntime.InferenceSession(hf_hub_download("Xenova/all-MiniLM-L6-v2", file), options)
    rows = (np.array([tokens]) for tokens in texts)
    inputs = [{"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": 0 * row} for row in rows]
    return lambda: [session.run(None, one) for one in inputs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("notes", type=Path)
    sources, run = Sources((parser.parse_args().notes.resolve(),)), Run()
    with Workspace(Config()).snapshot(sources, run) as snapshot:
        texts = [snapshot.passage_text(at) or "" for at in range(len(snapshot.corpus.keys))]
    with closing(LocalEmbedder(Keyword.DEFAULT, "cpu", "always", run)) as embedder:
        tokens = [embedder.tokens(text, "passage") for text in texts]
        methods: dict[str, Callable[[], object]] = {
            "memhint": lambda: embedder.embed(texts, "passage"),
            "llama.cpp, one by one": lambda: [embedder.embed([text], "passage") for text in texts],
            "onnxruntime": through_onnx("onnx/model.onnx", tokens),
            "onnxruntime, 8 bits": through_onnx("onnx/model_quantized.onnx", tokens),
        }
        seconds = side_by_side(methods, ROUNDS)
    count = sum(map(len, tokens))
    for name, own in seconds.items():
        print(f"{name:22} {count / own:6.0f} tokens a second, {own / seconds['memhint']:.2f} of the time")


if __name__ == "__main__":
    main()
