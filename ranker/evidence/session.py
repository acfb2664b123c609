"""A conversation's completed tool calls, each paired with its result and marked if a later one supersedes it."""

import json
import os
import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from memory_index.base.text import one_line, without_markers
from memory_index.redaction import redact
from ranker.transcripts.events import Call, Compacted, Output, Said, Step
from ranker.transcripts.reads import reads_whole

TITLE = "## Verbatim Tool Evidence"
_HELD_CHARACTERS = 32 * 2**20  # of the newest results; what is older than that is dropped unread
_HELD_TURNS = 2000
_TURN_CHARACTERS = 4000
_LABEL_CHARACTERS = 160
_MARGIN = 8000  # beyond a cut, for a secret that lies across it
# What changes how a command's output is shown, but not what it tests.
_PRESENTATION = re.compile(r" 2>&1| \| (?:head|tail|grep|tee|cat)\b.*| -[qvxs]+\b| --(?:verbose|quiet|no-color)\b")


@dataclass(slots=True)
class Pair:
    id: str
    tool: str
    label: str  # its arguments, on one line
    text: str | None  # None once it is too old to hold
    size: int
    is_error: bool
    is_superseded: bool = False


@dataclass(frozen=True, slots=True)
class Turn:
    role: Literal["user", "assistant", "summary", "call"]
    text: str
    calls_before: int
    uncut: str = ""  # more of it, if a secret could not be recognised in `text`

    @property
    def redacted(self) -> str:
        """Give it as a judge may see it."""
        safe = redact(self.uncut or self.text)
        return safe[-_TURN_CHARACTERS:] if self.role in ("user", "assistant") else safe


@dataclass
class Session:
    pairs: list[Pair] = field(default_factory=list)
    turns: deque[Turn] = field(default_factory=lambda: deque(maxlen=_HELD_TURNS))  # without any result
    summary: str = ""  # the last one


def read_session(steps: Iterable[Step]) -> Session:
    session = Session()
    waiting: dict[str, Call] = {}
    by_key: dict[tuple[str, str], list[Pair]] = {}
    held = oldest_held = 0
    for cwd, event in ((step.cwd, event) for step in steps for event in step.events):
        match event:
            case Said(role, text) if text.strip():
                uncut = text[-_TURN_CHARACTERS - _MARGIN :]
                session.turns.append(Turn(role, text[-_TURN_CHARACTERS:], len(session.pairs), uncut))
            case Compacted(summary):
                # A summary that quotes earlier evidence would make the same results win again.
                session.summary = summary = summary.partition(TITLE)[0]
                uncut = summary[: 2 * _TURN_CHARACTERS + _MARGIN]
                session.turns.append(Turn("summary", summary[: 2 * _TURN_CHARACTERS], len(session.pairs), uncut))
            case Call():
                waiting[event.id] = event
                given = " ".join(str(value)[:_TURN_CHARACTERS] for value in event.arguments.values())
                # It may be only an argument's name that tells a secret.
                named = f"{event.tool} {_label(event, cwd)}" if event.action == "other" else ""
                session.turns.append(Turn("call", f"{event.tool} {given}", len(session.pairs), named))
            case Output(call_id, text, is_error) if call_id in waiting:
                call = waiting.pop(call_id)
                pair = Pair(call_id, call.tool, _label(call, cwd), text, len(text), is_error)
                session.pairs.append(pair)
                _supersede(by_key, pair, call, cwd)
                held += pair.size
                while held > _HELD_CHARACTERS and oldest_held < len(session.pairs) - 1:
                    held -= session.pairs[oldest_held].size
                    session.pairs[oldest_held].text = None
                    oldest_held += 1
    return session


def _command(call: Call, cwd: str) -> str:
    return " ".join(call.command.split()).removeprefix(f"cd {cwd} && ")


def _label(call: Call, cwd: str) -> str:
    if call.action == "shell":
        about = _command(call, cwd)
    elif call.action != "other":
        part = [f"{key}={call.arguments[key]}" for key in ("offset", "limit") if key in call.arguments]
        about = " ".join([call.path.removeprefix(f"{cwd}/" if cwd else ""), *part])
    else:
        about = json.dumps(call.arguments, ensure_ascii=False)
    return without_markers(one_line(redact(about[:_MARGIN]), _LABEL_CHARACTERS))


def _supersede(by_key: dict[tuple[str, str], list[Pair]], pair: Pair, call: Call, cwd: str) -> None:
    """Mark the earlier results that this one replaces, and file it under the keys by which it can be replaced."""
    path = os.path.normpath(os.path.join(cwd, call.path))  # noqa: PTH118 - Path does not resolve `..`
    if call.action == "shell":
        command = _command(call, cwd)
        same = ("run", str(hash(command)))
        failure = ("failure", str(hash(_PRESENTATION.sub("", command))))
        ends, stands = [same, failure], [same, failure] if pair.is_error else [same]
    elif call.action == "read" and call.path:
        offset, limit = call.arguments.get("offset"), call.arguments.get("limit")
        same, file = (f"read {offset} {limit}", path), ("content", path)
        is_whole = not pair.is_error and reads_whole(call)
        ends, stands = [same, file] if is_whole else [same], [same, file]
    elif call.action in ("edit", "write") and call.path:
        failure, done = ("failed change", path), ("change", path)
        replaced = [("content", path)] if call.action == "write" else []
        ends, stands = ([failure], [failure]) if pair.is_error else ([failure, done, *replaced], [done])
    else:
        ends = stands = [(call.tool, str(hash(json.dumps(call.arguments, sort_keys=True))))]
    for key in ends:
        for earlier in by_key.pop(key, []):
            earlier.is_superseded = True
    for key in stands:
        by_key.setdefault(key, []).append(pair)
