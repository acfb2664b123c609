"""Which files in the memory folders are notes."""

import os
import stat
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from memory_index.base import MemhintError, Run
from memory_index.base.text import WRONG_ENCODING, decode, normalise

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

MAX_NOTE_BYTES = 16 * 2**20
MAX_NOTE_LINES = 300_000
MAX_NOTE_HEADINGS = 50_000
MAX_NOTES = 100_000
_SUFFIXES = (".md", ".markdown")
_BACKUP_PREFIXES = (".#", "._", "~$", ".~")
_SKIPPED_FOLDERS = {".git", ".hg", ".svn", ".history", ".trash", ".venv", "__MACOSX", "node_modules"}


@dataclass(frozen=True)
class Sources:
    folders: tuple[Path, ...]  # absolute; a single note may stand in for a folder
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    follow_links: bool = False  # whether a link may lead out of its folder

    def admits(self, name: str) -> bool:
        if not self.include and not self.exclude:
            return True
        include, exclude = self._patterns
        return (not self.include or include.match_file(normalise(name))) and not exclude.match_file(normalise(name))

    @cached_property
    def _patterns(self) -> tuple["GitIgnoreSpec", "GitIgnoreSpec"]:
        return compile_globs(self.include), compile_globs(self.exclude)


def compile_globs(globs: tuple[str, ...]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(map(normalise, globs))


@dataclass(frozen=True)
class NoteFile:
    path: str
    name: str  # inside its folder
    real: str  # the path without links
    size: int
    modified: float
    signature: str  # changes with the content; empty when the file is too fresh for its timestamps to tell


def is_note_name(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES) and not name.startswith(_BACKUP_PREFIXES)


def require_folders(sources: Sources) -> None:
    for folder in sources.folders:
        if not os.path.exists(folder):  # noqa: PTH110 - Path.exists raises where a parent may not be entered
            raise MemhintError(f"The memory folder {folder} does not exist.")
        if not folder.is_dir() and not is_note_name(folder.name):
            raise MemhintError(f"{folder} is neither a folder nor a Markdown note.")


def scan(sources: Sources, run: Run) -> list[NoteFile]:
    require_folders(sources)
    return _Walk(sources, run).files()


def read_bytes(file: NoteFile, limit: int) -> bytes:
    # Non-blocking, in case a pipe has taken the note's place since the scan.
    flags = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
    with os.fdopen(os.open(file.path, flags), "rb") as opened:
        return opened.read(limit) or b""


def read_note(file: NoteFile) -> str:
    """Read a note's text, or raise an error that says why it is skipped."""
    try:
        text = normalise(decode(read_bytes(file, MAX_NOTE_BYTES))).rstrip("\0")
    except OSError as error:
        raise MemhintError(f"{error.strerror}.") from error
    except UnicodeError as error:
        raise MemhintError(f"it is not a text file, or {WRONG_ENCODING}") from error
    if text.count("\0") > max(1, len(text) // 1000):
        raise MemhintError("it is not a text file.")
    if text.count("\n") > MAX_NOTE_LINES or text.count("\n#") > MAX_NOTE_HEADINGS:
        raise MemhintError(f"it has over {MAX_NOTE_LINES:,} lines or {MAX_NOTE_HEADINGS:,} headings.")
    # After `#`, a no-break space is a slip of the keyboard that would hide the heading.
    return text.replace("\0", " ").replace("#\u00a0", "# ")


class _Walk:
    def __init__(self, sources: Sources, run: Run) -> None:
        self._sources = sources
        self._run = run
        self._roots = [folder.resolve() for folder in sources.folders]
        self._found: list[NoteFile] = []
        self._seen: set[str] = set()
        self._pending: list[tuple[str, str, str]] = []
        self._links: list[tuple[str, str]] = []

    def files(self) -> list[NoteFile]:
        for folder, real in sorted(zip(self._sources.folders, self._roots, strict=True), reverse=True):
            self._pending.append((str(folder), "" if folder.is_dir() else folder.name, str(real)))
        # Links come last, so that a note which is reached twice keeps its own name.
        while self._pending or self._links:
            if self._pending:
                self._visit(*self._pending.pop())
            else:
                self._follow(*self._links.pop())
        return sorted(self._found, key=lambda file: file.path)

    def _visit(self, path: str, name: str, real: str) -> None:
        if real in self._seen:
            return
        self._seen.add(real)
        try:
            status = os.stat(path)  # noqa: PTH116 - building a Path for each of 10,000 notes doubles the scan
            if stat.S_ISDIR(status.st_mode):
                self._enter(path, name, real)
            elif stat.S_ISREG(status.st_mode) and is_note_name(name.rpartition("/")[2]) and self._sources.admits(name):
                self._add(path, name, real, status)
        except FileNotFoundError:
            pass  # deleted meanwhile, or a dangling link
        except OSError as error:
            self._run.skip(path, f"{error.strerror}.")

    def _enter(self, path: str, name: str, real: str) -> None:
        with os.scandir(path) as entries:
            for entry in entries:
                inner = f"{name}/{entry.name}" if name else entry.name
                if entry.name in _SKIPPED_FOLDERS:
                    continue
                if entry.is_symlink():
                    self._links.append((entry.path, inner))
                elif is_note_name(entry.name) or entry.is_dir():
                    self._pending.append((entry.path, inner, real + os.sep + entry.name))

    def _follow(self, path: str, name: str) -> None:
        real = os.path.realpath(path)
        if not (is_note_name(Path(path).name) or os.path.isdir(real)):  # noqa: PTH112 - as in require_folders
            return
        if self._sources.follow_links or any(Path(real).is_relative_to(root) for root in self._roots):
            self._pending.append((path, name, real))
        elif self._sources.admits(name):
            self._run.skip(path, "it links out of its folder. To allow that: memhint config set follow_links true")

    def _add(self, path: str, name: str, real: str, status: os.stat_result) -> None:
        if status.st_size > MAX_NOTE_BYTES:
            self._run.skip(path, f"it is larger than {MAX_NOTE_BYTES >> 20} MB.")
            return
        if len(self._found) >= MAX_NOTES:
            folders = ", ".join(map(str, self._sources.folders))
            raise MemhintError(f"There are over {MAX_NOTES:,} notes in {folders}. Name fewer, or set `exclude`.")
        # A second write within one tick of the file system's clock would leave every timestamp as it is.
        changed = max(status.st_mtime_ns, status.st_ctime_ns)
        tick = 50_000_000 if changed % 1_000_000_000 else 2_000_000_000
        settled = abs(time.time_ns() - changed) > tick
        signature = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}" if settled else ""
        self._found.append(NoteFile(path, name, real, status.st_size, status.st_mtime, signature))
