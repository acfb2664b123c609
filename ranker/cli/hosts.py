"""`memhint hook` and `memhint mcp`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from ranker.cli.options import JudgeSpec, Memory
from ranker.hook.entry import respond
from ranker.hosts import HOSTS

if TYPE_CHECKING:
    _HostName = str
else:
    _HostName = StrEnum("Host", {name: name for name in HOSTS})
HostName = Annotated[_HostName, typer.Argument(help="The agent.")]
AnyHostName = Annotated[
    _HostName | None, typer.Argument(metavar="[HOST]", help=f"{', '.join(HOSTS)}. Default: all that are here.")
]


def hook(host: HostName, memory: Memory = None, judge: JudgeSpec = None) -> None:
    """Handle one of a host's events, given as JSON on stdin. `memhint install` sets this up. Always exits 0.

    \b
      memhint hook claude-code < event.json
    """
    respond(host, memory or [], judge)


def mcp(memory: Memory = None, judge: JudgeSpec = None) -> None:
    """Serve the tools `rank_memory` and `notes_like` over MCP, on stdin and stdout.

    \b
      claude mcp add memhint -- memhint mcp
    """
    from ranker.hook.mcp import serve

    serve(memory, judge)
