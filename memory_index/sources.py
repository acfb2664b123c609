"""Which files in the memory folders are notes."""

import os
import re
import stat
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from memory_index.base import MemhintError, Notice, Run
from memory_index.base.text import NOTE_SUFFIXES, WRONG_ENCODING, decode, normalise
from memory_index.hiding import Hiding, Layer
from memory_index.obsidian import Vaults

MAX_NOTE_BYTES = 16 * 2**20
MAX_NOTE_LINES = 300_000
MAX_NOTES = 100_000
_BACKUP_PREFIXES = (".#", "._", "~$", ".~")
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")  # in output that was pasted from a terminal
_UTF_16 = re.compile("\0[^\0]\0")  # read as UTF-8
SHALLOW = "*.md"  # at the end of a folder's path, it stands for the notes directly in that folder
_SKIPPED_FOLDERS = re.compile(
    r"(?:^|[/\\])(?:\.(?:git|hg|svn|history|[tT]rash(?:es|-\d+)?|venv|obsidian|stversions|dropbox\.cache|sync)"
    r"|__MACOSX|node_modules|logseq[/\\](?:bak|\.recycle|version-files))$"
)
# What sync tools, merge tools, file managers and people add to the name of a copy.
_MARK_OF_A_COPY = re.compile(
    r"(?:\.sync-conflict-[\w-]+| \([^()]*(?i:conflict(?:ed|ing)? (?:copy|\d))[^()]*\)|[_-]conflict-\d[\d-]+"
    r"|~\d{8}-\d{6}|[._](?:BACKUP|BASE|LOCAL|REMOTE)[._]\d+"
    r"|(?:\.md)?\.(?:bak|backup|orig|old)| - Copy(?: \(\d+\))?)(?=\.\w+$)"
)


class EncodingError(MemhintError):
    """A note's bytes are no text."""


@dataclass(frozen=True)
class Sources:
    folders: tuple[Path, ...]  # absolute; a single note may stand in for a folder
    hiding: Hiding = field(default_factory=Hiding)
    follow_links: bool = False  # whether a link may lead out of its folder
    project: Path | None = None
    listed: Mapping[Path, tuple[str, ...]] = field(default_factory=dict)  # folders in which only these notes count
    passing: frozenset[Path] = frozenset()  # folders that come and go with what the agent reads
    notices: tuple[Notice, ...] = ()  # about settings and folders that were left out

    @property
    def identity(self) -> list[str]:
        """Name this set of folders, so that its index and its tuning outlive a change in the passing ones."""
        lasting = [folder for folder in self.folders if folder not in self.passing]
        return sorted(map(str, [*lasting, *([self.project / "*"] if self.project and self.passing else [])]))

    def prefix(self, folder: Path) -> str:
        """Give what goes before the names of a folder's notes. It tells one package's `docs` from another's."""
        if folder not in self._in_project or len(self._in_project) == 1:
            return ""
        holder = base_of(folder) if base_of(folder).is_dir() else folder.parent
        return "".join(f"{part}/" for part in holder.relative_to(self.project or "").parts)

    @cached_property
    def _in_project(self) -> set[Path]:
        return {folder for folder in self.folders if self.project in folder.parents}

    def admits(self, path: str, name: str, real: str) -> bool:
        """Tell whether no setting hides a note, by the name that it has in its folder or by where it really lies."""
        if not self.hiding.rules:
            return True
        if self.hiding.hides(path, path[: -len(name)]):
            return False
        return real == path or not self.hiding.hides(real, next(filter(real.startswith, self._real_folders), None))

    @cached_property
    def _real_folders(self) -> list[str]:
        return sorted(f"{folder.resolve()}{os.sep}" for folder in self.folders)


class NoteFile(NamedTuple):
    path: str
    name: str  # inside its folder, after the prefix
    real: str  # the path without links
    size: int
    modified: float
    signature: str  # changes with the content; empty when the file is too fresh for its timestamps to tell
    prefix: str = ""


