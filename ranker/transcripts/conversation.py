"""Events to a State. The hooks, `replay` and `tune` all build theirs here, so they rank the same thing."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import dropwhile
from pathlib import Path

from memory_index.base.text import one_line
from memory_index.sources import is_note_name
from ranker.state import Kind, Role, State, Turn
from ranker.state.clean import MAX_STATE_CHARACTERS, clean
from ranker.transcripts.events import Call, Compacted, Event, Output, Said, Step, is_from_the_model
from ranker.transcripts.reads import files_read, path_from, reads_whole

# A context may earn its hint at this many user messages, as long as the ranker is silent.
ARMED_MESSAGES = 3
_TAIL_CHARACTERS = 8000
_TURN_CHARACTERS = 2000
_CALL_CHARACTERS = 200
_HELD_TURNS = 400
_HELD_STEPS = 20_000  # more than any compaction keeps
_HELD_FILES = 30
# A shell line may fail after it has printed a note. Only its output tells that from one that printed nothing.
_NOT_PRINTED = re.compile("No such file|denied|rejected", re.IGNORECASE)


@dataclass
class Read:
    notes: list[str]
    call: Call
    step: str
    has_failed: bool = False  # a call without a result has not
    is_visible: bool = False


class Conversation:
    def __init__(self, steps: Iterable[Step] = ()) -> None:
        self.reads: list[Read] = []  # of notes, oldest first
        self.was_answered = False  # by the model, at any time
        self.messages = 0  # from the user, since the last compaction
        self._request = self._summary = self._last_reply = ""
        self._turns: deque[Turn] = deque(maxlen=_HELD_TURNS)  # since the last compaction, not cleaned yet
        self._tail: tuple[str, list[Turn]] | None = None  # what stands in for a summary that comes too late
        self._files: dict[str, None] = {}
        self._step_ids: deque[str] = deque(maxlen=_HELD_STEPS)
        self._open_reads: dict[str, Read] = {}
        deque(self.follow(steps), maxlen=0)

    def follow(self, steps: Iterable[Step]) -> Iterator[tuple[Step, Event]]:
        """Take in the events one by one, and yield each once it counts."""
        for step in steps:
            self._step_ids.append(step.id)
            for event in step.events:
                self._take(event, step)
                yield step, event

    def _take(self, event: Event, step: Step) -> None:
        if is_from_the_model(event):
            self.was_answered, self._last_reply = True, step.id
        match event:
            case Said(role, text) if text.strip():
                self._turns.append(Turn(Role(role), text[-MAX_STATE_CHARACTERS:]))
                if role == "user":
                    self._request, self.messages = text, self.messages + 1
            case Call():
                self._called(event, step)
            case Output(call_id, text, is_error) if read := self._open_reads.pop(call_id, None):
                read.has_failed = is_error and (read.call.action != "shell" or bool(_NOT_PRINTED.search(text)))
                read.is_visible = not is_error and reads_whole(read.call)
            case Compacted():
                self._compacted(event)

    def state(self, kind: Kind) -> State:
        """Build the state for the user's latest message, or for the last compaction."""
        request = Turn(Role.USER, clean(self._request))
        if kind is Kind.COLD:
            state = State(kind, turns=(request,), given=self._request)
        elif self._tail:
            state = State(kind, self._tail[0], tuple(self._tail[1]))
        else:  # a summary leaves out the newest work, so the request follows it
            state = State.from_text(self._summary, kind)
            state = replace(state, turns=(*state.turns, request) if request.text else state.turns, given="")
        return replace(
            state,
            files=tuple(self._files)[-_HELD_FILES:],
            notes_read=tuple(notes_in(self.reads[::-1]))[::-1],
            visible=frozenset(note for read in self.reads if read.is_visible for note in read.notes),
        )

    def _called(self, call: Call, step: Step) -> None:
        about = call.path or call.command or str(call.arguments.get("pattern", ""))
        self._turns.append(Turn(Role.TOOLS, f"* {call.tool.lower()} {one_line(about, _CALL_CHARACTERS)}"))
        if notes := [path for path in files_read(call, step.cwd) if is_note_name(Path(path).name)]:
            self._open_reads[call.id] = read = Read(notes, call, step.id)
            self.reads.append(read)
        if call.action in ("read", "edit", "write") and call.path and not is_note_name(Path(call.path).name):
            self._files.pop(path := path_from(call.path, step.cwd), None)
            self._files[path] = None

    def _compacted(self, event: Compacted) -> None:
        kept = set(dropwhile(event.first_kept.__ne__, self._step_ids)) if event.first_kept else set()
        kept |= {self._last_reply} if event.keeps_last_reply else set()
        for read in self.reads:
            read.is_visible = read.is_visible and read.step in kept
        self._tail = self._newest_turns() if event.is_late else None
        self._summary, self.messages, self.was_answered = event.summary, 0, True
        self._turns.clear()

    def _newest_turns(self) -> tuple[str, list[Turn]]:
        """Take the conversation's end, with the request however far back it is, and the last summary if it fits."""
        turns: list[Turn] = []
        room = _TAIL_CHARACTERS
        for turn in reversed(self._turns):
            text = _shortened(turn.text, is_summary=turn.role is not Role.USER)
            if (room := room - len(text) - 1) < 0:
                break
            if turns and turn.role is turns[0].role is Role.TOOLS:
                text = f"{text}\n{turns.pop(0).text}"
            turns.insert(0, Turn(turn.role, text))
        if self._request and all(turn.role is not Role.USER for turn in turns):
            turns.insert(0, Turn(Role.USER, _shortened(self._request, is_summary=False)))
        return _shortened(self._summary, is_summary=True) if room > 0 else "", turns


def notes_in(reads: Iterable[Read]) -> dict[str, None]:
    """List the notes that were really read, each once and in order."""
    return dict.fromkeys(note for read in reads if not read.has_failed for note in read.notes)


def _shortened(text: str, is_summary: bool) -> str:
    # Cleaned before it is cut, because half of an old hint could not be recognised.
    text, half = clean(text, is_summary), _TURN_CHARACTERS // 2
    return text if len(text) <= _TURN_CHARACTERS else f"{text[:half]}\n{text[-half:]}"
