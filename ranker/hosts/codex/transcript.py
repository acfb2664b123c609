"""The entries of a Codex rollout."""

import glob
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from memory_index.parse.hint_text import OPENING
from ranker.hosts.codex.installer import session_folders
from ranker.hosts.installer import path_of_uri
from ranker.transcripts.branches import Format, Link, RawEntry
from ranker.transcripts.events import (
    Call,
    Compacted,
    Event,
    Injected,
    Output,
    Said,
    Subagent,
    call_of,
    calls_of_patch,
    text_of,
)

_TYPES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
_PREAMBLE = re.compile(r"\AAnother language model started [^\n]*\n")
# What Codex sends in the user's name. Newer builds say so in an entry, but not to a hook.
_NOT_THE_USER = re.compile(
    r"\s*(?:# AGENTS\.md instructions"
    r"|<(?:environment_context|user_instructions|user_shell_command|turn_aborted|skill|subagent_notification)>)"
)
_FAILED = re.compile(r"^(?:Process exited with code|Exit code:) -?[1-9]", re.MULTILINE)
_CIPHERTEXT = re.compile(r"gAAAAA[\w=-]*")


def task_of(name: str, message: str) -> str:
    """Give a subagent's task. OpenAI's own service encrypts the message, which leaves only the name."""
    return name.rpartition("/")[2].replace("_", " ") if _CIPHERTEXT.fullmatch(message) else message


def is_from_the_user(text: str) -> bool:
    return not _NOT_THE_USER.match(text)


def _events(entry: RawEntry) -> Iterator[Event]:
    item = entry["payload"]
    if entry["type"] == "compacted":
        # OpenAI's own service encrypts the summary, which leaves the message empty.
        summary = _PREAMBLE.sub("", text_of(item.get("message")))
        yield Compacted(summary, is_late=not summary.strip())
    elif entry["type"] == "event_msg" and item["type"] == "item_completed":
        # Any other call has entries of its own, under the id that the model gave it.
        if item["item"]["id"].startswith("exec-"):
            yield from _script_events(item["item"])
    elif entry["type"] != "response_item" or (entry.get("metadata") or {}).get("compaction_output"):
        return
    elif item["type"] == "message":
        yield from _message_events(item)
    elif item["type"] == "agent_message" and (said := text_of(item["content"])).startswith("Message Type: NEW_TASK"):
        message = item["content"][-1].get("encrypted_content") or said.partition("Payload:\n")[2]
        yield Said("user", task_of(item["recipient"], message))
    elif item["type"] == "function_call":
        yield replace(call_of(item["call_id"], item["name"], json.loads(item["arguments"])), is_only_reader=True)
    elif item["type"] == "custom_tool_call" and item["name"] == "apply_patch":
        yield from calls_of_patch(item["call_id"], item["input"])
    elif item["type"] in ("function_call_output", "custom_tool_call_output"):
        text = text_of(item["output"])
        yield Output(str(item["call_id"]), text, bool(_FAILED.search(text.partition("\nOutput:")[0])))


def _script_events(item: dict[str, Any]) -> Iterator[Event]:
    """Give a call that a script made in code mode, and its result."""
    call_id, text = item["id"], item.get("aggregated_output")
    if item["type"] == "CommandExecution":
        # Its `parsed_cmd` misses the reads in a line that does anything else too.
        given = {"command": item["command"], "workdir": path_of_uri(item["cwd"])}
        yield replace(call_of(call_id, "exec_command", given), is_only_reader=True)
    elif item["type"] == "FileChange":
        for path, change in item["changes"].items():
            yield Call(call_id, "apply_patch", {"path": path}, "write" if change["type"] == "add" else "edit", path)
    elif item["type"] == "McpToolCall":
        text = (item.get("result") or {}).get("content")
        yield call_of(call_id, item["tool"], item["arguments"])
    yield Output(call_id, text_of(text), item["status"] != "completed")


def _message_events(item: dict[str, Any]) -> Iterator[Event]:
    role, texts = item["role"], [text_of([part]) for part in item["content"]]
    if role == "assistant":
        yield Said(role, "\n".join(texts))
    elif role == "developer":
        yield from (Injected(text) for text in texts if OPENING in text)
    elif role == "user":
        about = item.get("internal_chat_message_metadata_passthrough") or {}
        kinds = about.get("content_item_kinds") or ["user."] * len(texts)
        own = (text for text, kind in zip(texts, kinds, strict=False) if kind.startswith(("user.", "unknown")))
        if said := "\n".join(filter(is_from_the_user, own)):
            yield Said(role, said)


def _link(entry: RawEntry) -> Link:
    """A rollout has no branches: a rewind or a fork begins a new file."""
    about = entry.get("payload")
    if entry.get("type") not in ("session_meta", "turn_context") or not isinstance(about, dict):
        return Link("", "", "")
    source = about.get("source")
    is_aside = isinstance(source, dict) and "subagent" in source
    return Link(
        "", "", "", str(about.get("id") or ""), is_header=True, is_aside=is_aside, cwd=str(about.get("cwd") or "")
    )


def _base(path: Path, header: RawEntry) -> tuple[Path, int] | None:
    base = header["payload"]["history_base"]
    file = _rollout(base["thread_id"], path)
    return (file, int(base["end_byte_offset"])) if file else None


def _subagent(path: Path, entries: Iterator[RawEntry]) -> Subagent | None:
    about = next(entries)["payload"]
    parent = about["source"]["subagent"]["thread_spawn"]["parent_thread_id"]
    session = str(about.get("session_id") or parent)
    return Subagent(str(about["id"]), session, _rollout(parent, path), is_fork=bool(about.get("forked_from_id")))


def _rollout(thread: str, near: Path) -> Path | None:
    name = f"rollout-*{glob.escape(Path(thread).name)}.jsonl"
    folders = chain([near.parent], session_folders())
    return next((file for folder in folders for file in folder.glob(name) if file.is_file()), None)


FORMAT = Format("Codex", _TYPES, _events, _link, _base, _subagent)