def is_note_name(name: str) -> bool:
    return name.lower().endswith(NOTE_SUFFIXES) and not name.startswith(_BACKUP_PREFIXES)


def is_skipped_folder(path: str) -> bool:
    return bool(_SKIPPED_FOLDERS.search(path))


def is_stale_copy(path: str) -> bool:
    """Tell a backup or a sync tool's copy. One whose note is gone is all that is left of it, and counts."""
    folder, _, name = path.rpartition(os.sep)
    live = _MARK_OF_A_COPY.sub("", name)
    return live != name and os.path.exists(f"{folder}/{live}")  # noqa: PTH110 - as in require_folders


def base_of(folder: Path) -> Path:
    return folder.parent if folder.name == SHALLOW else folder


def require_folders(sources: Sources) -> None:
    for folder in sources.folders:
        if not os.path.exists(base_of(folder)):  # noqa: PTH110 - Path.exists raises where a parent may not be entered
            raise MemhintError(f"The memory folder {folder} does not exist.")
        if not folder.is_dir() and not is_note_name(folder.name):
            raise MemhintError(f"{folder} is neither a folder nor a Markdown note.")


def scan(sources: Sources, run: Run, with_excluded: bool = False) -> list[NoteFile]:
    """List the notes. What a vault excludes counts only if the folder is itself excluded, and so was meant."""
    require_folders(sources)
    run.notices.extend(sources.notices)
    files, vaults = _Walk(sources, run).files(), Vaults()
    folders = (f"{base_of(folder)}{os.sep * base_of(folder).is_dir()}" for folder in sources.folders)
    meant = tuple(filter(vaults.exclude, folders))
    return [file for file in files if with_excluded or not vaults.exclude(file.path) or file.path.startswith(meant)]


def idle_patterns(sources: Sources) -> list[str]:
    """Word a warning for each pattern of `exclude` that hides no note, as a mistyped one would."""
    layers = sources.hiding.layers
    patterns = [pattern for layer in layers for pattern in layer.exclude if not pattern.startswith(("!", "#"))]
    files = scan(replace(sources, hiding=Hiding()), Run()) if patterns else []

    def hides_nothing(pattern: str) -> bool:
        alone = replace(sources, hiding=replace(sources.hiding, layers=(Layer("", exclude=(pattern,)),)))
        return all(alone.admits(file.path, file.name.removeprefix(file.prefix), file.real) for file in files)

    return [f"`exclude` has {pattern}, which hides no note here." for pattern in patterns if hides_nothing(pattern)]


