"""The cold starts and compactions in transcripts, each with the notes that the agent read before the next."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from memory_index.base.progress import Progress
from memory_index.sources import is_note_name
from ranker.hosts import ARMED_MESSAGES
from ranker.records import history
from ranker.state.clean import MAX_STATE_CHARACTERS, clean
from ranker.state.query import Query
from ranker.transcripts.branches import NoTranscriptError, Step, read_steps
from ranker.transcripts.events import Call, Compacted, Event, Injected, Output, Said
from ranker.transcripts.reads import READ_TOOLS, files_read

# A path that opens a line of a hint, ours or another tool's.
_POINTER = re.compile(r'^[-* \t]{0,8}"?((?:[/~]|\w:\\)[^\n]{1,400}?\.(?:md|markdown))\b', re.MULTILINE | re.IGNORECASE)
_SAME_RUN_SECONDS = 120


@dataclass
class Checkpoint:
    transcript: str
    session: str
    at: float
    kind: str
    state: str
    answered_at: float | None = None
    read: dict[str, None] = field(default_factory=dict)  # real paths, in the order of reading
    hinted: list[str] = field(default_factory=list)  # real paths of the notes in a hint that the agent got
    shadow: bool = False

    @property
    def group(self) -> str:
        return "hinted" if self.hinted else "shadow" if self.shadow else "unhinted"


def find_checkpoints(paths: list[Path], named: list[Path], warnings: list[str], progress: Progress) -> list[Checkpoint]:
    """Oldest first. A fork's copy of a checkpoint adds its reads to the original."""
    found: dict[tuple[str, float, int], Checkpoint] = {}
    shadow_runs = [run for run in history.runs(warnings) if run.shadow]
    for done, path in enumerate(paths, 1):
        try:
            own = checkpoints_of(str(path), read_steps(path, warnings))
        except NoTranscriptError as error:
            if path in named:
                raise
            warnings.append(f"Skipped: {error}")
            continue
        for checkpoint in own:
            first = found.setdefault((checkpoint.kind, checkpoint.at, hash(checkpoint.state[:200])), checkpoint)
            first.read |= checkpoint.read
            first.hinted = first.hinted or checkpoint.hinted
            first.shadow = first.shadow or any(_is_for(run, checkpoint) for run in shadow_runs)
        progress("Reading transcripts", done, len(paths))
    return sorted(found.values(), key=lambda checkpoint: checkpoint.at)


def _is_for(run: history.HookRun, checkpoint: Checkpoint) -> bool:
    during = (
        checkpoint.at - _SAME_RUN_SECONDS <= run.at <= (checkpoint.answered_at or checkpoint.at) + _SAME_RUN_SECONDS
    )
    return during and (run.session, run.kind) == (checkpoint.session, checkpoint.kind)


def checkpoints_of(transcript: str, steps: Iterable[Step]) -> list[Checkpoint]:
    reader = _Reader(transcript)
    for step in steps:
        for event in step.events:
            reader.take(event, step)
    reader.count_unanswered_calls()
    # A session that holds only a local command, such as /clear, never began.
    return [one for one in reader.found if one.answered_at or one.kind != "cold" or _has_topic(one.state)]


def _has_topic(message: str) -> bool:
    return Query(clean(message, "cold")).has_topic


class _Reader:
    def __init__(self, transcript: str) -> None:
        self.found: list[Checkpoint] = []
        self._transcript = transcript
        self._messages = 0
        self._latest_message = self._summary = self._early_hint = ""
        self._open_calls: dict[str, tuple[Checkpoint, bool, list[str]]] = {}

    def take(self, event: Event, step: Step) -> None:
        match event:
            case Said("user", text) if text.strip():
                self._asked(text[-MAX_STATE_CHARACTERS:], step)
            case Compacted(summary):
                self._summary = summary[-MAX_STATE_CHARACTERS:]
                self.found.append(Checkpoint(self._transcript, step.session, step.at, "compaction", self._state()))
            case Injected(text) if self.found:
                self.found[-1].hinted += _pointers(text)
            case Injected(text):
                self._early_hint = text
            case Said("assistant") | Call() if self.found:
                self.found[-1].answered_at = self.found[-1].answered_at or step.at
                if isinstance(event, Call):
                    self._called(event, step.cwd)
            case Output(call_id, text, is_error) if call_id in self._open_calls:
                checkpoint, by_tool, paths = self._open_calls.pop(call_id)
                # A shell line may fail after it has printed the note.
                if not is_error or not (by_tool or re.search("No such file|denied|rejected", text, re.IGNORECASE)):
                    checkpoint.read |= dict.fromkeys(paths)

    def count_unanswered_calls(self) -> None:
        for checkpoint, _, paths in self._open_calls.values():
            checkpoint.read |= dict.fromkeys(paths)

    def _asked(self, text: str, step: Step) -> None:
        self._latest_message = text
        self._messages += 1
        last = self.found[-1] if self.found else None
        if last is None:
            hinted = _pointers(self._early_hint)
            self.found.append(Checkpoint(self._transcript, step.session, step.at, "cold", text, hinted=hinted))
        elif last.kind == "compaction":
            if last.answered_at is None:
                last.state = self._state()
        elif self._messages <= ARMED_MESSAGES and not last.read and not _has_topic(last.state):
            last.state, last.at, last.answered_at = text, step.at, None  # as in the hooks, a greeting is no start

    def _state(self) -> str:
        """A summary leaves out the newest work, so the hooks add the latest message."""
        return f"{self._summary}\n\n[user]\n{self._latest_message}" if self._latest_message else self._summary

    def _called(self, call: Call, cwd: str) -> None:
        if paths := [os.path.realpath(path) for path in files_read(call, cwd) if is_note_name(Path(path).name)]:
            self._open_calls[call.id] = self.found[-1], call.tool.lower() in READ_TOOLS, paths


def _pointers(text: str) -> list[str]:
    return [os.path.realpath(path.replace("\0", "")) for path in _POINTER.findall(text)]
