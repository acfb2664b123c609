"""What a ranking found out: why each block ranked where it did, and where a note fell out."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from memory_index.base import Code, Run, UsageError
from memory_index.base.text import expand_home, one_line, path_key, printable
from memory_index.hiding import Hiding
from memory_index.sources import SHALLOW, Sources, base_of, is_note_name, is_stale_copy, scan
from memory_index.terms import matched_words
from ranker.results import Ranking
from ranker.scoring.candidates import RankedNote, ScoredBlock, best_blocks
from ranker.scoring.fusion import Fused
from ranker.scoring.pointers import hint_for
from ranker.scoring.prior import Tuning
from ranker.scoring.rerank import Judged, bar_for
from ranker.scoring.retrieve import POOL_NOTES
from ranker.settings.config import Config
from ranker.state.query import Query

_TERMS = 8
_PASSAGE_TOKENS = 60
_LISTED_NOTES = 10
# What a person is told in place of a signal's name, which JSON keeps.
_PLAIN_WORDS = {
    "meaning": "closeness in meaning",
    "note_keywords": "words in the whole note",
    "passage_keywords": "words in its best passage",
    "card_keywords": "words in its title and description",
    "neighbours": "likeness to the other top notes",
    "prior": "reading habits learnt by tune",
    "cited": "its date or number in the request",
    "named": "mentions in the conversation",
    "read_earlier": "reads in this session",
    "read_lately": "recent reads",
    "read_often": "frequent reads",
    "changes_with_files": "commits with the files in use",
    "just_changed": "recent changes",
    "linked": "links from the top notes",
    "name_words": "words in its file name",
    "judge": "the judge's opinion",
}


def _plain(signal: str) -> str:
    return _PLAIN_WORDS.get(signal, signal.replace("_", " "))


@dataclass(frozen=True)
class Reason:
    passage: str
    terms: list[str]
    shares: dict[str, float]  # of all that moved its note from the pool's average; those below 0 held it back
    judge: float | None  # its raw score

    def lines(self) -> list[str]:
        shown = [(name, share) for name, share in self.shares.items() if round(share, 2)]
        helped = [f"{_plain(name)} {share:+.0%}" for name, share in shown if share > 0]
        hindered = [f"{_plain(name)} {share:+.0%}" for name, share in reversed(shown) if share < 0]
        return [
            f"passage: {one_line(self.passage, 300)}",
            f"terms: {printable(', '.join(self.terms)) or 'none'}",
            f"helped by: {', '.join(helped) or 'nothing'}",
            *([f"held back by: {', '.join(hindered)}"] if hindered else []),
            *([] if self.judge is None else [f"the judge said {self.judge:.2f}"]),
        ]


@dataclass(frozen=True)
class Report:
    """All that one ranking found out. Only `ranking` is public, and the rest is worked out when it is asked for."""

    ranking: Ranking
    blocks: list[ScoredBlock]  # the results, and as many more as were scored
    fused: Fused
    searched: list[RankedNote]  # before the judge
    judged: Judged | None
    config: Config
    tuning: Tuning

    @property
    def bar(self) -> float:
        return bar_for(self.judged, self.config, self.tuning)

    @property
    def hinted(self) -> list[ScoredBlock]:
        return [block for block in self.blocks if block.result.hinted]

    def reasons(self) -> list[Reason]:
        """Explain each result."""
        return [_reason(block, self.fused.search.query) for block in self.blocks[: len(self.ranking.results)]]

    def why_hinted(self) -> str:
        lines = []
        for block in self.hinted:
            result = block.result
            lines.append(f"{printable(result.path)}:{result.start_line}-{result.end_line} ({result.score:.2f})")
            lines += [f"  {line}" for line in _reason(block, self.fused.search.query).lines()]
        return "\n".join(lines)

    def judge_changed_hint(self) -> bool | None:
        """Compare the hint with the one that search alone would give. Return None if no judge ran."""
        if not self.judged:
            return None
        blocks, bar = best_blocks(self.searched, self.fused, self.config.split), self.tuning.bar(self.config)
        unjudged, _ = hint_for(blocks, self.fused, self.config.hint_size, bar)
        return {one.result.path for one in unjudged if one.result.hinted} != {one.result.path for one in self.hinted}


def _reason(block: ScoredBlock, query: Query) -> Reason:
    total = sum(map(abs, block.note.parts.values())) or 1
    parts = sorted(block.note.parts.items(), key=lambda part: -part[1])
    candidate = replace(block.candidate, passage=query.state.without_secrets(block.candidate.passage))
    return Reason(
        passage=candidate.excerpt(query, _PASSAGE_TOKENS).partition("\n")[2],
        terms=matched_words(candidate.passage, query.term_weights)[:_TERMS],
        shares={name: round(value / total, 3) for name, value in parts},
        judge=block.note.verdict,
    )


@dataclass(frozen=True)
class WhyNot:
    stage: Literal["files", "index", "pool", "shortlist", "judge", "bar", "hint_size", "hinted"]
    margin: float | None  # by how much it fell short, in that stage's own score
    message: str


def locate_note(name: str, sources: Sources) -> Path:
    """Find a path as the user types it: from here, from inside a memory folder, or by the end of a note's path."""
    if os.path.exists(typed := expand_home(name)):  # noqa: PTH110 - Path.exists raises for some names
        return typed.absolute()
    inside = (base_of(folder) / typed for folder in sources.folders)
    found = list({os.path.realpath(path): path for path in inside if os.path.exists(path)}.values())  # noqa: PTH110
    # A note that the settings leave out can be asked about too, but gives way to one that counts.
    found = found or _ending_in(typed, sources) or _ending_in(typed, replace(sources, hiding=Hiding()))
    if len(found) > 1:
        listed = [*map(printable, map(str, found[:_LISTED_NOTES])), *["…"] * (len(found) > _LISTED_NOTES)]
        raise UsageError("\n  ".join([f"{name} could be any of {len(found)} notes. Give more of its path:", *listed]))
    return found[0] if found else typed.absolute()


