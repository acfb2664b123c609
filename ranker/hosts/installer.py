"""A host's set-up on disk: what `install` reads of it, and the changes that it makes."""

import filecmp
import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from memory_index.base import MemhintError
from ranker import storage
from ranker.backends.relay import Relay
from ranker.hub.spec import Server
from ranker.settings.config import Config, read_text
from ranker.settings.project import Checkout
from ranker.transcripts.branches import ODD_ENTRY

# The interpreter by its full path, because a host's PATH may lack this environment. -P keeps a project's own
# `ranker` package from shadowing ours.
COMMAND = (sys.executable, "-P", "-m", "ranker")
_PYTHON_IN_JSON = re.compile(r'"[^"]*"(?=,\s*"-P")')


@dataclass(frozen=True)
class Change:
    """What installing or uninstalling does to one of a host's files."""

    path: Path
    before: str | None  # None: there is no such file
    after: str | None
    is_needed: bool = False  # what is installed does not run this memhint, or not for long enough
    folder: Path | None = None  # of memhint's own, that this file is part of
    remark: str | None = None  # for the user

    @property
    def is_due(self) -> bool:
        return self.before != self.after

    def make(self) -> None:
        if self.after is not None:
            storage.write_atomically(self.path, self.after)
            return
        self.path.unlink()
        with suppress(OSError):  # it is not empty yet
            for folder in self.path.parents:
                if self.folder and folder.is_relative_to(self.folder):
                    folder.rmdir()


@dataclass(frozen=True)
class Place:
    """Where agents may keep notes."""

    path: Path
    reason: str
    named_in: Path | None = None  # the project or its file, if that chose the place; then it must lie in the project


@dataclass(frozen=True)
class Installer:
    program: str
    home: Callable[[], Path]  # which exists once the host has run
    plan: Callable[[Path | None, Config | None], list[Change]]  # for a project or the user; no config uninstalls
    search_tool: str  # the command that gives the agent a tool to rank its notes
    memory_places: Callable[[Checkout], Iterable[Place]] = lambda checkout: ()  # where it keeps its own notes
    package_file: Callable[[Checkout], Path | None] = lambda checkout: None  # that enables memhint's native package
    approval: Callable[[Checkout], str | None] = lambda checkout: None  # what the user must still allow, if anything
    # What to tell the user, if it asks before it reads from some of these folders.
    permission_advice: Callable[[Checkout, list[Path]], str | None] = lambda checkout, folders: None
    servers: Callable[[], list[Server]] = list  # on which it runs its model, where it may share one with the judge
    default_server: Callable[[], Server | None] = lambda: None  # the one of them that it starts with
    borrow_model: Callable[[Path], AbstractContextManager[Relay]] | None = None  # its model, outside a session

    def is_present(self) -> bool:
        return bool(shutil.which(self.program)) or os.path.isdir(self.home())  # noqa: PTH112 - never raises

    def has_own_files(self, project: Path | None) -> bool:
        """Tell whether `memhint install` has written to this host, for the project or else for the user."""
        return any(change.is_due for change in self.plan(project, None))

    def is_installed(self, checkout: Checkout) -> bool:
        with suppress(MemhintError):  # the check of the hooks says why
            return bool(self.package_file(checkout)) or self.has_own_files(None) or self.has_own_files(checkout.root)
        return False


def mcp_command(program: str) -> str:
    return f"{program} mcp add memhint -- {shlex.join(COMMAND)} mcp"


def is_this_python(path: str) -> bool:
    """Know it by any name. Many environments link to one program, so its folders must be the same too."""
    with suppress(OSError, ValueError):
        theirs, ours = Path(path), Path(COMMAND[0])
        if theirs.is_absolute() and all(map(Path.samefile, theirs.parents[:2], ours.parents[:2])):
            return filecmp.cmp(theirs, ours)
    return False


def own_file(path: Path, mark: str, after: str | None) -> Change:
    """Plan to write or remove a file of memhint's own, which opens with this mark."""
    before = read_text(path) if path.exists() else None
    if before is not None and not before.startswith(mark):
        raise MemhintError(f"{path} was not written by memhint, so it was left as it is. Move it away first.")
    python = _PYTHON_IN_JSON.search(before or "")
    with suppress(ValueError):
        if after and python and is_this_python(json.loads(python[0])):
            return Change(path, before, after.replace(json.dumps(COMMAND[0]), python[0]))  # under the name that it has
    return Change(path, before, after, is_needed=bool(python))


def loader_file(path: Path, mark: str, template: str | None, key: str, script: Path) -> Change:
    """Plan to write or remove a file that loads a script of this package, and hands it a `setup`."""
    setup = {"version": 1, "loader": str(path), key: script.as_uri(), "command": COMMAND}
    change = own_file(path, mark, template and template.format(mark=mark, setup=json.dumps(setup, indent=2)))
    with suppress(OSError, *ODD_ENTRY):
        found, _ = json.JSONDecoder().raw_decode((change.before or "").partition("const setup = ")[2])
        if script.samefile(path_of_uri(found[key])):
            return change
    return replace(change, is_needed=True)


def path_of_uri(uri: str) -> str:
    from urllib.request import url2pathname  # slow to import

    return os.path.normpath(url2pathname(uri.removeprefix("file:")))


def first_in_each(folders: Iterable[Path], names: tuple[str, ...]) -> Iterator[str]:
    """Find the instructions of a host that loads one such file from each folder."""
    for folder in folders:
        yield from islice(filter(os.path.isfile, (str(folder / name) for name in names)), 1)
