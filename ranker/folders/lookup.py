"""A note as a person names it: which file is meant, and why that is not in the index."""

import os
from dataclasses import replace
from pathlib import Path

from memory_index.base import Code, Run, UsageError
from memory_index.base.text import expand_home, path_key, printable
from memory_index.hiding import Hiding
from memory_index.sources import SHALLOW, Sources, base_of, is_note_name, is_stale_copy, scan
from ranker.scoring.explain import WhyNot

_LISTED_NOTES = 10


def locate_note(name: str, sources: Sources) -> Path:
    """Find a path as the user types it: from here, from inside a memory folder, or by the end of a note's path."""
    typed = expand_home(name)
    if os.path.exists(typed):  # noqa: PTH110 - Path.exists raises for some names
        return typed.absolute()
    inside = (base_of(folder) / typed for folder in sources.folders)
    found = list({os.path.realpath(path): path for path in inside if os.path.exists(path)}.values())  # noqa: PTH110
    # A note that the settings leave out can be asked about too, but gives way to one that counts.
    found = found or _ending_in(typed, sources) or _ending_in(typed, replace(sources, hiding=Hiding()))
    if len(found) > 1:
        listed = [*map(printable, map(str, found[:_LISTED_NOTES])), *["…"] * (len(found) > _LISTED_NOTES)]
        raise UsageError("\n  ".join([f"{name} could be any of {len(found)} notes. Give more of its path:", *listed]))
    return found[0] if found else typed.absolute()


def _ending_in(typed: Path, sources: Sources) -> list[Path]:
    end = os.sep + path_key(typed)
    notes = (Path(file.path) for file in scan(sources, Run()))
    return [note for note in notes if any(path_key(one).endswith(end) for one in (note, note.with_suffix("")))]


def why_not_indexed(note: Path, sources: Sources, run: Run) -> WhyNot:
    place = note.parent.resolve() / note.name
    folders = [folder.resolve() for folder in sources.folders]
    names = [place.relative_to(folder).as_posix() for folder in folders if place.is_relative_to(folder)]
    names += [place.name] * (place.with_name(SHALLOW) in folders)
    if not note.is_file():
        return WhyNot("files", None, "There is no such file.")
    if not names:
        return WhyNot("files", None, f"It is outside the memory folders: {', '.join(map(str, sources.folders))}.")
    if not is_note_name(note.name):
        return WhyNot("files", None, "It is not a Markdown note.")
    if not all(sources.admits(str(place), name, os.path.realpath(note)) for name in names):
        return WhyNot("files", None, "The setting `include`, `exclude` or `skip_memory` leaves it out.")
    if is_stale_copy(str(note)):
        return WhyNot("files", None, "It is a backup or a sync tool's copy of the note beside it.")
    for notice in run.notices:
        is_about_it = notice.path and note.resolve().is_relative_to(os.path.realpath(notice.path))
        if is_about_it or notice.code is Code.NOTES_PENDING:
            return WhyNot("index", None, notice.message)
    return WhyNot("index", None, "It has no text of its own, or is left out as ignored, vendored or generated.")
