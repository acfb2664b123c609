"""Why a block ranked where it did, and where a note fell out."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from memory_index.base.paths import expand_home
from memory_index.base.text import one_line, printable
from memory_index.sources import Sources, is_note_name
from memory_index.terms import matched_words
from ranker.results import Result
from ranker.scoring.rerank import Scored, Search
from ranker.scoring.retrieve import POOL_NOTES
from ranker.state.query import Query

_TERMS = 8
_PASSAGE_TOKENS = 60


@dataclass(frozen=True)
class Reason:
    passage: str
    terms: list[str]
    shares: dict[str, float]  # of all that moved its note from the pool's average; those below 0 held it back
    judge: float | None  # its raw score

    def lines(self) -> list[str]:
        shares = ", ".join(f"{name} {share:+.0%}" for name, share in self.shares.items() if round(share, 2))
        return [
            f"passage: {one_line(self.passage, 300)}",
            f"terms: {printable(', '.join(self.terms)) or 'none'}",
            f"signals: {shares or 'none'}" + ("" if self.judge is None else f"; the judge said {self.judge:.2f}"),
        ]


@dataclass(frozen=True)
class WhyNot:
    stage: str  # files, index, pool, shortlist, judge, bar, top, hint_size, or hinted
    margin: float | None  # by how much it fell short, in that stage's own score
    message: str


def reason_for(scored: Scored, query: Query) -> Reason:
    total = sum(map(abs, scored.parts.values())) or 1
    parts = sorted(scored.parts.items(), key=lambda part: -part[1])
    return Reason(
        passage=scored.candidate.excerpt(query, _PASSAGE_TOKENS).partition("\n")[2],
        terms=matched_words(scored.candidate.passage, query.term_weights)[:_TERMS],
        shares={name: round(value / total, 3) for name, value in parts},
        judge=scored.verdict,
    )


def why_hinted(results: list[Result], reasons: list[Reason]) -> str:
    lines = []
    for result, reason in zip(results, reasons, strict=True):
        if result.hinted:
            lines.append(f"{printable(result.path)}:{result.start_line}-{result.end_line} ({result.score:.2f})")
            lines += [f"  {line}" for line in reason.lines()]
    return "\n".join(lines)


def locate_note(name: str, folders: tuple[Path, ...]) -> Path:
    """A path as the user types it: from here, or from inside a memory folder."""
    typed = expand_home(name)
    return next(
        (place for place in (typed, *(folder / typed for folder in folders)) if place.exists()), typed
    ).absolute()


def _number(path: str, search: Search | None) -> int | None:
    real = os.path.realpath(path)
    files = search.index.corpus.files if search else []
    return next((at for at, file in enumerate(files) if os.path.realpath(file.path) == real), None)


def why_not_found(path: str, sources: Sources, search: Search | None, warnings: list[str]) -> WhyNot | None:
    """None if the note is in the index."""
    if _number(path, search) is not None:
        return None
    note = Path(path)
    inside = (note.parent.resolve() / note.name, *(folder.resolve() for folder in sources.folders))
    names = [inside[0].relative_to(folder).as_posix() for folder in inside[1:] if inside[0].is_relative_to(folder)]
    if not note.is_file():
        return WhyNot("files", None, "There is no such file.")
    if not names:
        return WhyNot("files", None, f"It is outside the memory folders: {', '.join(map(str, sources.folders))}.")
    if not is_note_name(note.name):
        return WhyNot("files", None, "It is not a Markdown note.")
    if not any(map(sources.admits, names)):
        return WhyNot("files", None, "The setting `include` or `exclude` leaves it out.")
    said = next((warning for warning in warnings if note.name in warning or "notes were indexed" in warning), None)
    return WhyNot("index", None, said or "It has no text of its own, or lies in a folder that is never read.")


def why_not_hinted(
    path: str, search: Search, was_judged: bool, ranked: list[Scored], results: list[Result], bar: float
) -> WhyNot:
    number, pool = _number(path, search), search.pool
    assert number is not None
    own = search.index.corpus.files[number].path
    notes = list(dict.fromkeys(one.result.path for one in ranked))
    best = next((one for one in ranked if one.result.path == own), None)
    if any(result.hinted and result.path == own for result in results):
        return WhyNot("hinted", None, f"It is hinted, in place {notes.index(own) + 1}.")
    first_place = int(np.flatnonzero(pool.order == number)[0])
    if best is None or (first_place >= POOL_NOTES and not best.parts and best.verdict is None):
        margin = float(pool.first_scores[pool.notes[-1]] - pool.first_scores[number])
        place = f"place {first_place + 1} of {len(pool.order)}"
        return WhyNot(
            "pool", margin, f"The first pass put it in {place}, {margin:.2f} short of the pool of {POOL_NOTES}."
        )

    score, place = best.result.score, f"It is in place {notes.index(own) + 1}, with {best.result.score:.2f}"
    if was_judged and best.verdict is None:
        margin = min(one.searched for one in ranked if one.verdict is not None) - best.searched
        return WhyNot("shortlist", margin, f"{place}. Search put it {margin:.2f} short of what the judge was shown.")
    if score < bar:
        weakest = min(best.parts, key=best.parts.__getitem__, default="")
        held_back = f" Its weakest signal is {weakest}." if weakest else ""
        stage = "judge" if best.verdict is not None and best.is_led else "bar"
        held_back = f" The judge said {best.verdict:.2f}." if stage == "judge" else held_back
        return WhyNot(stage, bar - score, f"{place}: {bar - score:.2f} under the bar of {bar:g}.{held_back}")
    if all(result.path != own for result in results):
        return WhyNot("top", results[-1].score - score, f"{place}, over the bar but beyond --top {len(results)}.")
    margin = min((result.score for result in results if result.hinted), default=score) - score
    return WhyNot("hint_size", margin, f"{place}. The hint was full, and its last note had {margin:.2f} more.")
