"""`memhint check`."""

from dataclasses import asdict
from itertools import groupby
from typing import Annotated

import typer

from memory_index.base import UsageError
from memory_index.base.text import counted
from memory_index.sources import Sources
from ranker import like, pipeline
from ranker.check import Checked, Finding, check
from ranker.cli.options import Json, Memory
from ranker.cli.streams import print_json, print_table, short_path, tell, terminal_width, wrapped
from ranker.cli.work import working
from ranker.folders import find_sources
from ranker.judges.policy import PATIENT
from ranker.request import Request, state_of
from ranker.settings.config import Settings, load_settings
from ranker.state import Kind

_SCREEN_LINES = 23  # and one for the prompt
_TITLES = {
    "missing_path": "cites a file that is gone",
    "superseded": "no longer holds",
    "broken_link": "links to a note that is not there",
    "duplicate": "is a near copy",
    "ignored": "is often hinted, and never opened",
    "no_description": "does not say what it is for",
}


def check_notes(
    memory: Memory = None,
    text: Annotated[str | None, typer.Option("--like", metavar="TEXT", help="Is there a note on this already?")] = None,
    everything: Annotated[bool, typer.Option("--all", help="List every finding, and not only one screen.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if anything is found.")] = False,
    as_json: Json = False,
) -> None:
    """List what to mend in the notes, worst first: dead paths and links, replaced notes, copies. It changes none.

    \b
      memhint check
      memhint check --strict --memory docs
      memhint check --like "webhooks fire twice"
    """
    settings = load_settings()
    sources = find_sources(settings, memory)
    if text is not None:
        if everything or strict:
            raise UsageError("--like looks for one topic, so it takes neither --all nor --strict.")
        _print_like(text, sources, settings, as_json)
        return
    with working(settings.config) as (workspace, run), workspace.snapshot(sources, run) as snapshot:
        found = check(snapshot, settings, run)
    if as_json:
        print_json(asdict(found) | {"counts": found.counts, "warnings": run.warnings})
    else:
        _print_findings(found, everything)
    raise typer.Exit(int(strict and bool(found.findings)))


def _print_findings(found: Checked, everything: bool) -> None:
    kinds = {kind: list(own) for kind, own in groupby(found.findings, lambda finding: finding.kind)}
    faulty = len({finding.path for finding in found.findings})
    notes = counted(found.notes, "note")
    tell(
        f"{counted(len(found.findings), 'thing')} to mend, in {faulty:,} of {notes}."
        if kinds
        else f"Nothing to mend in {notes}."
    )
    # Each kind gets one line in turn, while there is room. A remark may take two.
    room = len(found.findings) if everything else _SCREEN_LINES - 3 - len(kinds) - 2 * len(found.unchecked)
    turns = sorted((place, order, kind) for order, kind in enumerate(kinds) for place in range(len(kinds[kind])))
    shown = [kind for _, _, kind in turns[:room]]
    for kind, own in kinds.items():
        print(f"{kind} ({len(own):,}): the note {_TITLES[kind]}")
        _print_rows(own[: shown.count(kind)], is_whole=everything)
    if (rest := len(found.findings) - len(shown)) or found.unchecked:
        print()
    if rest:
        tell(f"{rest:,} more are listed by: memhint check --all")
    for gap in found.unchecked:
        tell(f"Not checked: {gap}")


def _print_rows(findings: list[Finding], is_whole: bool) -> None:
    width = None if is_whole else terminal_width()
    for one in findings:
        place = short_path(f"{one.path}:{one.line}", width and width // 3)
        print(" ", *wrapped(f"{place} {one.message}", width and width - 2, most_lines=1))


def _print_like(text: str, sources: Sources, settings: Settings, as_json: bool) -> None:
    with working(settings.config) as (workspace, run):
        request = like.asked(Request(state_of(text, Kind.COLD), sources, PATIENT))
        closest = like.closest(pipeline.rank(workspace, request, run).ranking)
    if as_json:
        findings = (Finding("like", one.path, one.start_line, one.description) for one in closest)
        scored = [asdict(finding) | {"score": one.score} for finding, one in zip(findings, closest, strict=True)]
        print_json({"findings": scored, "warnings": run.warnings})
    elif closest:
        rows = [(f"{one.score:.2f}", f"{short_path(one.path)}:{one.start_line}  {one.description}") for one in closest]
        print_table(rows, width=terminal_width())
    else:
        print("There is no note on this.")
