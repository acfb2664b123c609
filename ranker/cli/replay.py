"""`memhint replay`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from memory_index.base.paths import expand_home
from memory_index.base.progress import Progress
from memory_index.sources import Sources
from ranker.cli.evaluate import print_figures
from ranker.cli.options import Html, Json, JudgeSpec, Memory
from ranker.cli.output import ProgressDisplay, print_json, print_table, say, warn
from ranker.evaluate import page
from ranker.evaluate.checkpoints import find_checkpoints
from ranker.evaluate.replay import LabelledHistory, label
from ranker.settings.config import Settings, load_settings
from ranker.transcripts.branches import find_transcripts
from ranker.workspace import Workspace, require_model

Transcripts = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[TRANSCRIPT | DIR]...", help="Of Pi or Claude Code. Default: this project's."),
]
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
    from ranker.evaluate import export as suites
    from ranker.evaluate.replay import replay as run

    settings, sources = settings_for(memory, judge)
    if export:
        suites.require_room(export, sources.folders)
    if html:
        page.require_page_name(html)
    warnings: list[str] = []
    with ProgressDisplay() as progress, Workspace(settings.config, progress) as workspace:
        past = past_of(transcripts, settings, sources, warnings, progress)
        report, results = run(workspace, past, warnings)
    warn(report["warnings"])
    if export:
        suites.export(past, export)
        say(f"Wrote {len(past.bank.cases)} cases and a copy of the notes to {export}.")
    if html:
        page.write_page(html, "replay", report, results)
    if as_json:
        print_json(report)
    else:
        _print_replay(report)


def settings_for(memory: list[Path] | None, judge: str | None) -> tuple[Settings, Sources]:
    require_model(judge)
    settings = load_settings().overridden(judge=judge)
    return settings, settings.sources(memory, only_existing=not memory)


def past_of(
    places: list[Path] | None, settings: Settings, sources: Sources, warnings: list[str], progress: Progress
) -> LabelledHistory:
    named = [expand_home(place).absolute() for place in places or []]
    if not (paths := find_transcripts(named, settings.project)):
        where = ", ".join(map(str, named)) or f"the sessions that Pi and Claude Code keep for {settings.project}"
        warnings.append(f"There is no transcript in {where}.")
    return label(find_checkpoints(paths, named, warnings, progress), sources, warnings)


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
