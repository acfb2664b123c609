"""Descriptions that the user wrote, in a JSON file of the form that `memhint index --json` prints."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from memory_index.base import MemhintError, Run
from memory_index.base.text import WRONG_ENCODING, decode, expand_home, normalise, one_line, path_key
from memory_index.note import Block, Overrides
from memory_index.redaction import redact
from memory_index.sources import NoteFile

VERSION = 1


class _Block(NamedTuple):
    path: str
    heading: str | None
    part: int | None
    description: str


def _checked(block: object) -> _Block:
    """Check it by hand: every hook reads the file, and importing pydantic would be a third of its time."""
    if not isinstance(block, dict):
        raise ValueError("each block must be an object")
    path, heading, part, description = map(block.get, _Block._fields)
    if not isinstance(path, str):
        raise ValueError("each block needs a `path`")
    if not (isinstance(description, str) and description):
        raise ValueError(f"a block of {path} needs a `description`")
    if not isinstance(heading, str | None):
        raise ValueError(f"a `heading` of {path} is not text")
    if part is not None and not re.fullmatch(r"-?\d+(?:\.0*)?", str(part).strip()):
        raise ValueError(f"a `part` of {path} is not a whole number")
    return _Block(path, heading, None if part is None else int(float(part)), description)


def read_overrides(path: Path) -> Overrides:
    """Read the file, or raise an error that names its fault. Its paths may still be relative."""
    try:
        data = json.loads(decode(path.read_bytes()).strip() or "[]")
        if isinstance(data, dict):
            if data.get("version", VERSION) not in (VERSION, str(VERSION)):
                raise MemhintError(f"Ignored {path}: its format version is {data['version']}. Upgrade memhint.")
            data = data["blocks"]
        blocks = list(map(_checked, data))
    except (KeyError, TypeError) as error:
        raise MemhintError(f'Ignored {path}: it needs a list called "blocks".') from error
    except UnicodeError as error:
        raise MemhintError(f"Ignored {path}: {WRONG_ENCODING}") from error
    except (OSError, ValueError, OverflowError, RecursionError) as error:
        raise MemhintError(f"Ignored {path}: {error}.") from error
    overrides: Overrides = {}
    for block in blocks:
        heading = None if block.heading is None and block.part is None else redact(normalise(block.heading or ""))
        note = expand_home(block.path.strip())
        key = path_key(note if note.is_absolute() else str(note).replace("\\", "/"))
        overrides.setdefault(key, []).append((heading, block.part, redact(normalise(block.description))))
    return overrides


def locate(overrides: Overrides, files: Iterable[NoteFile], run: Run) -> Overrides:
    """Key the overrides by their notes. A path may be absolute, with or without its links, or inside a folder."""
    spelled: dict[str, set[str]] = defaultdict(set)
    for file in files if overrides else ():
        for spelling in (file.path, file.real, file.name, file.name.removeprefix(file.prefix)):
            spelled[path_key(spelling)].add(path_key(file.path))
    located: Overrides = defaultdict(list)
    for path, own in overrides.items():
        notes = sorted(spelled.get(path, ()))
        if len(notes) == 1:
            located[notes[0]] += own
        elif notes:
            run.notify(f"The description for {path} is not used, as it fits {' and '.join(notes)}. Give its full path.")
        else:
            located[path] += own
    return dict(located)


def unmatched(overrides: Overrides, blocks: list[tuple[str, Block]], folders: tuple[Path, ...]) -> list[str]:
    """Word a warning for each override that is meant for these notes, and fits none of them or of their blocks."""
    places = {(path_key(path), block.heading, part) for path, block in blocks for part in (block.part, None)}
    notes = {path for path, _, _ in places}
    warnings = [
        f"The description for '{heading}' in {path} fits no block. Was the heading renamed?"
        for path in sorted(overrides.keys() & notes)
        for heading, part, _ in overrides[path]
        if heading is not None and (path, heading, part) not in places
    ]
    # One file serves every project, so a full path outside these folders is another's.
    others = (Path(path) for path in sorted(overrides.keys() - notes))
    lost = [str(path) for path in others if not path.is_absolute() or any(map(path.is_relative_to, folders))]
    return warnings + [f"These described paths are no notes here: {one_line(', '.join(lost), 400)}"] * bool(lost)
