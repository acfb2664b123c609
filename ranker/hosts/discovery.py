"""The transcripts that the hosts keep for a project: files, and sessions in a database."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from memory_index.base import MemhintError, Run
from memory_index.base.text import real_path
from ranker.hosts import HOSTS
from ranker.hosts.host import SessionDatabase, SessionFiles
from ranker.transcripts.branches import Format, first_cwd, read_steps
from ranker.transcripts.events import Step

FILES = [host.transcripts for host in HOSTS.values() if isinstance(host.transcripts, SessionFiles)]
(DATABASE,) = (host.transcripts for host in HOSTS.values() if isinstance(host.transcripts, SessionDatabase))


def find_transcripts(places: list[Path], project: Path) -> list[Path]:
    """List the given files and what the given folders and databases hold; without any, the project's own."""
    if not places:
        folders = session_folders(project)
        files = [(path, form) for folder, form in folders for path in sorted(folder.glob("*.jsonl")) if path.is_file()]
        return [*(path for path, form in files if began_in(path, form, project)), *stored_sessions(project)]
    found: list[Path] = []
    for place in places:
        if not place.exists() and not _is_database(place.parent):
            raise MemhintError(f"There is no transcript or folder {place}.")
        for path in sorted([*place.rglob("*.jsonl"), *place.glob("opencode*.db")]) if place.is_dir() else [place]:
            found += DATABASE.sessions(path, None) if _is_database(path) else [path]
    return list({path.resolve(): path.absolute() for path in found}.values())


def session_folders(project: Path) -> list[tuple[Path, Format]]:
    return [(folder, files.format) for files in FILES for folder in files.folders(project)]


def stored_sessions(project: Path) -> dict[Path, str]:
    """List the project's sessions in databases, each with a text that changes whenever the session does."""
    found: dict[Path, str] = {}
    for file in DATABASE.files():
        with suppress(MemhintError):
            found |= DATABASE.sessions(file, project)
    return found


def began_in(transcript: Path, form: Format, project: Path) -> bool:
    cwd = first_cwd(transcript, form)
    return bool(cwd) and Path(real_path(str(cwd))).is_relative_to(project)


def read_transcript(path: Path, run: Run) -> Iterator[Step]:
    """Read a transcript of any host."""
    if _is_database(path):
        raise MemhintError(f"{path} holds many sessions. Name one of them: {path / 'SESSION_ID'}")
    if _is_database(path.parent):
        return DATABASE.steps(path, 0)
    return read_steps(path, [files.format for files in FILES], run)


def _is_database(path: Path) -> bool:
    return path.suffix == ".db" and path.is_file()
