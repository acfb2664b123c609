"""The files that an Obsidian vault's own settings exclude."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from memory_index.base.text import normalise


def is_vault(folder: str) -> bool:
    return os.path.isdir(f"{folder}/.obsidian")  # noqa: PTH112 - never raises


class Vaults:
    def __init__(self) -> None:
        self._known: dict[str, tuple[str, list[re.Pattern[str]]]] = {}

    def exclude(self, path: str) -> bool:
        vault, filters = self._around(path.rpartition(os.sep)[0])
        if not filters:
            return False
        inner = normalise(path[len(vault) + 1 :].replace(os.sep, "/"))
        return any(pattern.search(inner) for pattern in filters)

    def _around(self, folder: str) -> tuple[str, list[re.Pattern[str]]]:
        if folder not in self._known:
            parent = os.path.split(folder)[0]
            if is_vault(folder):
                self._known[folder] = folder, _filters(Path(folder, ".obsidian/app.json"))
            else:
                self._known[folder] = self._around(parent) if parent != folder else ("", [])
        return self._known[folder]


def _filters(settings: Path) -> list[re.Pattern[str]]:
    """Each is the opening of a path, or a regular expression between slashes."""
    found = []
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        for text in json.loads(settings.read_bytes())["userIgnoreFilters"] if settings.is_file() else ():
            is_pattern = len(text) > 2 and text[0] == text[-1] == "/"
            pattern = text[1:-1] if is_pattern else rf"\A{re.escape(normalise(text))}"
            with suppress(re.error):
                found += [re.compile(pattern, re.IGNORECASE)] if text else []
    return found
