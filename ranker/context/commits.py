"""The recent commits that changed a note. Git is asked about each commit once."""

import json
import os
from contextlib import closing
from pathlib import Path

from memory_index.base import Code, Run
from memory_index.database import Database, decoding
from memory_index.sources import is_note_name
from ranker.context.git import ask_git
from ranker.state.past import Change

VERSION = 2
MAX_COMMITS = 1000
_OTHER_FILES = 40  # of one commit
_BATCH = 100  # commits, so that a run which is cut short keeps most of its work
_SCHEMA = "CREATE TABLE commits (id TEXT PRIMARY KEY, change TEXT)"  # NULL for one that changed no note
_FILES_OF_COMMITS = ("diff-tree", "--stdin", "--root", "-r", "-z", "--raw", "--no-renames", "--format=%H %at")


def recent_changes(project: Path, cache: Path, run: Run) -> tuple[Change, ...]:
    """List them, newest first. There are none without git, outside a repository or before its first commit."""
    listed = ask_git(project, ("rev-list", "--no-merges", f"--max-count={MAX_COMMITS}", "HEAD", "--"), run.deadline)
    if not (ids := (listed or "").split()):
        return ()
    with closing(Database(cache, _SCHEMA, VERSION, run)) as store:
        return store.guarded(lambda: _changes(store, project, ids, run))


def _changes(store: Database, project: Path, ids: list[str], run: Run) -> tuple[Change, ...]:
    wanted = "id IN (SELECT value FROM json_each(?))"
    known: dict[str, str | None] = dict(store.sql.execute(f"SELECT * FROM commits WHERE {wanted}", (json.dumps(ids),)))
    new = [commit for commit in ids if commit not in known]
    for start in range(0, len(new), _BATCH):
        batch = new[start : start + _BATCH]
        if (output := ask_git(project, _FILES_OF_COMMITS, run.deadline, "\n".join([*batch, ""]))) is None:
            if run.deadline.passed:
                run.notify("There was no time for all of git's history. The next run goes on.", Code.PAST_PENDING)
            break
        found = dict.fromkeys(batch) | _parse(output)
        known |= found
        with store.transaction():
            store.sql.executemany("REPLACE INTO commits VALUES (?, ?)", found.items())
            store.sql.execute(
                "DELETE FROM commits WHERE rowid <= (SELECT max(rowid) FROM commits) - ?", (9 * len(ids),)
            )
    root = os.path.join(project, "")  # noqa: PTH118 - a Path for each of 40,000 names would take most of a hook's time
    with decoding():
        rows = [json.loads(row) for commit in ids if (row := known.get(commit))]
        return tuple(Change(at, *(tuple(root + name for name in names) for names in lists)) for at, *lists in rows)


def _parse(output: str) -> dict[str, str]:
    """Read git's fields: a commit's id and time, and then for each file its modes and its name."""
    commits: list[tuple[str, str, list[str]]] = []
    fields = iter(output.split("\0"))
    for field in map(str.strip, fields):
        if field.startswith(":"):
            commits[-1][2].append(next(fields).replace("/", os.sep))
        elif field:
            commit, _, at = field.partition(" ")
            commits.append((commit, at or "0", []))
    found = {}
    for commit, at, names in commits:
        if notes := dict.fromkeys(name for name in names if is_note_name(name.rpartition(os.sep)[2])):
            found[commit] = json.dumps(
                [int(at), list(notes), [one for one in names if one not in notes][:_OTHER_FILES]]
            )
    return found
