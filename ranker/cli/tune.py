"""`memhint tune`."""

from dataclasses import asdict
from typing import Annotated

import typer

from memory_index.base.text import printable
from ranker.cli.options import DryRun, Json, JudgeSpec, Memory
from ranker.cli.output import print_json
from ranker.cli.replay import Transcripts
from ranker.cli.work import working
from ranker.evaluate.replay import read_history
from ranker.evaluate.tune import FEWEST_CASES, Fit, fit_tuning
from ranker.hosts.discovery import find_sources
from ranker.records import tuning
from ranker.scoring.prior import UNTUNED
from ranker.settings.config import settings_with


def tune(
    transcripts: Transcripts = None,
    memory: Memory = None,
    judge: JudgeSpec = None,
    undo: Annotated[bool, typer.Option("--undo", help="Go back to what held before the last tuning.")] = False,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Fit the ranking to what your agent reads. The result is adopted only if it wins on your later sessions.

    \b
      memhint tune
      memhint tune --undo
    """
    settings = settings_with(judge)
    sources = find_sources(settings, memory, only_existing=not memory)
    if undo:
        if dry_run:
            raise typer.BadParameter("--undo has no dry run.")
        now = tuning.undo(sources)
        said = "The tuning before it holds again." if now is not UNTUNED else "memhint is untuned again."
        print_json({"undone": now is not None}) if as_json else print(said if now else "There is no tuning to undo.")
        return
    with working(settings.config) as (workspace, run):
        fit = fit_tuning(workspace, read_history(transcripts or [], settings.project, sources, run).collection, run)
    if fit.winner and not dry_run:
        tuning.adopt(sources, fit.winner)
    if as_json:
        tests = {name: test and asdict(test) for name, test in (("ranking", fit.ranking), ("silence", fit.silence))}
        tried = fit.tried and fit.tried.model_dump(exclude={"reads"})
        outcome = {"adopted": bool(fit.winner) and not dry_run, "usable": fit.usable, "tried": tried}
        print_json(outcome | tests | {"warnings": run.warnings})
    else:
        _print_fit(fit, dry_run)


def _print_fit(fit: Fit, dry_run: bool) -> None:
    if not (tried := fit.tried):
        print(
            f"Too little history: {fit.usable} checkpoints in which the agent read a note that was not hinted, and "
            f"tuning needs {FEWEST_CASES}. Nothing changed."
        )
        return
    trust = f", the weight of {printable(tried.judge)} x{tried.judge_trust:g}" if tried.judge else ""
    for name, test, measure in (
        (f"Ranking (read often {tried.often:g}, read lately {tried.lately:g}{trust})", fit.ranking, "nDCG@5"),
        (f"Silence bar{f' {tried.min_score}' if tried.min_score else ''}", fit.silence, "balanced accuracy"),
    ):
        if test is None:
            print(f"{name}: the earlier checkpoints suggest no change.")
        else:
            gain = "{mean:+.3f} [{low:+.3f}, {high:+.3f}] on {cases} later checkpoints".format(**test.gain)
            print(f"{name}: {measure} {gain}, which {'wins' if test.won else 'does not beat the noise'}.")
    if not fit.winner:
        print("Nothing changed.")
    else:
        print("What wins would be adopted." if dry_run else "What wins is adopted. To go back: memhint tune --undo")
