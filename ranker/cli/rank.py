"""`memhint rank` and `memhint hint`."""

import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import ranker
from memory_index.base import NO_DEADLINE, Code, Deadline, NoStateError, Notice, Run, Share, UsageError
from memory_index.base.text import WRONG_ENCODING, counted, decode, path_key, printable
from ranker import pipeline, storage
from ranker.cli.options import Json, JudgeSpec, Memory, SplitName, StrategyName
from ranker.cli.streams import print_indented, print_json, print_table, print_text, say, terminal_width, warn
from ranker.cli.work import working
from ranker.folders import find_sources
from ranker.folders.lookup import locate_note, why_not_indexed
from ranker.hub.fetch import judges_on_disk
from ranker.judges.policy import Caller, choose_judge
from ranker.request import Request, require_seconds, state_of
from ranker.results import Ranking
from ranker.scoring.explain import Reason, Report
from ranker.scoring.model import NO_NOTE, Table
from ranker.search.retrieve import POOL_NOTES
from ranker.settings.config import MAX_POINTERS, Config, settings_with
from ranker.state import Kind, State
from ranker.stdin import read_stdin

_BAR_CELLS = 10
_SECONDS_TO_FINISH = 0.15  # printing, freeing the models and leaving the interpreter


_Words = Annotated[
    list[str] | None, typer.Argument(metavar="[TEXT | -]", help="The agent's state. - or nothing reads it from stdin.")
]
_Kind = Annotated[Kind, typer.Option(help="cold: a user's message. compaction: a summary.")]
_Top = Annotated[int, typer.Option(min=1, metavar="N", help="How many blocks to list.")]
_Seconds = Annotated[float | None, typer.Option(metavar="SECONDS", help="Return the best ranking by then.")]


def rank(
    words: _Words = None,
    memory: Memory = None,
    kind: _Kind = Kind.COLD,
    judge: JudgeSpec = None,
    strategy: StrategyName = None,
    split: SplitName = None,
    top: _Top = 10,
    deadline: _Seconds = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show what matched, and the model's table.")] = False,
    why_not: Annotated[str | None, typer.Option(metavar="NOTE", help="Say why this note is not hinted.")] = None,
    as_json: Json = False,
) -> None:
    """Rank the notes against a state, and show the ranking and the hint.

    \b
      memhint rank "the webhook fires twice" --memory notes
      memhint rank - --kind compaction --json < summary.md
      memhint rank "the webhook fires twice" --explain --why-not deploys.md
    """
    settings = settings_with(judge, strategy=strategy, split=split)
    ends = _deadline(deadline)
    sources = find_sources(settings, memory, deadline=ends)
    caller, depth = Caller(may_download=deadline is None), 4 * POOL_NOTES if why_not else 0  # all of any pool
    state = _read_state(_text(words, memory), kind, ends)
    note = None if why_not is None else locate_note(why_not, sources)
    request = Request(state, sources, caller, top, depth, mode="rank", past=settings.project)
    with working(settings.config, ends) as (workspace, run):
        report = pipeline.rank(workspace, request, run)
    number = _number_of(note, report) if note else None
    fate = note and (why_not_indexed(note, sources, run) if number is None else report.why_not(number))
    reasons = report.reasons() if explain else []
    if as_json:
        printed: dict[str, Any] = asdict(report.ranking) | ({"why_not": asdict(fate)} if fate else {})
        for result, reason in zip(printed["results"], reasons, strict=False):
            result["explanation"] = asdict(reason)
        print_json(printed | ({"table": report.table_as_json()} if explain or note else {}))
        return
    _print_ranking(report.ranking, reasons)
    if report.table and (explain or number is not None):
        _print_model(report.table, number)
    if note and fate:
        print_text("\n" + printable(f"{_shortened(str(note))}: {fate.message}"), terminal_width())


def hint(
    words: _Words = None,
    memory: Memory = None,
    kind: _Kind = Kind.COLD,
    judge: JudgeSpec = None,
    strategy: StrategyName = None,
    split: SplitName = None,
    top: _Top = 10,
    deadline: _Seconds = None,
    as_json: Json = False,
) -> None:
    """Print the hint for a state, or nothing if no note fits. It has a deadline, and never downloads.

    \b
      memhint hint "the webhook fires twice" --memory notes
    """
    settings = settings_with(judge, strategy=strategy, split=split)
    ends = _deadline(settings.default_deadline(kind) if deadline is None else deadline)
    sources = find_sources(settings, memory, deadline=ends)
    try:
        state = _read_state(_text(words, memory), kind, ends)
        caller = Caller(is_waiting=True, insists=bool(judge))
        request = Request(state, sources, caller, top, mode="hint", past=settings.project)
        with working(settings.config, ends) as (workspace, run):
            ranking = pipeline.rank(workspace, request, run).ranking
            if not judge:  # whoever names one wants to hear each time that it did not run
                _drop_told(run, settings.config, caller, ranking)
    except NoStateError as error:
        say(str(error))
        ranking = Ranking([], None, None, {}, [str(error)])
    if as_json:
        print_json(asdict(ranking))
    elif ranking.hint:
        print(ranking.hint)


