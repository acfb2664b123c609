"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from memory_index.base import Split
from ranker.errors import ModelError
from ranker.hub.spec import Unusable, parse_spec
from ranker.settings.config import Strategy

Memory = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="DIR", help="A memory folder or a glob; repeat for more. Default: the config, else those found."
    ),
]
SPEC_HELP = "A catalogue name, GGUF file, Hugging Face repository, folder or server URL"
JudgeSpec = Annotated[str | None, typer.Option(metavar="SPEC", help=f"{SPEC_HELP}; or agent, or none.")]
StrategyName = Annotated[
    Strategy | None, typer.Option(help="cascade: search, then judge. descriptions: the judge alone.")
]
SplitName = Annotated[Split | None, typer.Option(help="sections: a block is a section. notes: it is a whole note.")]
Transcripts = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[TRANSCRIPT | DIR]...", help="Of any host, or OpenCode's database. Default: this project's."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Html = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the report as one web page.")]
ForProject = Annotated[bool, typer.Option("--project", help="For this project only, not for every project.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would change, and change nothing.")]


def durable_spec(spec: str) -> str:
    """Spell a model's spec so that it means the same from any working directory."""
    model = parse_spec(spec, may_hold_login=True)
    if isinstance(model, Unusable):
        raise ModelError(model.reason)
    return str(model) if isinstance(model, Path) else spec
