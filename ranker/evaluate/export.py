"""A user's checkpoints and feedback as a suite for `memhint eval`."""

import json
import os
import shutil
from pathlib import Path

from memory_index.base.errors import MemhintError
from memory_index.base.text import normalise
from ranker import storage
from ranker.evaluate.replay import LabelledHistory


def require_room(folder: Path, memory: tuple[Path, ...]) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise MemhintError(f"{folder} is not an empty folder, so nothing was exported.")
    if any(folder.resolve().is_relative_to(place.resolve()) for place in memory):
        raise MemhintError(f"{folder} is inside a memory folder, and memhint never writes there.")


def write_suite(past: LabelledHistory, folder: Path) -> None:
    """Write the cases with a copy of the notes as they are now, so that the suite stays as it was."""
    places = past.collection.sources.folders
    names = {}
    storage.private_folder(folder / "memory")
    for path, file in past.files.items():
        place = next(at for at, place in enumerate(places, 1) if Path(path).is_relative_to(place))
        names[path] = file.name if len(places) == 1 else f"{place}/{file.name}"
        copy = folder / "memory" / names[path]
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
        os.utime(copy, (file.modified, file.modified))
    lines = []
    for case in past.collection.cases:
        fields = {
            "id": case.id,
            "kind": case.state.kind,
            "query": normalise(case.state.source) or " ",
            "labels": case.labels,
            "form": case.form,
            "relevant": {names[path]: grade for path, grade in case.relevant.items()},
            "hinted": [names[path] for path in case.hinted],
            "date": str(case.date),
        }
        lines.append(json.dumps(fields, ensure_ascii=False) + "\n")
    storage.write_atomically(folder / "cases.jsonl", "".join(lines).encode(errors="replace"))
