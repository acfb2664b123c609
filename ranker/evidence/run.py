"""Evidence for one compaction, with the judge that the settings give it, and its debug bundle."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from memory_index.base.deadline import Share
from memory_index.base.run import Run
from ranker.evidence.choose import CallDecision, choose
from ranker.evidence.session import read_session
from ranker.judges.policy import Caller
from ranker.records import debug
from ranker.transcripts.events import Step
from ranker.workspace import Workspace


@dataclass(frozen=True)
class Evidence:
    """These names are the fields of `evidence --json`."""

    section: str
    budget: int
    decisions: list[CallDecision]
    judge: dict[str, str | int] | None
    timings: dict[str, float]
    warnings: list[str]

    def tally(self) -> str:
        actions = [decision.action for decision in self.decisions]
        kept = f"Kept whole: {actions.count('keep')}, in part: {actions.count('truncate')}, of {len(actions)} calls"
        return f"{kept}; {len(self.section)} of {self.budget} characters."


def gather(
    workspace: Workspace,
    steps: Iterable[Step],
    caller: Caller,
    trigger: str,
    run: Run,
    in_context: Collection[str] = (),
) -> Evidence:
    """Choose the evidence. Only a judge that the user named is asked: none has yet beaten the rules."""
    config, session = workspace.config, read_session(steps)
    judge = workspace.judge(replace(caller, takes_default=False), run) if session.pairs else None
    section, decisions, verdict = choose(
        session, config.evidence_budget, judge, run.within(Share.EVIDENCE_JUDGE), frozenset(in_context)
    )
    about: dict[str, str | int] | None = None
    if judge and verdict and (judged := sum(decision.call_score is not None for decision in decisions)):
        tokens = {"prefix_tokens": verdict.prefix_tokens, "decoded_tokens": verdict.decoded_tokens}
        about = {"name": judge.judge.name, "judged": judged, **tokens}
    found = Evidence(section, config.evidence_budget, decisions, about, run.timings, run.warnings)
    if debug.is_wanted():
        prompts = verdict.prompts() if verdict and verdict.prompts else None
        files = {"section.txt": section, "summary.txt": session.summary} | debug.prompt_files(prompts)
        debug.write("evidence", trigger, [*_describe(found), *debug.settings_lines(config)], files)
    return found


def _describe(found: Evidence) -> list[str]:
    lines = [
        f"Outcome: {found.tally()}",
        f"Judge: {found.judge or 'none'}",
        f"Seconds: {found.timings}",
        *(f"Warning: {warning}" for warning in found.warnings),
        "",
        "action    rules  call  result    kept    size  reason, id and call",
    ]
    for one in found.decisions:
        call, result = ("-" if score is None else f"{score:.2f}" for score in (one.call_score, one.result_score))
        sizes = f"{sum(end - start for start, end in one.spans):7} {one.size:7}"
        about = f"{one.reason}, {one.id}, {one.tool} {one.call}"
        lines.append(f"{one.action:8} {one.rule_score:6.2f} {call:>5} {result:>7} {sizes}  {about}")
    return lines
