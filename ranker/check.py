"""What a maintainer should mend in the notes. Nothing here writes to one."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from memory_index.base import MemhintError, Run
from memory_index.base.text import expand_home, path_key, real_path
from memory_index.copies import near_copies
from memory_index.hiding import Hiding
from memory_index.index import Snapshot
from memory_index.note import Note, Reference
from memory_index.obsidian import is_vault
from memory_index.parse.references import Names
from memory_index.sources import Sources, is_note_name, scan
from ranker import context
from ranker.context.deleted import DeletedFiles
from ranker.evaluate.uptake import notes_read_after
from ranker.records import history
from ranker.settings.config import Settings
from ranker.state.intent import is_label

KINDS = ("missing_path", "superseded", "broken_link", "duplicate", "ignored", "no_description")  # the worst first
_OFTEN_HINTED = 5
_PLACEHOLDER = re.compile(r"[{}<>$*]|\A:|\.\.\.|path/to/|\A[A-Z]+(?:_[A-Z]+)+\Z")
_ATTACHMENT = re.compile(r"\.(?!md\Z)[a-z]\w{1,5}\Z", re.IGNORECASE)


@dataclass(frozen=True)
class Finding:
    kind: str
    path: str
    line: int
    message: str


@dataclass
class Checked:
    notes: int
    findings: list[Finding] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)  # what could not be checked, and why

    @property
    def counts(self) -> dict[str, int]:
        return dict.fromkeys(KINDS, 0) | Counter(finding.kind for finding in self.findings)


def check(snapshot: Snapshot, settings: Settings, run: Run) -> Checked:
    """List the findings by kind, and within a kind the notes that have most first."""
    notes = snapshot.every_note()
    found, names = Checked(len(notes)), {file.path: file.name for file in snapshot.files}
    links = _Links(notes, snapshot.sources, settings.project)
    with context.deleted_files(settings.project, run) as deleted:
        for path, note in notes.items():
            if run.deadline.passed:
                break
            if note.retired:  # what else is wrong with it matters no more
                found.findings.append(_superseded(path, note, names))
                continue
            found.findings += _dead_references(path, note, links, deleted)
            found.findings += _without_description(path, note)
        found.unchecked += _gaps_in_git(deleted)
    found.findings += _duplicates(snapshot, notes)
    if settings.config.uses_context:
        found.findings += _ignored(notes, settings.project, run)
    else:
        found.unchecked.append("ignored: the setting `context` or `history` is off.")
    if skipped := len(snapshot.files) - len(notes):
        found.unchecked.append(f"{skipped} of the files, which could not be indexed.")
    faults = Counter((one.kind, one.path) for one in found.findings)
    found.findings.sort(key=lambda one: (KINDS.index(one.kind), -faults[one.kind, one.path], one.path, one.line))
    return found


def _superseded(path: str, note: Note, names: dict[str, str]) -> Finding:
    status = note.status
    if status.successor:
        return Finding("superseded", path, status.line, f"is replaced by {names[status.successor]}")
    said = f"says that it is {status.word}" if status.word else f"expired on {status.expires}"
    return Finding("superseded", path, status.line, said)


def _dead_references(path: str, note: Note, links: "_Links", deleted: DeletedFiles) -> Iterator[Finding]:
    def fate(former: str) -> str:
        return f"was renamed to {new}" if (new := deleted.new_name(former)) else "was deleted"

    for former, cited in deleted.cited_by(path, note).items():
        yield Finding("missing_path", path, cited.line, f"cites {cited.target}, which {fate(former)}")
    for link in note.references:
        if link.kind != "file" and not links.leads_anywhere(link, path):
            what = fate(former) if (former := deleted.former_path(link.target, path) or "") else "is not there"
            shown = f"[[{link.target}]]" if link.kind == "wikilink" else link.target
            yield Finding("broken_link", path, link.line, f"links to {shown}, which {what}")


def _gaps_in_git(deleted: DeletedFiles) -> Iterator[str]:
    if not deleted.history:
        yield f"missing_path: {deleted.project} has no git history, or git is not installed."
    elif deleted.history[1]:
        yield "missing_path: this clone is shallow, so it lacks the older deletions. Run: git fetch --unshallow"


def _without_description(path: str, note: Note) -> Iterator[Finding]:
    if not (whole := note.whole) or whole.described_by != "extract" or note.has_prose or note.is_blank:
        return
    headings = (note.title, *(block.heading for block in note.blocks))
    if all(map(is_label, headings)) and len(whole.text.split()) > 1:  # one word only imports another file
        yield Finding("no_description", path, 1, "has no description, no telling heading and no opening sentence")


def _duplicates(snapshot: Snapshot, notes: dict[str, Note]) -> Iterator[Finding]:
    files = snapshot.corpus.files

    def text_of(number: int) -> str:
        note = notes.get(files[number].path)
        return "\n".join(block.text for block in note.blocks) if note and not note.retired else ""

    for copy, original, likeness in near_copies(snapshot.corpus, text_of):
        yield Finding("duplicate", files[copy].path, 1, f"is {likeness:.0%} the same as {files[original].name}")


def _ignored(notes: dict[str, Note], project: Path, run: Run) -> Iterator[Finding]:
    """Count only the hints whose sessions show what was read."""
    runs = list(history.runs(run, project))
    read = notes_read_after(runs)
    hinted = Counter(path for one in runs if one.id in read for path in set(one.hinted))
    if often := [path for path, count in hinted.items() if count >= _OFTEN_HINTED and path in notes]:
        opened = {path_key(one.note) for one in context.reads_of(project, run)}
        for path in often:
            if path_key(real_path(path)) not in opened:
                yield Finding("ignored", path, 1, f"was hinted {hinted[path]} times, and never opened")


@dataclass
class _Links:
    notes: dict[str, Note]
    sources: Sources
    project: Path

    def leads_anywhere(self, link: Reference, note: str) -> bool:
        """Accept every way in which an editor or a site resolves it, and a note that is hidden from memhint too."""
        target = link.target.replace("\\", "/")
        if link.kind == "wikilink" and (self._names.all_meant(target, note) or target.casefold() in self._aliases):
            return True
        if _PLACEHOLDER.search(target) or (link.kind == "wikilink" and _ATTACHMENT.search(target)):
            return True
        name = target.lstrip("/") + ".md" * (link.kind == "wikilink" and not is_note_name(target))
        if os.path.exists(os.path.join(os.path.dirname(note), name)):  # noqa: PTH110, PTH118, PTH120 - as most are
            return True
        places = (expand_home(target).absolute(), *(start / name for start in (*Path(note).parents, self.project)))
        return any(map(os.path.exists, places))

    @cached_property
    def _names(self) -> Names:
        """A wikilink may lead to any note of its vault, where the memory is only a part of that."""
        vaults = (one for folder in self.sources.folders for one in (folder, *folder.parents) if is_vault(str(one)))
        everything = replace(self.sources, folders=(*self.sources.folders, *vaults), hiding=Hiding(), listed={})
        others: dict[str, str] = {}
        with suppress(MemhintError):  # the vault is too large
            others = {file.path: "" for file in scan(everything, Run(), with_excluded=True)}
        return Names(others | {path: note.title for path, note in self.notes.items()})

    @cached_property
    def _aliases(self) -> set[str]:
        return {alias.casefold() for note in self.notes.values() for alias in note.aliases}
