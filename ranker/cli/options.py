"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from ranker.errors import ModelError
from ranker.hub.spec import Unusable, parse_spec

Memory = Annotated[
    list[Path] | None,
    typer.Option(metavar="DIR", help="A memory folder; repeat for more. Default: the config, else the agents' own."),
]
SPEC_HELP = "A catalogue name, GGUF file, Hugging Face repository, folder or server URL"
JudgeSpec = Annotated[str | None, typer.Option(metavar="SPEC", help=f"{SPEC_HELP}; or none.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Html = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the report as one web page.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would change, and change nothing.")]


def durable_spec(spec: str) -> str:
    """Spell a model's spec so that it means the same from any working directory."""
    if isinstance(model := parse_spec(spec, may_hold_login=True), Unusable):
        raise ModelError(model.reason)
    return str(model) if isinstance(model, Path) else spec
