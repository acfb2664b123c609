"""`memhint hook` and `memhint mcp`."""

import json
from contextlib import suppress
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

import ranker
from memory_index.base import Deadline
from memory_index.base.text import expand_home
from ranker.cli.options import JudgeSpec, Memory
from ranker.cli.streams import read_stdin, say
from ranker.hook.policy import handle
from ranker.hosts import HOSTS

_STDIN_SECONDS = 2

if TYPE_CHECKING:
    _HostName = str
else:
    _HostName = StrEnum("Host", {name: name for name in HOSTS})
HostName = Annotated[_HostName, typer.Argument(help="The agent.")]


def hook(host: HostName, memory: Memory = None, judge: JudgeSpec = None) -> None:
    """Handle one of a host's events, given as JSON on stdin. `memhint install` sets this up. Always exits 0.

    \b
      memhint hook claude-code < event.json
    """
    event = _parse(read_stdin(Deadline.after(_STDIN_SECONDS), is_whole=lambda data: _parse(data) is not None))
    if event is None:
        say("The hook expects one JSON object on stdin.")
        return
    if trigger := HOSTS[host].parse(event):
        folders = [expand_home(folder).absolute() for folder in memory or []]
        answer = handle(HOSTS[host], trigger, folders, judge, ranker._PROCESS_STARTED)
        if reply := HOSTS[host].render(trigger, answer):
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
