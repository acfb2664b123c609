"""`memhint replay` and `memhint tune`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from memory_index.base.text import printable
from ranker.cli.evaluate import print_figures
from ranker.cli.options import DryRun, Html, Json, JudgeSpec, Memory
from ranker.cli.streams import print_json, print_table, say
from ranker.cli.work import working
from ranker.context import gather
from ranker.evaluate import page
from ranker.evaluate.replay import rank_history, read_history, require_room, write_suite
from ranker.evaluate.tune import FEWEST_CASES, Fit, fit_tuning
from ranker.hosts.discovery import find_sources
from ranker.records import tuning
from ranker.scoring.prior import UNTUNED
from ranker.settings.config import settings_with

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


def tune(
    transcripts: Transcripts = None,
    memory: Memory = None,
    judge: JudgeSpec = None,
    undo: Annotated[bool, typer.Option("--undo", help="Go back to what held before the last tuning.")] = False,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Fit the ranking to what your agent reads. The result is adopted only if it wins on your later sessions.

    \b
      memhint tune
      memhint tune --undo
    """
    settings = settings_with(judge)
    sources = find_sources(settings, memory, only_existing=not memory)
    if undo:
        if dry_run:
            raise typer.BadParameter("--undo has no dry run.")
        now = tuning.undo(sources)
        said = "The tuning before it holds again." if now is not UNTUNED else "memhint is untuned again."
        print_json({"undone": now is not None}) if as_json else print(said if now else "There is no tuning to undo.")
        return
    with working(settings.config) as (workspace, run):
        cases = read_history(transcripts or [], settings, sources, run).collection
        # A tuning adds to what the hooks know by themselves, which is nothing of transcripts from elsewhere.
        fit = fit_tuning(workspace, replace(cases, past=gather(settings.project, settings.config, run)), run)
    if fit.winner and not dry_run:
        tuning.adopt(sources, fit.winner)
    if as_json:
        tests = {name: test and asdict(test) for name, test in (("ranking", fit.ranking), ("silence", fit.silence))}
        tried = fit.tried and fit.tried.model_dump(exclude={"reads"})
        outcome = {"adopted": bool(fit.winner) and not dry_run, "usable": fit.usable, "tried": tried}
        print_json(outcome | tests | {"warnings": run.warnings})
    else:
        _print_fit(fit, dry_run)


def _print_fit(fit: Fit, dry_run: bool) -> None:
    if not (tried := fit.tried):
        print(
            f"Too little history: {fit.usable} checkpoints in which the agent read a note that was not hinted, and "
            f"tuning needs {FEWEST_CASES}. Nothing changed."
        )
        return
    trust = f", the weight of {printable(tried.judge)} x{tried.judge_trust:g}" if tried.judge else ""
    reads = f"read often {tried.often:g}, read lately {tried.lately:g}"
    for name, test, measure in (
        (f"Ranking (context x{tried.context:g}, {reads}{trust})", fit.ranking, "nDCG@5"),
        (f"Silence bar{f' {tried.min_score}' if tried.min_score else ''}", fit.silence, "balanced accuracy"),
    ):
        if test is None:
            print(f"{name}: the earlier checkpoints suggest no change.")
        else:
            gain = "{mean:+.3f} [{low:+.3f}, {high:+.3f}] on {cases} later checkpoints".format(**test.gain)
            print(f"{name}: {measure} {gain}, which {'wins' if test.won else 'does not beat the noise'}.")
    if not fit.winner:
        print("Nothing changed.")
    else:
        print("What wins would be adopted." if dry_run else "What wins is adopted. To go back: memhint tune --undo")