def _signature(status: os.stat_result) -> str:
    # A second write within one tick of the file system's clock would leave every timestamp as it is.
    changed = max(status.st_mtime_ns, status.st_ctime_ns)
    tick = 50_000_000 if changed % 1_000_000_000 else 2_000_000_000
    settled = abs(time.time_ns() - changed) > tick
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}" if settled else ""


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
        raise EncodingError(f"it is not a text file, or {WRONG_ENCODING}") from error
    if _UTF_16.search(text) or text.count("\0") > max(1, len(text) // 1000):
        raise EncodingError("it is not a text file, or has UTF-16 in it, as PowerShell's >> adds. Save it as UTF-8.")
    if text.count("\n") > MAX_NOTE_LINES:
        raise MemhintError(f"it has over {MAX_NOTE_LINES:,} lines.")
    # After `#`, a no-break space is a slip of the keyboard that would hide the heading.
    return _COLOUR.sub("", text).replace("\0", " ").replace("#\u00a0", "# ")


class _Entry(NamedTuple):
    path: str
    name: str  # inside its folder
    real: str
    prefix: str


class _Walk:
    def __init__(self, sources: Sources, run: Run) -> None:
        self._sources = sources
        self._run = run
        self._roots = [folder.resolve() for folder in sources.folders]
        self._found: list[NoteFile] = []
        self._seen: set[str] = set()
        self._pending: list[_Entry] = []
        self._links: list[_Entry] = []

    def files(self) -> list[NoteFile]:
        for folder, real in sorted(zip(self._sources.folders, self._roots, strict=True), reverse=True):
            name = "" if base_of(folder).is_dir() else folder.name
            entry = _Entry(str(base_of(folder)), name, str(base_of(real)), self._sources.prefix(folder))
            if folder in self._sources.listed:
                self._take_listed(entry, self._sources.listed[folder])
            elif folder.name == SHALLOW:
                self._take_listed(entry, [note.name for note in folder.parent.glob("*") if not note.is_dir()])
            else:
                self._pending.append(entry)
        # Links come last, so that a note which is reached twice keeps its own name.
        while self._pending or self._links:
            if self._pending:
                self._visit(self._pending.pop())
            else:
                self._follow(self._links.pop())
        return sorted(self._found, key=lambda file: file.path)

    def _take_listed(self, folder: _Entry, names: Iterable[str]) -> None:
        for name in names:
            inner = os.sep + name.replace("/", os.sep)
            entry = _Entry(folder.path + inner, name, folder.real + inner, folder.prefix)
            if not os.path.islink(entry.path):  # noqa: PTH114 - as in _visit
                self._pending.append(entry)
                continue
            # A README is often a link to a page elsewhere in its project.
            real = Path(os.path.realpath(entry.path))
            if self._sources.project in real.parents and is_note_name(real.name):
                self._roots.append(real)
            self._links.append(entry)

    def _visit(self, entry: _Entry) -> None:
        path, _, real, _ = entry
        if real in self._seen:
            return
        self._seen.add(real)
        try:
            status = os.stat(path)  # noqa: PTH116 - building a Path for each of 10,000 notes doubles the scan
            if stat.S_ISDIR(status.st_mode):
                self._enter(entry)
            elif stat.S_ISREG(status.st_mode) and self._is_wanted(entry):
                self._add(entry, status)
        except (FileNotFoundError, NotADirectoryError):
            pass  # deleted meanwhile, or a dangling link
        except OSError as error:
            self._run.skip(path, f"{error.strerror}.")

    def _is_wanted(self, file: _Entry) -> bool:
        is_live = not is_stale_copy(file.path) or Path(file.path) in self._sources.folders
        is_note = is_live and is_note_name(file.name.rpartition("/")[2])
        return is_note and self._sources.admits(file.path, file.name, file.real)

    def _enter(self, folder: _Entry) -> None:
        with os.scandir(folder.path) as entries:
            for found in entries:
                is_link = found.is_symlink()
                if is_note_name(found.name) or ((is_link or found.is_dir()) and not is_skipped_folder(found.path)):
                    name = f"{folder.name}/{found.name}" if folder.name else found.name
                    entry = _Entry(found.path, name, folder.real + os.sep + found.name, folder.prefix)
                    (self._links if is_link else self._pending).append(entry)

    def _follow(self, link: _Entry) -> None:
        real = os.path.realpath(link.path)
        if not (is_note_name(Path(link.path).name) or os.path.isdir(real)):  # noqa: PTH112 - as in require_folders
            return
        if self._sources.follow_links or any(Path(real).is_relative_to(root) for root in self._roots):
            self._pending.append(link._replace(real=real))
        elif self._sources.admits(link.path, link.name, real):
            self._run.skip(link.path, "it links out of its folder. To allow that: memhint config set follow_links true")

    def _add(self, entry: _Entry, status: os.stat_result) -> None:
        path, name, real, prefix = entry
        if status.st_size > MAX_NOTE_BYTES:
            self._run.skip(path, f"it is larger than {MAX_NOTE_BYTES >> 20} MB.")
            return
        if len(self._found) >= MAX_NOTES:
            folders = ", ".join(map(str, self._sources.folders))
            raise MemhintError(f"There are over {MAX_NOTES:,} notes in {folders}. Name fewer, or set `exclude`.")
        signature = _signature(status)
        self._found.append(NoteFile(path, prefix + name, real, status.st_size, status.st_mtime, signature, prefix))
