"""How the hints at the starts of real sessions are worded.

python benchmarks/pointer_text.py SESSIONS [--weights DIR]
"""

import argparse
import re
from pathlib import Path
from statistics import mean

from memory_index.base import Run
from memory_index.parse.descriptions import is_cut
from ranker.evaluate.arms import Product, pin
from ranker.evaluate.suite import STARTS, load_suite
from ranker.scoring.pointers import ScoredBlock
from ranker.settings.config import Config, read_text
from ranker.workspace import Workspace

_MATCHES = re.compile(r"matches: ([^][]*)\]$")


def hints_at_starts(sessions: Path, weights: Path | None) -> list[tuple[str, list[ScoredBlock]]]:
    product, found = Product(Run(), held_out=weights), []
    with Workspace(Config(judge="none")) as workspace:
        for collection in load_suite(sessions, moments=True):
            with pin(workspace, collection, Run()) as pinned:
                reports = (product.report(pinned, case, Run()) for case in collection.cases if case.moment in STARTS)
                found += [(report.ranking.hint, report.hinted) for report in reports if report.ranking.hint]
    return found


def is_shortened(block: ScoredBlock) -> bool:
    """Tell whether it shows only the opening of what the note's author wrote."""
    shown, whole = block.result.description, block.candidate.note.about
    return block.candidate.block.described_by == "author" and whole.startswith(shown) and len(whole) > 160


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sessions", type=Path)
    parser.add_argument("--weights", type=Path)
    arguments = parser.parse_args()
    hints = hints_at_starts(arguments.sessions, arguments.weights)
    pointers = [pair for text, blocks in hints for pair in zip(text.split("\n")[1:-1], blocks, strict=True)]
    blocks = [block for _, block in pointers]
    matches = [
        word in read_text(Path(block.result.path))
        for line, block in pointers
        for listed in _MATCHES.findall(line)
        for word in listed.split(", ")
    ]
    lengths = (len(text) - sum(len(block.result.path) for block in own) for text, own in hints)
    print(f"{len(hints)} hints, with {len(pointers)} pointers, of {mean(lengths):.0f} characters without their paths")
    print(f"Cut in mid-sentence: {mean(is_cut(block.result.description) for block in blocks):.3f}")
    print(f"The opening sentences or clauses of a longer description: {mean(map(is_shortened, blocks)):.3f}")
    print(f"The whole note: {mean(block.candidate.block is block.candidate.note.whole for block in blocks):.3f}")
    print(f"Matches that are in their note: {sum(matches)} of {len(matches)}")


if __name__ == "__main__":
    main()
