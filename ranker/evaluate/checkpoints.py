"""The first messages, subagents' tasks and compactions in transcripts, each with the notes that were read next."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from memory_index.base import MemhintError, Run
from memory_index.base.text import real_path
from memory_index.parse.hint_text import pointed_at
from ranker.hosts.discovery import read_transcript
from ranker.occasions import HintBudget, Occasion
from ranker.records import history
from ranker.settings.config import Config
from ranker.state import Kind, State
from ranker.state.query import Query
from ranker.transcripts.branches import NoTranscriptError
from ranker.transcripts.conversation import Conversation, notes_in
from ranker.transcripts.events import Compacted, Injected, Said, Step, Subagent, is_from_the_model

_SAME_RUN_SECONDS = 120


@dataclass
class Checkpoint:
    transcript: str
    session: str
    at: float
    state: State
    subagent: Subagent | None = None
    answered_at: float | None = None
    read: dict[str, float] = field(default_factory=dict)  # real paths with their times, in the order of reading
    hinted: list[str] = field(default_factory=list)  # real paths of the notes in a hint that the agent got
    shadow: bool = False

    @property
    def group(self) -> str:
        return "hinted" if self.hinted else "shadow" if self.shadow else "unhinted"


def find_checkpoints(paths: list[Path], named: list[Path], config: Config, run: Run) -> list[Checkpoint]:
    """List them, oldest first. A fork's copy of a checkpoint adds its reads to the original."""
    found: dict[tuple[float, Kind, str, Subagent | None], Checkpoint] = {}
    shadow_runs = [past for past in history.runs(run) if past.shadow]
    for done, path in enumerate(paths, 1):
        try:
            own = checkpoints_of(str(path), read_transcript(path, run), config)
        except NoTranscriptError as error:
            if path in named:
                raise
            run.notify(f"Skipped: {error}")
            continue
        for checkpoint in own:
            key = checkpoint.at, checkpoint.state.kind, checkpoint.state.text[:200], checkpoint.subagent
            first = found.setdefault(key, checkpoint)
            first.read |= checkpoint.read
            first.hinted = first.hinted or checkpoint.hinted
            first.shadow = first.shadow or any(_is_for(past, checkpoint) for past in shadow_runs)
        run.progress("Reading transcripts", done, len(paths))
    checkpoints = sorted(found.values(), key=lambda checkpoint: checkpoint.at)
    tasks: dict[Path | None, deque[Checkpoint]] = defaultdict(deque)
    for one in checkpoints:
        if one.subagent and one.state.kind is Kind.COLD:
            tasks[one.subagent.parent].append(one)
    for parent, waiting in tasks.items():
        _hand_over(parent, waiting)
    return checkpoints


def _hand_over(parent: Path | None, waiting: deque[Checkpoint]) -> None:
    """Give each of one agent's subagents, oldest first, that agent's context as it was then."""
    conversation = Conversation()

    def start_those_before(at: float) -> None:
        while waiting and waiting[0].at < at:
            task = waiting.popleft()
            task.state = conversation.hand_over(task.state)

    with suppress(MemhintError):  # its transcript may be gone
        for step in read_transcript(parent, Run()) if parent else ():
            start_those_before(step.at)
            deque(conversation.follow([step]), maxlen=0)
    start_those_before(math.inf)


def _is_for(run: history.HookRun, checkpoint: Checkpoint) -> bool:
    ended = checkpoint.answered_at or checkpoint.at
    subagent = checkpoint.subagent.id if checkpoint.subagent else ""
    during = checkpoint.at - _SAME_RUN_SECONDS <= run.at <= ended + _SAME_RUN_SECONDS
    return during and (run.session, run.subagent, run.kind) == (checkpoint.session, subagent, checkpoint.state.kind)


def checkpoints_of(transcript: str, steps: Iterable[Step], config: Config) -> list[Checkpoint]:
    conversation, early_hint, budget = Conversation(), list[str](), None
    found: list[Checkpoint] = []
    starts: list[int] = []  # of each one's reads
    for step, event in conversation.follow(steps):
        is_message = isinstance(event, Said) and event.role == "user" and bool(event.text.strip())
        if isinstance(event, Injected):
            (found[-1].hinted if found else early_hint).extend(pointed_at(event.text))
        elif found and is_from_the_model(event):
            found[-1].answered_at = found[-1].answered_at or step.at
        elif is_message or isinstance(event, Compacted):
            kind = Kind.COLD if is_message else Kind.COMPACTION
            occasion, budget = (budget or HintBudget(subagent=step.subagent)).on_event(kind, config)
            if occasion is Occasion.START and is_message and found:
                _follow_up(found[-1], conversation, step)
            elif occasion is Occasion.START:
                session, state = step.session or Path(transcript).stem, conversation.state(kind)
                found.append(Checkpoint(transcript, session, step.at, state, step.subagent))
                found[-1].hinted = early_hint if is_message else []
                starts.append(len(conversation.reads))
    for checkpoint, (start, end) in zip(found, pairwise([*starts, len(conversation.reads)]), strict=True):
        checkpoint.read = {real_path(note): at for note, at in notes_in(conversation.reads[start:end]).items()}
    # A session that holds only a local command, such as /clear, never began.
    return [one for one in found if one.answered_at or one.state.kind is not Kind.COLD or Query(one.state).has_topic]


def _follow_up(last: Checkpoint, conversation: Conversation, step: Step) -> None:
    """Let a later message into the checkpoint's state where a hook would have ranked it."""
    if last.state.kind is Kind.COMPACTION:
        if last.answered_at is None:
            last.state = conversation.state(Kind.COMPACTION)
    elif not conversation.reads and not Query(last.state).has_topic:
        last.state, last.at, last.answered_at = conversation.state(Kind.COLD), step.at, None  # a greeting is no start
