"""A stdio MCP server with one tool, for agents without hooks and for questions in mid-task."""

from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from memory_index.base import Deadline, MemhintError, Run
from ranker.folders import find_sources
from ranker.judges.policy import Caller
from ranker.request import Request, state_of
from ranker.resident import Resident
from ranker.settings.config import load_settings


def serve(memory: list[Path] | None, judge: str | None) -> None:
    server = MCPServer("memhint", log_level="WARNING")
    resident = Resident()

    @server.tool(annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False))
    def rank_memory(text: str, kind: Literal["cold", "compaction"] = "cold", top: int = 5) -> dict[str, Any]:
        """Find which of your Markdown memory notes bear on a task, an error or a question.

        Returns pointers, best first: path, line range and a short description. Read the files yourself.
        Those marked `hinted` match well; if none is, probably no note covers it.
        """
        try:
            settings = load_settings().overridden(judge=judge)
            run = Run(Deadline.after(settings.config.longest_deadline))
            sources = find_sources(settings, memory, deadline=run.deadline)
            state = state_of(text, kind)
            request = Request(state, sources, Caller(is_waiting=True), top, mode="mcp", past=settings.project)
            return asdict(resident.rank(settings.config, request, run))
        except MemhintError as error:
            raise ToolError(str(error)) from error

    with closing(resident):
        server.run("stdio")
