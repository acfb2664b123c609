"""`memhint eval`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from memory_index.errors import UsageError
from ranker.cli.options import Json
from ranker.cli.output import ProgressDisplay, print_json, print_table, warn

_COLUMNS = {
    "hit@3": ".2f",
    "mrr": ".2f",
    "hint_hit": ".2f",
    "hint_precision": ".2f",
    "silence": ".2f",
    "seconds": ".2f",
    "tokens": ".0f",
}


def evaluate(
    suite: Annotated[Path, typer.Argument(help="A folder, or a tree of folders, with cases.jsonl and memory/.")],
    judge: Annotated[list[str] | None, typer.Option(metavar="SPEC", help="A judge, or none; repeat for more.")] = None,
    descriptions: Annotated[
        bool, typer.Option("--descriptions", help="Also run each judge on every block's description. Slow.")
    ] = False,
    against: Annotated[str, typer.Option(metavar="ARM", help="The arm that the others are paired with.")] = "cascade",
    foreign: Annotated[
        int, typer.Option(min=0, metavar="N", help="Give each bank N compaction states of the other banks.")
    ] = 0,
    weights: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Held-out weights, as benchmarks/fit_weights.py writes them.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Compare memhint with simpler rankers on labelled cases. Judge scores are cached, so a run resumes.

    \b
      memhint eval examples --judge none
      memhint eval my-cases --judge smollm2-360m --judge ~/models/qwen.gguf
    """
    from ranker.config import load_settings
    from ranker.evaluate import run
    from ranker.evaluate.suite import load_suite, with_foreign_states
    from ranker.workspace import Workspace, require_model

    config = load_settings().config
    for spec in judge or []:
        require_model(spec)
    banks = with_foreign_states(load_suite(suite), foreign)
    with ProgressDisplay() as progress, Workspace(config, progress) as workspace:
        warnings: list[str] = []
        judges = [spec for spec in dict.fromkeys(judge or [workspace.judge_spec(warnings)]) if spec != "none"]
        if descriptions and not judges:
            raise UsageError("--descriptions needs a judge.")
        report = run.evaluate(workspace, banks, run.Plan(judges, descriptions, against, weights), warnings)
    warn(report["warnings"])
    if as_json:
        print_json(report)
    else:
        print_report(report["arms"], against)


def print_report(arms: dict[str, Any], against: str) -> None:
    groups = next(iter(arms.values()))["groups"]
    for group in [*groups, None] if len(groups) > 1 else [None]:
        print(group or "Overall: the plain mean of the groups, with 95% intervals")
        header = ["arm", "ndcg@5", *_COLUMNS, f"ndcg@5 - {against}", "win/loss/tie"]
        rows = [[name, *_cells(arm["groups"][group] if group else arm["overall"])] for name, arm in arms.items()]
        print_table([header, *rows], numbers_from=1)
        print()
    for name, arm in arms.items():
        if arm["fell_back"]:
            print_table([(f"{name} fell back on {arm['fell_back']} cases, which are not scored.",)])


def _cells(figures: dict[str, Any]) -> list[str]:
    headline, pair = figures.get("ndcg@5"), figures.get("paired")
    return [
        "{mean:.3f} [{low:.2f}, {high:.2f}]".format(**headline) if headline else "-",
        *(format(figures[name]["mean"], style) if name in figures else "-" for name, style in _COLUMNS.items()),
        "{mean:+.3f} [{low:+.3f}, {high:+.3f}]".format(**pair) if pair else "-",
        "{wins}/{losses}/{ties}".format(**pair) if pair else "-",
    ]
