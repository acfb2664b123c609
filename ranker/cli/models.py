"""`memhint models`."""

import math
from contextlib import closing
from dataclasses import replace
from typing import Annotated

import typer

from memory_index.base import MemhintError
from memory_index.base.text import printable
from ranker.cli.options import SPEC_HELP, Json
from ranker.cli.streams import print_json, print_table, say
from ranker.cli.work import relay_for, working
from ranker.encoder import open_graph
from ranker.hub.fetch import discard_if_damaged, fetch, on_disk, recent_failure
from ranker.hub.spec import Agent, Keyword, Server, catalogue, local_model, parse_spec
from ranker.judges import checks
from ranker.judges.loading import open_judge
from ranker.judges.policy import PATIENT, choose_judge
from ranker.llama.loading import open_model
from ranker.settings.config import load_settings

app = typer.Typer(help="List, download and check models.", no_args_is_help=True, rich_markup_mode=None)
_Spec = Annotated[str | None, typer.Argument(help=f"{SPEC_HELP}.")]


@app.command("list")
def list_(as_json: Json = False) -> None:
    """List the models that memhint knows by name.

    \b
      memhint models list --json
    """
    known = catalogue()
    defaults = (known.default_embedder, known.default_judge)
    rows = [
        {
            "name": name,
            "role": f"default {role}" if name in defaults else role,
            "evidence": known.profiles[name].provenance if role == "judge" else "measured",
            "download": f"{source.megabytes} MB",
            "status": "ready" if on_disk(source) else "failed" if recent_failure(source) else "absent",
            "licence": source.licence,
            "source": f"{source.repository}@{source.revision[:7]}",
        }
        for role, sources in (("judge", known.judges), ("embedder", known.embedders))
        for name, source in sources.items()
    ]
    if as_json:
        print_json({"models": rows})
    else:
        print_table([[key.upper() for key in rows[0]], *(list(model.values()) for model in rows)])


@app.command()
def pull(spec: _Spec = None) -> None:
    """Download a model, or without a name the configured embedder and judge. Resumes, and mends a damaged one.

    \b
      memhint models pull smollm2-360m
    """
    config = load_settings().config
    embedder = catalogue().default_embedder if config.embedder == Keyword.DEFAULT else config.embedder
    configured = [name for name in (embedder, config.judge) if name != Keyword.NONE]
    for wanted in [spec] if spec else [name for name in configured if not isinstance(parse_spec(name), Server | Agent)]:
        name = catalogue().default_judge if wanted == Keyword.DEFAULT else wanted
        source = local_model(parse_spec(name))
        with working(config) as (_, run):
            path = fetch(source, "always", run.progress)
            if path != source and discard_if_damaged(path):  # one that is named by its path cannot be fetched
                say(f"{path} is damaged, and is fetched again.")
                path = fetch(source, "always", run.progress)
            with open_model(path, config.device) as model:
                if model.is_encoder and not model.has_rank_head:
                    open_graph(path, run, anew=True)
        print(printable(f"{name}  {path}"))


@app.command()
def check(spec: _Spec = None, as_json: Json = False) -> None:
    """Try a judge on six pairs of a plainly relevant and a plainly irrelevant note.

    \b
      memhint models check http://127.0.0.1:9931
    """
    settings = load_settings()
    if (wanted := spec or settings.config.judge) == Keyword.NONE:
        raise MemhintError("No judge is configured. Name one: memhint models check SPEC")
    if not spec and settings.config.judge_is_shared:
        raise MemhintError(f"The agent shares this server. To check it all the same: memhint models check {wanted}")
    settings = settings.overridden(judge=wanted)
    config = settings.config
    with working(config) as (_, run), relay_for(settings, run) as relay:
        choice = choose_judge(config, replace(PATIENT, context_is_new=True, relay=relay), on_disk=())
        if choice.spec is Keyword.NONE:
            raise MemhintError(" ".join(run.warnings))
        with closing(open_judge(choice, config.device, run)) as judge:
            name, report = judge.name, checks.try_canaries(judge, again=True)
    if len(report.scores) < len(checks.PAIRS):
        raise MemhintError(f"{name} did not score every canary pair.")
    if as_json:
        scores = [[score if math.isfinite(score) else None for score in pair] for pair in report.scores]
        counts = {"passed": report.passed, "pairs": len(scores)}
        print_json({"name": name, **counts, "scores": scores, "fault": report.fault})
    else:
        rows = [
            (state, f"{relevant:.2f}", f"{irrelevant:.2f}", "ok" if relevant > irrelevant else "missed")
            for (state, _, _), (relevant, irrelevant) in zip(checks.PAIRS, report.scores, strict=True)
        ]
        print_table([("STATE", "RELEVANT", "IRRELEVANT", ""), *rows], numbers_from=1)
        about = f"{judge.profile.readout} readout, {judge.profile.provenance}"
        print(printable(f"{name} ({about}) passed {report.passed} of {len(rows)} canary pairs."))
    report.require_no_fault(name)
    if not report.is_sound:
        say("warning: it still runs, but with little weight, unless `memhint tune` shows that it helps.")
