"""`memhint compare`."""

from dataclasses import asdict, replace
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import TypeAdapter

from memory_index.base import MemhintError, UsageError
from memory_index.redaction import MASK
from ranker import pipeline
from ranker.cli.options import Json, JudgeSpec, Memory
from ranker.cli.streams import print_json, print_table, say
from ranker.cli.work import working
from ranker.folders import find_sources
from ranker.hub.spec import Server, require_model, same_server
from ranker.judges.policy import Caller
from ranker.records import debug
from ranker.records.debug import Bundle
from ranker.request import Request, state_of
from ranker.settings.config import Settings, load_settings, validate
from ranker.tuning import Tuning


def compare(
    bundle: Annotated[Path, typer.Argument(help="A debug bundle's folder, or its name.")],
    judge: JudgeSpec = None,
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Another setting; repeat for more.")
    ] = None,
    memory: Memory = None,
    as_json: Json = False,
) -> None:
    """Run a debug bundle's input again, without a deadline, and show both rankings. Nothing is recorded or delivered.

    \b
      memhint compare BUNDLE --judge none
      memhint compare BUNDLE --set min_score=0.5
    """
    then = debug.read(bundle)
    settings = _settings(then, judge, changes or [])
    sources = find_sources(settings, memory or [Path(folder) for folder in then.folders])
    state = then.state or replace(state_of(then.text, then.kind), visible=frozenset(then.in_context))
    caller = Caller(then.agent_is_waiting, may_download=True)
    tuning = TypeAdapter(Tuning).validate_python(then.tuning)
    request = Request(state, sources, caller, then.top, tuning=tuning, asked_at=then.asked_at, past=then.past)
    request = replace(request, occasion=then.occasion)
    with working(settings.config) as (workspace, run):
        now = asdict(pipeline.rank(workspace, request, run).ranking)
    rows = list(zip_longest(*(map(_cell, ranking["results"]) for ranking in (then.ranking, now)), fillvalue=""))
    is_same = _order(then.ranking) == _order(now)
    if not is_same and then.was_cut_short:
        say("The bundle's run was cut short by its deadline, and this one had none.")
    if not is_same and MASK in then.text:
        say("The bundle's run had secrets in its input, and this one has them redacted.")
    if as_json:
        print_json({"same": is_same, "bundle": then.ranking, "now": now})
        return
    heads = [
        f"{name}: {ranking['judge']['name'] if ranking['judge'] else 'no judge'}, {ranking['timings']['total']:.1f} s"
        for name, ranking in (("The bundle", then.ranking), ("Now", now))
    ]
    print_table([heads, *rows])
    print("\nThe order and the hinted notes (*) are the same." if is_same else "\nThey differ. * is hinted.")


def _settings(bundle: Bundle, judge: str | None, changes: list[str]) -> Settings:
    if wrong := next((change for change in changes if "=" not in change), None):
        raise UsageError(f"--set {wrong}: write it as KEY=VALUE.")
    given: dict[str, Any] = dict(change.split("=", 1) for change in changes) | ({"judge": judge} if judge else {})
    require_model(given.get("judge"))
    own, recorded = load_settings(), validate(bundle.settings, "The bundle")
    # A bundle may come from someone else, and must not choose where notes are sent.
    if "judge" not in given and isinstance(recorded.judge_spec, Server):
        if not same_server(recorded.judge_spec, own.config.judge_spec):
            raise MemhintError(f"The bundle's judge is a server. To send it this run: --judge {recorded.judge}")
        given["judge_shared"] = own.config.judge_shared
    settings = replace(own, config=recorded).overridden(**given)
    return replace(settings, layers=own.layers | {"The bundle": settings.config})  # what the user hides stays hidden


def _order(ranking: dict[str, Any]) -> list[tuple[str, int, bool]]:
    return [(result["path"], result["start_line"], result["hinted"]) for result in ranking["results"]]


def _cell(result: dict[str, Any]) -> str:
    place = f"{Path(result['path']).name}:{result['start_line']}-{result['end_line']}"
    return f"{'*' if result['hinted'] else ' '} {result['score']:.3f} {place}"
