"""OpenCode's sessions, from its database, which is only read. Version 1's messages get the shape of version 2's."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from memory_index.base.text import real_path
from ranker.hosts.opencode.installer import data_folder
from ranker.transcripts.branches import ODD_ENTRY, NoTranscriptError
from ranker.transcripts.events import (
    Compacted,
    Event,
    Injected,
    Output,
    Said,
    Step,
    Subagent,
    call_of,
    calls_of_patch,
    text_of,
)

_BUSY_SECONDS = 1
Message = dict[str, Any]


@dataclass(frozen=True)
class _Tables:
    sessions: str
    messages: str
    kind: str  # of a message, where that is a column
    order: tuple[str, ...]


_NEW = _Tables("session_v2", "session_message", "type", ("seq",))
_OLD = _Tables("session", "message", "NULL", ("time_created", "id"))


def sessions(database: Path, project: Path | None) -> dict[Path, str]:
    """List them, and the subagents'. One that version 2 has taken over counts once."""
    found: dict[str, tuple[str, str]] = {}
    with _opened(database) as (sql, lines):
        for tables in reversed(lines):
            last = (
                f"SELECT id || ' ' || time_updated FROM {tables.messages} WHERE session_id = own.id {_newest(tables)} 1"
            )
            rows = sql.execute(f"SELECT id, directory, ({last}) FROM {tables.sessions} own")
            found |= {name: (str(folder), state) for name, folder, state in rows if state}
    folders = {folder for folder, _ in found.values()}
    own = {folder for folder in folders if not project or Path(real_path(folder)).is_relative_to(project)}
    return {database / str(name): state for name, (folder, state) in found.items() if folder in own}


def steps(session: Path, since: float = 0, most: int = -1, prefers_old: bool = False) -> Iterator[Step]:
    """Yield a step for each message from the one of this time on, or for the `most` last, unless it is undone."""
    with _opened(session.parent) as (sql, lines):
        for tables in reversed(lines) if prefers_old else lines:
            query = f"SELECT directory, revert, parent_id FROM {tables.sessions} WHERE id = ?"
            for cwd, revert, parent in sql.execute(query, [session.name]).fetchall():
                subagent = Subagent(session.name, str(parent), session.parent / str(parent)) if parent else None
                for step in _steps(sql, tables, session.name, str(cwd), revert, since, most):
                    yield replace(step, session=subagent.session, subagent=subagent) if subagent else step
                return
    raise NoTranscriptError(f"{session.parent} has no session {session.name}.")


def _steps(
    sql: sqlite3.Connection, tables: _Tables, session: str, cwd: str, revert: str, since: float, most: int
) -> Iterator[Step]:
    undone = None
    with suppress(*ODD_ENTRY):
        undone = json.loads(revert)["messageID"]
    rows = f"FROM {tables.messages} WHERE session_id = :session AND time_created"
    first = f"SELECT coalesce(max(time_created), 0) {rows} <= :since"
    query = f"SELECT id, time_created {rows} >= ({first}) {_newest(tables)} :most"
    listed = sql.execute(query, {"session": session, "since": round(since * 1000), "most": most}).fetchall()
    for name, created in reversed(listed):
        if name == undone:
            return
        with suppress(*ODD_ENTRY):
            query = f"SELECT {tables.kind}, data FROM {tables.messages} WHERE id = ?"
            kind, data = sql.execute(query, [name]).fetchone()
            message = json.loads(data) | {"type": kind} if kind else _as_version_2(sql, name, json.loads(data))
            yield Step(list(events_of(message)), cwd, str(name), (message.get("ran") or created) / 1000, session)


def _as_version_2(sql: sqlite3.Connection, name: str, info: dict[str, Any]) -> Message:
    parts = _parts(sql, name)
    text = "\n".join(part["text"] for part in parts if part["type"] == "text" and not part.get("synthetic"))
    if info["role"] == "user":
        return info | {"type": "user", "text": text}
    if info.get("summary"):
        kept = next((part.get("tail_start_id") for part in _parts(sql, info["parentID"])), None)
        status = "completed" if info.get("finish") and not info.get("error") else "failed"
        (asked,) = sql.execute("SELECT data FROM message WHERE id = ?", [info["parentID"]]).fetchone()
        return dict(json.loads(asked)) | {
            "type": "compaction",
            "status": status,
            "summary": text,
            "metadata": {"keepID": kept},
        }
    calls = [part for part in parts if part["type"] == "tool"]
    for call in calls:
        call |= {"id": call["callID"], "name": call["tool"]}
        call["state"]["content"] = call["state"].get("output")
    # The message itself is dated before the plugin runs, and so before the hint that its reads may follow.
    ran = min((call["state"]["time"]["start"] for call in calls if "time" in call["state"]), default=None)
    return {"type": "assistant", "content": [{"type": "text", "text": text}, *calls], "ran": ran}


def _parts(sql: sqlite3.Connection, message: str) -> list[dict[str, Any]]:
    return [
        json.loads(data) for (data,) in sql.execute("SELECT data FROM part WHERE message_id = ? ORDER BY id", [message])
    ]


def _newest(tables: _Tables) -> str:
    return f"ORDER BY {', '.join(f'{column} DESC' for column in tables.order)} LIMIT"


@contextmanager
def _opened(database: Path) -> Iterator[tuple[sqlite3.Connection, list[_Tables]]]:
    """Open it read-only, and tell which versions of OpenCode have written to it."""
    try:
        with closing(sqlite3.connect(f"{database.absolute().as_uri()}?mode=ro", _BUSY_SECONDS, uri=True)) as sql:
            names = {name for (name,) in sql.execute("SELECT name FROM sqlite_master")}
            if not (lines := [tables for tables in (_NEW, _OLD) if {tables.sessions, tables.messages} <= names]):
                raise NoTranscriptError(f"{database} is not OpenCode's database.")
            yield sql, lines
    except sqlite3.Error as error:
        raise NoTranscriptError(f"Cannot read OpenCode's sessions in {database}: {error}.") from error


def events_of(message: Message) -> Iterator[Event]:
    if message["type"] == "user" and (text := text_of(message["text"])):
        yield Said("user", text)
        yield from _hint_after(message, text)
    elif message["type"] == "compaction" and message["status"] == "completed":
        summary = text_of(message["summary"])
        # A provider that compacts by itself leaves no summary to read.
        yield Compacted(summary, str((message.get("metadata") or {}).get("keepID") or ""), is_late=not summary.strip())
        yield from _hint_after(message, summary)
    elif message["type"] == "assistant":
        if said := text_of([part for part in message["content"] if part["type"] == "text"]):
            yield Said("assistant", said)
        for part in message["content"]:
            if part["type"] == "tool" and part["state"]["status"] in ("completed", "error"):
                yield from _call_events(str(part["id"]), part["name"], part["state"])


def _call_events(name: str, tool: object, state: dict[str, Any]) -> Iterator[Event]:
    call, about = call_of(name, tool, state.get("input")), state.get("metadata") or {}
    yield from calls_of_patch(name, patch) if (patch := call.arguments.get("patchText")) else [call]
    is_error = state["status"] == "error" or bool(about.get("exit"))
    yield Output(name, text_of(state.get("content")) or str(state.get("error") or ""), is_error)


def _hint_after(message: Message, text: str) -> Iterator[Injected]:
    """Read what `../opencode_plugin.mjs` has stored."""
    name = f"{message['time']['created']}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}.json"
    with suppress(OSError, *ODD_ENTRY):
        if hint := text_of(json.loads((data_folder() / "memhint" / name).read_bytes())["text"]):
            yield Injected(hint)
