"""`memhint tune`."""

from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any

import typer

from memory_index.base import Run
from memory_index.base.text import printable
from ranker.cli.options import DryRun, Json, JudgeSpec, Memory, Transcripts
from ranker.cli.standing import note_tuning
from ranker.cli.streams import print_json, say
from ranker.cli.work import for_opening, relay_for, working
from ranker.context import gather
from ranker.evaluate.arms import Pinned, pin
from ranker.evaluate.metrics import interval
from ranker.evaluate.proof import prove
from ranker.evaluate.replay import read_history
from ranker.evaluate.run import hook_judge
from ranker.evaluate.trials import Budget, Trials, run_trials
from ranker.evaluate.tune import FEWEST_CASES, Fit, Tuner, count_usable
from ranker.folders import find_sources
from ranker.judges.policy import AS_A_HOOK
from ranker.records import tuning
from ranker.settings.config import Settings, settings_with
from ranker.tuning import UNTUNED, Proof, Tuning
from ranker.workspace import Workspace

_Minutes = Annotated[float, typer.Option(min=0, max=10_000, metavar="N", help="The most time that the judge may take.")]
_Tokens = Annotated[int, typer.Option(min=0, metavar="N", help="The most tokens that the judge may be sent.")]


@dataclass(frozen=True)
class _Hearing:
    judge: str
    trials: Trials
    proof: Proof | None  # None: too few checkpoints were judged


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
        print_json({"undone": now is not None}) if as_json else print(said if now else "There is no tuning to undo.")
        return
    with working(settings.config) as (workspace, run):
        cases = read_history(transcripts or [], settings, sources, run).collection
        stored = held = tuning.stored_tuning(sources, run)
        fit, heard = Fit(count_usable(cases.cases)), None
        if fit.usable >= FEWEST_CASES:
            # A tuning adds to what the hooks know by themselves, which is nothing of transcripts from elsewhere.
            with pin(workspace, replace(cases, past=gather(settings.project, settings.config, run)), run) as pinned:
                fit = Tuner(pinned, run).fit(cases.cases)
                held = fit.winner or stored
                heard = _hear(workspace, settings, pinned, held, Budget(minutes, tokens), bool(judge), run)
    proofs = {heard.judge: heard.proof} if heard and heard.proof else {}
    if is_adopted := bool(fit.winner or proofs) and not dry_run:
        tuning.adopt(sources, replace(held, proofs=stored.proofs | proofs))
    if fit.tried and not dry_run:
        note_tuning(sources, settings.config)
    if as_json:
        print_json({"adopted": is_adopted} | _as_json(fit, heard) | {"warnings": run.warnings})
    elif not fit.tried:
        print(
            f"Too little history: {fit.usable} checkpoints in which the agent read a note that was not hinted, and "
            f"tuning needs {FEWEST_CASES}. Nothing changed, and no judge was measured."
        )
    else:
        print("\n".join(map(printable, [*_fit_lines(fit, fit.tried), *(_hearing_lines(heard) if heard else [])])))
        if fit.winner or proofs:
            print("What wins would be adopted." if dry_run else "What wins is adopted. To go back: memhint tune --undo")
        else:
            print("Nothing changed.")


def _hear(
    workspace: Workspace, settings: Settings, pinned: Pinned, held: Tuning, budget: Budget, is_named: bool, run: Run
) -> _Hearing | None:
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
        trials = run_trials(pinned, judge, held, budget, run)
    proof = prove(trials.done, judge.is_strong) if len(trials.done) >= FEWEST_CASES else None
    return _Hearing(judge.judge.name, trials, proof)


def _as_json(fit: Fit, heard: _Hearing | None) -> dict[str, Any]:
    tests = {name: test and asdict(test) for name, test in (("ranking", fit.ranking), ("silence", fit.silence))}
    judge = heard and {
        "name": heard.judge,
        "outcome": heard.proof.outcome if heard.proof else "too few checkpoints",
        "judged": len(heard.trials.done),
        "remaining": heard.trials.remaining,
        "tokens": heard.trials.tokens,
        "proof": heard.proof and asdict(heard.proof),
    }
    tried = fit.tried and fit.tried.without("reads", "proofs")
    return {"usable": fit.usable, "tried": tried, **tests, "judge": judge}


def _fit_lines(fit: Fit, tried: Tuning) -> list[str]:
    lines = []
    reads = f"read often {tried.often:g}, read lately {tried.lately:g}"
    for name, test, measure in (
        (f"Ranking (context x{tried.context:g}, {reads})", fit.ranking, "nDCG@5"),
        (f"Silence bar{f' {tried.min_score}' if tried.min_score else ''}", fit.silence, "balanced accuracy"),
    ):
        if test is None:
            lines.append(f"{name}: the earlier checkpoints suggest no change.")
        else:
            gain = f"{test.gain['mean']:+.3f}{interval(test.gain, '+.3f')} on {test.gain['cases']} later checkpoints"
            lines.append(f"{name}: {measure} {gain}, which {'wins' if test.won else 'does not beat the noise'}.")
    return lines


def _hearing_lines(heard: _Hearing) -> list[str]:
    if not (proof := heard.proof):
        lines = [f"The judge {heard.judge} saw too few checkpoints: {len(heard.trials.done)} of {FEWEST_CASES}."]
    elif not proof.weights:
        lines = [f"The judge {heard.judge} does not help, so in hooks it is {proof.summary()}."]
    else:
        own = f"Its weight is {proof.weights.verdict:.2f}, and its bar {proof.weights.bar:.2f}."
        lines = [f"The judge {heard.judge} is {proof.summary()}. {own}"]
    if left := heard.trials.remaining:
        lines.append(
            f"The budget ran out after {heard.trials.tokens:,} tokens. To judge the other {left}, run this again."
        )
    return lines
