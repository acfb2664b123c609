"""JSON files that carry a format version. One from a newer memhint is refused, and left as it is."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from memory_index.base import MemhintError, first_fault
from ranker import storage


class Document(BaseModel):
    model_config = ConfigDict(defer_build=True)  # most commands need few of them


D = TypeVar("D", bound=Document)


def read(path: Path, kind: type[D], version: int) -> D:
    try:
        data = json.loads(path.read_bytes())
        if data["version"] != version:
            raise MemhintError(f"{path} has format version {data['version']!r}, not {version}. Upgrade memhint.")
        return kind.model_validate(data)
    except OSError as error:
        raise MemhintError(f"Cannot read {path}: {error.strerror}.") from error
    except ValidationError as error:
        raise MemhintError(f"{path} is damaged: {first_fault(error)}.") from None
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise MemhintError(f"{path} is damaged: it is not a JSON object with a version.") from error


def write(path: Path, document: Document, version: int) -> None:
    try:
        storage.private_folder(path.parent)
        text = json.dumps({"version": version} | document.model_dump(), indent=1, default=sorted)  # a set, sorted
        storage.write_atomically(path, text + "\n")
    except OSError as error:
        raise MemhintError(f"Cannot write {path}: {error.strerror}.") from error
