"""Which of the files that a note cites git shows to be gone. Git is asked about each commit once."""

import os
import posixpath
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from memory_index.base import Closing, Code, Run
from memory_index.base.text import expand_home
from memory_index.database import Database
from memory_index.parse.notes import Note
from memory_index.parse.references import Reference
from ranker.context.git import ask_git

VERSION = 1
# The history up to each of `heads` has been read. `renamed_to` is NULL until git is asked.
_SCHEMA = """
CREATE TABLE heads (id TEXT);
CREATE TABLE gone (path BLOB PRIMARY KEY, deleted_by TEXT, renamed_to BLOB)
"""
_DELETIONS = ("log", "--ignore-missing", "--no-renames", "--diff-filter=D", "--name-only", "-z", "--format=%x01%H")
_RENAMES = ("diff-tree", "--no-commit-id", "-r", "-z", "-M", "--diff-filter=R", "--name-status")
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

    def cited_by(self, path: str, note: Note) -> dict[str, Reference]:
        """Give a note's first reference to each file that is gone, by the path that the file had."""
        cited = (one for one in reversed(note.references) if one.kind == "file")
        return {former: one for one in cited if (former := self.former_path(one.target, path))}

    def former_path(self, cited: str, note: str) -> str | None:
        """Find the deleted file that is meant. A path that never existed here, such as an example, means none."""
        cited = cited.replace("\\", "/").removeprefix("@")
        name = posixpath.basename(cited)
        if name not in self._names:
            return None
        places = [Path(note).parent / expand_home(cited), self.project / cited.lstrip("/")]
        if any(map(os.path.lexists, places)):
            return None
        inside = (Path(os.path.normpath(place)) for place in places)
        meant = [place.relative_to(self.project).as_posix() for place in inside if self.project in place.parents]
        gone = self._names[name]
        exact = next((path for path in meant if path in gone), None)
        end = f"/{cited.removeprefix('./')}"
        if not (exact and "/" in cited) and any(f"/{path}".endswith(end) for path in self._tracked[name]):
            return None  # a part of a path may as well mean a file that is there
        former = exact or next((path for path in gone if "/" in cited and path.endswith(end)), None)
        is_made_anew = former and (os.path.lexists(self.project / former) or former in self._ignored)
        return None if is_made_anew else former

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
        said = (self._ask("rev-parse", "--verify", "HEAD", "--is-shallow-repository") or "").split()
        return (max(said, key=len), "true" in said) if said else None

    @cached_property
    def _store(self) -> Database | None:
        return Database(self.cache, _SCHEMA, VERSION, self.run) if self.history else None

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        """List the deleted files by their names, the last deleted first."""
        found = defaultdict(list)
        for (stored,) in self._store.guarded(self._catch_up) if self._store else ():
            found[posixpath.basename(path := os.fsdecode(stored))].append(path)
        return dict(found)

    def _catch_up(self) -> list[tuple[bytes]]:
        assert self._store
        assert self.history
        sql, (head, is_shallow) = self._store.sql, self.history
        if head not in (heads := [known for (known,) in sql.execute("SELECT id FROM heads")]):
            said = self._ask(*_DELETIONS, head, *(f"^{known}" for known in heads), "--")
            if said is None and self.run.deadline.passed:
                self.run.notify(
                    "There was no time to ask git for deleted files. `memhint check` finishes.", Code.PAST_PENDING
                )
            commits = [entry.split("\0") for entry in reversed((said or "").split("\x01"))]
            rows = [
                (os.fsencode(path.lstrip("\n")), commit) for commit, *paths in commits for path in paths if path.strip()
            ]
            with self._store.transaction():
                sql.executemany("REPLACE INTO gone VALUES (?, ?, NULL)", rows)
                if said is not None and not is_shallow:  # whose history may grow at its other end
                    sql.execute("INSERT INTO heads VALUES (?)", [head])
                    sql.execute("DELETE FROM heads WHERE rowid <= (SELECT max(rowid) FROM heads) - ?", [_KEPT_HEADS])
        return sql.execute("SELECT path FROM gone ORDER BY rowid DESC").fetchall()

    def _renamed(self, path: str) -> str:
        assert self._store
        sql, query = self._store.sql, "SELECT deleted_by, renamed_to FROM gone WHERE path = ?"
        commit, known = sql.execute(query, [os.fsencode(path)]).fetchone() or ("", b"")
        if known is not None or (said := self._ask(*_RENAMES, commit)) is None:
            return os.fsdecode(known or b"")
        fields = said.split("\0")
        renames = dict(zip(fields[1::3], fields[2::3], strict=False))
        with self._store.transaction():
            sql.execute("UPDATE gone SET renamed_to = x'' WHERE deleted_by = ?", [commit])
            rows = [(os.fsencode(new), os.fsencode(old), commit) for old, new in renames.items()]
            sql.executemany("UPDATE gone SET renamed_to = ? WHERE path = ? AND deleted_by = ?", rows)
        return renames.get(path, "")

    @cached_property
    def _tracked(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in (self._ask("ls-files", "-z") or "").split("\0"):
            found[posixpath.basename(path)].append(path)
        return found

    @cached_property
    def _ignored(self) -> set[str]:
        """A file that git now ignores is one that a build or each user makes."""
        gone = "".join(f"{path}\0" for paths in self._names.values() for path in paths)
        said = ask_git(
            self.project, ("--no-literal-pathspecs", "check-ignore", "-z", "--stdin"), self.run.deadline, gone
        )
        return set((said or "").split("\0"))

    def _ask(self, *arguments: str) -> str | None:
        return ask_git(self.project, arguments, self.run.deadline)
