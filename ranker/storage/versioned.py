"""JSON files that carry a format version. One from a newer memhint is refused, and left as it is."""

import json
from pathlib import Path
from typing import TypeVar

from memory_index.base import MemhintError, first_fault
from ranker import storage

D = TypeVar("D")


def read(path: Path, kind: type[D], version: int) -> D:
    from pydantic import TypeAdapter, ValidationError

    try:
        data = json.loads(path.read_bytes())
        if data["version"] != version:
            raise MemhintError(f"{path} has format version {data['version']!r}, not {version}. Upgrade memhint.")
        return TypeAdapter(kind).validate_python(data)
    except OSError as error:
        raise MemhintError(f"Cannot read {path}: {error.strerror}.") from error
    except ValidationError as error:
        raise MemhintError(f"{path} is damaged: {first_fault(error)}.") from None
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise MemhintError(f"{path} is damaged: it is not a JSON object with a version.") from error


def write(path: Path, document: object, version: int) -> None:
    from pydantic import TypeAdapter

    try:
        storage.private_folder(path.parent)
        fields = TypeAdapter(type(document)).dump_python(document)
        text = json.dumps({"version": version} | fields, indent=1, default=sorted)  # a set, sorted
        storage.write_atomically(path, text + "\n")
    except OSError as error:
        raise MemhintError(f"Cannot write {path}: {error.strerror}.") from error
