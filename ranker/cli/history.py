"""`memhint log` and `memhint feedback`."""

import os
import shutil
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from memory_index.base import MemhintError, Run, UsageError
from memory_index.base.text import one_line, printable
from memory_index.sources import base_of, is_note_name
from ranker import context
from ranker.cli.options import Json
from ranker.cli.streams import print_json, print_table, warn
from ranker.records import debug, history
from ranker.records.history import HookRun
from ranker.scoring.explain import locate_note
from ranker.settings.project import project_root

_LISTED_RUNS = 20
_RUN_HELP = "A run's number in the list, where 1 is the last, or its id."


def log(
    run: Annotated[str | None, typer.Argument(help=_RUN_HELP)] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every run of every project.")] = False,
    clear: Annotated[bool, typer.Option("--clear", help="Delete all runs, feedback, bundles and context.")] = False,
    as_json: Json = False,
) -> None:
    """List this project's last hook runs, or show one.

    \b
      memhint log
      memhint log 1
    """

    if clear:
        if run:
            raise UsageError("--clear deletes every run, so it takes no single one.")
        shutil.rmtree(debug.folder(), ignore_errors=True)
        context.forget()
        deleted = history.clear()
        print_json({"deleted": deleted}) if as_json else print(f"Deleted {deleted} entries, and any debug bundles.")
    elif run:
        found = _find(run, everything)
        print_json(found.model_dump()) if as_json else _print_run(found)
    elif as_json:
        print_json({"runs": [one.model_dump() for one in _runs(everything, _LISTED_RUNS)]})
    elif runs := _runs(everything, _LISTED_RUNS):
        print_table([(str(number), *run_cells(one), _gist(one)) for number, one in enumerate(runs, 1)])
    else:
        print("No hook run is recorded" + ("." if everything else " for this project. --all lists every project's."))


def feedback(
    wrong: Annotated[list[str] | None, typer.Option(metavar="PATH", help="A note that did not help.")] = None,
    wanted: Annotated[list[str] | None, typer.Option(metavar="PATH", help="A note that would have helped.")] = None,
    run: Annotated[str, typer.Option("--run", metavar="RUN", help=_RUN_HELP)] = "1",
) -> None:
    """Turn the last hook run into a labelled case, for `replay` and `tune`. Repeat an option for more notes.

    \b
      memhint feedback --wrong fonts.md --wanted deploys.md
    """
    if not wrong and not wanted:
        raise UsageError("Name a note with --wrong or --wanted.")
    found = _find(run, everything=False)
    if not found.state or not found.folders:
        raise MemhintError(f"That run ranked nothing ({found.outcome}). Choose another from `memhint log` with --run.")
    good, bad = ([_note(name, found) for name in names or []] for names in (wanted, wrong))
    if both := set(good) & set(bad):
        raise UsageError(f"{both.pop()} cannot be both wrong and wanted.")
    said = history.add_feedback(found, good, bad)
    print(f'Saved for the run of {found.time}, "{one_line(found.state[-200:], 60)}":')
    print_table([*(("  wanted", path) for path in said.wanted), *(("  wrong", path) for path in said.wrong)])


def run_cells(run: HookRun) -> tuple[str, ...]:
    outcome = f"{run.outcome} (shadow)" if run.shadow else run.outcome
    return run.time, run.host, run.trigger, outcome, f"{run.seconds:.1f} s", run.judge or "no judge"


def _runs(everything: bool, limit: int | None) -> list[HookRun]:
    reading = Run()
    runs = history.runs(reading, None if everything else project_root(Path.cwd().resolve()))
    found = list(islice(runs, None if everything else limit))
    warn(reading.warnings)
    return found


def _find(name: str, everything: bool) -> HookRun:
    runs = _runs(everything or not name.isdecimal(), None)
    found = next((run for number, run in enumerate(runs, 1) if name in (str(number), run.id)), None)
    if found is None:
        raise MemhintError(f"There is no run {name}: {len(runs)} are recorded. See: memhint log")
    return found


def _note(name: str, run: HookRun) -> str:
    folders = tuple(base_of(Path(folder)) for folder in run.folders)
    path = locate_note(name, folders)
    for folder in folders if path.is_file() and is_note_name(path.name) else ():
        if (real := Path(os.path.realpath(path))).is_relative_to(folder.resolve()):
            return str(folder / real.relative_to(folder.resolve()))
    raise MemhintError(f"{name} is not a note in {', '.join(run.folders)}.")


def _gist(run: HookRun) -> str:
    return ", ".join(Path(path).name for path in run.hinted) or run.problem or ""


def _print_run(run: HookRun) -> None:
    changed = {True: ", which changed the hint", False: ", which left the hint as it was", None: ""}
    rows = [
        ("Run", f"{run.id}: {', '.join(run_cells(run))}{changed[run.judge_changed_hint]}"),
        ("Folder", run.cwd),
        ("Seconds", ", ".join(f"{step} {seconds}" for step, seconds in run.timings.items())),
        ("State", ("…" if len(run.state) > 400 else "") + one_line(run.state[-400:], 400)),
        ("Problem", run.problem or ""),
        *(("Warning", warning) for warning in run.warnings),
    ]
    print_table([row for row in rows if row[1]])
    print()
    print_table(
        [
            ("*" if one["hinted"] else "", f"{one['score']:.2f}", "{path}:{start_line}-{end_line}".format(**one))
            for one in run.results
        ]
    )
    print("\n" + "\n".join(map(printable, (run.hint or "No hint.").split("\n"))))
