"""The entries of a Claude Code transcript, and what a hook needs from its end."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ranker.settings.folders import claude_code_home, claude_code_slug
from ranker.transcripts.events import Call, Compacted, Event, Injected, Output, Said, call_of, text_of

TYPES = ("user", "assistant", "attachment", "system", "summary", "file-history-snapshot", "queue-operation")
_TAIL_BYTES = 8 * 2**20
_STATE_CHARACTERS = 8000
_TURN_CHARACTERS = 2000
# What the host sends in the user's name: reports of subagents, and echoes of local commands.
_NOT_THE_USER = (
    "<task-notification",
    "<agent-message",
    "<teammate-message",
    "<local-command-",
    "<command-name>/compact",
    "<bash-",
    "[Request interrupted",
)


@dataclass
class Conversation:
    """Since the last compaction that the file shows, with that compaction's summary."""

    turns: list[str] = field(default_factory=list)
    files_read: dict[str, str] = field(default_factory=dict)  # whole files only, each with the step that read it
    last_step: str = ""
    was_answered: bool = False

    @property
    def files_in_last_step(self) -> list[str]:
        """A compaction keeps the last step word for word, and no earlier file's text."""
        return [path for path, step in self.files_read.items() if step == self.last_step]

    @property
    def state(self) -> str:
        """The recent turns, and the latest user message even if many steps have followed it."""
        text = "\n".join(self.turns)[-_STATE_CHARACTERS:]
        asked = next((turn for turn in reversed(self.turns) if turn.startswith("[user]")), "")
        return text if asked in text else f"{asked}\n{text}"


def is_from_the_user(text: str) -> bool:
    return not text.lstrip().startswith(_NOT_THE_USER)


def read_conversation(path: Path) -> Conversation:
    """Empty if there is no transcript yet. Lines that are cut short or of unknown types are passed over."""
    conversation = Conversation()
    if not path.is_file():
        return conversation
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        for line in file:
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                entry = json.loads(line)
                if entry.get("subtype") == "compact_boundary":
                    conversation = Conversation(was_answered=True)
                else:
                    _add(conversation, entry)
    return conversation


def session_folders(project: Path) -> Iterator[Path]:
    """Those of the project and its subfolders, and of others whose paths begin alike."""
    return (claude_code_home() / "projects").glob(f"{claude_code_slug(project)}*")


def events_of(entry: dict[str, Any]) -> Iterator[Event]:
    if entry["type"] == "attachment" and entry["attachment"]["type"] == "hook_additional_context":
        yield Injected(text_of(entry["attachment"]["content"]))
    if entry["type"] not in ("user", "assistant") or entry.get("isSidechain"):
        return
    role, content = entry["type"], entry["message"]["content"]
    if entry.get("isCompactSummary"):
        yield Compacted(text_of(content))
        return
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    texts = [text for part in parts if part["type"] == "text" and is_from_the_user(text := part["text"])]
    if texts and not entry.get("isMeta"):
        yield Said(role, "\n".join(texts))
    for part in parts:
        if part["type"] == "tool_use":
            yield call_of(part.get("id"), part["name"], part["input"])
        elif part["type"] == "tool_result":
            yield Output(str(part["tool_use_id"]), text_of(part.get("content")), bool(part.get("is_error")))


def _add(conversation: Conversation, entry: dict[str, Any]) -> None:
    if entry["type"] == "assistant" and not entry.get("isSidechain"):
        conversation.was_answered, conversation.last_step = True, str(entry["message"].get("id"))
    for event in events_of(entry):
        match event:
            case Said(role, text):
                conversation.turns.append(f"[{role}]\n{_shortened(text)}")
            case Compacted(summary):
                conversation.turns.append(f"[summary]\n{_shortened(summary)}")
            case Call(_, tool, given):
                about = next((given[key] for key in ("file_path", "command", "pattern") if key in given), "")
                conversation.turns.append(f"* {tool.lower()} {' '.join(str(about).split())[:200]}")
                if tool == "Read" and not {"offset", "limit"} & given.keys():
                    conversation.files_read[str(about)] = conversation.last_step


def _shortened(text: str) -> str:
    from ranker.state.clean import clean

    # Cleaned before it is cut, because half of an old hint could not be recognised.
    text = clean(text, "compaction")
    half = _TURN_CHARACTERS // 2
    return text if len(text) <= _TURN_CHARACTERS else f"{text[:half]}\n{text[-half:]}"
