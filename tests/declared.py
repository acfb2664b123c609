"""Prints the flags, the MCP tools and the Python API of whichever memhint is on the path, a line for each."""

import asyncio
import dataclasses
import inspect
import os
import sys

import typer
from mcp import Client, StdioServerParameters

import ranker
from ranker.cli.app import build_app


def flags(command, words):
    for name, one in getattr(command, "commands", {}).items():
        yield from flags(one, f"{words} {name}")
    for one in command.params:
        for flag in [*one.opts, *one.secondary_opts] if one.opts[0].startswith("-") else ["ARGUMENT"]:
            yield f"{words} {flag}"


async def tools():
    server = StdioServerParameters(command=sys.executable, args=["-m", "ranker", "mcp"], env=dict(os.environ))
    async with Client(server) as client:
        listed = (await client.list_tools()).tools
        return [f"MCP {tool.name}({name})" for tool in listed for name in tool.input_schema["properties"]]


def api():
    yield from (f"ranker.{name}" for name in ranker.__all__)
    for kind in (ranker.Ranking, ranker.Result):
        yield from (f"{kind.__name__}.{field.name}" for field in dataclasses.fields(kind))
    for call in (ranker.Ranker, ranker.Ranker.rank, ranker.Ranker.close):
        for at, one in enumerate(inspect.signature(call).parameters.values()):
            yield f"{call.__name__}({at}: {one.name}, {one.kind.name})"


print(*flags(typer.main.get_command(build_app()), "memhint"), *asyncio.run(tools()), *api(), sep="\n")