def _ending_in(typed: Path, sources: Sources) -> list[Path]:
    end, notes = os.sep + path_key(typed), (Path(file.path) for file in scan(sources, Run()))
    return [note for note in notes if any(path_key(one).endswith(end) for one in (note, note.with_suffix("")))]


def explain_fate(note: Path, sources: Sources, report: Report, run: Run) -> WhyNot:
    """Explain a note's fate. The report must have scored the whole pool."""
    real, files = os.path.realpath(note), report.fused.search.corpus.files
    number = next((at for at, file in enumerate(files) if file.real == real), None)
    return _not_indexed(note, sources, run) if number is None else _not_hinted(number, report)


def _not_indexed(note: Path, sources: Sources, run: Run) -> WhyNot:
    place, folders = note.parent.resolve() / note.name, [folder.resolve() for folder in sources.folders]
    names = [place.relative_to(folder).as_posix() for folder in folders if place.is_relative_to(folder)]
    names += [place.name] * (place.with_name(SHALLOW) in folders)
    if not note.is_file():
        return WhyNot("files", None, "There is no such file.")
    if not names:
        return WhyNot("files", None, f"It is outside the memory folders: {', '.join(map(str, sources.folders))}.")
    if not is_note_name(note.name):
        return WhyNot("files", None, "It is not a Markdown note.")
    if not all(sources.admits(str(place), name, os.path.realpath(note)) for name in names):
        return WhyNot("files", None, "The setting `include`, `exclude` or `skip_memory` leaves it out.")
    if is_stale_copy(str(note)):
        return WhyNot("files", None, "It is a backup or a sync tool's copy of the note beside it.")
    for notice in run.notices:
        is_about_it = notice.path and note.resolve().is_relative_to(os.path.realpath(notice.path))
        if is_about_it or notice.code is Code.NOTES_PENDING:
            return WhyNot("index", None, notice.message)
    return WhyNot("index", None, "It has no text of its own, or is left out as ignored, vendored or generated.")


def _not_hinted(number: int, report: Report) -> WhyNot:
    search, hinted, bar = report.fused.search, [block.result for block in report.hinted], report.bar
    own = search.corpus.files[number].path
    notes = list(dict.fromkeys(block.result.path for block in report.blocks))
    best = next((block for block in report.blocks if block.result.path == own), None)
    if any(result.path == own for result in hinted):
        return WhyNot("hinted", None, f"It is hinted, in place {notes.index(own) + 1}.")
    if best is None or not best.note.parts:
        order = np.argsort(-search.note_scores, kind="stable")
        margin = float(search.note_scores[order[:POOL_NOTES][-1]] - search.note_scores[number])
        place = f"place {order.tolist().index(number) + 1} of {len(order)}"
        return WhyNot(
            "pool",
            margin,
            f"Search put it in {place}, {margin:.2f} short of the pool of {POOL_NOTES} notes that get a closer look.",
        )

    score, note = best.result.score, best.note
    place = f"It is in place {notes.index(own) + 1}, with {score:.2f}"
    if report.judged and note.verdict is None and not note.is_set_aside:
        margin = min(other.relevance for other in report.judged.notes if other.verdict is not None) - note.relevance
        return WhyNot("shortlist", margin, f"{place}. Search put it {margin:.2f} short of what the judge was shown.")
    if score < bar:
        under = f"{place}: {bar - score:.2f} under the bar of {bar:g} for a hint."
        if report.judged and report.judged.decides and note.verdict is not None:
            return WhyNot("judge", bar - score, f"{under} The judge said {note.verdict:.2f}.")
        weakest = min(note.parts, key=lambda name: note.parts[name] or np.inf)  # at 0, a signal had nothing to say
        return WhyNot("bar", bar - score, f"{under} Its weakest point is: {_plain(weakest)}.")
    margin = min((result.score for result in hinted), default=score) - score
    return WhyNot("hint_size", margin, f"{place}. The hint was full, and its last note had {margin:.2f} more.")
