"""A stdio MCP server with two tools, for agents without hooks and for questions in mid-task."""

from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from memory_index.base import Deadline, MemhintError, Run
from ranker import like
from ranker.folders import find_sources
from ranker.judges.policy import Caller
from ranker.request import Request, state_of
from ranker.resident import Resident
from ranker.results import Ranking
from ranker.settings.config import load_settings


def serve(memory: list[Path] | None, judge: str | None) -> None:
    server = MCPServer("memhint", log_level="WARNING")
    resident = Resident()

    read_only = server.tool(annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False))

    def ranked(text: str, kind: str, top: int, is_for_likeness: bool = False) -> Ranking:
        try:
            settings = load_settings().overridden(judge=judge)
            run = Run(Deadline.after(settings.config.longest_deadline))
            sources = find_sources(settings, memory, deadline=run.deadline)
            request = Request(state_of(text, kind), sources, Caller(is_waiting=True), top, mode="mcp")
            request = like.asked(request) if is_for_likeness else replace(request, past=settings.project)
            return resident.rank(settings.config, request, run)
        except MemhintError as error:
            raise ToolError(str(error)) from error

    @read_only
    def rank_memory(text: str, kind: Literal["cold", "compaction"] = "cold", top: int = 5) -> dict[str, Any]:
        """Find which of your Markdown memory notes bear on a task, an error or a question.

        Returns pointers, best first: path, line range and a short description. Read the files yourself.
        Those marked `hinted` match well; if none is, probably no note covers it.
        """
        return asdict(ranked(text, kind, top))

    @read_only
    def notes_like(text: str) -> dict[str, Any]:
        """Before you write a memory note, find out whether there is one on this already. Give its gist or a draft.

        Returns the closest notes, or none. Add to one of those, rather than write a second.
        """
        return {"notes": list(map(asdict, like.closest(ranked(text, "cold", 10, is_for_likeness=True))))}

    with closing(resident):
        server.run("stdio")
