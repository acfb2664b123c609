"""Time one judge under other layouts, thread counts and quantisations, each against what memhint chooses.

python benchmarks/tune_layout.py [--judge SPEC] [--state TOKENS] [--also GGUF]...
"""

import argparse
import os
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

from workload import PASSAGES, Workload, side_by_side, workload

from ranker.hub.fetch import fetch
from ranker.hub.spec import local_model, parse_spec
from ranker.judges import NOTES
from ranker.llama.context import Layout, choose_layout
from ranker.llama.devices import thread_count
from ranker.llama.fork import Forker
from ranker.llama.loading import open_model
from ranker.llama.model import Model


def run(model: Model, layout: Layout, job: Workload, threads: int = 0) -> None:
    """In a new context each time, as a hook has, so that only one holds memory."""
    count = str(threads or thread_count())
    with mock.patch.dict(os.environ, OMP_NUM_THREADS=count), closing(Forker(model, layout)) as forker:
        forker.run(job.prefix, job.branches, job.reading)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--judge", default="smollm2-135m")
    parser.add_argument("--state", type=int, default=1000)
    parser.add_argument("--also", type=Path, action="append", default=[], help="the same model, quantised otherwise")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    with ExitStack() as stack:
        model = stack.enter_context(open_model(fetch(local_model(parse_spec(options.judge)), "always")))
        job, chosen = workload(model, options.state, NOTES.yes_no, PASSAGES), choose_layout(model)
        layouts = [replace(chosen, wave=wave) for wave in (1, 8, 25)]
        layouts += [replace(chosen, pass_tokens=tokens) for tokens in (128, 256, 512, 2048)]
        layouts.append(replace(chosen, flash_attention=False))
        methods = {str(layout): partial(run, model, layout, job) for layout in (chosen, *layouts)}
        for threads in (max(1, thread_count() // 2), thread_count() * 2):
            methods[f"{threads} threads"] = partial(run, model, chosen, job, threads)
        for path in options.also:
            methods[path.name] = partial(run, stack.enter_context(open_model(path)), chosen, job)
        run(model, chosen, job)
        seconds = side_by_side(dict(methods), options.rounds)
    for name, value in seconds.items():
        print(f"{value:7.2f} s  {value / seconds[str(chosen)]:5.2f}  {name}")


if __name__ == "__main__":
    main()
