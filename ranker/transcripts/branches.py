"""A Pi or Claude Code transcript as a stream of events, in bounded memory whatever its size."""

import json
import sqlite3
from array import array
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

from memory_index.base.errors import MemhintError
from ranker.hosts.claude_code import transcript as claude_transcript
from ranker.hosts.pi import transcript as pi_transcript
from ranker.transcripts.events import Event, Said

MAX_LINE_BYTES = 32 * 2**20
ODD_ENTRY = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
_HEADER_ENTRIES = 50


class NoTranscriptError(MemhintError):
    pass


@dataclass(frozen=True)
class Step:
    """One entry's events, with where and when they happened."""

    events: list[Event]
    at: float  # seconds since the epoch
    cwd: str
    session: str


def find_transcripts(places: list[Path], project: Path) -> list[Path]:
    """The given files and what the given folders hold; without any, the project's own transcripts."""
    if not places:
        folders = [*pi_transcript.session_folders(project), *claude_transcript.session_folders(project)]
        return [path for folder in folders for path in sorted(folder.glob("*.jsonl")) if _began_in(path, project)]
    for place in places:
        if not place.exists():
            raise MemhintError(f"There is no transcript or folder {place}.")
    found = (sorted(place.rglob("*.jsonl")) if place.is_dir() else [place] for place in places)
    return list({path.resolve(): path.absolute() for paths in found for path in paths}.values())


def _began_in(path: Path, project: Path) -> bool:
    with suppress(MemhintError):
        cwd = next((entry["cwd"] for entry in islice(_entries(path, []), _HEADER_ENTRIES) if "cwd" in entry), None)
        return isinstance(cwd, str) and Path(cwd).resolve().is_relative_to(project)
    return False


def read_steps(path: Path, warnings: list[str]) -> Iterator[Step]:
    """The branch that the session ended on. Entries of unknown types or shapes are passed over."""
    is_live = _live_entries(path)
    at, cwd, session = path.stat().st_mtime, "", ""
    for entry, live in zip(_entries(path, warnings), is_live, strict=False):
        if entry["type"] == "session" or live:
            with suppress(*ODD_ENTRY, OverflowError):
                at = datetime.fromisoformat(entry["timestamp"]).timestamp()
            cwd = str(entry.get("cwd") or cwd)
            session = str(entry.get("id" if entry["type"] == "session" else "sessionId") or session)
        if live and (events := events_of(entry)):
            yield Step(events, at, cwd, session)


def events_of(entry: dict[str, Any]) -> list[Event]:
    events: list[Event] = []
    with suppress(*ODD_ENTRY):
        host = pi_transcript if entry["type"] in pi_transcript.TYPES else claude_transcript
        events.extend(host.events_of(entry))
    return events


def _entries(path: Path, warnings: list[str]) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(_lines(path), 1):
        try:
            entry = json.loads(line)
        except (ValueError, RecursionError):
            if len(line) == MAX_LINE_BYTES:
                warnings.append(f"{path}, line {number}: skipped, as it is over {MAX_LINE_BYTES >> 20} MB.")
            # The last line may still be being written.
            elif line.strip() and line.endswith(b"\n") and not any(str(path) in said for said in warnings[-1:]):
                warnings.append(f"{path}, line {number}: skipped, as it is not JSON in UTF-8.")
            continue
        if isinstance(entry, dict) and isinstance(entry.get("type"), str):
            yield entry


def _lines(path: Path) -> Iterator[bytes]:
    """Yield each line, or the opening of one that is too long."""
    if not path.is_file():
        raise NoTranscriptError(f"{path} is not a file.")
    try:
        with path.open("rb") as file:
            while line := file.readline(MAX_LINE_BYTES):
                yield line
                while line and not line.endswith(b"\n"):
                    line = file.readline(2**20)
    except OSError as error:
        raise MemhintError(f"Cannot read {path}: {error.strerror}.") from error


def _live_entries(path: Path) -> bytearray:
    """For each entry, whether it lies on the way from the first to the last."""
    parents, live, follows = array("i"), bytearray(), bytearray()
    last, last_id, is_known = -1, None, False
    # An unnamed database spills to disk, where a dict of millions of ids would fill the memory.
    with closing(sqlite3.connect("")) as ids:
        ids.execute("CREATE TABLE ids (hash INTEGER PRIMARY KEY, number INTEGER)")
        for number, entry in enumerate(_entries(path, [])):
            is_known = is_known or entry["type"] in (*pi_transcript.TYPES, *claude_transcript.TYPES)
            own, parent = _links(entry)
            counts = entry["type"] != "session" and not entry.get("isSidechain")
            if counts and own:  # an entry that is written twice counts once
                counts = ids.execute("INSERT OR IGNORE INTO ids VALUES (?, ?)", (hash(own), number)).rowcount > 0
            found = None
            if counts and parent and parent != last_id:
                found = ids.execute("SELECT number FROM ids WHERE hash = ?", (hash(parent),)).fetchone()
            # Old formats have no links, and an excerpt has gaps: then the entry before is the parent.
            parents.append(-1 if parent is None else found[0] if found and found[0] < number else last)
            live.append(False)
            # Claude Code hangs parallel calls and results beside the main line. A real branch opens with a prompt.
            follows.append(counts and "uuid" in entry and not _is_prompt(entry))
            if counts and (own or events_of(entry)):
                last, last_id = number, own
    if not is_known and path.stat().st_size:
        raise NoTranscriptError(
            f"{path} is not a Pi or Claude Code transcript, which has one JSON entry on each line, in UTF-8."
        )
    while last >= 0:
        live[last], last = True, parents[last]
    for number, parent_number in enumerate(parents):
        live[number] |= follows[number] and parent_number >= 0 and live[parent_number]
    return live


def _links(entry: dict[str, Any]) -> tuple[str, str | None]:
    """Its id and its parent's: empty where it names none, and None for a root."""
    if "uuid" not in entry:
        parent = entry.get("parentId", "")
        return str(entry.get("id") or ""), None if parent is None else str(parent)
    parent = entry.get("parentUuid") or entry.get("logicalParentUuid")
    is_root = not parent and "parentUuid" in entry and _is_prompt(entry)
    return str(entry["uuid"]), None if is_root else str(parent or "")


def _is_prompt(entry: dict[str, Any]) -> bool:
    return entry["type"] == "user" and any(isinstance(event, Said) for event in events_of(entry))
