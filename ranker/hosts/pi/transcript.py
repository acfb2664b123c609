"""The entries of a Pi session, in any of its format versions."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ranker.settings.folders import pi_home
from ranker.transcripts.events import Compacted, Event, Injected, Output, Said, call_of, text_of

TYPES = ("session", "message", "compaction", "custom", "custom_message")


def session_folders(project: Path) -> Iterator[Path]:
    """Those of the project and its subfolders, and of others whose paths begin alike."""
    prefix = "--" + re.sub(r"[/\\:]", "-", str(project).lstrip("/\\")) + "-"
    return (folder for folder in (pi_home() / "sessions").glob("*") if folder.name.startswith(prefix))


def events_of(entry: dict[str, Any]) -> Iterator[Event]:
    if entry["type"] == "compaction":
        yield Compacted(text_of(entry["summary"]))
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
