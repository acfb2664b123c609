"""JSON files that carry a format version. An older one is migrated, and a newer one is refused and left as it is."""

import fnmatch
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_args, get_origin

from memory_index.base import NO_DEADLINE, Deadline, MemhintError, first_fault
from ranker import storage
from ranker.storage import migrations
from ranker.storage.migrations import Document

D = TypeVar("D")

SECONDS_UNDER_A_DEADLINE = 0.25  # for `migrate`, where somebody waits for a ranking
_VERSION = re.compile(rb'\s*\{\s*"version": (\d+)')
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class Format(Enum):
    """Where its files lie in the home."""

    RECORD = "history/*", "*.json"
    BUNDLE = "debug/*", "run.json"
    TUNING = "tuning", "*.json"

    @property
    def version(self) -> int:
        return 1 + sum(step.form is self for step in MIGRATIONS)


class Migration(NamedTuple):
    form: Format
    change: Callable[[Document], Document]
    change_folder: Callable[[Path], None] | None = None  # where the files beside it have no version of their own


# Only ever add to the end: each step raises its format's version by one.
MIGRATIONS = [
    Migration(Format.RECORD, migrations.redact_record),
    Migration(Format.BUNDLE, migrations.redact_bundle, migrations.redact_bundles_texts),
    Migration(Format.TUNING, migrations.forget_judge),
    Migration(Format.TUNING, migrations.tunings_in_chances),
    Migration(Format.BUNDLE, migrations.bundle_in_chances),
]


class NewerError(MemhintError):
    """A later memhint wrote the file."""


def read(path: Path, kind: type[D], form: Format) -> D:
    return _validated(read_document(path, form), kind, path)


def read_often(path: Path, kind: type[D], form: Format) -> D:
    """Read one that hooks need. pydantic sees each content once, since its import would be a third of their time."""
    document = read_document(path, form)
    memo, key = storage.Memo(storage.cache(), "valid"), [kind.__name__, document]
    with suppress(*_DAMAGE):
        plain: D = _built(kind, document)
        if memo.get(key):
            return plain
        if plain == _validated(document, kind, path):  # else pydantic has converted something
            memo.set(key, True)
            return plain
    return _validated(document, kind, path)


def _validated(document: Document, kind: type[D], path: Path) -> D:
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(kind).validate_python(document)
    except ValidationError as error:
        raise MemhintError(f"{path} is damaged: {first_fault(error)}.") from None


def _built(kind: Any, value: Any) -> Any:
    """Make the dataclasses in a value, unchecked."""
    if is_dataclass(kind) and isinstance(kind, type):
        return kind(**{one.name: _built(one.type, value[one.name]) for one in fields(kind) if one.name in value})
    if value is None or not (inner := get_args(kind)):
        return value
    if get_origin(kind) is list:
        return [_built(inner[0], one) for one in value]
    if get_origin(kind) is dict:
        return {key: _built(inner[1], one) for key, one in value.items()}
    return _built(inner[0], value)  # that, or None


def read_document(path: Path, form: Format) -> Document:
    """Read a file unchecked. One that `migrate` has not reached, or cannot write, is migrated in memory."""
    try:
        document: Document = json.loads(path.read_bytes())
        for step in _steps(path, document, form):
            document = step.change(document)
    except OSError as error:
        raise MemhintError(f"Cannot read {path}: {error.strerror}.") from error
    except _DAMAGE as error:
        raise MemhintError(f"{path} is damaged: it is not a JSON object of its format, with a version.") from error
    return document


def write(path: Path, document: Document, form: Format) -> None:
    try:
        storage.private_folder(path.parent)
        _save(path, document, form)
    except OSError as error:
        raise MemhintError(f"Cannot write {path}: {error.strerror}.") from error


def migrate(deadline: Deadline = NO_DEADLINE) -> str | None:
    """Rewrite the older files in the home, as many as there is time for. Return a warning if any cannot be."""
    warning = None
    for form, path in _older_files():
        try:
            with storage.locked(storage.home() / "migration", deadline.lock_timeout), suppress(NewerError, *_DAMAGE):
                _migrate(path, form)
        except TimeoutError:  # another process is at it
            break
        except OSError as error:
            warning = f"Cannot upgrade {path}, which may still hold secrets: {error.strerror}."
        if deadline.passed:
            break
    return warning


def _older_files() -> Iterator[tuple[Format, Path]]:
    """Look only at how each file opens, since every hook does this."""
    for form in Format:
        (folders, name), version = form.value, form.version
        with suppress(OSError):
            for folder in sorted(filter(Path.is_dir, storage.home().glob(folders))):
                # A bundle of version 1 has no run.json unless its run finished.
                names = fnmatch.filter(os.listdir(folder), name) if "*" in name else [name]  # noqa: PTH208
                yield from ((form, folder / one) for one in sorted(names) if _version_in(f"{folder}/{one}") < version)


def _version_in(path: str) -> int:
    with suppress(OSError), open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path would double the time
        if found := _VERSION.match(file.read(32)):
            return int(found[1])
    return 1


def _migrate(path: Path, form: Format) -> None:
    if not path.exists() and form is not Format.BUNDLE:  # it was pruned meanwhile
        return
    document = json.loads(path.read_bytes()) if path.exists() else {"version": 1}
    if steps := _steps(path, document, form):
        for step in steps:
            document = step.change(document)
            if step.change_folder:
                step.change_folder(path.parent)
        _save(path, document, form)


def _steps(path: Path, document: Document, form: Format) -> list[Migration]:
    if (version := document["version"]) > form.version:
        raise NewerError(f"{path} has format version {version!r}, not {form.version}. Upgrade memhint.")
    if version < 1:
        raise ValueError(version)
    return [step for step in MIGRATIONS if step.form is form][version - 1 :]


def _save(path: Path, content: Document, form: Format) -> None:
    document = {"version": form.version} | {key: content[key] for key in content if key != "version"}
    storage.write_atomically(path, json.dumps(document, indent=1, default=sorted) + "\n")  # a set, sorted
