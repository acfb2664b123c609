"""Which of the files that a note cites git shows to be gone. Git is asked about each commit once."""

import os
import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from memory_index.base import Closing, Code, Run
from memory_index.database import Database
from memory_index.note import Note, Reference
from ranker.context.git import ask_git

VERSION = 1
# The history up to each of `heads` has been read. `renamed_to` is NULL until git is asked.
_SCHEMA = """
CREATE TABLE heads (id TEXT);
CREATE TABLE gone (path BLOB PRIMARY KEY, name BLOB, deleted_by TEXT, renamed_to BLOB);
CREATE INDEX by_name ON gone (name);
CREATE INDEX by_commit ON gone (deleted_by)
"""
_DELETIONS = ("log", "--ignore-missing", "--no-renames", "--diff-filter=D", "--name-only", "-z", "--format=%x01%H")
_RENAMES = ("diff-tree", "--no-commit-id", "-r", "-z", "-M", "--diff-filter=R", "--name-status")
_IGNORED = ("--no-literal-pathspecs", "check-ignore", "--no-index", "-z", "--stdin")
# The name of a note whose job is to tell what is gone.
_RECORD_OF_THE_PAST = re.compile(
    r"change_?log|\bremov(?:e|al)\b|(?:^|/)(?:changes|history|news|release[_-]?notes|migration\.|upgrading)\b",
    re.IGNORECASE,
)
_IN_ANY_PROJECT = re.compile(
    r"setup\.(?:py|cfg)|requirements.*\.txt|package\.json|(?:docker-)?compose\.ya?ml|[A-Z]+\.md"
)
_KEPT_HEADS = 20
_MOST_RENAMES = 20  # of one file


@dataclass
class DeletedFiles(Closing):
    project: Path
    cache: Path
    run: Run

    def close(self) -> None:
        if store := self.__dict__.get("_store"):
            store.close()

    def catch_up(self) -> None:
        """Read the history now, so that no hook has to."""
        self._named("")

    def cited_by(self, path: str, note: Note) -> dict[str, Reference]:
        """Give a note's first reference to each file that is gone, by the path that the file had."""
        if _RECORD_OF_THE_PAST.search("/".join(Path(path).parts[-2:])):
            return {}
        cited = (one for one in reversed(note.references) if one.kind == "file")
        return {former: one for one in cited if (former := self.former_path(one.target, path))}

    def former_path(self, cited: str, note: str) -> str | None:
        """Find the deleted file that is meant. A path that never existed here, such as an example, means none."""
        cited = cited.replace("\\", "/").removeprefix("@")
        name = posixpath.basename(cited)
        if _IN_ANY_PROJECT.fullmatch(cited) or not (gone := self._named(name)):
            return None
        # As text, since a Path for each of 30,000 references would be most of a check's time.
        root = os.path.join(self.project, "")  # noqa: PTH118
        starts = (os.path.dirname(note), root)  # noqa: PTH120
        ends = (os.path.expanduser(cited), cited.lstrip("/"))  # noqa: PTH111
        places = list(dict.fromkeys(map(os.path.normpath, map(os.path.join, starts, ends))))
        if any(map(os.path.lexists, places)):
            return None
        meant = [place.removeprefix(root).replace(os.sep, "/") for place in places]
        exact = next((path for path in meant if path in gone), None)
        end = f"/{cited.removeprefix('./')}"
        if not (exact and "/" in cited) and any(path.endswith(_folded(end)) for path in self._tracked[_folded(name)]):
            return None  # a part of a path may as well mean a file that is there
        former = exact or next((path for path in gone if "/" in cited and path.endswith(end)), None)
        return None if not former or os.path.lexists(root + former) else former

    def new_name(self, path: str) -> str | None:
        """Follow a file through its renames, to one that exists."""
        for _ in range(_MOST_RENAMES):
            if not self._store or not (path := self._store.guarded(partial(self._renamed, path))):
                break
            if os.path.lexists(self.project / path):
                return path
        return None

    @cached_property
    def history(self) -> tuple[str, bool] | None:
        """Give the current commit and whether the clone is shallow; nothing without git, a repository or a commit."""
        output = (self._ask("rev-parse", "--verify", "HEAD", "--is-shallow-repository") or "").split()
        return (max(output, key=len), "true" in output) if output else None

    @cached_property
    def _store(self) -> Database | None:
        if not self.history:
            return None
        store = Database(self.cache, _SCHEMA, VERSION, self.run)
        store.guarded(partial(self._catch_up, store, *self.history))
        return store

    def _named(self, name: str) -> list[str]:
        """List the deleted files of this name, the last deleted first."""
        if not (store := self._store):
            return []
        query = "SELECT path FROM gone WHERE name = ? ORDER BY rowid DESC"
        return store.guarded(lambda: [os.fsdecode(path) for (path,) in store.sql.execute(query, [os.fsencode(name)])])

    def _catch_up(self, store: Database, head: str, is_shallow: bool) -> None:
        if head in (heads := [known for (known,) in store.sql.execute("SELECT id FROM heads")]):
            return
        if (output := self._ask(*_DELETIONS, head, *(f"^{known}" for known in heads), "--")) is None:
            if self.run.deadline.passed:
                self.run.notify(
                    "There was no time to ask git for deleted files. `memhint check` finishes.", Code.PAST_PENDING
                )
            return
        commits = (entry.split("\0") for entry in reversed(output.split("\x01")))
        gone = {path.lstrip("\n"): commit for commit, *paths in commits for path in paths if path.strip()}
        # A file that git now ignores is one that a build or each user makes.
        ignored = set((self._ask(*_IGNORED, given="\0".join(gone)) or "").split("\0"))
        rows = [
            (*map(os.fsencode, (path, posixpath.basename(path))), gone[path]) for path in gone if path not in ignored
        ]
        with store.transaction():
            store.sql.executemany("REPLACE INTO gone VALUES (?, ?, ?, NULL)", rows)
            if not is_shallow:  # whose history may grow at its other end
                store.sql.execute("INSERT INTO heads VALUES (?)", [head])
                store.sql.execute("DELETE FROM heads WHERE rowid <= (SELECT max(rowid) FROM heads) - ?", [_KEPT_HEADS])

    def _renamed(self, path: str) -> str:
        assert self._store
        sql, query = self._store.sql, "SELECT deleted_by, renamed_to FROM gone WHERE path = ?"
        commit, known = sql.execute(query, [os.fsencode(path)]).fetchone() or ("", b"")
        if known is not None or (output := self._ask(*_RENAMES, commit)) is None:
            return os.fsdecode(known or b"")
        fields = output.split("\0")
        renames = dict(zip(fields[1::3], fields[2::3], strict=False))
        with self._store.transaction():
            sql.execute("UPDATE gone SET renamed_to = x'' WHERE deleted_by = ?", [commit])
            rows = [(os.fsencode(new), os.fsencode(old), commit) for old, new in renames.items()]
            sql.executemany("UPDATE gone SET renamed_to = ? WHERE path = ? AND deleted_by = ?", rows)
        return renames.get(path, "")

    @cached_property
    def _tracked(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in _folded(self._ask("ls-files", "-z") or "").split("\0"):
            found[posixpath.basename(path)].append(f"/{path}")
        return found

    def _ask(self, *arguments: str, given: str = "") -> str | None:
        return ask_git(self.project, arguments, self.run.deadline, given)


def _folded(path: str) -> str:
    """Treat hyphens and underscores alike, as notes often mix them up."""
    return path.replace("-", "_")
