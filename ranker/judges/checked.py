"""A judge that has met its canaries, and whose every answer is checked before it is used."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from memory_index.base.deadline import Share
from memory_index.base.run import Code, Run
from ranker.errors import ModelError, OutOfTimeError
from ranker.judges import FEWEST_JUDGED, Judge, Verdict, canaries, too_slow
from ranker.judges.wording import NOTES, Task


@dataclass(frozen=True)
class CheckedJudge:
    judge: Judge
    leads: bool  # one that has not passed its canaries only advises
    is_named: bool = False  # by the user, who then wants to hear when it does not run

    def ask(self, state: str, shown: Sequence[str], run: Run, task: Task = NOTES) -> Verdict | None:
        """Score the candidates. If the scores cannot be used, say why and return None."""
        try:
            verdict = self.judge.score(state, shown, run.deadline, task)
            self._require_use(verdict, shown)
        except ModelError as error:
            report_failure(error, run, self.is_named)
            return None
        if verdict.undecided:
            run.notify(f"The judge answered neither yes nor no for {verdict.undecided} of {len(shown)} candidates.")
        if late := verdict.scores.count(None) - verdict.undecided:
            reached = f"{len(shown) - late} of {len(shown)}"
            run.notify(f"The deadline left time to judge only the best {reached} candidates.", Code.CUT_SHORT)
        if verdict.state_was_cut:
            run.notify(
                f"The state was cut to its opening and newest part for the judge ({verdict.prefix_tokens} tokens)."
            )
        return verdict

    def _require_use(self, verdict: Verdict, shown: Sequence[str]) -> None:
        name, known = self.judge.name, [score for score in verdict.scores if score is not None]
        # Notes that begin alike may rightly score alike, so only different openings can show a constant judge.
        distinct = {text[:60]: score for text, score in zip(shown, verdict.scores, strict=True) if score is not None}
        compared = [] if self.judge.profile.rounds else list(distinct.values())
        if fault := canaries.fault_in(compared if all(map(math.isfinite, known)) else known):
            raise ModelError(f"{name} is disabled, because {fault}.")
        if len(known) + verdict.undecided < min(FEWEST_JUDGED, len(shown)):
            raise too_slow(name)
        if len(known) < min(FEWEST_JUDGED, len(shown)):
            raise ModelError(f"{name} answered neither yes nor no for {verdict.undecided} of {len(shown)} candidates.")


def check(judge: Judge, run: Run, is_named: bool) -> CheckedJudge:
    """Put the judge to the canaries that it has not met yet. Raise ModelError if it is broken."""
    report = canaries.check(judge, run.deadline.share(Share.CANARIES))
    report.require_no_fault(judge.name)
    if not report.is_sound and (judge.profile.leads or report.passed + 1 < len(report.scores)):
        passed = f"{report.passed} of {len(canaries.PAIRS)} canary pairs"
        late = ", and had no time for some" if len(report.scores) < len(canaries.PAIRS) and run.deadline.is_set else ""
        run.notify(f"The judge {judge.name} passed only {passed}{late}, so it only advises.")
    return CheckedJudge(judge, judge.profile.leads and report.is_sound, is_named)


def report_failure(error: ModelError, run: Run, tell_user: bool) -> None:
    code = Code.CUT_SHORT if isinstance(error, OutOfTimeError) else Code.NO_JUDGE
    run.notify(f"No judge ran: {error}", code, tell_user)
