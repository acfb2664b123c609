"""`memhint evidence`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from memory_index.base.text import expand_home, printable
from ranker.cli.options import Json, JudgeSpec
from ranker.cli.streams import print_json, say
from ranker.cli.work import working
from ranker.evidence.choose import gather
from ranker.hosts.discovery import read_transcript
from ranker.judges.policy import PATIENT
from ranker.settings.config import settings_with


def evidence(
    transcript: Annotated[Path, typer.Argument(help="A session's file, or for OpenCode DATABASE/SESSION_ID.")],
    budget: Annotated[int | None, typer.Option(metavar="CHARS", help="The section's greatest length.")] = None,
    judge: JudgeSpec = None,
    as_json: Json = False,
) -> None:
    """Print the exact tool results that are most worth keeping if this session were compacted now.

    \b
      memhint evidence session.jsonl --budget 4000
    """
    with working(settings_with(judge, evidence_budget=budget).config) as (workspace, run):
        found = gather(workspace, read_transcript(expand_home(transcript), run), PATIENT, "manual", run)
    if as_json:
        print_json(asdict(found))
        return
    say(found.tally())
    if sys.stdout.isatty():  # a pipe gets the exact text, and a terminal no escapes
        print("\n".join(printable(line.expandtabs(4)) for line in found.section.split("\n")))
    else:
        print(found.section, end="")
