"""`memhint rank` and `memhint hint`."""

import sys
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import ranker
from memory_index.deadline import NO_DEADLINE, Deadline
from memory_index.errors import EmptyStateError, UsageError
from memory_index.text import decode, printable
from ranker.cli.options import Json, JudgeSpec, Memory
from ranker.cli.output import ProgressDisplay, print_json, say, warn
from ranker.cli.stdin import read_stdin
from ranker.results import Ranking

_BAR_CELLS = 10
_SECONDS_TO_FINISH = 0.15  # printing, freeing the models and leaving the interpreter


class Kind(StrEnum):
    cold = "cold"
    compaction = "compaction"


class Strategy(StrEnum):
    cascade = "cascade"
    descriptions = "descriptions"


_Text = Annotated[str, typer.Argument(metavar="[TEXT | -]", help="The agent's state; - reads it from stdin.")]
_Kind = Annotated[Kind, typer.Option(help="cold: a user's message. compaction: a summary.")]
_Strategy = Annotated[Strategy | None, typer.Option(help="cascade: search, then judge. descriptions: the judge alone.")]
_Top = Annotated[int, typer.Option(min=1, metavar="N", help="How many blocks to list.")]
_Seconds = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="Return the best ranking that there is by then.")
]


def rank(
    text: _Text = "-",
    memory: Memory = None,
    kind: _Kind = Kind.cold,
    judge: JudgeSpec = None,
    strategy: _Strategy = None,
    top: _Top = 10,
    deadline: _Seconds = None,
    as_json: Json = False,
) -> None:
    """Rank the notes against a state, and show the ranking and the hint.

    \b
      memhint rank "the webhook fires twice" --memory notes
      memhint rank - --kind compaction --json < summary.md
    """
    ranking = _run(text, memory, kind, judge, strategy, top, deadline, for_agent=False)
    if as_json:
        print_json(asdict(ranking))
    else:
        _print_ranking(ranking)


def hint(
    text: _Text = "-",
    memory: Memory = None,
    kind: _Kind = Kind.cold,
    judge: JudgeSpec = None,
    strategy: _Strategy = None,
    top: _Top = 10,
    deadline: _Seconds = None,
    as_json: Json = False,
) -> None:
    """Print the hint for a state, or nothing if no note fits. It has a deadline, and never downloads.

    \b
      memhint hint "the webhook fires twice" --memory notes
    """
    try:
        ranking = _run(text, memory, kind, judge, strategy, top, deadline, for_agent=True)
    except EmptyStateError as error:
        say(str(error))
        ranking = Ranking([], None, None, {}, [str(error)])
    if as_json:
        print_json(asdict(ranking))
    elif ranking.hint:
        print(ranking.hint)


def _run(
    text: str,
    memory: list[Path] | None,
    kind: Kind,
    judge: str | None,
    strategy: Strategy | None,
    top: int,
    seconds: float | None,
    for_agent: bool,
) -> Ranking:
    from ranker import pipeline
    from ranker.config import load_settings
    from ranker.workspace import Workspace, require_model

    pipeline.require_seconds(seconds)
    require_model(judge)
    settings = load_settings().overridden(judge=judge, strategy=strategy and strategy.value)
    sources = settings.sources(memory)
    if seconds is None and for_agent:
        seconds = settings.default_deadline(kind)
    deadline = NO_DEADLINE if seconds is None else Deadline(ranker._PROCESS_STARTED + seconds - _SECONDS_TO_FINISH)
    if text == "-" and sys.stdin and sys.stdin.isatty():
        raise UsageError("Give the state as an argument, or pipe it in.")
    state = decode(read_stdin(deadline.share(0.5)) if text == "-" else text.encode(errors="surrogateescape"))
    request = pipeline.Request(state, kind.value, top, deadline, for_agent)
    with ProgressDisplay() as progress, Workspace(settings.config, progress) as workspace:
        ranking = pipeline.rank(workspace, sources, request)
    warn(ranking.warnings)
    return ranking


def _print_ranking(ranking: Ranking) -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console(highlight=False, soft_wrap=True)
    for result in ranking.results:
        filled = round(result.score * _BAR_CELLS)
        place = f"{printable(_shortened(result.path))}:{result.start_line}-{result.end_line}"
        console.print(
            Text.assemble(
                ("* " if result.hinted else "  ", "green"),
                ("█" * filled + "░" * (_BAR_CELLS - filled), "green" if result.hinted else "dim"),
                f" {result.score:.2f}  ",
                (place, "bold"),
                f"  {result.heading.rpartition(' > ')[2]}".rstrip(),
            )
        )
        about = Text(" " * (_BAR_CELLS + 9) + result.description, "dim")
        about.truncate(max(console.width, 100), overflow="ellipsis")
        console.print(about)

    if run := ranking.judge:
        judged = (
            f"{run.name} ({run.evidence}) judged {run.judged} blocks in {ranking.timings['judge']:.1f} s, "
            f"decoding {run.decoded_tokens} tokens; the {run.prefix_tokens}-token prefix was shared"
        )
    else:
        judged = "none"
    print(f"\nJudge: {printable(judged)}. Total: {ranking.timings['total']:.1f} s.\n")
    print(f"The hint (* above):\n{ranking.hint}" if ranking.hint else "No hint: no note fits well enough.")


def _shortened(path: str) -> str:
    return str(Path(path).relative_to(Path.cwd())) if Path(path).is_relative_to(Path.cwd()) else path
