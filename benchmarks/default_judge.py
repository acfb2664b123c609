"""What a hook gets from a judge of the default's shape, and what it pays. Needs a quiet POSIX machine.

    python benchmarks/random_model.py reranker FILE
    python benchmarks/default_judge.py FILE [--server PATH/TO/llama-server]

The file stands in for the download, in a home of its own. The server gets the same state and cards.
"""

import argparse
import json
import os
import re
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import httpx2
from llama_process import llama_server
from waiting import PROMPT, ROOT, SLOW_ROUNDS, compared, numbers, python
from workload import EXAMPLES

from memory_index.base import NO_DEADLINE, Run
from ranker import storage
from ranker.hub.fetch import cached_path, fetch
from ranker.hub.spec import catalogue
from ranker.judges import NOTES
from ranker.judges.local import LocalJudge
from ranker.llama.devices import thread_count
from ranker.llama.loading import open_model
from ranker.records import history

SUMMARY = (EXAMPLES.parent / "compaction-state.md").read_text()
ROUNDS, CARDS, CARD_CHARACTERS = 5, 5, 180


def hook(kind: str, *flags: str) -> None:
    event = {"cwd": str(Path.cwd()), "kind": kind, "text": PROMPT if kind == "cold" else SUMMARY}
    python("-m", "ranker", "hook", "pi", *flags, given=json.dumps(event))


def hooks() -> None:
    python("-m", "ranker", "index")
    python("-m", "ranker", "rank", PROMPT)  # which has no deadline, and so times the judge, as `install` does
    print(python("-m", "ranker", "status"))
    for kind in ("cold", "compaction"):
        judged, plain = compared(ROUNDS, partial(hook, kind), partial(hook, kind, "--judge", "none"))
        runs = [run for run in history.runs(Run()) if run.kind == kind and run.judge]
        cuts = (re.search(r"only the best (\d+)", " ".join(run.warnings)) for run in runs)
        cards = sorted(int(cut[1]) if cut else catalogue().families["reranker"].shortlist for cut in cuts)
        print(f"{kind}: {judged / plain:.2f} times as long as with no judge ({judged:.2f} s and {plain:.2f} s).")
        print(f"  Its verdicts were used in {len(runs)} of {ROUNDS} runs, on this many cards: {cards}", flush=True)


def beside_the_server(model: Path, program: str) -> None:
    """Each round has another state, so that neither has it cached."""
    cards = [path.read_text()[:CARD_CHARACTERS] for path in sorted(EXAMPLES.glob("*.md"))[:CARDS]]
    flags = ("--rerank", "-np", "1", "-c", "2048", "-t", str(thread_count()), "--cache-ram", "0")
    with (
        closing(LocalJudge("", open_model(model), catalogue().families["reranker"])) as judge,
        llama_server(program, model, *flags) as url,
    ):

        def here(state: str) -> None:
            assert None not in judge.score(f"{next(numbers)} {state}", cards, NO_DEADLINE, NOTES).scores

        def there(state: str) -> None:
            request = {"query": f"{next(numbers)} {state}", "documents": cards}
            httpx2.post(f"{url}/rerank", json=request, timeout=None, trust_env=False).raise_for_status()

        here(PROMPT)
        for name, state in (("a first message", PROMPT), ("a summary's opening", SUMMARY[:1000])):
            served, own = compared(SLOW_ROUNDS, partial(there, state), partial(here, state))
            print(f"llama-server over memhint, for {name}: {served / own:.2f} ({own:.1f} s; the aim is 1.5)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--server")
    arguments, known = parser.parse_args(), catalogue()
    embedder, judge = known.embedders[known.default_embedder], known.judges[known.default_judge]
    files = {embedder: fetch(embedder, "always"), judge: (model := arguments.file.resolve())}
    with tempfile.TemporaryDirectory() as work:
        os.environ.update(MEMHINT_MODELS=f"{work}/models", MEMHINT_HOME=work, HOME=work)
        storage.models().mkdir()
        for source, file in files.items():
            cached_path(source).symlink_to(file)
        Path(work, "config.toml").write_text(f"memory = '{EXAMPLES.resolve()}'\n")
        os.chdir(work)
        hooks()
        if arguments.server:
            beside_the_server(model, arguments.server)
        os.chdir(ROOT)


if __name__ == "__main__":
    main()
