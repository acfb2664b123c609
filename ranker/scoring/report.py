"""What a ranking found out, and why each block ranked where it did."""

from dataclasses import dataclass

from memory_index.base.text import one_line, printable
from memory_index.terms import matched_words
from ranker.hint import compose
from ranker.results import Ranking
from ranker.scoring.candidates import RankedNote, ScoredBlock, best_blocks
from ranker.scoring.fusion import Fused
from ranker.scoring.prior import Tuning
from ranker.scoring.rerank import Judged
from ranker.settings.config import Config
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
        return self.tuning.bar(self.config, self.ranking.judge)

    def reasons(self) -> list[Reason]:
        """Explain each result."""
        return [_reason(block, self.fused.search.query) for block in self.blocks[: len(self.ranking.results)]]

    def why_hinted(self) -> str:
        lines = []
        for result, reason in zip(self.ranking.results, self.reasons(), strict=True):
            if result.hinted:
                lines.append(f"{printable(result.path)}:{result.start_line}-{result.end_line} ({result.score:.2f})")
                lines += [f"  {line}" for line in reason.lines()]
        return "\n".join(lines)

    def judge_changed_hint(self) -> bool | None:
        """Compare the hint with the one that search alone would give. Return None if no judge ran."""
        if not self.judged:
            return None
        unjudged = [block.result for block in best_blocks(self.searched, self.fused.search.query)]
        unjudged, _ = compose(unjudged, self.config.hint_size, self.tuning.bar(self.config, None))
        before, after = ({one.path for one in results if one.hinted} for results in (unjudged, self.ranking.results))
        return before != after


def _reason(block: ScoredBlock, query: Query) -> Reason:
    total = sum(map(abs, block.note.parts.values())) or 1
    parts = sorted(block.note.parts.items(), key=lambda part: -part[1])
    return Reason(
        passage=block.candidate.excerpt(query, _PASSAGE_TOKENS).partition("\n")[2],
        terms=matched_words(block.candidate.passage, query.term_weights)[:_TERMS],
        shares={name: round(value / total, 3) for name, value in parts},
        judge=block.note.verdict,
    )
