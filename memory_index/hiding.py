"""Which notes the settings hide. Each layer of them decides alone, so none can bring back what another hides.

Every pattern is rewritten for full paths. One that hides is tried from each folder that it could have been meant for,
and one that shows only from the note's own.
"""

import hashlib
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from memory_index.base import MemhintError
from memory_index.base.text import existing_part, expand_home, normalise

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# `/drafts/` is the top of each folder, as in .gitignore, even where the disk has a folder of that name.
_PATH = re.compile(r"~[\w.-]*/|\.\.?/|[A-Za-z]:/|/+[^/*?[]+/[^/*?[]")
# From a project's root, `.*` or `*/*.md` would hide whole memory folders, which a pattern with a name does on purpose.
_OPENS_WITH_A_NAME = re.compile(r"(?:/|\*\*/)?[^/]*[^\W_]")


@dataclass(frozen=True)
class Layer:
    origin: str
    include: tuple[str, ...] = ()  # in .gitignore syntax, as is `exclude`
    exclude: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()  # paths, which may hold wildcards

    @property
    def rules(self) -> tuple[tuple[str, ...], ...]:
        return (self.include, self.exclude, self.skip) if self.include or self.exclude or self.skip else ()


@dataclass(frozen=True)
class Hiding:
    layers: tuple[Layer, ...] = ()
    checkouts: tuple[Path, ...] = ()  # the project's copies, where a relative path starts
    folders: tuple[Path, ...] = ()  # that are memory in any layer, even if a later one has replaced them

    @cached_property
    def rules(self) -> list[tuple[tuple[str, ...], ...]]:
        return [layer.rules for layer in self.layers if layer.rules]

    @property
    def digests(self) -> dict[str, str]:
        """Give what changes with each layer's rules, by its origin."""
        return {one.origin: hashlib.sha256(ascii(one.rules).encode()).hexdigest()[:16] for one in self.layers}

    def skips(self, path: Path) -> bool:
        return any(layer.skip for layer in self.layers) and self._skipped.match_file(_spelled(path))

    def hides(self, note: str, folder: str | None) -> bool:
        """Tell it for a note's full path, and the memory folder that it lies in, if any."""
        path, own = _spelled(note), folder and _spelled(folder)
        above = tuple(other for other in self._folders if path.startswith(f"{other}/"))
        project = next((top for top in self._projects if path.startswith(f"{top}/")), None)
        if (key := (own, above, project)) not in self._compiled:
            self._compiled[key] = list(self._compile(own, above, project))
        return any(patterns.match_file(path) != shows for patterns, shows in self._compiled[key])

    def _compile(
        self, own: str | None, above: tuple[str, ...], project: str | None
    ) -> Iterator[tuple["GitIgnoreSpec", bool]]:
        """Yield each list of patterns, and whether a note must match it to be shown."""

        def in_full(pattern: str, shows: bool) -> Iterator[str]:
            sign, glob = ("!", pattern[1:]) if pattern.startswith("!") else ("", pattern)
            glob, starts = glob.replace(os.sep, "/"), [] if own is None else [own]
            if _PATH.match(glob):
                yield from (sign + path for path in self._paths(glob))
            glob = re.sub(r"\A\./", "/", glob)
            if shows == bool(sign):
                starts += [*above, *([project] if project and _OPENS_WITH_A_NAME.match(glob) else [])]
            depth = "" if "/" in glob.rstrip("/ ") else "**/"
            if glob.strip("/ ") and not pattern.startswith("#"):
                yield from (f"{sign}{_escaped(start)}/{depth}{glob.lstrip('/')}" for start in dict.fromkeys(starts))

        yield self._skipped, False
        for layer in self.layers:
            for patterns, shows in ((layer.exclude, False), (layer.include if own is not None else (), True)):
                if patterns:
                    yield compile_globs(tuple(full for one in patterns for full in in_full(one, shows))), shows

    def _paths(self, name: str) -> Iterator[str]:
        """Write a path as patterns: for each copy of the project, and with and without its links."""
        for start in self.checkouts or [Path.cwd()]:
            path = Path(os.path.normpath(start / expand_home(name)))
            tops = sorted(filter(path.is_relative_to, self.checkouts), reverse=True)
            path = start / path.relative_to(tops[0]) if tops else path
            fixed = existing_part(path)  # whatever signs its name holds
            rest = [part.replace("\\", "\\\\") for part in path.relative_to(fixed).parts]
            yield from ("/".join([_escaped(_spelled(one)), *rest]) for one in (fixed, os.path.realpath(fixed)))

    @cached_property
    def _skipped(self) -> "GitIgnoreSpec":
        return compile_globs(tuple(path for one in self.layers for name in one.skip for path in self._paths(name)))

    @cached_property
    def _folders(self) -> list[str]:
        return sorted({_spelled(one) for folder in self.folders for one in (folder, os.path.realpath(folder))})

    @cached_property
    def _projects(self) -> list[str]:
        """List the checkouts, an inner one first. The user's whole home is no project."""
        home = Path.home().resolve()
        return sorted((_spelled(top) for top in self.checkouts if not home.is_relative_to(top)), reverse=True)

    @cached_property
    def _compiled(self) -> dict[object, list[tuple["GitIgnoreSpec", bool]]]:
        return {}


@lru_cache(maxsize=256)
def compile_globs(globs: tuple[str, ...]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(map(_folded, globs))
    except (ValueError, re.error) as error:
        raise MemhintError(f"{error}, in the patterns {list(dict.fromkeys(globs))!r}.") from None


def _folded(text: str) -> str:
    """Spell alike what the file system takes for one name."""
    return normalise(text.lower() if sys.platform in ("darwin", "win32") else text)


def _spelled(path: str | Path) -> str:
    return _folded(str(path).replace(os.sep, "/").rstrip("/"))


def _escaped(path: str) -> str:
    return re.sub(r"[][*?\\ ]", r"\\\g<0>", path)
