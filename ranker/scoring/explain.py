"""What a ranking found out, read off the model's table: why each block ranked where it did, and where one fell out."""

from collections import defaultdict
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from memory_index.base.text import one_line, printable
from memory_index.terms import matched_words
from ranker.results import Ranking
from ranker.scoring.model import NO_NOTE, Table
from ranker.scoring.pointers import ScoredBlock, best_blocks, hint_for, leading_notes
from ranker.scoring.rerank import Judged
from ranker.search.retrieve import POOL_NOTES
from ranker.settings.config import Config
from ranker.tuning import Tuning

_TERMS = 8
_EXPLAINED = 3  # blocks of a recorded run, beside the hinted ones
# What a person is told in place of a column's name, which JSON keeps. Several columns may go by one.
_PLAIN_WORDS = {
    "words in its best passage": ("passage_keywords", "coverage"),
    "words in the whole note": ("note_keywords", "plain_keywords"),
    "words in its path, title and description": ("path_keywords", "card_keywords", "name_words"),
    "closeness in meaning": ("meaning", "plain_meaning", "translated_meaning", "plain_request", "plain_cosine"),
    "its name, date or number in the request": ("cited",),
    "mentions in the conversation": ("named",),
    "reads in this session": ("read_earlier",),
    "reads in past sessions": ("read_lately", "read_often", "has_habits", "delegated_habits"),
    "reading habits learnt by tune": ("prior",),
    "commits with the files in use": ("changes_with_files",),
    "context, against a plain request": ("plain_context",),
    "links from the top notes": ("linked",),
    "your feedback": ("feedback",),
    "the chance that no note is needed": (
        *("no_note", "memory_size", "state_size", "unknown_words"),
        *("translated", "delegated", "later", "later_size"),
    ),
    "a message without a topic": ("small_talk",),
    "being a copy, a blank form, or retired": ("set_aside",),
    "replacing a retired note": ("successor",),
    "the judge's opinion": ("judge", "judge_overall", "judge_says_no"),
}


def plain(column: str) -> str:
    return next((words for words, columns in _PLAIN_WORDS.items() if column in columns), column.replace("_", " "))


@dataclass(frozen=True)
class Reason:
    passage: str
    terms: list[str]
    shares: dict[str, float]  # of all that moved its note from the pool's average; those below 0 held it back
    judge: float | None  # its raw score

    def lines(self) -> list[str]:
        summed: dict[str, float] = defaultdict(float)
        for name, share in self.shares.items():
            summed[plain(name)] += share
        shown = sorted((entry for entry in summed.items() if round(entry[1], 2)), key=lambda entry: -entry[1])
        helped = [f"{name} {share:+.0%}" for name, share in shown if share > 0]
        hindered = [f"{name} {share:+.0%}" for name, share in reversed(shown) if share < 0]
        return [
            *([f"passage: {one_line(self.passage, 300)}"] if self.passage else []),
            f"terms: {printable(', '.join(self.terms)) or 'none'}",
            f"helped by: {', '.join(helped) or 'nothing'}",
            *([f"held back by: {', '.join(hindered)}"] if hindered else []),
            *([] if self.judge is None else [f"the judge said {self.judge:.2f}"]),
        ]


@dataclass(frozen=True)
class WhyNot:
    stage: Literal["files", "index", "pool", "shortlist", "judge", "bar", "hint_size", "hinted"]
    margin: float | None  # by how much it fell short, in that stage's own score
    message: str


