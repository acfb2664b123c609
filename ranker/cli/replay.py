"""`memhint replay`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ranker.cli.evaluate import print_figures
from ranker.cli.options import Html, Json, JudgeSpec, Memory, Transcripts
from ranker.cli.streams import print_json, print_table, say
from ranker.cli.work import working
from ranker.evaluate import page
from ranker.evaluate.replay import rank_history, read_history, require_room, write_suite
from ranker.folders import find_sources
from ranker.settings.config import settings_with

_COLUMNS = ("hit@1", "hit@3", "hit@5", "precision@3")
_GROUPS = {
    "unhinted": "Unhinted checkpoints",
    "shadow": "Shadow checkpoints: ranked at the time, but not shown",
    "hinted": "Hinted checkpoints: a hint causes reads, so these flatter it",
    "feedback": "Your feedback",
}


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
        say(f"Wrote {len(past.collection.cases)} cases and a copy of the notes to {export}.")
    if html:
        page.write_page(html, "replay", report, comparison)
    if as_json:
        print_json(report)
    else:
        _print_replay(report)


def _print_replay(report: dict[str, Any]) -> None:
    checkpoints = report["checkpoints"]
    cold, with_read = sum(one["kind"] == "cold" for one in checkpoints), sum(bool(one["read"]) for one in checkpoints)
    print(f"{cold} cold starts and {len(checkpoints) - cold} compactions. A note was read after {with_read} of them.\n")
    for group, heading in _GROUPS.items():
        figures = {name: arm["groups"][group] for name, arm in report["arms"].items() if group in arm["groups"]}
        if cases := max((one["hit@3"]["cases"] for one in figures.values() if "hit@3" in one), default=0):
            print(f"{heading} ({cases} with a note; 95% intervals)")
            print_figures(figures, _COLUMNS, {"hint_precision": ".2f", "silence": ".2f"}, report["against"])
    if later := sum(bool(set(one["read"]) & set(one["written_later"])) for one in checkpoints):
        print(f"After {later} checkpoints, a note that was read has been written since. It may match by hindsight.\n")
    for key, heading in (("read_but_missed", "read, but not hinted"), ("hinted_but_ignored", "hinted, but not read")):
        if report[key]:
            print(f"Often {heading}:")
            print_table([(f"  {note['times']} of {note['of']}", note["path"]) for note in report[key]])
