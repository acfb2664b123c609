"""The hint that `install` ends with: a real hook's answer to one of the user's own past messages."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from memory_index.base import Deadline, MemhintError, Run
from memory_index.base.text import one_line
from ranker.cli.streams import print_text, tell, terminal_width, warn
from ranker.evaluate.checkpoints import Checkpoint, checkpoints_of
from ranker.hook.child import Child
from ranker.hook.supervisor import HintTask, Job, supervise
from ranker.hosts.discovery import find_transcripts, read_transcript
from ranker.hosts.events import Answer, Outcome
from ranker.hub.spec import Agent, Keyword, Server
from ranker.settings.config import Settings
from ranker.state import Kind, State
from ranker.state.query import Query

_SECONDS = 5  # after which no further message is tried
_OPENING_STEPS = 30  # of a session, among which its first message is
_SHOWN_CHARACTERS = 200


def show_sample(host: str, settings: Settings, description: str) -> None:
    """Show the newest first message that earns a hint. Without any past message, a note's description stands in."""
    deadline, tried = Deadline.after(_SECONDS), []
    for message in _first_messages(settings, deadline):
        text = one_line(message.state.without_secrets(message.state.request), _SHOWN_CHARACTERS)
        opening = f'For your message of {time.strftime("%Y-%m-%d", time.localtime(message.at))}, "{text}"'
        # Its own session is left out of the past, or what the agent went on to read would make the hint.
        answer, seconds = _ask_the_hook(host, settings, HintTask(message.state, [], session=message.session))
        tried.append((opening, answer, seconds))
        if answer.outcome is not Outcome.SILENT:
            break
    if not tried:
        task = HintTask(State.from_text(description, Kind.COLD), [])
        opening = f'No past message of yours was found to try. For the message "{description}"'
        tried.append((opening, *_ask_the_hook(host, settings, task)))
    opening, answer, seconds = tried[0] if tried[-1][1].outcome is Outcome.SILENT else tried[-1]

    how = f"with {answer.record.get('judge') or 'search alone'}"
    if _is_judged_elsewhere(settings):
        how = "before your judge, which only the agent's own messages go to"
    tell(
        f"A hint took {seconds:.1f} s, {how}. The wait is never over {settings.default_deadline(Kind.COLD):g} s at a "
        f"first message, or {settings.default_deadline(Kind.COMPACTION):g} s after a compaction."
    )
    has_failed = answer.outcome is Outcome.FAILED
    warn([answer.advice] if has_failed and answer.advice else [])
    reason = "the hook failed" if has_failed else "no note stands out from the others for it"
    print()
    tell(f"{opening}, the agent would get:")
    print_text(answer.text or f"no hint, because {reason}.", terminal_width())


def _first_messages(settings: Settings, deadline: Deadline) -> Iterator[Checkpoint]:
    """Yield those that have a topic, from the newest session back."""
    if not settings.config.uses_context:
        return
    for path in reversed(sorted(find_transcripts([], settings.project), key=_modified)):  # noqa: C413 - ties too
        if deadline.passed:
            return
        with suppress(MemhintError):
            steps = islice(read_transcript(path, Run()), _OPENING_STEPS)
            for first in checkpoints_of(str(path), steps, settings.config)[:1]:
                if first.state.kind is Kind.COLD and not first.subagent and Query(first.state).has_topic:
                    yield first


def _modified(transcript: Path) -> float:
    """A session in a database has that file's time."""
    with suppress(OSError):
        return (transcript.parent if transcript.parent.is_file() else transcript).stat().st_mtime
    return 0


def _is_judged_elsewhere(settings: Settings) -> bool:
    return isinstance(settings.config.judge_spec, Server | Agent)


def _ask_the_hook(host: str, settings: Settings, task: HintTask) -> tuple[Answer, float]:
    began = time.perf_counter()
    # A judge that runs elsewhere is sent nothing of the user's before the agent's first message.
    judge = Keyword.NONE if _is_judged_elsewhere(settings) else None
    with closing(Child()) as worker:
        answer = supervise(Job(host, str(settings.project), "sample", task, judge), began, worker)
    return answer, time.perf_counter() - began