def _drop_told(run: Run, config: Config, caller: Caller, ranking: Ranking) -> None:
    """Let a lasting trouble be told once, and again only if it comes back after a hint without it."""
    of_the_choice = choose_judge(config, caller, judges_on_disk()).notices

    def lasts(notice: Notice) -> bool:
        is_about_a_model = notice.code is Code.NO_JUDGE or (notice.tell_user and notice.code is Code.OTHER)
        return is_about_a_model or notice.code is Code.TO_MEND or notice in of_the_choice

    lasting = {notice.message for notice in run.notices if lasts(notice)}
    # A run without a hint may never have needed the models.
    news = storage.untold(["hint", config.judge, config.embedder], sorted(lasting), is_all=bool(ranking.hint))
    run.notices[:] = [notice for notice in run.notices if notice.message in news or notice.message not in lasting]


def _text(words: list[str] | None, memory: list[Path] | None) -> str:
    """Join words that were typed without quotes."""
    words = words or ["-"]
    if words[0] == "-" and words[1:]:
        raise UsageError("Give the state as words, or as - to read stdin, but not both.")
    if memory:  # the shell turns a bare glob into several words
        folders = filter(os.path.isdir, words[1:])
        warn(f"{word} is taken as a word of the state. For another folder, repeat --memory." for word in folders)
    return " ".join(words)


def _deadline(seconds: float | None) -> Deadline:
    require_seconds(seconds)
    return NO_DEADLINE if seconds is None else Deadline(ranker._PROCESS_STARTED + seconds - _SECONDS_TO_FINISH)


def _read_state(text: str, kind: Kind, deadline: Deadline) -> State:
    if text == "-" and sys.stdin and sys.stdin.isatty():
        raise UsageError("Give the state as an argument, or pipe it in.")
    seconds = deadline.share(Share.STDIN).remaining if deadline.is_set else None
    given = read_stdin(seconds) if text == "-" else text.encode(errors="surrogateescape")
    try:
        return state_of(decode(given), kind)
    except UnicodeError:
        raise NoStateError(f"Cannot read the state: {WRONG_ENCODING}") from None


def _print_ranking(ranking: Ranking, reasons: list[Reason]) -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console(highlight=False, soft_wrap=True)
    width, indent = terminal_width(), " " * (_BAR_CELLS + 9)
    for at, result in enumerate(ranking.results):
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
        about = Text(indent + result.description, "dim")
        about.truncate(width or 100, overflow="ellipsis")
        console.print(about)
        print_indented(reasons[at].lines() if reasons else [], len(indent))

    if run := ranking.judge:
        judged = (
            f"{run.name} ({run.evidence}) judged {counted(run.judged, 'block')} in {ranking.timings['judge']:.1f} s, "
            f"decoding {run.decoded_tokens} tokens"
        )
        judged += f"; the {run.prefix_tokens}-token prefix was shared" if run.prefix_tokens else ""
    else:
        judged = "none"
    print_text(f"\nJudge: {printable(judged)}. Total: {ranking.timings['total']:.1f} s.\n", width)
    print_text(f"The hint (* above):\n{ranking.hint}" if ranking.hint else "No hint: no note fits well enough.", width)


def _number_of(note: Path, report: Report) -> int | None:
    files, real = report.searched.pool.search.corpus.files, path_key(os.path.realpath(note))
    return next((number for number, file in enumerate(files) if path_key(file.real) == real), None)


def _print_model(table: Table, asked_about: int | None) -> None:
    """Print the table on its side, for the best notes and the one that was asked about."""
    numbers, files = table.pool.numbers.tolist(), table.pool.search.corpus.files
    rows = [row for place, row in enumerate(table.order) if place < MAX_POINTERS or numbers[row] == asked_about]
    places = [f"#{table.order.index(row) + 1}" for row in rows]
    print("\nWhat each column adds to each row of the model's table:")
    print_table([(f"  {place}", files[numbers[row]].name) for place, row in zip(places, rows, strict=True)])
    rows.append(NO_NOTE)
    lines = [["column", "weight", *places, "no note"]]
    for name, part in table.parts.items():
        if part[rows].round(2).any():
            lines.append(
                [name, f"{table.weights[name]:.2f}", *(f"{value:.2f}" if value else "" for value in part[rows])]
            )
    lines.append(["total", "", *(f"{total:.2f}" for total in table.totals[rows])])
    lines.append(["score", "", *(f"{score:.2f}" for score in table.scores[rows[:-1]]), ""])
    print_table(lines, numbers_from=1)


def _shortened(path: str) -> str:
    return str(Path(path).relative_to(Path.cwd())) if Path(path).is_relative_to(Path.cwd()) else path
