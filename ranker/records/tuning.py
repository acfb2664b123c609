"""Where tunings are kept: one file for each set of memory folders."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from memory_index.base import MemhintError, Run
from memory_index.sources import Sources
from ranker import storage
from ranker.settings.project import find_checkout
from ranker.storage import versioned
from ranker.storage.versioned import Format, NewerError
from ranker.tuning import UNTUNED, Tuning

_UNDO_STEPS = 5


@dataclass(frozen=True)
class _Stored:
    folders: list[str]
    adopted: list[Tuning]  # the last one holds


def stored_tuning(sources: Sources, run: Run) -> Tuning:
    try:
        return next(reversed(_find(sources).adopted), UNTUNED)
    except MemhintError as error:
        fix = " To set it aside: memhint tune --undo" * _is_damaged(path_for(sources))
        run.notify(f"The tuning is not used. {error}{fix}")
        return UNTUNED


def set_aside_if_damaged(sources: Sources) -> Path | None:
    """Leave the folders untuned, and return where the file is kept, since its owner may want to mend it."""
    path = path_for(sources)
    if not _is_damaged(path):
        return None
    with storage.locked(path):
        kept = path.replace(path.with_suffix(f".{storage.time_name()}.damaged"))
        _write(sources, [])  # or another file's tuning might hold in its place
    return kept


def adopt(sources: Sources, tuning: Tuning) -> None:
    set_aside_if_damaged(sources)
    with storage.locked(path_for(sources)):
        _write(sources, [*_find(sources).adopted[-_UNDO_STEPS:], tuning])


def undo(sources: Sources) -> Tuning | None:
    """Return what holds afterwards, or None if there was nothing to undo."""
    with storage.locked(path_for(sources)):
        if not (adopted := _find(sources).adopted):
            return None
        _write(sources, adopted[:-1])
    return next(reversed(adopted[:-1]), UNTUNED)


def path_for(sources: Sources) -> Path:
    return storage.home() / "tuning" / f"{storage.name_for(sources.identity)}.json"


def _is_damaged(path: Path) -> bool:
    """Tell it from a file that is sound, out of reach, or from a newer memhint."""
    try:
        versioned.read(path, _Stored, Format.TUNING)
    except MemhintError as error:
        return not isinstance(error, NewerError) and not isinstance(error.__cause__, OSError)
    return False


def _find(sources: Sources) -> _Stored:
    """Read the file for these folders. Without one, read that for most of them, here or in the main checkout."""
    path = path_for(sources)
    if path.exists():
        return versioned.read_often(path, _Stored, Format.TUNING)
    found, folders = _Stored(folders=[], adopted=[]), set(sources.identity)
    if sources.project and (main := find_checkout(sources.project).main) != sources.project:
        own = (Path(folder) for folder in sources.identity if sources.project in Path(folder).parents)
        folders |= {str(main / folder.relative_to(sources.project)) for folder in own}
    for other in sorted(path.parent.glob("*.json")) if len(folders) > 1 else ():
        with suppress(MemhintError):
            stored = versioned.read_often(other, _Stored, Format.TUNING)
            if len(stored.folders) > len(found.folders) and set(stored.folders) <= folders:
                found = stored
    return found


def _write(sources: Sources, adopted: list[Tuning]) -> None:
    versioned.write(path_for(sources), asdict(_Stored(sources.identity, adopted)), Format.TUNING)
