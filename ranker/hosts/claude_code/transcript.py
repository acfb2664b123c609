"""The entries of a Claude Code transcript."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from memory_index.parse.hint_text import OPENING
from ranker.hosts.claude_code.commands import expanded
from ranker.transcripts.branches import Format, Link, RawEntry
from ranker.transcripts.events import Compacted, Event, Injected, Output, Said, Subagent, call_of, text_of

_TYPES = ("user", "assistant", "attachment", "system", "summary", "file-history-snapshot", "queue-operation")
# What the host sends in the user's name: notices, reports of other agents, and echoes of local commands.
_NOT_THE_USER = (
    "<task-notification",
    "<agent-message",
    "<teammate-message",
    "<cross-session-message",
    "[SYSTEM NOTIFICATION",
    "<local-command-",
    "<command-name>/compact",
    "<bash-",
    "[Request interrupted",
)
_FIRST_TO_RUN_THE_MOD = [2, 1, 345]


def is_from_the_user(text: str) -> bool:
    return not text.lstrip().startswith(_NOT_THE_USER)


def compaction(summary: str, is_late: bool) -> Compacted:
    return Compacted(summary, keeps_last_reply=True, is_late=is_late)


def _events(entry: RawEntry) -> Iterator[Event]:
    if entry["type"] == "attachment" and entry["attachment"]["type"] in ("hook_additional_context", "plugin_note"):
        yield Injected(text_of(entry["attachment"]["content"]))
    if entry["type"] not in ("user", "assistant"):
        return
    role, content = entry["type"], entry["message"]["content"]
    if entry.get("isCompactSummary"):
        build = [int(number) for number in re.findall(r"\d{1,9}", str(entry.get("version")))]
        yield compaction(text_of(content), is_late=build < _FIRST_TO_RUN_THE_MOD)
        return
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    texts = [text for part in parts if part["type"] == "text" and is_from_the_user(text := part["text"])]
    if texts and not entry.get("isMeta"):
        said = "\n".join(texts)
        yield Said(role, expanded(said, str(entry.get("cwd", ""))) if role == "user" else said)
        if role == "user" and entry.get("isSidechain") and OPENING in said:
            yield Injected(said[said.rfind(OPENING) :])  # a task ends with its hint
    for part in parts:
        if part["type"] == "tool_use":
            yield call_of(part.get("id"), part["name"], part["input"])
        elif part["type"] == "tool_result":
            yield Output(str(part["tool_use_id"]), text_of(part.get("content")), bool(part.get("is_error")))


def _link(entry: RawEntry) -> Link:
    own = str(entry.get("uuid") or "")
    parent = str(entry.get("parentUuid") or entry.get("logicalParentUuid") or "")
    is_prompt, reply = False, None
    with suppress(LookupError, TypeError, AttributeError):
        is_prompt = entry["type"] == "user" and any(isinstance(event, Said) for event in _events(entry))
        reply = entry["message"]["id"]
    return Link(
        own,
        None if is_prompt and not parent and "parentUuid" in entry else parent,
        step=str(reply or own),
        session=str(entry.get("sessionId") or ""),
        is_aside=bool(entry.get("isSidechain")),
        # Parallel calls and their results hang beside the main line. A real branch opens with a prompt.
        follows_parent=bool(own) and not is_prompt,
        cwd=str(entry.get("cwd") or ""),
    )


def _subagent(path: Path, entries: Iterator[RawEntry]) -> Subagent | None:
    first = next(entries)
    if "agentId" not in first:
        return None
    name = first["agentId"]
    session = str(first.get("parentSessionId") or first["sessionId"])
    with suppress(OSError, ValueError, KeyError):
        name = json.loads(path.with_suffix(".meta.json").read_bytes())["toolUseId"]
    parent = next(filter(Path.is_file, (folder / f"{Path(session).name}.jsonl" for folder in path.parents)), None)
    return Subagent(str(name), session, parent, is_fork=first["type"] == "fork-context-ref")


FORMAT = Format("Claude Code", _TYPES, _events, _link, subagent=_subagent)
