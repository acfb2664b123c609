"""What a note refers to: files of the project, and other notes. And which note such a name means."""

import os
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from itertools import islice
from urllib.parse import unquote

from memory_index.base.text import NOTE_EXTENSION, path_key
from memory_index.note import Reference

_MOST = 2000  # of one note
_LINE_CHARACTERS = 2000
LINK = (
    r"\[(?:[^][]|\[[^][]{0,80}\]){0,300}\]\((?:<(?P<spaced>[^<>]{1,300})>|(?P<link>[^()<>]{1,300}?))(?: \"[^\"]*\")?\)"
)
WIKILINK = r"\[\[(?P<wikilink>[^][\n]{1,300})\]\]"
_LINKS = re.compile(rf"`[^`]*`|{LINK}|^ {{0,3}}\[[^]^]{{1,80}}\]: +(?P<defined>\S+)|{WIKILINK}")
_URL = re.compile(r"\b[a-z]{2,10}://\S+")
FILE = re.compile(r"(?<![\w./\\*}>$-])(?:[A-Z]:)?[\w./\\@~-]{1,200}\.[A-Za-z]\w{0,9}(?![\w/\\*({-]|\.\w)")
_HAS_EXTENSION = re.compile(rf"{NOTE_EXTENSION}\Z", re.IGNORECASE)
_NUMBERED = re.compile(r"(?:(?:adr|rfc|decision)[ _-]?)?#?0*(\d{1,5})(?![\d.]*\d|-\d\d-)", re.IGNORECASE)
# A line that tells of a file's end is right to name it.
_ENDED = r"(?:delet|remov|renam|mov|replac|dropp|merg|consolidat|retir)ed"
_TELLS_OF_ITS_END = re.compile(
    rf"(?:\b(?:was|were|been|got|now|we|i) (?:\w+ )?|^\W*|\(){_ENDED}\b|\b(?:renamed|moved) (?:from|to)\b"
    r"|\b(?:formerly|previously|no longer exists?|is gone|git (?:rm|mv))\b",
    re.IGNORECASE,
)
_HEADS_WHAT_IS_GONE = re.compile(r"(?:^#+|:|\bfiles) (?:deleted|removed|renamed)\b", re.IGNORECASE)


def references_in(lines: list[str], code: Container[int]) -> list[Reference]:
    """List each once, at its first line. `code` has the numbers of the fenced lines, from 0."""
    first: dict[tuple[str, str], Reference] = {}
    for one in islice(_in_lines(lines, code), _MOST):
        first.setdefault(one[:2], one)
    return list(first.values())


def _in_lines(lines: list[str], code: Container[int]) -> Iterator[Reference]:
    lists_what_is_gone = False
    for at, line in enumerate(line[:_LINE_CHARACTERS] for line in lines):
        if line.startswith("#") and at not in code:
            lists_what_is_gone = bool(_HEADS_WHAT_IS_GONE.search(line))
        yield from (one for one in _in_line(line, at + 1, at in code) if one.kind != "file" or not lists_what_is_gone)


def _in_line(line: str, number: int, is_code: bool) -> Iterator[Reference]:
    rest = line
    for found in _LINKS.finditer(line) if "[" in line and not is_code else ():
        if found.lastgroup and (target := target_of(found[found.lastgroup])):
            rest = rest.replace(found[0], " ")
            if found["wikilink"]:
                yield Reference("wikilink", target, number)
            elif not re.match(r"[a-z][\w+.-]+:|//", target):
                yield Reference("link" if _HAS_EXTENSION.search(target) else "file", target, number)
    if "." in rest and (files := FILE.findall(_URL.sub(" ", rest))) and not _TELLS_OF_ITS_END.search(line):
        yield from (Reference("file", file, number) for file in files)


def target_of(written: str) -> str:
    """Take off a link's label, section and query."""
    return unquote(re.split(r"\\?\||[#?]", written)[0]).strip()


class Names:
    """Finds a note by its path, its name, its title, or its number among its siblings."""

    def __init__(self, titles: Mapping[str, str]) -> None:
        self._paths = {path_key(path): path for path in titles}
        self._by_words: dict[str, set[str]] = defaultdict(set)
        self._by_number: dict[tuple[str, str], set[str]] = defaultdict(set)
        for path, title in titles.items():
            folder, name = os.path.split(path)
            for words in filter(None, (_words(name), _words(title))):
                self._by_words[words].add(path)
            if number := _NUMBERED.match(name):
                self._by_number[folder, number[1]].add(path)

    def all_meant(self, name: str, beside: str) -> set[str]:
        """List the notes that the one `beside` may mean. Its siblings come before any others."""
        folder, end = os.path.split(beside)[0], _HAS_EXTENSION.sub("", name).lstrip("./")
        if exact := self._paths.get(path_key(f"{folder}/{name}")):
            return {exact}
        found = self._by_words.get(_words(name), set())
        if "/" in end and not found:
            named = self._by_words.get(_words(end.rpartition("/")[2]), set())
            found = {path for path in named if _words(path).endswith(_words(end))}
        if not found and (number := _NUMBERED.fullmatch(name.partition(":")[0])):
            found = self._by_number.get((folder, number[1]), set())
        return {path for path in found if os.path.split(path)[0] == folder} or found

    def meant(self, name: str, beside: str) -> str | None:
        others = self.all_meant(name, beside) - {beside}
        return others.pop() if len(others) == 1 else None


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", _HAS_EXTENSION.sub("", path_key(name)).casefold()))
