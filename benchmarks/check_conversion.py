"""Compare converted models with the reference implementation. Needs PyTorch, which memhint itself never does.

    pip install sentence-transformers
    python benchmarks/check_conversion.py [--save tests/data/reference.json]

Exits with 1 if any model is further from its reference than conversion and quantisation explain.
"""

import argparse
import json
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import snapshot_download
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForCausalLM, AutoTokenizer

from memory_index.base import Run
from memory_index.base.arrays import unit
from ranker.encoder import LocalEmbedder
from ranker.hub.convert import convert
from ranker.hub.spec import ModelSource, catalogue
from ranker.llama.fork import Forker
from ranker.llama.loading import open_model
from ranker.llama.readouts import Likelihood

TEXTS = [
    "The migration adds an index to shipments and hangs on a lock in staging.",
    "def retry(max_retries=3):\n    raise TimeoutError('gave up after 2026.4.10')",
    "Das Café schließt früh. 数据库迁移失败了。",
]
LEAST_COSINE = 0.98  # the embedder runs in 8 bits
LARGEST_DIFFERENCE = {"F32": 0.005, "Q8_0": 0.1}  # in mean log-probability per token


def check_embedder(source: ModelSource) -> tuple[bool, Any]:
    reference = SentenceTransformer(source.repository, revision=source.revision)
    texts = [f"{source.passage_prefix} {text}".strip() for text in TEXTS]
    means = unit(reference.encode(texts))
    with closing(LocalEmbedder(source, "always", Run())) as embedder:
        ours = embedder.embed(TEXTS, "passage")
    mean = min(float(unit(own) @ theirs) for own, theirs in zip(ours, means, strict=True))
    print(f"{source.name}: lowest cosine with the reference {mean:.5f}")
    return mean >= LEAST_COSINE, means[:, :8].astype(float).round(4).tolist()


def check_judge(source: ModelSource) -> tuple[bool, Any]:
    folder = Path(snapshot_download(source.repository, revision=source.revision, allow_patterns=["*.json", "model.s*"]))
    tokenizer, reference = AutoTokenizer.from_pretrained(folder), AutoModelForCausalLM.from_pretrained(folder).float()
    ids = [tokenizer(text)["input_ids"] for text in TEXTS]
    with torch.no_grad():
        rows = [reference(torch.tensor([own])).logits[0].log_softmax(-1).numpy() for own in ids]
    expected = [float(row[np.arange(1, len(own) - 1), own[2:]].mean()) for row, own in zip(rows, ids, strict=True)]
    agrees = True
    for quantisation, limit in LARGEST_DIFFERENCE.items():
        with tempfile.TemporaryDirectory() as work:
            convert(folder, Path(work, "model.gguf"), source.name, quantisation)
            with open_model(Path(work, "model.gguf"), "cpu") as model, closing(Forker(model)) as forker:
                same_tokens = [model.tokenise(text) for text in TEXTS] == ids
                found = np.array([forker.run(own[:1], [own[1:]], Likelihood())[0] for own in ids])
        worst = float(np.abs(found - expected).max())
        print(f"{source.name} {quantisation}: same tokens {same_tokens}, log-probability off by at most {worst:.4f}")
        agrees &= same_tokens and worst <= limit
    return agrees, np.round(expected, 4).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--save", type=Path, help="keep the reference's outputs, for tests that run without it")
    arguments = parser.parse_args()
    checks = {name: check_embedder(source) for name, source in catalogue().embedders.items()}
    checks["smollm2-135m"] = check_judge(catalogue().judges["smollm2-135m"])
    if arguments.save:
        kept = {"texts": TEXTS} | {name: checks[name][1] for name in (catalogue().default_embedder, "smollm2-135m")}
        arguments.save.write_text(json.dumps(kept, ensure_ascii=False) + "\n", encoding="utf-8")
    sys.exit(0 if all(agrees for agrees, _ in checks.values()) else 1)


if __name__ == "__main__":
    main()
