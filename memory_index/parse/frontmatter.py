"""YAML or TOML front matter as text fields. Values are never dates, booleans or numbers."""

import re
import tomllib
from collections.abc import Iterator

Fields = dict[str, list[str]]

_MAX_BLOCKS = 8
_MAX_LINES = 400
_MAX_CHARACTERS = 40_000
_MAX_VALUES = 200
_CLOSERS = {"---": ("---", "..."), "+++": ("+++",)}
_USUAL_KEYS = {"title", "name", "description", "summary", "tags", "date", "status", "type", "aliases", "globs"}
_FIELD = re.compile(r"([^\W\d][\w -]{0,40}?)\s*(?::(?=\s|$)|=)\s*(.*)")


def split_front_matter(lines: list[str]) -> tuple[Fields, int]:
    """Read the fields, and count the leading lines that they take. Of two stacked blocks, the first one wins."""
    fields: Fields = {}
    end = 0
    for _ in range(_MAX_BLOCKS):
        if not (found := _next_block(lines, end)):
            break
        block, end = found
        for key, values in block.items():
            fields.setdefault(f"other_{key}" if key in fields else key, []).extend(values)
    return fields, end


def _next_block(lines: list[str], start: int) -> tuple[Fields, int] | None:
    while start < len(lines) and not lines[start].strip():
        start += 1
    fence = lines[start].rstrip() if start < len(lines) else ""
    if fence not in _CLOSERS:
        return None
    window = range(start + 1, min(len(lines), start + _MAX_LINES))
    close = next((number for number in window if lines[number].rstrip() in _CLOSERS[fence]), None)
    if close is None:
        return None
    inside = lines[start + 1 : close]
    first = next((line for line in inside if line.strip() and not line.startswith("#")), None)
    # Prose or a heading between two horizontal rules is body text.
    opens_with_field = bool(_FIELD.match(first) or (fence == "+++" and first.startswith("["))) if first else False
    if (inside and not opens_with_field) or sum(map(len, inside)) > _MAX_CHARACTERS:
        return None
    keys = [_key(field[1]) for line in inside if fence == "---" and (field := _FIELD.match(line))]
    # YAML would drop a heading, and all but the last value of a key. With no usual key, this is text between rules.
    is_repeated = len(set(keys)) < len(keys)
    if (is_repeated or any(line.startswith("#") for line in inside)) and keys and _USUAL_KEYS.isdisjoint(keys):
        return None
    return _recover(inside) if is_repeated else _parse(inside, fence), close + 1


def _parse(lines: list[str], fence: str) -> Fields:
    import yaml

    source = "\n".join(lines)
    try:
        data = tomllib.loads(source) if fence == "+++" else yaml.load(source, yaml.BaseLoader)
    except (yaml.YAMLError, ValueError, RecursionError):
        data = None
    if not isinstance(data, dict):
        return _recover(lines)
    return {_key(key): list(_texts(value)) for key, value in data.items()}


def _texts(value: object) -> Iterator[str]:
    """Yield the leaves in order. The walk is bounded, because YAML aliases can nest without end."""
    pending = [value]
    for _ in range(_MAX_VALUES):
        if not pending:
            return
        item = pending.pop()
        if isinstance(item, dict | list):
            pending += reversed(list(item.values() if isinstance(item, dict) else item)[:_MAX_VALUES])
        elif text := str(item).strip():
            yield text


def _recover(lines: list[str]) -> Fields:
    """Recover what the author meant by invalid front matter, such as `title: Deploy: staging only`."""
    fields: Fields = {}
    values: list[str] = []
    for line in lines:
        text = line.strip()
        if field := _FIELD.match(line):
            values = fields.setdefault(_key(field[1]), [])
            text = field[2].strip()
        elif text.startswith("- "):
            text = text[2:]
        elif values and text:
            text = f"{values.pop()} {text}"
        if len(text) > 1 and text[0] + text[-1] in ('""', "''", "[]"):
            text = text[1:-1]
        if text.strip("|>-"):
            values.append(text)
    return fields


def _key(name: object) -> str:
    return re.sub("[ -]", "_", str(name).strip().lower())
