"""How much of what an agent goes on to use does the evidence section hold?

    python benchmarks/evidence_recall.py TRANSCRIPT [--budget CHARS] [--judge SPEC]

The session is cut at a dozen points. A target is an exact string (a path, an identifier or an error line) from tool
output before the cut, which the agent writes in its next 60 calls before any tool or the user shows it again.
"""

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from memory_index.base import Run
from ranker.evaluate.metrics import estimate, paired
from ranker.evidence import excerpt
from ranker.evidence.choose import choose
from ranker.evidence.session import Session, read_session
from ranker.hosts.discovery import read_transcript
from ranker.judges.policy import PATIENT
from ranker.settings.config import Config
from ranker.transcripts.events import Call, Output, Said, Step
from ranker.workspace import Workspace

CUTS = 12
HORIZON_CALLS = 60
PATH = re.compile(r"(?:[\w.@-]+/)+[\w.-]*\w\.\w{1,5}\b|\b[\w-]{3,}\.(?:ts|js|py|md|json|rs|go|toml|ya?ml)\b")
IDENTIFIER = re.compile(r"\b(?=\w{6})(?:[A-Za-z][a-z\d]+(?:[A-Z]+[a-z\d]*)+|_?[A-Za-z\d]+(?:_[A-Za-z\d]+)+)\b")
ERROR_LINE = re.compile(r"\b(?:error|Error|FAILED)\b[^\n]{15,120}")


def strings_in(text: str) -> set[str]:
    return {found for pattern in (PATH, IDENTIFIER, ERROR_LINE) for found in pattern.findall(text)}


def leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield str(value)


def targets(before: list[Step], after: list[Step]) -> set[str]:
    unseen = {
        one for step in before for event in step.events if isinstance(event, Output) for one in strings_in(event.text)
    }
    used: set[str] = set()
    calls = 0
    for event in (event for step in after for event in step.events):
        match event:
            case Call(_, _, arguments) if (calls := calls + 1) <= HORIZON_CALLS:
                used |= unseen & strings_in("\n".join(leaves(arguments)))
            case Said("assistant", text) if calls < HORIZON_CALLS:
                used |= unseen & strings_in(text)
            case Output(_, text) | Said(_, text) if calls < HORIZON_CALLS:
                unseen -= strings_in(text)
    return used


def by_recency(session: Session, budget: int, share: float) -> str:
    """The newest results in the same frame, each cut to its beginning where it is over a share of the budget."""
    room, entries = budget - len(excerpt.OPENING + excerpt.CLOSING), list[str]()
    for pair in reversed(session.pairs):
        frame = len(excerpt.entry(pair, [(0, 1)]))
        if (size := min(pair.size, int(share * budget), room - frame)) <= 0 < pair.size:
            break
        if len(entry := excerpt.entry(pair, [(0, size)] if size else [])) <= room:
            entries.append(entry)
            room -= len(entry)
    return excerpt.section(entries[::-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("transcript", type=Path)
    parser.add_argument("--budget", type=int, default=Config().evidence_budget)
    parser.add_argument("--judge", default="none")
    parser.add_argument("--shift", type=float, default=0, help="move the cuts by this share of their spacing")
    options = parser.parse_args()
    run = Run()
    steps = list(read_transcript(options.transcript, run))
    results = [at + 1 for at, step in enumerate(steps) if any(isinstance(event, Output) for event in step.events)]
    cuts = [results[int(len(results) * (at + 1 + options.shift) / (CUTS + 1.5))] for at in range(CUTS)]
    recalls: dict[str, list[float]] = {}
    with Workspace(Config(judge=options.judge)) as workspace:
        judge = workspace.judge(PATIENT, run)
        for cut in cuts:
            session, wanted = read_session(steps[:cut]), targets(steps[:cut], steps[cut:])
            arms = {"nothing": "", "recency": by_recency(session, options.budget, 1)}
            arms["recency, capped"] = by_recency(session, options.budget, 0.15)
            arms["rules"] = choose(session, options.budget, None, run)[0]
            if judge:
                arms["rules and judge"] = choose(session, options.budget, judge, run)[0]
            for name, text in arms.items() if wanted else ():
                assert len(text) <= options.budget
                recalls.setdefault(name, []).append(len(wanted & strings_in(text)) / len(wanted))
            print(
                f"cut at entry {cut}: {len(wanted)} targets",
                *(f"{values[-1]:.2f}" for values in recalls.values()),
                flush=True,
            )
    interval = "{mean:+.3f} [{low:+.3f}, {high:+.3f}], {wins}/{losses}/{ties}"
    for name, values in recalls.items():
        gains = (
            interval.format(**paired([np.subtract(values, recalls[arm]).tolist()])) for arm in ("recency", "rules")
        )
        recall = "{mean:.3f} [{low:.3f}, {high:.3f}]".format(**estimate([values]))
        print(f"{name:16} {recall}  against recency {next(gains)}  against rules {next(gains)}")
    print(json.dumps({"budget": options.budget, "recalls": recalls, "warnings": run.warnings}))


if __name__ == "__main__":
    main()
