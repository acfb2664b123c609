"""The events in one of OpenCode's messages, with the hint that the plugin has stored for it."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ranker.hosts.opencode.folders import data_folder
from ranker.transcripts.branches import ODD_ENTRY
from ranker.transcripts.events import Compacted, Event, Injected, Output, Said, call_of, calls_of_patch, text_of

Message = dict[str, Any]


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
