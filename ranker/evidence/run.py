"""Evidence for one compaction, with the judge that the settings give it, and its debug bundle."""

from collections.abc import Collection, Iterable
from dataclasses import asdict
from typing import Any

from memory_index.base.deadline import NO_DEADLINE, Deadline
from ranker.evidence.choose import Decision, choose
from ranker.evidence.session import read_session
from ranker.records import debug
from ranker.transcripts.branches import Step
from ranker.workspace import Workspace


def gather(
    workspace: Workspace,
    steps: Iterable[Step],
    warnings: list[str],
    trigger: str,
    deadline: Deadline = NO_DEADLINE,
    in_context: Collection[str] = (),
    context_is_new: bool = False,
) -> dict[str, Any]:
    """What `evidence --json` prints. Only a judge that the user named is asked: none has yet beaten the rules."""
    config, session = workspace.config, read_session(steps)
    spec = workspace.judge_spec(warnings, context_is_new) if config.judge_is_named and session.pairs else "none"
    seat = workspace.judge("none" if spec == "default" else spec, "cascade", deadline, warnings)
    found = choose(session, config.evidence_budget, seat, warnings, deadline.share(0.8), frozenset(in_context))
    judged = sum(decision.call_score is not None for decision in found.decisions)
    judge = None
    if seat and found.verdict and judged:
        tokens = {"prefix_tokens": found.verdict.prefix_tokens, "decoded_tokens": found.verdict.decoded_tokens}
        judge = {"name": seat.judge.name, "judged": judged} | tokens
    report = {
        "section": found.section,
        "budget": config.evidence_budget,
        "decisions": [asdict(decision) for decision in found.decisions],
        "judge": judge,
        "timings": found.timings,
        "warnings": list(dict.fromkeys(warnings)),
    }
    if debug.is_wanted():
        prompts = found.verdict.prompts() if found.verdict and found.verdict.prompts else None
        files = {"section.txt": found.section, "summary.txt": session.summary} | debug.prompt_files(prompts)
        debug.write("evidence", trigger, [*_describe(report, found.decisions), *debug.settings_lines(config)], files)
    return report


def tally(report: dict[str, Any]) -> str:
    actions = [decision["action"] for decision in report["decisions"]]
    kept = f"Kept whole: {actions.count('keep')}, in part: {actions.count('truncate')}, of {len(actions)} calls"
    return f"{kept}; {len(report['section'])} of {report['budget']} characters."


def _describe(report: dict[str, Any], decisions: list[Decision]) -> list[str]:
    lines = [
        f"Outcome: {tally(report)}",
        f"Judge: {report['judge'] or 'none'}",
        f"Seconds: {report['timings']}",
        *(f"Warning: {warning}" for warning in report["warnings"]),
        "",
        "action    rules  call  result    kept    size  reason, id and call",
    ]
    for one in decisions:
        call, result = ("-" if score is None else f"{score:.2f}" for score in (one.call_score, one.result_score))
        sizes = f"{sum(end - start for start, end in one.spans):7} {one.size:7}"
        about = f"{one.reason}, {one.id}, {one.tool} {one.call}"
        lines.append(f"{one.action:8} {one.rule_score:6.2f} {call:>5} {result:>7} {sizes}  {about}")
    return lines
