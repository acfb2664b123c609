"""Tables of contents such as MEMORY.md: which of their lines list which note."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from urllib.parse import unquote

from memory_index.base.text import NOTE_EXTENSION, path_key
from memory_index.note import Entry

_NAMES = {"memory", "index", "_index", "readme", "contents", "toc"}
_SET_OFF = re.compile(r"\s*(?:$|[|:—–(-])")  # a remark, as opposed to the rest of a sentence
_DATE = re.compile(r"\d{4}[-_.]\d\d[-_.]\d\d")
_ENTRY = re.compile(
    rf"""\s{{0,12}}(?:[-*+|]|\d+[.)])?\s{{0,4}}[*_]{{0,2}}
    (?: \[(?P<label>(?:[^][]|\[[^][]*\]){{0,200}})\]
        \(<?(?P<link>[^<>]{{1,300}}?{NOTE_EXTENSION})(?:\#[^)]{{0,200}})?>?\)
      | \[\[(?P<wiki>[^]|\#]{{1,300}})[^]]{{0,200}}\]\]
      | `(?P<code>[^`]{{1,300}}{NOTE_EXTENSION})`
      | (?P<bare>[\w./-]{{1,300}}{NOTE_EXTENSION})\b
    )[*_]{{0,2}}(?P<rest>.*)""",
    re.IGNORECASE | re.VERBOSE,
)


def is_toc_name(name: str) -> bool:
    return name.rpartition("/")[2].rpartition(".")[0].lower() in _NAMES


def entries(path: Path, lines: list[str]) -> list[Entry]:
    """Find the lines that open with a link to a note; none if this is an ordinary note with a few links."""
    found, is_named = [], is_toc_name(path.name)
    if not is_named and _DATE.search(f"{path.name} {lines[0] if lines[0].startswith('#') else ''}"):
        return []  # a day's log
    for number, line in enumerate(lines):
        match = _ENTRY.match(line)
        if match and "://" not in (match["link"] or "") and (is_named or _SET_OFF.match(match["rest"])):
            target = unquote(match["link"] or "") or match["code"] or match["bare"] or match["wiki"]
            if match["wiki"] and not re.search(f"{NOTE_EXTENSION}$", target):
                target += ".md"
            remark = match["rest"].strip(" \t|:—–-").replace(" | ", "; ")
            is_link = bool(match["link"] or match["wiki"])
            found.append(Entry(number, path_key(path.parent / target), match["label"] or "", remark, is_link))
    written = sum(1 for line in lines if line.strip() and not line.startswith("#"))
    return found if is_named or len(found) >= max(3, 0.6 * written) else []


def dangling(listed: list[Entry], notes: Collection[str], names: Collection[str], folders: Iterable[Path]) -> list[int]:
    """Find the lines that list a note which is deleted or excluded. `notes` and `names` are those that exist.

    A bare file name may open a fact, so it counts only in a table that lists its other notes in that way.
    """
    inside = tuple(path_key(folder) + os.sep for folder in folders)
    lists_by_name = any(entry.target in notes and not entry.is_link for entry in listed)
    return [
        entry.line
        for entry in listed
        if (entry.is_link or lists_by_name) and entry.target.startswith(inside) and Path(entry.target).name not in names
    ]
