"""`memhint rank` and `memhint hint`."""

import sys
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import ranker
from memory_index.base.deadline import NO_DEADLINE, Deadline
from memory_index.base.errors import NoStateError, UsageError
from memory_index.base.text import WRONG_ENCODING, decode, printable
from ranker import pipeline
from ranker.cli.options import Json, JudgeSpec, Memory
from ranker.cli.output import ProgressDisplay, print_json, say, warn
from ranker.hook.stdin import read_stdin
from ranker.request import Report, Request, require_seconds
from ranker.results import Ranking
from ranker.scoring.explain import locate_note
from ranker.settings.config import load_settings
from ranker.workspace import Workspace, require_model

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
    explain: Annotated[bool, typer.Option("--explain", help="Show what matched in each block.")] = False,
    why_not: Annotated[str | None, typer.Option(metavar="PATH", help="Say where this note fell out.")] = None,
    as_json: Json = False,
) -> None:
    """Rank the notes against a state, and show the ranking and the hint.

    \b
      memhint rank "the webhook fires twice" --memory notes
      memhint rank - --kind compaction --json < summary.md
      memhint rank "the webhook fires twice" --explain --why-not deploys.md
    """
    report = _run(text, memory, kind, judge, strategy, top, deadline, for_agent=False, why_not=why_not)
    if as_json:
        printed: dict[str, Any] = asdict(report.ranking) | (
            {"why_not": asdict(report.why_not)} if report.why_not else {}
        )
        for result, reason in zip(printed["results"], report.reasons if explain else [], strict=False):
            result["explanation"] = asdict(reason)
        print_json(printed)
        return
    _print_ranking(report, explain)
    if report.why_not:
        print(f"\n{printable(f'{why_not} ({report.why_not.stage}): {report.why_not.message}')}")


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
        ranking = _run(text, memory, kind, judge, strategy, top, deadline, for_agent=True).ranking
    except NoStateError as error:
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
    why_not: str | None = None,
) -> Report:
    require_seconds(seconds)
    require_model(judge)
    settings = load_settings().overridden(judge=judge, strategy=strategy and strategy.value)
    sources = settings.sources(memory)
    if seconds is None and for_agent:
        seconds = settings.default_deadline(kind)
    deadline = NO_DEADLINE if seconds is None else Deadline(ranker._PROCESS_STARTED + seconds - _SECONDS_TO_FINISH)
    if text == "-" and sys.stdin and sys.stdin.isatty():
        raise UsageError("Give the state as an argument, or pipe it in.")
    given = read_stdin(deadline.share(0.5)) if text == "-" else text.encode(errors="surrogateescape")
    try:
        text = decode(given)
    except UnicodeError:
        raise NoStateError(f"Cannot read the state: {WRONG_ENCODING}") from None
    note = None if why_not is None else str(locate_note(why_not, sources.folders))
    request = Request(
        text,
        kind.value,
        top,
        deadline,
        "hint" if for_agent else "rank",
        agent_is_waiting=for_agent,
        why_not=note,
    )
    with ProgressDisplay() as progress, Workspace(settings.config, progress) as workspace:
        report = pipeline.rank(workspace, sources, request)
    warn(report.ranking.warnings)
    return report


def _print_ranking(report: Report, explain: bool) -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console(highlight=False, soft_wrap=True)
    ranking = report.ranking
    for result, reason in zip(ranking.results, report.reasons, strict=True):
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
        for line in reason.lines() if explain else []:
            console.print(Text(" " * (_BAR_CELLS + 9) + line))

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
