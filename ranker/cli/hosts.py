"""`memhint hook`, `mcp` and `doctor`."""

import json
from contextlib import suppress
from dataclasses import asdict
from enum import StrEnum
from itertools import islice
from typing import Annotated, Any

import typer

import ranker
from memory_index.base.deadline import Deadline
from memory_index.base.paths import expand_home
from ranker.cli.history import run_cells
from ranker.cli.options import Json, JudgeSpec, Memory
from ranker.cli.output import print_json, print_table, say
from ranker.hook.stdin import read_stdin

_STDIN_SECONDS = 2
_SHOWN_RUNS = 8
_RUN_FIELDS = ("time", "host", "kind", "cwd", "outcome", "judge", "problem", "warnings", "seconds")


class Host(StrEnum):
    pi = "pi"
    claude_code = "claude-code"


HostName = Annotated[Host, typer.Argument(help="The agent.")]


def hook(host: HostName, memory: Memory = None, judge: JudgeSpec = None) -> None:
    """Handle one of a host's events, given as JSON on stdin. `memhint install` sets this up. Always exits 0.

    \b
      memhint hook claude-code < event.json
    """
    from ranker.hosts.claude_code import hook as claude_hook
    from ranker.hosts.pi import hook as pi_hook

    event = _parse(read_stdin(Deadline.after(_STDIN_SECONDS), is_whole=lambda data: _parse(data) is not None))
    if event is None:
        say("The hook expects one JSON object on stdin.")
        return
    folders = [str(expand_home(folder).absolute()) for folder in memory or []]
    handle = pi_hook.handle if host is Host.pi else claude_hook.handle
    if reply := handle(event, folders, judge, ranker._PROCESS_STARTED):
        print(json.dumps(reply), flush=True)


def _parse(data: bytes) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        if data.rstrip(b"\0 \t\r\n").endswith(b"}") and isinstance(event := json.loads(data), dict):
            return event
    return None


def mcp(memory: Memory = None, judge: JudgeSpec = None) -> None:
    """Serve the tool `rank_memory` over MCP, on stdin and stdout.

    \b
      claude mcp add memhint -- memhint mcp
    """
    from ranker.hook.mcp import serve

    serve(memory, judge)


def doctor(as_json: Json = False) -> None:
    """Check the folders, index, models and hooks, and show the last hook runs. Exits 1 if there is a problem.

    \b
      memhint doctor --json
    """
    from ranker.cli.checks import examine
    from ranker.records import history

    findings, last = examine(), list(islice(history.runs([]), _SHOWN_RUNS))[::-1]
    if as_json:
        runs = [{name: getattr(run, name) for name in _RUN_FIELDS} for run in last]
        print_json({"findings": [asdict(finding) for finding in findings], "runs": runs})
    else:
        print_table([(one.status, one.topic, " ".join(one.message.split())) for one in findings])
        rows = [(*run_cells(run), run.problem or "") for run in last]
        print("\nLast hook runs:" if rows else "\nNo hook run is recorded.")
        print_table(rows)
    if any(finding.status == "problem" for finding in findings):
        raise typer.Exit(1)
