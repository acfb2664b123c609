"""Judge 20 cards and 25 passages against 1,000- and 4,000-token states in every way, side by side, with one GGUF.

    python benchmarks/judge_speed.py [--judge SPEC] [--server PATH/TO/llama-server] [--rounds N] [--state TOKENS]

Models are loaded and warm, and every run starts with an empty cache. On a GPU build, both sides use the GPU:
benchmarks/random_model.py writes models in the shapes of the 0.6B and the 27B for that.
"""

import argparse
import json
import shutil
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import httpx2
from llama_process import llama_server
from workload import CARDS, PASSAGES, Shortlist, Workload, side_by_side, workload

from ranker.hub.fetch import fetch
from ranker.hub.spec import local_model, parse_spec
from ranker.judges import NOTES
from ranker.llama.context import BatchToken, Context, Layout, choose_layout
from ranker.llama.devices import thread_count
from ranker.llama.fork import Forker
from ranker.llama.loading import open_model
from ranker.llama.model import SLOT, Model

# The same words as memhint's prompt, in the usual order: the whole question follows each block.
USUAL = f"{NOTES.opening}\n\n{SLOT}\n\n{NOTES.candidate}:\n{SLOT}\n\n{NOTES.question} Answer only Yes or No."
# Always one slot, because each further slot would evaluate the prefix again. The fastest of these is taken.
SERVER_SETTINGS = [["-fa", fa, "-ctk", cache, "-ctv", cache] for fa in ("on", "off") for cache in ("f16", "f32")]
SCREENED_BLOCKS = 2
CHECKPOINT_TOKENS = 4
STATES = (1000, 4000)
TARGETS = {"plain": "at least 0.87", "serial": "above 1; 1.7 on a GPU", "server": "above 1", "server, usual": "1.3"}


def forked(forker: Forker, job: Workload) -> None:
    forker.forget()
    forker.run(job.prefix, job.branches, job.reading)


def _decode(context: Context, tokens: list[int], start: int) -> None:
    entries = [BatchToken(token, start + at, 0, at == len(tokens) - 1) for at, token in enumerate(tokens)]
    for at in range(0, len(entries), size := context.layout.pass_tokens):
        context.decode(entries[at : at + size])


def plain(context: Context, job: Workload) -> None:
    """The floor: as many tokens as one prompt."""
    context.clear()
    _decode(context, job.prefix + [token for branch in job.branches for token in branch], 0)


def serial(context: Context, job: Workload) -> None:
    """Save the prefix once, and restore it for each branch."""
    context.clear()
    _decode(context, job.prefix, 0)
    saved = context.state(0)
    for branch in job.branches:
        if not context.restore(0, saved):
            raise RuntimeError("the saved prefix was refused")
        _decode(context, branch, len(job.prefix))


def served(client: httpx2.Client, job: Workload, is_hybrid: bool) -> list[float]:
    """The seconds of each request, by the server's own clock."""
    prompts = [job.prefix + branch for branch in job.branches]
    if is_hybrid:
        prompts.insert(0, prompts[0][: len(job.prefix) + CHECKPOINT_TOKENS])
    timings = []
    for at, prompt in enumerate(prompts):
        request = {"prompt": prompt, "n_predict": 1, "cache_prompt": at > 0, "samplers": ["top_k"], "top_k": 2}
        reading = {"n_probs": 2, "post_sampling_probs": True, "response_fields": ["timings"], "id_slot": 0}
        reading["logit_bias"] = [[token, 100] for token in job.reading.yes + job.reading.no]
        timings.append(client.post("/completion", json=request | reading).raise_for_status().json()["timings"])
    evaluated = sum(timing["prompt_n"] for timing in timings)
    if not 0.95 * job.tokens <= evaluated <= 1.05 * job.tokens:
        raise RuntimeError(f"the server evaluated {evaluated} tokens, not {job.tokens}: the comparison would be unfair")
    return [timing["prompt_ms"] / 1000 for timing in timings]


def fastest_server(stack: ExitStack, program: str, model: Model) -> httpx2.Client:
    job, pass_tokens = workload(model, STATES[0], NOTES.yes_no), str(choose_layout(model).pass_tokens)
    common = ["-np", "1", "-c", "5120", "-t", str(thread_count()), "-ub", pass_tokens, "--cache-ram", "0"]

    def start(stack: ExitStack, setting: list[str]) -> httpx2.Client:
        flags = [*common, "-ngl", "999" if model.on_gpu else "0", *setting]
        url = stack.enter_context(llama_server(program, model.path, *flags))
        return stack.enter_context(httpx2.Client(base_url=url, timeout=None, trust_env=False))

    def estimate(setting: list[str]) -> float:
        with ExitStack() as own:
            few = replace(job, branches=job.branches[: 1 + SCREENED_BLOCKS])
            seconds = served(start(own, setting), few, model.is_recurrent)
        whole = (
            sum(seconds) + sum(seconds[-SCREENED_BLOCKS:]) * (len(job.branches) - len(few.branches)) / SCREENED_BLOCKS
        )
        print(f"llama-server {' '.join(setting)}: about {whole:.1f} s", flush=True)
        return whole

    return start(stack, min(SERVER_SETTINGS, key=estimate))


def measure(
    model: Model, shown: Shortlist, state_tokens: int, client: httpx2.Client | None, rounds: int
) -> dict[str, object]:
    job, usual = (workload(model, state_tokens, prompt, shown) for prompt in (NOTES.yes_no, USUAL))
    with ExitStack() as stack:
        forker = stack.enter_context(closing(Forker(model)))
        alone = stack.enter_context(Context(model, job.tokens, 1, layout=Layout(1, forker.layout.pass_tokens)))
        methods: dict[str, Callable[[], object]] = {
            "memhint": partial(forked, forker, job),
            "plain": partial(plain, alone, job),
            "serial": partial(serial, alone, job),
        }
        if client:
            methods["server"] = partial(served, client, job, model.is_recurrent)
            methods["server, usual"] = partial(served, client, usual, model.is_recurrent)
        forker.run(job.prefix[:64], job.branches[:2], job.reading)
        seconds = side_by_side(methods, rounds)
    print(f"\n{shown.count} {shown.name}, a state of {state_tokens} tokens")
    for name, value in seconds.items():
        tokens = usual.tokens if name == "server, usual" else job.tokens
        ratio = f"{value / seconds['memhint']:.2f} times memhint's (target: {TARGETS[name]})" if name in TARGETS else ""
        print(f"  {name:14} {tokens:5} tokens {value:7.2f} s  {ratio}", flush=True)
    return {"shown": shown.name, "state_tokens": state_tokens, "seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--judge", default="smollm2-135m")
    parser.add_argument("--server", default=shutil.which("llama-server"))
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--state", type=int, action="append", help="Its size in tokens.")
    options = parser.parse_args()
    if not options.server:
        print("No llama-server was found, so its two rows are left out.")
    path: Path = fetch(local_model(parse_spec(options.judge)), "always")
    with open_model(path) as model, ExitStack() as stack:
        client = fastest_server(stack, options.server, model) if options.server else None
        cases = product((CARDS, PASSAGES), options.state or STATES)
        runs = [measure(model, shown, state_tokens, client, options.rounds) for shown, state_tokens in cases]
        print(json.dumps({"judge": path.name, "gpu": model.on_gpu, "threads": thread_count(), "runs": runs}))


if __name__ == "__main__":
    main()
