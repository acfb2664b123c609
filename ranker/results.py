"""What a ranking returns. These names are the public API and the fields of `rank --json`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    path: str  # absolute
    heading: str
    start_line: int  # 1-based and inclusive, as is end_line
    end_line: int
    description: str
    score: float  # from 0 to 1: the estimated chance that it helps
    hinted: bool = False


@dataclass(frozen=True)
class JudgeRun:
    name: str
    judged: int
    prefix_tokens: int
    decoded_tokens: int
    evidence: str  # where its weight comes from: measured, published or unmeasured


@dataclass(frozen=True)
class Ranking:
    results: list[Result]
    hint: str | None
    judge: JudgeRun | None
    timings: dict[str, float]  # seconds
    warnings: list[str]
