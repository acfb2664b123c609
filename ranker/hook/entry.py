"""The start of every hook. Until it knows that there is work, it imports only the standard library."""

import json
import os
import sys
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

import ranker
from ranker.hook.session_state import SessionState
from ranker.stdin import read_stdin

_STDIN_SECONDS = 2


def respond(name: str, memory: Iterable[str | Path] = (), judge: str | None = None) -> None:
    """Read one event of the host of this name, and print its reply."""
    event = _parse(read_stdin(_STDIN_SECONDS, is_whole=lambda data: _parse(data) is not None))
    if event is None:
        print("memhint: The hook expects one JSON object on stdin.", file=sys.stderr)
        return
    what, session = event.get("hook_event_name"), str(event.get("session_id"))
    is_the_mods = what == "PreToolUse" and "mod" not in event and os.environ.get("MEMHINT_MOD_SESSION") == session
    if event.get("memhint") == "handled" or is_the_mods:
        return  # Claude Code's mod sees to it
    if what == "UserPromptSubmit" and SessionState(session, str(event.get("agent_id") or "")).get() == 0:
        return  # as nearly every prompt does

    from ranker.hook import compiled
    from ranker.hook.child import MAY_FORK, Child
    from ranker.hook.worker import main

    worker = Child(main if MAY_FORK else None)
    with closing(worker):
        if not MAY_FORK:
            worker.start_early()  # so that it does its imports while this process does its own

        with compiled.kept("hook"):
            from memory_index.base import UsageError
            from memory_index.base.text import expand_home
            from ranker.hook.policy import handle
            from ranker.hosts import HOSTS

        worker.start_early()
        if not (host := HOSTS.get(name)):
            raise UsageError(f"There is no host '{name}'. The hosts are: {', '.join(HOSTS)}.")
        if trigger := host.events.parse(event):
            folders = [expand_home(folder).absolute() for folder in memory]
            answer = handle(host, trigger, folders, judge, ranker._PROCESS_STARTED, worker)
            if reply := host.events.render(event, answer):
                print(json.dumps(reply), flush=True)


def _parse(data: bytes) -> dict[str, object] | None:
    with suppress(ValueError, RecursionError):
        if data.rstrip(b"\0 \t\r\n").endswith(b"}") and isinstance(event := json.loads(data), dict):
            return event
    return None
