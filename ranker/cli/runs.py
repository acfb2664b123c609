"""Hook runs as `status`, `log` and `doctor` list them."""

import time
from pathlib import Path

from memory_index.base.text import one_line
from ranker.cli.streams import table
from ranker.records.history import HookRun
from ranker.state import Kind, State

_MESSAGE_CHARACTERS = 75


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
