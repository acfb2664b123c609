"""`memhint log` and `memhint feedback`, and the list of runs that `status` and `doctor` show too."""

import os
import time
from contextlib import ExitStack
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

from memory_index.base import MemhintError, Run, UsageError
from memory_index.base.text import counted, one_line, printable
from memory_index.sources import Sources, base_of, is_note_name
from ranker import context, storage
from ranker.cli.options import Json
from ranker.cli.streams import (
    print_indented,
    print_json,
    print_result,
    print_table,
    print_text,
    short_path,
    table,
    terminal_width,
    warn,
    wrapped,
)
from ranker.evaluate.uptake import notes_read_after
from ranker.folders.lookup import locate_note
from ranker.records import debug, history
from ranker.records.history import HookRun
from ranker.scoring.explain import Reason
from ranker.settings.project import project_root
from ranker.state import Kind, State

_LISTED_RUNS = 20
_BESIDE_A_PATH = len("hinted, not read  0.00  ")
_INDENT = 4
_RUN_HELP = "A run's number in the list, where 1 is the last, or its id."
_MESSAGE_CHARACTERS = 75


def log(
    run: Annotated[str | None, typer.Argument(help=_RUN_HELP)] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every run of every project.")] = False,
    clear: Annotated[bool, typer.Option("--clear", help="Delete all runs, feedback, bundles and context.")] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Say why that run ranked as it did.")] = False,
    as_json: Json = False,
) -> None:
    """List this project's last hook runs, and whether the agent read the notes that they hinted. Or show one.

    \b
      memhint log
      memhint log 1 --explain
    """

    if clear:
        if run or explain:
            raise UsageError("--clear deletes every run, so it takes no single one.")
        with ExitStack() as even_after_a_failure:
            even_after_a_failure.callback(context.forget)
            even_after_a_failure.callback(storage.delete_folder, debug.folder())
            deleted = history.clear()
        print_result({"deleted": deleted}, f"Deleted {counted(deleted, 'record')}, and any debug bundles.", as_json)
    elif run or explain:
        found = _find(run or "1", everything)
        read = notes_read_after([found]).get(found.id)
        if as_json:
            print_json(asdict(found) | {"read": read})
        else:
            _print_run(found, read, explain)
    else:
        _list(_runs(everything, _LISTED_RUNS), everything, as_json)


def _list(runs: list[HookRun], everything: bool, as_json: bool) -> None:
    read = notes_read_after(runs)
    if as_json:
        print_json({"runs": [asdict(one) | {"read": read.get(one.id)} for one in runs]})
    elif runs:
        width = terminal_width()
        head, *lines = run_table(runs, read, width)
        print(head)
        for run, line in zip(runs, lines, strict=True):
            print(line)
            if width and (message := message_of(run)):
                print("  ", *wrapped(f'"{message}"', width - 3, most_lines=1))
        print("\nRead: how many of the hinted notes the agent then opened; ? if that is unknown.")
        print(f"For one run in full: memhint log 1 --explain{' --all' * everything}")
    else:
        print("No hook run is recorded" + ("." if everything else " for this project. --all lists every project's."))


