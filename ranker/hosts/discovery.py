"""The notes and the transcripts that the hosts keep for a project."""

from collections.abc import Iterator
from pathlib import Path

from memory_index.base import MemhintError, NoMemoryError, Run
from memory_index.base.text import absolute, expand_home, real_path
from memory_index.sources import Sources, require_folders
from ranker.hosts import HOSTS
from ranker.settings.config import Settings, memory_places
from ranker.transcripts.branches import first_cwd, read_steps
from ranker.transcripts.events import Step


def find_sources(settings: Settings, memory: list[Path] | None = None, only_existing: bool = False) -> Sources:
    """Take the given folders, else the configured ones, else those that agents use.

    With `only_existing`, a folder that its agent has not made yet is passed over.
    """
    config = settings.config
    named = memory or [settings.project / expand_home(name) for name in config.memory]
    folders = list(dict.fromkeys(map(absolute, named or _agent_folders(settings.project))))
    if only_existing:
        if not any(folder.exists() for folder in folders):
            raise NoMemoryError(f"The memory folder {folders[0]} does not exist.")
        folders = [folder for folder in folders if folder.exists()]
    found = Sources(tuple(folders), tuple(config.include), tuple(config.exclude), config.follow_links)
    require_folders(found)
    return found


def _agent_folders(root: Path) -> list[Path]:
    """Find the places in use, or raise an error that lists them all."""
    personal, inside = [host.memory_folder(root) for host in HOSTS.values()], memory_places(root)
    found = [place for place in personal if place.is_dir()]
    found += [place for place in inside if place.exists() and place.resolve().is_relative_to(root.resolve())]
    if not found:
        looked = "".join(f"\n  {place}" for place in [*personal, *inside])
        raise NoMemoryError(
            f"No memory folder found. Looked for:{looked} (with memory/ beside it)\n"
            "Name one with --memory DIR, or save it: memhint config set memory DIR"
        )
    return found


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
