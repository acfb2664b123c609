"""The hint's text: pointers only, each with a few words of reason."""

import json
import re
from dataclasses import dataclass

from memory_index.base.text import MARKER, one_line, printable, without_markers
from memory_index.parse.descriptions import shorten
from memory_index.parse.hint_text import CLOSING, MAX_CHARACTERS, OPENING
from ranker.results import Result

MAX_TOKENS = 250  # without the paths
_HEADING_CHARACTERS, _REASON_CHARACTERS = 70, 160
_TOKEN = re.compile(r"[A-Za-z]{1,8}|[^\w\s]{1,2}|\n|\S")  # about what a model's tokeniser makes


@dataclass(frozen=True)
class Pointer:
    result: Result
    reason: str


def compose(pointers: list[Pointer]) -> tuple[list[Pointer], str | None]:
    """Write the hint, and return it with the pointers that there was room for. None is shortened to make room."""
    for count in range(len(pointers), 0, -1):
        said = [_after_the_path(pointer) for pointer in pointers[:count]]
        lines = [f"- {_path(pointer.result.path)}{rest}" for pointer, rest in zip(pointers, said, strict=False)]
        text = "\n".join([OPENING, *lines, CLOSING])
        tokens = _TOKEN.findall("\n".join([OPENING, *said, CLOSING]))
        if len(text) <= MAX_CHARACTERS and (count == 1 or len(tokens) <= MAX_TOKENS):
            return pointers[:count], text
    return [], None


def _after_the_path(pointer: Pointer) -> str:
    result = pointer.result
    heading = result.heading if len(result.heading) <= _HEADING_CHARACTERS else result.heading.rpartition(" > ")[2]
    label = ": ".join(filter(None, [one_line(heading, _HEADING_CHARACTERS), shorten(result.description)]))
    said = without_markers(f"{label} [{one_line(pointer.reason, _REASON_CHARACTERS)}]".lstrip())
    return f":{result.start_line}-{result.end_line} ({result.score:.2f}) {said}"


def _path(path: str) -> str:
    """Write a path as it is, or as a JSON string if it could break the hint's frame."""
    if printable(path) == path and not MARKER.search(path):
        return path
    return MARKER.sub(lambda marker: f"\\u{ord(marker[0]):04x}", json.dumps(path))
