"""Command hooks, in the form that Claude Code and Codex share: their settings, transcripts and replies."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memory_index.base import MemhintError, Run
from ranker.hosts import exact_json
from ranker.hosts.host import COMMAND, Answer, Change, Moment, Trigger
from ranker.settings.config import read_text
from ranker.transcripts.branches import Format, read_steps
from ranker.transcripts.events import Step

EARLY = "PreCompact"  # which only gets things ready
_TAIL_BYTES = 8 * 2**20
_GONE = "memhint is no longer where its hooks expect it."
# The whole of any command that memhint has written, for any Python. A command that is more, or less, is the user's.
_OURS = re.compile(
    r"""(?:[\w@%+=:,./-]+|'[^']*'(?:"'"'[^']*')*) -P -m ranker hook (?P<host>\S+) 2>/dev/null \|\| """
    rf"""(?:true|echo '{{"systemMessage": "{_GONE}[^']*?(?P<way_out> Or [^']*)"}}')"""
)

Group = dict[str, Any]  # a list of `hooks`, perhaps with a `matcher`


def last_steps(transcript: Path, form: Format) -> Iterator[Step]:
    with suppress(MemhintError, OSError):  # there may be no transcript yet
        yield from read_steps(transcript, [form], Run(), _TAIL_BYTES)


def render(trigger: Trigger, answer: Answer) -> dict[str, Any]:
    reply: dict[str, Any] = {"systemMessage": answer.advice} if answer.advice else {}
    if answer.text:
        name = "SessionStart" if trigger.moment is Moment.COMPACTION else "UserPromptSubmit"
        reply["hookSpecificOutput"] = {"hookEventName": name, "additionalContext": answer.text}
    return reply | {"again": answer.stays_armed} if trigger.is_from_mod else reply


@dataclass(frozen=True)
class HookFile:
    path: Path
    host: str
    way_out: str  # for a user who has deleted memhint, and not its hooks
    keeps_places: bool = False  # the host approves each hook by its place, so none of the user's may move

    def groups(self, **fields: object) -> dict[str, Group]:
        """Make memhint's group for each event."""
        command = shlex.join([Path(COMMAND[0]).as_posix(), *COMMAND[1:], "hook", self.host])
        gone = f"{_GONE} Install it again and run: memhint install {self.host}. Or {self.way_out}."
        # The hook itself always exits 0. These run only when it is gone, and an exit of 2 would block the prompt.
        fallbacks = {"SessionStart": f"echo {shlex.quote(json.dumps({'systemMessage': gone}))}"}
        hooks: dict[str, dict[str, object]] = {
            event: {"type": "command", "command": f"{command} 2>/dev/null || {fallbacks.get(event, 'true')}", **fields}
            for event in ("SessionStart", "UserPromptSubmit", EARLY)
        }
        hooks[EARLY]["async"] = True
        return {event: {"hooks": [hook]} for event, hook in hooks.items()}

    def plan(self, wanted: dict[str, Group]) -> Change:
        """Plan to make these the only groups of memhint's."""
        before = read_text(self.path) if self.path.exists() else None
        try:
            settings = exact_json.loads((before or "").strip() or "{}")
            changed = self._with(settings, wanted)
            is_optional = settings == self._with(settings, {event: wanted[event] for event in wanted if event != EARLY})
            indent = re.search(r"\n([ \t]+)", before or "")
            after = before if changed == settings else exact_json.dumps(changed, indent[1] if indent else "  ") + "\n"
            remark = self._remark(settings)
        except (ValueError, RecursionError) as error:
            raise MemhintError(f"{self.path} is not valid JSON, so it was left as it is: {error}.") from error
        except (TypeError, AttributeError) as error:
            raise MemhintError(
                f"{self.path} is not shaped as settings for hooks are, so it was left as it is."
            ) from error
        return Change(self.path, before, after, is_optional, remark=remark)

    def ours(self, groups: list[Group]) -> Iterator[tuple[int, int]]:
        """Find memhint's hooks among an event's: the number of each one's group, and its number there."""
        for number, group in enumerate(groups):
            for at, hook in enumerate(group.get("hooks", [])):
                if (found := _OURS.fullmatch(hook.get("command", ""))) and found["host"] == self.host:
                    yield number, at

    def _remark(self, settings: dict[str, Any]) -> str | None:
        groups = (group for own in settings.get("hooks", {}).values() for group in own)
        for command in (hook.get("command", "") for group in groups for hook in group.get("hooks", [])):
            if re.search(rf"(?:-m ranker|memhint['\"]?) hook {self.host}", command) and not _OURS.fullmatch(command):
                return f"{self.path} has a hook of your own that runs memhint, which was left as it is: {command}"
        return None

    def _with(self, settings: dict[str, Any], wanted: dict[str, Group]) -> dict[str, Any]:
        events = dict(settings.get("hooks", {}).items())
        for event in dict.fromkeys([*events, *wanted]):
            if not isinstance(groups := events.get(event, []), list):
                raise TypeError
            if (changed := self._replaced(groups, wanted.get(event))) != groups:
                events[event] = changed
                if not changed:
                    del events[event]
        if events == settings.get("hooks", {}):
            return settings
        return settings | {"hooks": events} if events else {key: settings[key] for key in settings if key != "hooks"}

    def _replaced(self, groups: list[Group], wanted: Group | None) -> list[Group]:
        if not (places := list(self.ours(groups))):
            return [*groups, wanted] if wanted else groups
        groups = list(groups)
        for number, at in reversed(places):
            hooks = list(groups[number]["hooks"])
            if not wanted or (number, at) != places[0]:
                del hooks[at]
            elif _working_part(hooks[at]) != _working_part(wanted["hooks"][0]):
                hooks[at] = wanted["hooks"][0]
            groups[number] = groups[number] | {"hooks": hooks}
            if not hooks and not (self.keeps_places and groups[number + 1 :]):
                del groups[number]
        return groups


def _working_part(hook: dict[str, Any]) -> dict[str, Any]:
    """Leave out the way out, since a hook with an earlier wording of it is as good."""
    found = _OURS.fullmatch(hook["command"])
    return hook | {"command": found.string[: found.start("way_out")]} if found and found["way_out"] else hook
