"""Which notes a text refers to: by a file name or a link, by a day, or by a number."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from functools import cached_property
from urllib.parse import unquote

import numpy as np

from memory_index.base.text import NOTE_EXTENSION, normalise
from memory_index.bm25 import keyword_scores
from memory_index.index import Snapshot
from memory_index.terms import terms
from ranker.state.days import day_of, days_in, without_days
from ranker.state.intent import is_routine

_EXTENSION = f"(?:{NOTE_EXTENSION})+"
_MENTION = re.compile(rf"{_EXTENSION}(?![\w-])|\[\[([^]|#\n]{{1,200}})")
_LAST_WORD = re.compile(r"[\w.-]*\Z")
_PATH_CHARACTERS = 200
_MAX_MENTIONS = 400
_NUMBER = re.compile(r"(?<![\d.])(#?)(\d+(?:\.\d+)*)(?![^\W_]|\.\d)")
_MAX_NUMBERS = 4
_CITING_CHARACTERS = 2000
_LINKING_CHARACTERS = 300_000  # at the end of a huge note
_RARE = 3  # notes; a name, a day or a number that more of them share refers to none


class Mentions:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._files = snapshot, snapshot.corpus.files

    def named(self, text: str, beside: int | None = None) -> list[int]:
        """List the notes whose file names the text holds. Of namesakes, one `beside` that note is meant."""
        text, found = text.lower().replace("\\", "/"), []
        for mention in list(_MENTION.finditer(text))[-_MAX_MENTIONS:]:
            written = unquote(text[max(0, mention.start() - _PATH_CHARACTERS) : mention.start()])
            found += self._meant(_bare(mention[1]) if mention[1] else written, beside)
        return list(dict.fromkeys(found))

    def linked_from(self, number: int) -> list[int]:
        return self.named(self._text_of(number)[-_LINKING_CHARACTERS:], beside=number)

    def cited(self, request: str, asked_at: float) -> dict[int, str]:
        """Find the notes of each day that the request speaks of, and those with a rare number that it holds."""
        found: dict[int, str] = {}
        request = request[-_CITING_CHARACTERS:]
        for meanings in days_in(request, date.fromtimestamp(asked_at) if math.isfinite(asked_at) else None):
            if day := next((day for day in meanings if day in self._by_day), None):
                found |= dict.fromkeys(self._by_day[day][:_RARE], f"dated {day}")
            elif meanings and meanings[0].isoformat() in request:
                found |= dict.fromkeys(self._holding(meanings[0].isoformat()), f"holds {meanings[0]}")
        rest = without_days(request).rstrip(" \n.?!")
        for number in list(_NUMBER.finditer(rest))[-_MAX_NUMBERS:]:
            found |= dict.fromkeys(self._numbered(number, rest), f"holds {number[0]}")
        return found

    def _numbered(self, number: re.Match[str], request: str) -> list[int]:
        mark, digits = number.groups()
        if len(digits) + len(mark) < 3:
            return []
        in_name = re.compile(rf"(?<![\d.])0*{re.escape(digits.lstrip('0') or '0')}(?!\.?\d)").search
        if named := [
            at for at, file in enumerate(self._files) if in_name(file.name) and in_name(without_days(file.name))
        ]:
            return named if len(named) <= _RARE else []
        # Inside a sentence a number is more often a port or a size, and a short one is in many a table.
        if len(digits) > 3 and (mark or number.end() == len(request) or is_routine(request)):
            return self._holding(digits)
        return self._holding(digits, mark) if mark or request.strip() == digits else []

    def _holding(self, number: str, mark: str = "") -> list[int]:
        spellings = {terms(spelling)[0]: 1.0 for spelling in (number, f"v{number}")}
        holders = np.flatnonzero(keyword_scores(self._snapshot.corpus, spellings).notes).tolist()
        exact = re.compile(rf"(?<![\d.]){mark}{re.escape(number)}(?!\.?\d)")
        return [at for at in holders if exact.search(self._text_of(at))] if len(holders) <= _RARE else []

    def _text_of(self, number: int) -> str:
        note = self._snapshot.note(number)
        return "\n".join(passage.text for passage in note.passages) if note else ""

    def _meant(self, written: str, beside: int | None) -> list[int]:
        """Choose the notes whose paths share the longest end with what is written before an extension."""
        fits = {}
        for at in self._by_last_word.get(_last_word(written), ()):
            file = self._files[at]
            shared = sum(1 for end in _ends(_bare(file.path)) if written.endswith(end))
            before = written.removesuffix("/".join(_bare(file.path).split("/")[-shared:]))
            is_whole = shared > file.name.count("/")
            # Where the paths part inside the note's folder, another file of that name is meant.
            if shared and (is_whole or not re.search(r"\w/\Z", before)):
                is_near = beside is not None and _folder(file.path) == _folder(self._files[beside].path)
                fits[at] = (shared, is_near, is_whole)
        best = [at for at, fit in fits.items() if fit == max(fits.values())]
        return best if len(best) <= _RARE else []

    @cached_property
    def _by_last_word(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for at, file in enumerate(self._files):
            found[_last_word(_bare(file.name.rpartition("/")[2]))].append(at)
        return found

    @cached_property
    def _by_day(self) -> dict[date | None, list[int]]:
        found = defaultdict(list)
        for at, file in enumerate(self._files):
            found[day_of(file.name)].append(at)
        return dict(found)


def _bare(path: str) -> str:
    return re.sub(rf"{_EXTENSION}\Z", "", normalise(path).lower().replace("\\", "/"))


def _last_word(text: str) -> str:
    return next(_LAST_WORD.finditer(text[-80:]))[0].lstrip("_.-")


def _ends(path: str) -> Iterator[str]:
    parts = path.split("/")
    return ("/".join(parts[-count:]) for count in range(1, len(parts) + 1))


def _folder(path: str) -> str:
    return _bare(path).rpartition("/")[0]
