"""The transcripts that the hosts keep for a project."""

from collections.abc import Iterator
from pathlib import Path

from memory_index.base import MemhintError, Run
from memory_index.base.text import real_path
from ranker.hosts import HOSTS
from ranker.transcripts.branches import first_cwd, read_steps
from ranker.transcripts.events import Step


def find_transcripts(places: list[Path], project: Path) -> list[Path]:
    """List the given files and what the given folders hold; without any, the project's own transcripts."""
    if not places:
        folders = [folder for host in HOSTS.values() for folder in host.session_folders(project)]
        paths = [path for folder in folders for path in sorted(folder.glob("*.jsonl")) if path.is_file()]
        return [path for path in paths if began_in(path, project)]
    for place in places:
        if not place.exists():
            raise MemhintError(f"There is no transcript or folder {place}.")
    found = (sorted(place.rglob("*.jsonl")) if place.is_dir() else [place] for place in places)
    return list({path.resolve(): path.absolute() for paths in found for path in paths}.values())


def began_in(transcript: Path, project: Path) -> bool:
    cwd = first_cwd(transcript)
    return bool(cwd) and Path(real_path(str(cwd))).is_relative_to(project)


def read_transcript(path: Path, run: Run) -> Iterator[Step]:
    """Read a transcript of any host."""
    return read_steps(path, [host.transcript for host in HOSTS.values()], run)
