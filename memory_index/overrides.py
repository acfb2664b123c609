"""Descriptions that the user wrote, in a JSON file of the form that `memhint index --json` prints."""

import json
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from memory_index.base import MemhintError, first_fault
from memory_index.base.text import decode, expand_home, normalise, path_key
from memory_index.parse.notes import Block, Overrides

VERSION = 1


class _Block(BaseModel):
    path: str
    heading: str = ""
    part: int | None = None
    description: str = Field(min_length=1)


def read_overrides(path: Path) -> Overrides:
    """Read the file, or raise an error that names its fault."""
    try:
        data = json.loads(decode(path.read_bytes()).strip() or "[]")
        if isinstance(data, dict):
            if data.get("version", VERSION) not in (VERSION, str(VERSION)):
                raise MemhintError(f"Ignored {path}: its format version is {data['version']}. Upgrade memhint.")
            data = data["blocks"]
        blocks = [_Block.model_validate(block) for block in data]
    except ValidationError as error:
        raise MemhintError(f"Ignored {path}: {first_fault(error)}.") from error
    except (KeyError, TypeError) as error:
        raise MemhintError(f'Ignored {path}: it needs a list called "blocks".') from error
    except (OSError, ValueError, RecursionError) as error:
        raise MemhintError(f"Ignored {path}: {error}.") from error
    overrides: Overrides = {}
    for block in blocks:
        entry = (normalise(block.heading), block.part, normalise(block.description))
        overrides.setdefault(path_key(expand_home(block.path)), []).append(entry)
    return overrides


def unmatched(overrides: Overrides, blocks: list[tuple[str, Block]]) -> list[str]:
    """Word a warning for each override of one of these notes that fits none of its blocks."""
    places = {(path_key(path), block.heading, part) for path, block in blocks for part in (block.part, None)}
    return [
        f"The description for '{heading}' in {path} fits no block. Was the heading renamed?"
        for path in sorted(overrides.keys() & {path for path, _, _ in places})
        for heading, part, _ in overrides[path]
        if (path, heading, part) not in places
    ]
