"""The entries of a Pi session, in any of its format versions."""

from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

from ranker.transcripts.branches import Format, Link, RawEntry
from ranker.transcripts.events import Compacted, Event, Injected, Output, Said, Subagent, call_of, text_of

_TYPES = ("session", "message", "compaction", "custom", "custom_message")


def _events(entry: RawEntry) -> Iterator[Event]:
    if entry["type"] == "compaction":
        yield Compacted(text_of(entry["summary"]), str(entry.get("firstKeptEntryId") or ""))
    elif entry["type"] == "custom_message":
        yield Injected(text_of(entry["content"]))
    elif entry["type"] == "custom" and entry["customType"] == "memhint":
        yield Injected(text_of(entry["data"]["text"]))
    elif entry["type"] == "message":
        yield from _message_events(entry["message"])


def _message_events(message: dict[str, Any]) -> Iterator[Event]:
    role, content = message["role"], message.get("content")
    if role in ("user", "assistant"):
        yield Said(role, text_of(content))
        for part in content if isinstance(content, list) else []:
            if part["type"] == "toolCall":
                yield call_of(part["id"], part["name"], part.get("arguments"))
    elif role == "toolResult":
        yield Output(str(message["toolCallId"]), text_of(content), bool(message.get("isError")))
        # A script tool's own calls are recorded without their results.
        for call in (message.get("nestedCalls") or {}).get("calls", []):
            if call["status"] == "ok":
                yield call_of(call["id"], call["name"], call.get("arguments"))
    elif role in ("custom", "hookMessage"):
        yield Injected(text_of(content))


def _link(entry: RawEntry) -> Link:
    own = str(entry.get("id") or "")
    parent = entry.get("parentId", "")
    is_header = entry.get("type") == "session"
    cwd = str(entry.get("cwd") or "")
    return Link(own, None if parent is None else str(parent), own, own if is_header else "", is_header, cwd=cwd)


def subagent_under(parent: dict[str, Any], own_session: str) -> Subagent:
    """Read what the extension knows of the session that started another."""
    return Subagent(own_session, str(parent["session"]), Path(parent["file"]) if parent.get("file") else None)


def _subagent(path: Path, entries: Iterator[RawEntry]) -> Subagent | None:
    header, *opening = takewhile(lambda entry: entry["type"] != "message", entries)
    parents = (entry["data"] for entry in opening if entry.get("customType") == "memhint-parent")
    return subagent_under(next(parents), str(header["id"]))


FORMAT = Format("Pi", _TYPES, _events, _link, subagent=_subagent)
