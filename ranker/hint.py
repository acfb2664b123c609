"""The hint's text: pointers only, each with a few words of reason."""

import json
import re
from dataclasses import dataclass

from memory_index.base.text import MARKER, one_line, printable, without_markers
from memory_index.parse.hint_text import CLOSING, OPENING
from ranker.results import Result

MAX_TOKENS = 250
MAX_CHARACTERS = 1500  # which even a single pointer may not pass
_LENGTHS = ((70, 160), (70, 110), (50, 70), (30, 40))  # of a heading and a description
_REASON_CHARACTERS = 70
_TOKEN = re.compile(r"[A-Za-z]{1,8}|[^\w\s]{1,2}|\n|\S")  # about what a model's tokeniser makes


@dataclass(frozen=True)
class Pointer:
    result: Result
    reason: str


def compose(pointers: list[Pointer]) -> tuple[list[Pointer], str | None]:
    """Write the hint, and return it with the pointers that there was room for."""
    chosen = list(pointers)
    while chosen:
        for lengths in _LENGTHS:
            text = "\n".join([OPENING, *(_line(pointer, *lengths) for pointer in chosen), CLOSING])
            is_shortest = len(chosen) == 1 and lengths == _LENGTHS[-1]
            if len(text) <= MAX_CHARACTERS and (is_shortest or len(_TOKEN.findall(text)) <= MAX_TOKENS):
                return chosen, text
        chosen.pop()
    return [], None


def _line(pointer: Pointer, heading_length: int, description_length: int) -> str:
    result = pointer.result
    heading = result.heading if len(result.heading) <= heading_length else result.heading.rpartition(" > ")[2]
    label = ": ".join(
        filter(None, [one_line(heading, heading_length), one_line(result.description, description_length)])
    )
    said = without_markers(f"{label} [{one_line(pointer.reason, _REASON_CHARACTERS)}]".lstrip())
    return f"- {_path(result.path)}:{result.start_line}-{result.end_line} ({result.score:.2f}) {said}"


def _path(path: str) -> str:
    """Write a path as it is, or as a JSON string if it could break the hint's frame."""
    if printable(path) == path and not MARKER.search(path):
        return path
    return MARKER.sub(lambda marker: f"\\u{ord(marker[0]):04x}", json.dumps(path))
