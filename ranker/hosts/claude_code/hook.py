"""Claude Code's hook events to a hint at the first prompt and after each compaction."""

import hashlib
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ranker import storage
from ranker.hook.job import Job
from ranker.hook.policy import run_hook
from ranker.hosts import ARMED_MESSAGES
from ranker.hosts.claude_code.transcript import Conversation, is_from_the_user, read_conversation
from ranker.storage.memo import Memo

HOST = "claude-code"
_SESSION_SECONDS = 30 * 24 * 3600
_INDEX_LINES = 200  # of MEMORY.md, which the host sends by itself


def handle(event: dict[str, Any], memory: list[str], judge: str | None, started: float) -> dict[str, Any]:
    """The reply to print, or an empty one."""
    name, source = event.get("hook_event_name"), event.get("source")
    if name not in ("SessionStart", "UserPromptSubmit") or event.get("agent_id"):
        return {}
    session = _session_memo(event)
    transcript = Path(event.get("transcript_path") or "")
    job = Job(HOST, event.get("cwd") or str(Path.cwd()), event.get("prompt") or "", "cold", memory=memory, judge=judge)
    job = replace(job, session=str(event.get("session_id")))

    if name == "SessionStart" and source != "compact":
        # The transcript cannot tell: a fork has none yet, and a cleared session's already holds lines.
        if source != "resume":
            session.set("armed", ARMED_MESSAGES if source in ("startup", "clear") else 0)
        _forget_old_sessions()
        return {}
    if name == "SessionStart":
        # The new summary is written only after this hook returns, so the state is the conversation's end.
        conversation = read_conversation(transcript)
        job = replace(job, text=conversation.state, kind="compaction", context_is_new=True)
        armed_after, visible = ARMED_MESSAGES, conversation.files_in_last_step
    else:
        armed = session.get("armed")
        if armed == 0 or not is_from_the_user(job.text):
            return {}
        conversation = read_conversation(transcript)
        armed_after, visible = _tries(armed, conversation) - 1, list(conversation.files_read)
        job = replace(job, context_is_new=armed_after == ARMED_MESSAGES - 1 and not conversation.was_answered)
        if armed_after < 0:
            session.set("armed", 0)
            return {}

    session.set("armed", 0)  # first, so that a hook which is killed is not run again
    beside = transcript.parent / "memory" if transcript.is_absolute() else None
    job = replace(job, in_context=visible + _index_in_context(job), last_resort=str(beside) if beside else None)
    answer = run_hook(job, started)
    if answer.may_try_again:
        session.set("armed", armed_after)
    reply: dict[str, Any] = {"systemMessage": answer.problem} if answer.problem else {}
    if answer.hint:
        reply["hookSpecificOutput"] = {"hookEventName": name, "additionalContext": answer.hint}
    return reply


def _tries(armed: int | None, conversation: Conversation) -> int:
    """Without a mark, the session began before memhint was installed, and is armed only if it is still new."""
    if armed is not None:
        return armed
    return 0 if conversation.was_answered else ARMED_MESSAGES


def _index_in_context(job: Job) -> list[str]:
    from ranker.settings.folders import claude_code_memory, project_root

    index = claude_code_memory(project_root(Path(job.cwd))) / "MEMORY.md"
    with suppress(OSError):
        if index.is_file() and index.read_bytes().count(b"\n") <= _INDEX_LINES:
            return [str(index)]
    return []


def _session_memo(event: dict[str, Any]) -> Memo:
    name = hashlib.sha256(ascii(event.get("session_id")).encode()).hexdigest()[:24]
    return Memo(storage.cache() / "sessions", name)


def _forget_old_sessions() -> None:
    with suppress(OSError):
        for path in (storage.cache() / "sessions").iterdir():
            if time.time() - path.stat().st_mtime > _SESSION_SECONDS:
                path.unlink()
