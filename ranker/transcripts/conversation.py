"""Events to a State. The hooks, `replay` and `tune` all build theirs here, so they rank the same thing."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import dropwhile
from pathlib import Path

from memory_index.base.text import one_line
from memory_index.parse.hint_text import OPENING, pointed_at
from memory_index.redaction import redact
from memory_index.sources import is_note_name
from ranker.state import Kind, Role, State, Turn
from ranker.state.clean import clean, within_limit
from ranker.transcripts.events import Call, Compacted, Event, Injected, Output, Said, Step, is_from_the_model
from ranker.transcripts.reads import files_read, has_failed, notes_read, path_from, reads_whole

_TAIL_CHARACTERS = 8000
_TURN_CHARACTERS = 2000
_CALL_CHARACTERS = 200
_HELD_TURNS = 400
_HELD_STEPS = 20_000  # more than any compaction keeps
_HELD_FILES = 30
_OPENING_WORDS = 12


@dataclass
class Read:
    notes: list[str]
    call: Call
    step: str
    at: float
    has_failed: bool = False  # a call without a result has not
    is_visible: bool = False


class Conversation:
    def __init__(self, steps: Iterable[Step] = ()) -> None:
        self.reads: list[Read] = []  # of notes, oldest first
        self.was_answered = False  # by the model, at any time
        self.messages = 0  # from the user, since the last compaction
        self.hinted: set[str] = set()  # likewise, the notes in hints
        self._request = self._summary = self._last_summary = self._last_reply = ""
        self._turns: deque[tuple[str, Turn]] = deque(maxlen=_HELD_TURNS)  # in context, by step, and not cleaned yet
        self._tail: list[Turn] = []  # the newest work at the last compaction, which its summary lacks
        self._files: dict[str, None] = {}
        self._notes_changed: dict[str, None] = {}
        self._notes_written: dict[str, str] = {}  # whole, and still in context; with the step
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
                self._turns.append((step.id, Turn(Role(role), within_limit(text))))
                if role == "user":
                    self._request, self.messages = text, self.messages + 1
            case Call():
                self._called(event, step)
            case Output(call_id) if read := self._open_reads.pop(call_id, None):
                read.has_failed = has_failed(read.call, event)
                read.is_visible = not event.is_error and reads_whole(read.call)
            case Injected(text) if OPENING in text:
                self.hinted.update(pointed_at(text))
            case Compacted():
                self._compacted(event)

    def state(self, kind: Kind) -> State:
        """Build the state for the user's latest message, or for the last compaction."""
        request = Turn(Role.USER, clean(self._request))
        if kind is Kind.COLD:
            state = State(kind, turns=(request,), given=self._request)
        else:
            state = State.from_text(self._summary, kind)
            turns = [*state.turns, *self._tail]
            if self.messages:  # it came after the compaction
                turns.append(request)
            elif request.text and not any(_opens_alike(turn, request) for turn in turns):
                turns.insert(len(state.turns), Turn(Role.USER, _shortened(self._request, is_summary=False)))
            later = State(kind, turns=tuple(turns[len(state.turns) :])).text
            state = State(kind, state.summary, tuple(turns), raw=f"{self._summary}\n{later}")
        return replace(
            state,
            files=tuple(self._files)[-_HELD_FILES:],
            notes_read=tuple(notes_in(self.reads) | self._notes_changed),
            visible=frozenset([*self._notes_written, *notes_in(read for read in self.reads if read.is_visible)]),
        )

    def hand_over(self, task: State) -> State:
        """Give a subagent's task this conversation as its context. The subagent can see none of it."""
        own = self.state(Kind.COLD)
        return replace(task, files=own.files, notes_read=own.notes_read, is_delegated=True)

    def _called(self, call: Call, step: Step) -> None:
        about = call.path or call.command or str(call.arguments.get("pattern", ""))
        about = redact(about[:_TURN_CHARACTERS]) if len(about) > _CALL_CHARACTERS else about  # before it is cut
        self._turns.append((step.id, Turn(Role.TOOLS, f"* {call.tool.lower()} {one_line(about, _CALL_CHARACTERS)}")))
        if notes := notes_read(call, step.cwd):
            self._open_reads[call.id] = read = Read(notes, call, step.id, step.at)
            self.reads.append(read)
        elif call.action in ("read", "edit", "write") and call.path:
            touched = self._notes_changed if is_note_name(Path(call.path).name) else self._files
            path = path_from(call.path, step.cwd)
            touched.pop(path, None)
            touched[path] = None
            if call.action == "write" and touched is self._notes_changed:
                self._notes_written[path] = step.id
        elif call.is_only_reader:
            for path in files_read(call, step.cwd):
                if Path(path).suffix[1:].isalpha():  # and not a number of lines, or a script for sed
                    self._files.pop(path, None)
                    self._files[path] = None

    def _compacted(self, event: Compacted) -> None:
        kept = set(dropwhile(event.first_kept.__ne__, self._step_ids)) if event.first_kept else set()
        kept |= {self._last_reply} if event.keeps_last_reply else set()
        for read in self.reads:
            read.is_visible = read.is_visible and read.step in kept
        self._notes_written = {note: step for note, step in self._notes_written.items() if step in kept}
        self._tail, is_whole = _newest([turn for step, turn in self._turns if event.is_late or step in kept])
        if self._tail and not event.is_late:
            self._tail.insert(0, Turn(Role.THEN, ""))
        # Where the summary comes too late, the conversation's end stands in for it, with the last one if that fits.
        stand_in = _shortened(self._last_summary, is_summary=True) if is_whole else ""
        self._summary = stand_in if event.is_late else event.summary
        self._last_summary = event.summary
        self.messages, self.was_answered = 0, True
        self._turns = deque((one for one in self._turns if one[0] in kept and event.first_kept), maxlen=_HELD_TURNS)
        self.hinted.clear()


def _newest(turns: list[Turn]) -> tuple[list[Turn], bool]:
    """Clean the last turns, with each run of calls as one, and tell whether those were all."""
    newest: list[Turn] = []
    room = _TAIL_CHARACTERS
    for turn in reversed(turns):
        text = _shortened(turn.text, is_summary=turn.role is not Role.USER)
        if (room := room - len(text) - 1) < 0:
            break
        if newest and turn.role is newest[0].role is Role.TOOLS:
            text = f"{text}\n{newest.pop(0).text}"
        newest.insert(0, Turn(turn.role, text))
    return newest, room > 0


def _opens_alike(turn: Turn, request: Turn) -> bool:
    """Recognise the request in a summary, which wraps and shortens it."""
    return turn.role is Role.USER and turn.text.split()[:_OPENING_WORDS] == request.text.split()[:_OPENING_WORDS]


def notes_in(reads: Iterable[Read]) -> dict[str, float]:
    """List the notes that were really read, in order, each with the time of its last read."""
    return {note: read.at for read in reads if not read.has_failed for note in read.notes}


def _shortened(text: str, is_summary: bool) -> str:
    # Cleaned before it is cut, because half of an old hint could not be recognised.
    text, half = clean(text, is_summary), _TURN_CHARACTERS // 2
    text = text if len(text) <= _TURN_CHARACTERS else redact(text)  # nor could half of a secret
    return text if len(text) <= _TURN_CHARACTERS else f"{text[:half]}\n{text[-half:]}"
