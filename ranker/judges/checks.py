"""Sanity checks of a judge: on the canaries, which are plainly relevant and irrelevant notes, and on each answer."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass

from memory_index.base import NO_DEADLINE, Code, Deadline, Run, Share
from ranker import storage
from ranker.errors import ModelError, OutOfTimeError, SlowStartError
from ranker.hub.spec import catalogue
from ranker.judges import FEWEST_JUDGED, NOTES, Judge, Task, Verdict, too_slow

_STATES_AND_NOTES = (
    ("The database migration hangs on a table lock.", "Migrations: set lock_timeout before altering a busy table."),
    ("Users are logged out after five minutes.", "Login sessions: the access token expires and must be refreshed."),
    ("The Docker image takes too long to build.", "Docker builds: copy the lock file first, so layers stay cached."),
    ("Invoice totals are off by one cent.", "Money: keep invoice amounts in integer cents, and round once."),
    ("Our emails end up in the spam folder.", "Email delivery: the sending domain needs SPF and DKIM records."),
    ("The button is unreadable in dark mode.", "Dark theme: take text and button colours from the CSS variables."),
)
# Every note is relevant once and irrelevant once, so a judge that likes some notes for any state gains nothing.
PAIRS = tuple((state, note, _STATES_AND_NOTES[at - 3][1]) for at, (state, note) in enumerate(_STATES_AND_NOTES))
_CONSTANT = 1e-6
_IMPOSSIBLE_LOG_ODDS = 35  # about 1e-15


@dataclass(frozen=True)
class CanaryReport:
    scores: list[tuple[float, float]]  # relevant, irrelevant

    @property
    def passed(self) -> int:
        return sum(relevant > irrelevant for relevant, irrelevant in self.scores)

    @property
    def is_sound(self) -> bool:
        """Allow one pair that was missed, or not tried yet."""
        return self.passed >= len(PAIRS) - 1

    @property
    def fault(self) -> str | None:
        scores = [score for pair in self.scores for score in pair]
        if scores and all(score < -_IMPOSSIBLE_LOG_ODDS for score in scores):
            return "it scores everything as practically zero"
        return fault_in(scores)

    def require_no_fault(self, name: str) -> None:
        if self.fault:
            raise ModelError(f"{name} is disabled, because {self.fault}. Its file may be badly converted.")


def fault_in(scores: Sequence[float]) -> str | None:
    """Say why the scores of different candidates cannot be used, if they cannot."""
    if not all(map(math.isfinite, scores)):
        return "its scores are not numbers"
    if len(scores) > 1 and max(scores) - min(scores) < _CONSTANT:
        return "it gives every note the same score"
    return None


def try_canaries(judge: Judge, deadline: Deadline = NO_DEADLINE, again: bool = False) -> CanaryReport:
    """Run the pairs that this judge has not met yet, as far as the deadline allows."""
    memo = storage.about_models("canaries")
    known = [] if again else memo.get(judge.identity) or []
    scores = [(relevant, irrelevant) for relevant, irrelevant in known]
    for state, *notes in PAIRS[len(scores) :]:
        relevant, irrelevant = judge.score(state, notes, deadline, NOTES).scores
        if relevant is None or irrelevant is None:
            break
        scores.append((relevant, irrelevant))
        memo.set(judge.identity, scores)
    report = CanaryReport(scores)
    if report.fault:  # a server may be mended under the same name
        memo.set(judge.identity, None)
    return report


@dataclass(frozen=True)
class CheckedJudge:
    judge: Judge
    is_capable: bool  # by its family, and it has not failed its canaries
    is_named: bool = False  # by the user, who then wants to hear when it does not run

    @property
    def is_strong(self) -> bool:
        return self.is_capable and self.judge.profile.is_strong

    @property
    def weight(self) -> float:
        return (self.judge.profile if self.is_capable else catalogue().families["small"]).weight

    def ask(self, state: str, shown: Sequence[str], run: Run, task: Task = NOTES) -> Verdict | None:
        """Score the candidates. If the scores cannot be used, say why and return None."""
        try:
            verdict = self.judge.score(state, shown, run.deadline, task)
            self._require_use(verdict, shown)
        except ModelError as error:
            report_failure(error, run, self.is_named)
            return None
        if verdict.undecided:
            run.notify(f"The judge {_unanswered(verdict)}")
        if late := verdict.scores.count(None) - verdict.undecided:
            reached = f"{len(shown) - late} of {len(shown)}"
            run.notify(f"The deadline left time to judge only the best {reached} candidates.", Code.CUT_SHORT)
        if verdict.state_was_cut:
            size = f" ({verdict.prefix_tokens} tokens)" if verdict.prefix_tokens else ""
            run.notify(f"The state was cut to its opening and end for the judge{size}.")
        return verdict

    def _require_use(self, verdict: Verdict, shown: Sequence[str]) -> None:
        name, known = self.judge.name, [score for score in verdict.scores if score is not None]
        # Notes that begin alike may rightly score alike, so only different openings can show a constant judge.
        distinct = {text[:60]: score for text, score in zip(shown, verdict.scores, strict=True) if score is not None}
        is_rounded = verdict.is_listed or self.judge.profile.readout == "noul"
        compared = [] if is_rounded else list(distinct.values())
        if fault := fault_in(compared if all(map(math.isfinite, known)) else known):
            raise ModelError(f"{name} is disabled, because {fault}.")
        if len(known) + verdict.undecided < min(FEWEST_JUDGED, len(shown)):
            raise too_slow(name)
        if len(known) < min(FEWEST_JUDGED, len(shown)):
            raise ModelError(f"{name} {_unanswered(verdict)}")


def _unanswered(verdict: Verdict) -> str:
    lack = "gave no digit" if verdict.is_listed else "answered neither yes nor no"
    why = ", as its answer was cut off at its token limit. It may think too long" if verdict.is_cut_off else ""
    return f"{lack} for {verdict.undecided} of {len(verdict.scores)} candidates{why}."


def admit(judge: Judge, run: Run, is_named: bool) -> CheckedJudge:
    """Put the judge to the canaries that it has not met yet. Raise ModelError if it is broken."""
    report = try_canaries(judge, run.deadline.share(Share.CANARIES))
    report.require_no_fault(judge.name)
    if not report.is_sound and (judge.profile.is_capable or report.passed + 1 < len(report.scores)):
        passed = f"{report.passed} of {len(PAIRS)} canary pairs"
        late = ", and did not answer some" if len(report.scores) < len(PAIRS) else ""
        run.notify(f"The judge {judge.name} passed only {passed}{late}, so it has little weight.")
    return CheckedJudge(judge, judge.profile.is_capable and report.is_sound, is_named)


class SwitchedOffError(ModelError):
    pass


def require_on(name: str, off: Container[str]) -> None:
    if name in off:
        raise SwitchedOffError(
            f"{name} is switched off, as it did not help on your sessions. `memhint tune` measures it again, and "
            "`memhint tune --undo` goes back."
        )


def report_failure(error: ModelError, run: Run, tell_user: bool) -> None:
    code = Code.CUT_SHORT if isinstance(error, OutOfTimeError) else Code.NO_JUDGE
    run.notify(f"No judge ran: {error}", code, tell_user or isinstance(error, SwitchedOffError))
    if isinstance(error, SlowStartError):
        run.notify("The judge has to start once without a deadline, as in `memhint doctor`.", Code.JUDGE_PENDING)
