"""`memhint tune`."""

from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any

import typer

from memory_index.base import Run
from memory_index.base.text import counted, printable
from ranker.cli.options import DryRun, Json, JudgeSpec, Memory, Transcripts
from ranker.cli.streams import print_json, print_result, say
from ranker.cli.work import for_opening, relay_for, working
from ranker.context import gather
from ranker.evaluate.arms import Pinned, pin
from ranker.evaluate.judge_evaluation import evaluate_judge
from ranker.evaluate.metrics import interval
from ranker.evaluate.replay import read_history
from ranker.evaluate.run import hook_judge
from ranker.evaluate.trials import Budget, Trials, run_trials
from ranker.evaluate.tune import FEWEST_CASES, Fit, Tuner, count_usable
from ranker.folders import find_sources
from ranker.health import note_tuning
from ranker.judges.policy import AS_A_HOOK
from ranker.records import tuning
from ranker.settings.config import Settings, settings_with
from ranker.tuning import UNTUNED, JudgeEvaluation, Tuning
from ranker.workspace import Workspace

_Minutes = Annotated[float, typer.Option(min=0, max=10_000, metavar="N", help="The most time that the judge may take.")]
_Tokens = Annotated[int, typer.Option(min=0, metavar="N", help="The most tokens that the judge may be sent.")]


@dataclass(frozen=True)
class _Measurement:
    judge: str
    trials: Trials
    evaluation: JudgeEvaluation | None  # None: too few checkpoints were judged


def tune(
    transcripts: Transcripts = None,
    memory: Memory = None,
    judge: JudgeSpec = None,
    minutes: _Minutes = 15,
    tokens: _Tokens = 300_000,
    undo: Annotated[bool, typer.Option("--undo", help="Go back to what held before the last tuning.")] = False,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Fit the ranking to what your agent reads, and measure your judge. Only what wins on your sessions is adopted.

    \b
      memhint tune
      memhint tune --judge http://127.0.0.1:9931 --minutes 60
      memhint tune --undo
    """
    settings = settings_with(judge)
    sources = find_sources(settings, memory, only_existing=not memory)
    if undo:
        if dry_run:
            raise typer.BadParameter("--undo has no dry run.")
        if kept := tuning.set_aside_if_damaged(sources):
            say(f"The tuning's file was damaged, so no earlier tuning could be read from it. It is kept as {kept}.")
        now = UNTUNED if kept else tuning.undo(sources)
        said = "The tuning before it holds again." if now is not UNTUNED else "memhint is untuned again."
        print_result({"undone": now is not None}, said if now else "There is no tuning to undo.", as_json)
        return
    with working(settings.config) as (workspace, run):
        cases = read_history(transcripts or [], settings, sources, run).collection
        stored = best = tuning.stored_tuning(sources, run)
        fit, measured = Fit(count_usable(cases.cases)), None
        if fit.usable >= FEWEST_CASES:
            # A tuning adds to what the hooks know by themselves, which is nothing of transcripts from elsewhere.
            with pin(workspace, replace(cases, past=gather(settings.project, settings.config, run)), run) as pinned:
                fit = Tuner(pinned, run).fit(cases.cases)
                best = fit.winner or stored
                measured = _measure_judge(workspace, settings, pinned, best, Budget(minutes, tokens), bool(judge), run)
    evaluations = {measured.judge: measured.evaluation} if measured and measured.evaluation else {}
    if is_adopted := bool(fit.winner or evaluations) and not dry_run:
        tuning.adopt(sources, replace(best, proofs=stored.proofs | evaluations))
    if fit.tried and not dry_run:
        note_tuning(sources, settings.config)
    if as_json:
        print_json({"adopted": is_adopted} | _as_json(fit, measured) | {"warnings": run.warnings})
    elif not fit.tried:
        print(
            f"Too little history: {counted(fit.usable, 'checkpoint')} in which the agent read a note that was not "
            f"hinted, and tuning needs {FEWEST_CASES}. Nothing changed, and no judge was measured."
        )
    else:
        print("\n".join(map(printable, [*_fit_lines(fit, fit.tried), *(_judge_lines(measured) if measured else [])])))
        if fit.winner or evaluations:
            print("What wins would be adopted." if dry_run else "What wins is adopted. To go back: memhint tune --undo")
        else:
            print("Nothing changed.")


def _measure_judge(
    workspace: Workspace, settings: Settings, pinned: Pinned, best: Tuning, budget: Budget, is_named: bool, run: Run
) -> _Measurement | None:
    with relay_for(settings, run) as relay:
        # Whoever names a judge means it to run, even on the agent's own server.
        caller = replace(AS_A_HOOK, relay=relay, context_is_new=is_named)
        if not (judge := hook_judge(workspace, for_opening(settings.config, run), caller)):
            return None
        say(
            f"Replaying {count_usable(pinned.collection.cases)} checkpoints through {judge.judge.name}, for at most "
            f"{budget.minutes:g} minutes and {budget.tokens:,} tokens. Each sends it the state and "
            f"{judge.judge.profile.shortlist} cards. If this stops early, the next run goes on from there."
        )
        trials = run_trials(pinned, judge, best, budget, run)
    evaluation = evaluate_judge(trials.done, judge.is_strong) if len(trials.done) >= FEWEST_CASES else None
    return _Measurement(judge.judge.name, trials, evaluation)


def _as_json(fit: Fit, measured: _Measurement | None) -> dict[str, Any]:
    tests = {name: test and asdict(test) for name, test in (("ranking", fit.ranking), ("silence", fit.silence))}
    judge = measured and {
        "name": measured.judge,
        "outcome": measured.evaluation.outcome if measured.evaluation else "too few checkpoints",
        "judged": len(measured.trials.done),
        "remaining": measured.trials.remaining,
        "tokens": measured.trials.tokens,
        "proof": measured.evaluation and asdict(measured.evaluation),
    }
    tried = fit.tried and fit.tried.without("reads", "proofs")
    return {"usable": fit.usable, "tried": tried, **tests, "judge": judge}


def _fit_lines(fit: Fit, tried: Tuning) -> list[str]:
    lines = []
    reads = f"read often {tried.often:g}, read lately {tried.lately:g}"
    for name, test, measure in (
        (f"Ranking (context x{tried.context:g}, {reads})", fit.ranking, "nDCG@5"),
        (f"Silence threshold{f' {tried.min_score}' if tried.min_score else ''}", fit.silence, "balanced accuracy"),
    ):
        if test is None:
            lines.append(f"{name}: the earlier checkpoints suggest no change.")
        else:
            cases = counted(test.gain["cases"], "later checkpoint")
            gain = f"{test.gain['mean']:+.3f}{interval(test.gain, '+.3f')} on {cases}"
            lines.append(f"{name}: {measure} {gain}, which {'wins' if test.won else 'does not beat the noise'}.")
    return lines


def _judge_lines(measured: _Measurement) -> list[str]:
    if not (evaluation := measured.evaluation):
        lines = [f"The judge {measured.judge} saw too few checkpoints: {len(measured.trials.done)} of {FEWEST_CASES}."]
    elif not evaluation.weights:
        lines = [f"The judge {measured.judge} does not help, so in hooks it is {evaluation.summary()}."]
    else:
        own = f"Its weight is {evaluation.weights.verdict:.2f}, and its threshold {evaluation.weights.bar:.2f}."
        lines = [f"The judge {measured.judge} is {evaluation.summary()}. {own}"]
    if left := measured.trials.remaining:
        lines.append(
            f"The budget ran out after {measured.trials.tokens:,} tokens. To judge the other {left}, run this again."
        )
    return lines
