"""Whether there is a note on something already, for whoever is about to write one."""

from dataclasses import replace

from ranker.request import Request
from ranker.results import Ranking, Result
from ranker.state.past import NO_PAST
from ranker.tuning import UNTUNED

THRESHOLD = 0.5  # higher than a hint's, which one word in common can reach


def asked(request: Request) -> Request:
    """Let only the text decide: no habit, no tuning, and no judge, which is asked what would help."""
    return replace(request, is_judged=False, past=NO_PAST, tuning=UNTUNED)


def closest(ranking: Ranking) -> list[Result]:
    best: dict[str, Result] = {}
    for result in ranking.results:
        best.setdefault(result.path, result)
    return [result for result in best.values() if result.score >= THRESHOLD]
