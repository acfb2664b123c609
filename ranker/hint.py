"""Which results are hinted, and the hint's text: pointers only."""

import json
from dataclasses import replace

from memory_index.base.text import MARKER, one_line, printable, without_markers
from memory_index.parse.hint_text import CLOSING, OPENING
from ranker.results import Result

MAX_CHARACTERS = 1500
_HEADING_CHARACTERS = 70
_DESCRIPTION_LENGTHS = (160, 110, 70, 40)


def compose(results: list[Result], size: int, min_score: float) -> tuple[list[Result], str | None]:
    """Mark the results that are hinted, and write the hint. Each note gets one pointer, to its best block."""
    best: dict[str, Result] = {}
    for result in results:
        best.setdefault(result.path, result)
    chosen = [result for result in best.values() if result.score >= min_score][:size]
    while chosen:
        for length in _DESCRIPTION_LENGTHS:
            text = "\n".join([OPENING, *(_pointer(result, length) for result in chosen), CLOSING])
            if len(text) <= MAX_CHARACTERS:
                return [replace(result, hinted=any(result is one for one in chosen)) for result in results], text
        chosen.pop()
    return results, None


def _pointer(result: Result, length: int) -> str:
    heading = result.heading if len(result.heading) <= _HEADING_CHARACTERS else result.heading.rpartition(" > ")[2]
    label = ": ".join(filter(None, [one_line(heading, _HEADING_CHARACTERS), one_line(result.description, length)]))
    return f"- {_path(result.path)}:{result.start_line}-{result.end_line} ({result.score:.2f}) {without_markers(label)}"


def _path(path: str) -> str:
    """Write a path as it is, or as a JSON string if it could break the hint's frame."""
    if printable(path) == path and not MARKER.search(path):
        return path
    return MARKER.sub(lambda marker: f"\\u{ord(marker[0]):04x}", json.dumps(path))
