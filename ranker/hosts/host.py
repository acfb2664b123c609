"""An agent that memhint runs inside: its events, its transcripts and its installer."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ranker.hosts.events import Events
from ranker.hosts.installer import Installer
from ranker.transcripts.branches import Format
from ranker.transcripts.events import Step


@dataclass(frozen=True)
class SessionFiles:
    format: Format
    folders: Callable[[Path], Iterable[Path]]  # that may hold a project's transcripts


@dataclass(frozen=True)
class SessionDatabase:
    """For a host that keeps no transcript files. A session is named like a file in the database: DATABASE/ID."""

    files: Callable[[], Iterable[Path]]
    # A database's sessions, or those of one project, each with a text that changes whenever the session does.
    sessions: Callable[[Path, Path | None], dict[Path, str]]
    steps: Callable[[Path, float], Iterator[Step]]  # of a session, from this time on


@dataclass(frozen=True)
class Host:
    name: str
    title: str
    events: Events
    transcripts: SessionFiles | SessionDatabase
    installer: Installer
