"""Hook runs as `status`, `log` and `doctor` list them."""

import time
from collections.abc import Iterator
from pathlib import Path

from ranker.cli.streams import table
from ranker.records.history import HookRun
from ranker.state import Kind


def run_cells(run: HookRun) -> tuple[str, ...]:
    when = time.strftime("%m-%d %H:%M", time.localtime(run.at))
    after = run.kind if run.kind != Kind.COLD else "subagent" if run.subagent else "message"
    return when, run.host, after, f"{run.seconds:4.1f} s"


def outcome_of(run: HookRun) -> str:
    return f"{run.outcome}{' (shadow)' * run.shadow}, {f'judged by {run.judge}' if run.judge else 'no judge'}"


def run_table(runs: list[HookRun], read: dict[str, list[str]], width: int | None) -> Iterator[str]:
    """Give each run one line, under the number that `log` knows it by."""
    rows = [(str(at), *run_cells(run), *_hint_cells(run, read.get(run.id))) for at, run in enumerate(runs, 1)]
    return table([("#", "When", "Host", "After", "  Took", "Read", "Hint"), *rows], width=width, most_lines=1)


def _hint_cells(run: HookRun, read: list[str] | None) -> tuple[str, str]:
    if not run.hinted:
        return "", f"({run.outcome}) {run.problem or ''}"
    names = ", ".join(Path(path).name for path in dict.fromkeys([*(read or []), *run.hinted]))
    if run.shadow:
        return "", f"(shadow) {names}"
    return "?" if read is None else f"{len(read)}/{len(set(run.hinted))}", names
