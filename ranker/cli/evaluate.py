"""`memhint eval`."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from memory_index.base import MemhintError, UsageError
from memory_index.base.text import counted, printable
from memory_index.sources import is_note_name
from ranker import storage
from ranker.cli.options import Html, Json
from ranker.cli.streams import print_json, print_result, print_table, table
from ranker.cli.work import working
from ranker.evaluate import page
from ranker.evaluate.metrics import interval
from ranker.evaluate.recorded import RECORDED
from ranker.evaluate.run import compare, rankings, suite_arms
from ranker.evaluate.sessions import MEASURES, MOMENT_MEASURES, moment_measures, session_measures
from ranker.evaluate.suite import CASES, CHANGES, HELPS, MOMENTS, READS, VERDICTS, load_suite, with_foreign_states
from ranker.hub.spec import require_model
from ranker.settings.config import Config, load_settings

_COLUMNS = dict.fromkeys(("hit@3", "mrr", "hint_hit", "hint_precision", "silence", "seconds"), ".2f") | {
    "tokens": ".0f"
}
_Judges = Annotated[
    list[str] | None, typer.Option(metavar="SPEC", help="A judge, none, or the suite's recorded one; repeat for more.")
]
_Rankings = Annotated[
    Path | None, typer.Option("--rankings", metavar="FILE", help="Only write each case's ranking and hint there.")
]


def evaluate(
    suite: Annotated[Path, typer.Argument(help="A folder, or a tree of folders, with cases.jsonl and memory/.")],
    moments: Annotated[bool, typer.Option("--moments", help="Rank moments.jsonl in place of the cases.")] = False,
    judge: _Judges = None,
    descriptions: Annotated[bool, typer.Option("--descriptions", help="Also judge by descriptions. Slow.")] = False,
    against: Annotated[str, typer.Option(metavar="ARM", help="The arm that the others are paired with.")] = "cascade",
    foreign: Annotated[int, typer.Option(min=0, metavar="N", help="Add N compaction states of other projects.")] = 0,
    weights: Annotated[Path | None, typer.Option(metavar="DIR", help="Held-out weights, from fit_weights.py.")] = None,
    ranked: _Rankings = None,
    html: Html = None,
    as_json: Json = False,
) -> None:
    """Compare memhint with simpler rankers on labelled cases. Judge scores are cached, so a run resumes.

    \b
      memhint eval examples --judge none
      memhint eval my-cases --judge smollm2-360m --judge ~/models/qwen.gguf
      memhint eval my-sessions --judge none --rankings rankings.jsonl
      memhint eval my-sessions --moments --judge none --judge recorded
    """
    config = load_settings().config
    for spec in judge or []:
        require_model(None if spec == RECORDED else spec)
    if ranked:
        if len(judge or []) > 1 or descriptions or foreign or html:
            raise UsageError(
                "--rankings runs one arm, so it takes one --judge, and no --descriptions, --foreign or --html."
            )
        config = load_settings().overridden(judge=judge[0] if judge else None).config
        _write_rankings(suite, moments, ranked, config, weights, as_json)
        return
    if moments and (foreign or html):
        raise UsageError("--moments takes no --foreign or --html.")
    if html:
        page.require_page_name(html)
    collections = load_suite(suite, needs_verdicts=RECORDED in (judge or []), moments=moments)
    collections = with_foreign_states(collections, foreign)
    with working(config) as (workspace, run):
        knows_reads = any(collection.past.reads for collection in collections)
        compared = suite_arms(workspace, judge, descriptions, weights, run, knows_reads)
        if against not in compared:
            raise UsageError(f"There is no arm '{against}' to compare against. The arms are: {', '.join(compared)}.")
        comparison = compare(workspace, collections, compared, run)
    if not comparison.cases:
        raise MemhintError(f"The suite has no {'moments' if moments else 'cases'}.")
    if moments:
        arms = moment_measures(comparison)
        report = {"moments": len(comparison.cases), "arms": arms, "warnings": run.warnings}
        print_result(report, "\n".join(_moment_lines(arms)), as_json)
        return
    figures = comparison.figures(against)
    if measures := session_measures(comparison):
        figures = {name: arm | {"sessions": measures[name]} for name, arm in figures.items()}
    report = {"cases": len(comparison.cases), "against": against, "arms": figures, "warnings": run.warnings}
    if html:
        page.write_page(html, "eval", report, comparison)
    if as_json:
        print_json(report)
    else:
        print_report(figures, against)
        _print_sessions(measures)


def _write_rankings(
    suite: Path, moments: bool, path: Path, config: Config, weights: Path | None, as_json: bool
) -> None:
    if is_note_name(path.name) or path.name in (CASES, MOMENTS, HELPS, READS, CHANGES, VERDICTS) or path.is_dir():
        raise MemhintError(f"{path} is no name for the rankings. Give another, such as rankings.jsonl.")
    collections = load_suite(suite, is_scored=False, needs_verdicts=config.judge == RECORDED, moments=moments)
    with working(config) as (workspace, run):
        lines = rankings(workspace, collections, weights, run)
    storage.write_atomically(path, "".join(json.dumps(line) + "\n" for line in lines))
    said = f"Wrote the rankings of {counted(len(lines), 'moment' if moments else 'case')} to {printable(str(path))}."
    print_result({"cases": len(lines), "warnings": run.warnings}, said, as_json)


def _print_sessions(measures: dict[str, Any]) -> None:
    for part in next(iter(measures.values()), ()):
        print(f"Real sessions, {part}: 95% intervals from resampling sessions")
        rows = [["arm", "labels", *MEASURES, "unjudged pointers"]]
        for arm, labels in ((arm, labels) for labels in ("all", "unedited") for arm in measures):
            figures = measures[arm][part][labels]
            rows.append([arm, labels, *_cells(figures, MEASURES), str(figures["unjudged"])])
        print_table(rows, numbers_from=2)
        print()


def _moment_lines(arms: dict[str, Any]) -> Iterator[str]:
    for part in next(iter(arms.values())):
        yield f"Moments, {printable(part)}: 95% intervals from resampling sessions"
        rows = [["arm", *MOMENT_MEASURES, "score/precision, in thirds"]]
        for arm, parts in arms.items():
            thirds = " ".join("{score:.2f}/{precision:.2f}".format_map(third) for third in parts[part]["thirds"])
            rows.append([arm, *_cells(parts[part], MOMENT_MEASURES), thirds or "-"])
        yield from table(rows, numbers_from=1)
        yield ""


def _cells(figures: dict[str, Any], names: tuple[str, ...]) -> list[str]:
    return [f"{figures[name]['mean']:.3f}{interval(figures[name])}" if name in figures else "-" for name in names]


def print_report(arms: dict[str, Any], against: str) -> None:
    groups = next(iter(arms.values()))["groups"]
    for group in [*groups, None] if len(groups) > 1 else [None]:
        print(printable(group or "Overall: the plain mean of the groups, with 95% intervals"))
        figures = {name: arm["groups"][group] if group else arm["overall"] for name, arm in arms.items()}
        _print_figures(figures, against)
    for name, arm in arms.items():
        if arm["fell_back"]:
            print(printable(f"Not scored: {name} fell back on {counted(arm['fell_back'], 'case')}."))


def _print_figures(arms: dict[str, Any], against: str) -> None:
    styles: list[tuple[str, Callable[[Any], str]]] = [("ndcg@5", lambda one: f"{one['mean']:.3f}{interval(one)}")]
    styles += [(name, f"{{mean:{style}}}".format_map) for name, style in _COLUMNS.items()]
    styles += [("paired", lambda one: f"{one['mean']:+.3f}{interval(one, '+.3f')}")]
    styles += [("paired", "{wins}/{losses}/{ties}".format_map)]
    rows = [[arm, *(spell(own[name]) if name in own else "-" for name, spell in styles)] for arm, own in arms.items()]
    print_table([["arm", "ndcg@5", *_COLUMNS, f"ndcg@5 - {against}", "win/loss/tie"], *rows], numbers_from=1)
    print()
