"""`memhint replay`."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from memory_index.base.text import counted
from ranker.cli.options import Html, Json, JudgeSpec, Memory, Transcripts
from ranker.cli.streams import (
    USUAL_WIDTH,
    print_json,
    print_table,
    print_text,
    say,
    short_path,
    terminal_width,
)
from ranker.cli.work import working
from ranker.evaluate import page
from ranker.evaluate.metrics import interval
from ranker.evaluate.plain import MISSES, ranker_name, scored_groups
from ranker.evaluate.replay import rank_history, read_history, require_room, write_suite
from ranker.folders import find_sources
from ranker.settings.config import settings_with

_COLUMNS = {"hit@1": "Top 1", "hit@3": "Top 3", "hit@5": "Top 5", "hint_precision": "On target", "silence": "Quiet"}
_LEGEND = (
    "Top N: how often a note that was read is among the first N, with a 95% interval where there are enough cases. "
    "On target: the share of a hint's notes that were read. Quiet: how often there is no hint when no note was read."
)


def replay(
    transcripts: Transcripts = None,
    memory: Memory = None,
    judge: JudgeSpec = None,
    export: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the checkpoints as an eval suite.")] = None,
    html: Html = None,
    as_json: Json = False,
) -> None:
    """Test the ranking on past sessions: does it predict the notes that the agent went on to read?

    \b
      memhint replay
      memhint replay ~/.pi/agent/sessions --memory notes --html replay.html
    """
    settings = settings_with(judge)
    sources = find_sources(settings, memory, only_existing=not memory)
    if export:
        require_room(export, sources.folders)
    if html:
        page.require_page_name(html)
    with working(settings.config) as (workspace, run):
        past = read_history(transcripts or [], settings, sources, run)
        report, comparison = rank_history(workspace, past, run)
    if export:
        write_suite(past, export)
        say(f"Wrote {counted(len(past.collection.cases), 'case')} and a copy of the notes to {export}.")
    if html:
        page.write_page(html, "replay", report, comparison)
    if as_json:
        print_json(report)
    else:
        _print_replay(report)


def _print_replay(report: dict[str, Any]) -> None:
    width, checkpoints = terminal_width() or USUAL_WIDTH, report["checkpoints"]

    def paragraph(text: str) -> None:
        print_text(f"\n{text}", width)

    print_text(report["verdict"], width)
    kinds = Counter("task" if one["subagent"] and one["kind"] == "cold" else one["kind"] for one in checkpoints)
    tasks = f", {counted(kinds['task'], 'subagent')}" if kinds["task"] else ""
    replayed = f"{counted(kinds['cold'], 'first message')}{tasks} and {counted(kinds['compaction'], 'compaction')}"
    with_read = sum(bool(one["read"]) for one in checkpoints)
    paragraph(f"Replayed {replayed}. A note was read after {with_read} of them.")
    groups = scored_groups(report["arms"])
    for heading, arms in groups.items():
        cases = max(arm["hit@3"]["cases"] for arm in arms.values() if "hit@3" in arm)
        paragraph(f"{heading} ({counted(cases, 'case')})")
        rows = [[ranker_name(name), *(_cell(arm, column) for column in _COLUMNS)] for name, arm in arms.items()]
        print_table([["", *_COLUMNS.values()], *rows], numbers_from=1)
    if groups:
        paragraph(_LEGEND + "".join(f" The judge is {arm.partition(':')[2]}." for arm in report["arms"] if ":" in arm))
    if later := sum(bool(set(one["read"]) & set(one["written_later"])) for one in checkpoints):
        paragraph(f"In {counted(later, 'case')}, a note that was read has changed since. It may match by hindsight.")
    for key, heading in MISSES.items():
        if report[key]:
            paragraph(f"{heading}:")
            counts = [f"  {note['times']} of {note['of']}" for note in report[key]]
            paths = (short_path(note["path"], width - max(map(len, counts)) - 2) for note in report[key])
            print_table(list(zip(counts, paths, strict=True)))


def _cell(arm: dict[str, Any], column: str) -> str:
    return f"{arm[column]['mean']:.2f}{interval(arm[column]) if column == 'hit@3' else ''}" if column in arm else "-"