@dataclass(frozen=True)
class Report:
    """All that one ranking found out. Only `ranking` is public, and the rest is worked out when it is asked for."""

    ranking: Ranking
    blocks: list[ScoredBlock]  # the results, and as many more as were scored
    searched: Table  # before the judge
    judged: Judged | None
    config: Config
    tuning: Tuning
    threshold: float  # the score that a pointer needs
    is_sure: bool  # that the request is a task of its own which a note fits, and no chore or matter of habit

    @property
    def table(self) -> Table | None:
        """Give the table that made the scores. The descriptions strategy has none."""
        return self.judged.table if self.judged else self.searched

    @property
    def hinted(self) -> list[ScoredBlock]:
        return [block for block in self.blocks if block.result.hinted]

    def reasons(self) -> list[Reason]:
        """Explain each result."""
        return list(map(self._reason, self.blocks[: len(self.ranking.results)]))

    def why_hinted(self) -> str:
        lines = []
        for block in self.hinted:
            result = block.result
            lines.append(f"{printable(result.path)}:{result.start_line}-{result.end_line} ({result.score:.2f})")
            lines += [f"  {line}" for line in self._reason(block).lines()]
        return "\n".join(lines)

    def recorded_results(self) -> list[dict[str, Any]]:
        """Give the results as the history keeps them. The leaders are explained, without any text of their notes."""
        results = [asdict(result) for result in self.ranking.results]
        for at, (result, block) in enumerate(zip(results, self.blocks, strict=False)):
            if at < _EXPLAINED or result["hinted"]:
                result["explanation"] = asdict(replace(self._reason(block), passage=""))
        return results

    def why_silent(self) -> str:
        if self.ranking.hint or not self.blocks:
            return ""
        best = self.blocks[0]
        if best.result.score >= self.threshold:
            return "The context was past its start, where a hint needs a task of its own and a note that clearly fits."
        return f"{Path(best.result.path).name} came closest. {self.why_not(best.candidate.number).message}"

    def judge_changed_hint(self) -> bool | None:
        """Compare the hint with the one that search alone would give. Return None if no judge ran."""
        if not self.judged:
            return None
        search, size = self.searched.pool.search, self.config.hint_size
        blocks = best_blocks(leading_notes(self.searched, size), search, self.config.split)
        unjudged, _ = hint_for(blocks, search, size, self.threshold)
        return {one.result.path for one in unjudged if one.result.hinted} != {one.result.path for one in self.hinted}

    def table_as_json(self) -> dict[str, Any] | None:
        """Give the rows, best first. The last has no path, and stands for "no note"."""
        if not (table := self.table):
            return None
        files = table.pool.search.corpus.files
        rows = [
            {
                "path": None if row == NO_NOTE else files[table.pool.numbers[row]].path,
                "values": {name: float(column[row]) for name, column in table.columns.items()},
                "total": float(table.totals[row]),
                "score": None if row == NO_NOTE else float(table.scores[row]),
            }
            for row in (*table.order, NO_NOTE)
        ]
        return {
            "weights": {name: table.weights.get(name, 0) for name in table.columns},
            "lift": table.lift,
            "rows": rows,
        }

    def why_not(self, number: int) -> WhyNot:
        """Explain the fate of a note in the index. The report must have scored the whole pool."""
        pool, hinted = self.searched.pool, [block.result for block in self.hinted]
        own = pool.search.corpus.files[number].path
        paths = [block.result.path for block in self.blocks]
        best = self.blocks[paths.index(own)] if own in paths else None
        if best is None or (self.table and number not in pool.numbers):
            scores = pool.search.note_scores
            margin = float(np.sort(scores)[-POOL_NOTES:][0] - scores[number])
            ahead = (scores > scores[number]).sum()
            short = f"{margin:.2f} short of the pool of {POOL_NOTES} notes that get a closer look"
            return WhyNot("pool", margin, f"Search put it in place {ahead + 1} of {len(scores)}, {short}.")
        score = best.result.score
        place = f"in place {list(dict.fromkeys(paths)).index(own) + 1}"
        if any(result.path == own for result in hinted):
            return WhyNot("hinted", None, f"It is hinted, {place}.")
        said = f"It is {place}, with {score:.2f}"
        if score >= self.threshold:
            margin = min((result.score for result in hinted), default=score) - score
            return WhyNot("hint_size", margin, f"{said}. The hint was full, and its last note had {margin:.2f} more.")
        margin = self.threshold - score
        said += f": {margin:.2f} under the threshold of {self.threshold:g} for a hint."
        weakest = self.table.weakest(pool.numbers.tolist().index(number)) if self.table else "judge"
        if self.judged and best.note.verdict is None and weakest != "set_aside":
            return WhyNot("shortlist", margin, f"{said} The judge was not shown it, or gave it no score.")
        stage: Literal["judge", "bar"] = "judge" if weakest.startswith("judge") else "bar"
        return WhyNot(stage, margin, f"{said} Its weakest point is: {plain(weakest)}.")

    def _reason(self, block: ScoredBlock) -> Reason:
        query = self.searched.pool.search.query
        parts = sorted(block.note.parts.items(), key=lambda part: -part[1])
        total = sum(abs(value) for _, value in parts) or 1
        candidate = replace(block.candidate, passage=query.state.without_secrets(block.candidate.passage))
        return Reason(
            passage=candidate.excerpt(query),
            terms=list(matched_words(candidate.passage, query.term_weights))[:_TERMS],
            shares={name: round(value / total, 3) for name, value in parts},
            judge=block.note.verdict,
        )
