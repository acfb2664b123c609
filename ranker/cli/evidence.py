"""`memhint evidence`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from memory_index.base.paths import expand_home
from memory_index.base.text import printable
from ranker.cli.options import Json, JudgeSpec
from ranker.cli.output import ProgressDisplay, print_json, say, warn
from ranker.evidence.run import gather, tally
from ranker.settings.config import load_settings
from ranker.transcripts.branches import read_steps
from ranker.workspace import Workspace, require_model


def evidence(
    transcript: Annotated[Path, typer.Argument(help="A Pi or Claude Code session file.")],
    budget: Annotated[int | None, typer.Option(metavar="CHARS", help="The section's greatest length.")] = None,
    judge: JudgeSpec = None,
    as_json: Json = False,
) -> None:
    """Print the exact tool results that are most worth keeping if this session were compacted now.

    \b
      memhint evidence session.jsonl --budget 4000
    """
    require_model(judge)
    config = load_settings().overridden(judge=judge, evidence_budget=budget).config
    warnings: list[str] = []
    with ProgressDisplay() as progress, Workspace(config, progress) as workspace:
        report = gather(workspace, read_steps(expand_home(transcript), warnings), warnings, "manual")
    warn(report["warnings"])
    if as_json:
        print_json(report)
        return
    say(tally(report))
    if sys.stdout.isatty():  # a pipe gets the exact text, and a terminal no escapes
        print("\n".join(printable(line.expandtabs(4)) for line in report["section"].split("\n")))
    else:
        print(report["section"], end="")