def feedback(
    wrong: Annotated[list[str] | None, typer.Option(metavar="NOTE", help="A note that did not help.")] = None,
    wanted: Annotated[list[str] | None, typer.Option(metavar="NOTE", help="A note that would have helped.")] = None,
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
    print(f'Saved for the run of {found.time}, "{message_of(found)}":')
    print_table([*(("  wanted", path) for path in said.wanted), *(("  wrong", path) for path in said.wrong)])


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
        raise MemhintError(f"There is no run {name}: the log has {counted(len(runs), 'run')}. See: memhint log")
    return found


def _note(name: str, run: HookRun) -> str:
    places = tuple(place for place in map(Path, run.folders) if os.path.exists(base_of(place)))  # noqa: PTH110
    path, folders = locate_note(name, Sources(places)), map(base_of, places)
    for folder in folders if path.is_file() and is_note_name(path.name) else ():
        real = Path(os.path.realpath(path))
        if real.is_relative_to(folder.resolve()):
            return str(folder / real.relative_to(folder.resolve()))
    raise MemhintError(f"{name} is not a note in {', '.join(run.folders)}.")


def _print_run(run: HookRun, read: list[str] | None, explain: bool) -> None:
    width = terminal_width()
    changed = {True: ", which changed the hint", False: ", which left the hint as it was", None: ""}
    steps = (f"{step} {seconds}" for step, seconds in run.timings.items() if step != "total")
    rows = [
        ("Run", run.id),
        ("When", f"{run.time}, in {run.host} ({run.trigger})"),
        ("Outcome", f"{outcome_of(run)}{changed[run.judge_changed_hint]}"),
        ("Folder", run.cwd),
        ("Seconds", ", ".join([f"{run.seconds:g} in all", *steps])),
        ("State", ("…" if len(run.state) > 400 else "") + one_line(run.state[-400:], 400)),
        ("Problem", run.problem or ""),
        *(("Warning", warning) for warning in run.warnings),
    ]
    print_table([row for row in rows if row[1]], width=width)
    print()
    explained = [result for result in run.results if explain and "explanation" in result]
    shown = explained or run.results
    lines = table([_result_cells(result, run, read, width and width - _BESIDE_A_PATH) for result in shown])
    for result, line in zip(shown, lines, strict=True):
        print(line)
        if explained:
            print_indented(Reason(**result["explanation"]).lines(), _INDENT)
    if explain and not explained:
        print_text("\nThis run has no explanation. `memhint rank TEXT --explain` gives one for today's notes.", width)
    print_text("\n" + (run.hint or f"No hint. {printable(run.why_silent)}".strip()), width)


def _result_cells(result: dict[str, Any], run: HookRun, read: list[str] | None, room: int | None) -> tuple[str, ...]:
    then = "" if read is None else ", read" if result["path"] in read else ", not read"
    mark = "" if not result["hinted"] else "would be hinted" if run.shadow else f"hinted{then}"
    return mark, f"{result['score']:.2f}", short_path("{path}:{start_line}-{end_line}".format(**result), room)


def run_cells(run: HookRun) -> tuple[str, ...]:
    when = time.strftime("%m-%d %H:%M", time.localtime(run.at))
    after = run.kind if run.kind != Kind.COLD else "subagent" if run.subagent else "message"
    return when, run.host, after, f"{run.seconds:4.1f} s"


def outcome_of(run: HookRun) -> str:
    return f"{run.outcome}{' (shadow)' * run.shadow}, {f'judged by {run.judge}' if run.judge else 'no judge'}"


def run_table(runs: list[HookRun], read: dict[str, list[str]], width: int | None) -> list[str]:
    """Give each run one line, under the number that `log` knows it by. Only a pipe has room for its message there."""
    rows = [["#", "When", "Host", "After", "  Took", *([] if width else ["Message"]), "Read", "Hint"]]
    for number, run in enumerate(runs, 1):
        message = [] if width else [message_of(run)]
        rows.append([str(number), *run_cells(run), *message, *_hint_cells(run, read.get(run.id))])
    return table(rows, width=width, is_cut=True)


def message_of(run: HookRun) -> str:
    """Give the user's latest message at that run, or else the opening of its summary."""
    state = State.from_text(run.state, Kind.COLD if run.kind == Kind.COLD else Kind.COMPACTION)
    return one_line(state.request.strip() or state.text, _MESSAGE_CHARACTERS)


def _hint_cells(run: HookRun, read: list[str] | None) -> tuple[str, str]:
    if not run.hinted:
        return "", f"({run.outcome}) {run.problem or ''}"
    names = ", ".join(Path(path).name for path in dict.fromkeys([*(read or []), *run.hinted]))
    if run.shadow:
        return "", f"(shadow) {names}"
    return "?" if read is None else f"{len(read)}/{len(set(run.hinted))}", names
