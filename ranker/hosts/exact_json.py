"""JSON of the user's, read and written back with each number as it was spelled and with every repeated key."""

import json
from dataclasses import dataclass
from typing import Any


class _Number(float):
    def __init__(self, spelling: str) -> None:
        self.spelling = spelling


@dataclass(frozen=True)
class _Shadowed:
    """A key that comes again later, as "//" does where it stands for a comment. Only the last one counts."""

    name: str
    place: int


def loads(text: str) -> Any:
    return json.loads(text, parse_int=_Number, parse_float=_Number, object_pairs_hook=_object)


def _object(pairs: list[tuple[str, Any]]) -> dict[str | _Shadowed, Any]:
    last = {key: place for place, (key, _) in enumerate(pairs)}
    return {key if last[key] == place else _Shadowed(key, place): value for place, (key, value) in enumerate(pairs)}


def dumps(value: object, indent: str, margin: str = "\n") -> str:
    if isinstance(value, _Number):
        return value.spelling
    if not value or not isinstance(value, dict | list):
        return json.dumps(value.name if isinstance(value, _Shadowed) else value, ensure_ascii=False)
    inner = margin + indent
    if isinstance(value, list):
        return "[" + ",".join(inner + dumps(item, indent, inner) for item in value) + margin + "]"
    fields = (f"{inner}{dumps(key, indent)}: {dumps(item, indent, inner)}" for key, item in value.items())
    return "{" + ",".join(fields) + margin + "}"
