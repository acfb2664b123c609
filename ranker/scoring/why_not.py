"""Where a note fell out on its way to the hint."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from memory_index.base.paths import expand_home
from memory_index.base.run import Code, Run
from memory_index.sources import Sources, is_note_name
from ranker.scoring.report import Report
from ranker.scoring.retrieve import POOL_NOTES


@dataclass(frozen=True)
class WhyNot:
    stage: Literal["files", "index", "pool", "shortlist", "judge", "bar", "top", "hint_size", "hinted"]
    margin: float | None  # by how much it fell short, in that stage's own score
    message: str


def locate_note(name: str, folders: tuple[Path, ...]) -> Path:
    """Find a path as the user types it: from here, or from inside a memory folder."""
    typed = expand_home(name)
    places = (typed, *(folder / typed for folder in folders))
    return next((place for place in places if place.exists()), typed).absolute()


def explain_fate(note: Path, sources: Sources, report: Report, run: Run) -> WhyNot:
    """Explain a note's fate. The report must have scored the whole pool."""
    real, files = os.path.realpath(note), report.fused.search.corpus.files
    number = next((at for at, file in enumerate(files) if file.real == real), None)
    return _not_indexed(note, sources, run) if number is None else _not_hinted(number, report)


def _not_indexed(note: Path, sources: Sources, run: Run) -> WhyNot:
    place, folders = note.parent.resolve() / note.name, [folder.resolve() for folder in sources.folders]
    names = [place.relative_to(folder).as_posix() for folder in folders if place.is_relative_to(folder)]
    if not note.is_file():
        return WhyNot("files", None, "There is no such file.")
    if not names:
        return WhyNot("files", None, f"It is outside the memory folders: {', '.join(map(str, sources.folders))}.")
    if not is_note_name(note.name):
        return WhyNot("files", None, "It is not a Markdown note.")
    if not any(map(sources.admits, names)):
        return WhyNot("files", None, "The setting `include` or `exclude` leaves it out.")
    for notice in run.notices:
        if notice.code is Code.NOTES_PENDING or (
            notice.path and note.resolve().is_relative_to(os.path.realpath(notice.path))
        ):
            return WhyNot("index", None, notice.message)
    return WhyNot("index", None, "It has no text of its own, or lies in a folder that is never read.")


def _not_hinted(number: int, report: Report) -> WhyNot:
    search, results, bar = report.fused.search, report.ranking.results, report.bar
    own = search.corpus.files[number].path
    notes = list(dict.fromkeys(block.result.path for block in report.blocks))
    best = next((block for block in report.blocks if block.result.path == own), None)
    if any(result.hinted and result.path == own for result in results):
        return WhyNot("hinted", None, f"It is hinted, in place {notes.index(own) + 1}.")
    if best is None or not best.note.parts:
        order = np.argsort(-search.note_scores, kind="stable")
        margin = float(search.note_scores[order[:POOL_NOTES][-1]] - search.note_scores[number])
        place = f"place {order.tolist().index(number) + 1} of {len(order)}"
        return WhyNot(
            "pool", margin, f"The first pass put it in {place}, {margin:.2f} short of the pool of {POOL_NOTES}."
        )

    score, note = best.result.score, best.note
    place = f"It is in place {notes.index(own) + 1}, with {score:.2f}"
    if report.judged and note.verdict is None:
        margin = min(other.relevance for other in report.judged.notes if other.verdict is not None) - note.relevance
        return WhyNot("shortlist", margin, f"{place}. Search put it {margin:.2f} short of what the judge was shown.")
    if score < bar:
        under = f"{place}: {bar - score:.2f} under the bar of {bar:g}."
        if report.judged and report.judged.is_led:
            return WhyNot("judge", bar - score, f"{under} The judge said {note.verdict:.2f}.")
        return WhyNot(
            "bar", bar - score, f"{under} Its weakest signal is {min(note.parts, key=note.parts.__getitem__)}."
        )
    if all(result.path != own for result in results):
        return WhyNot("top", results[-1].score - score, f"{place}, over the bar but beyond --top {len(results)}.")
    margin = min((result.score for result in results if result.hinted), default=score) - score
    return WhyNot("hint_size", margin, f"{place}. The hint was full, and its last note had {margin:.2f} more.")
