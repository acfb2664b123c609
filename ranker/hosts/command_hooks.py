"""Command hooks, in the form that Claude Code and Codex share: their settings, and their replies."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memory_index.base import MemhintError
from ranker.hosts.host import COMMAND, Answer, Change, Moment, Trigger
from ranker.settings.config import read_text

EARLY = "PreCompact"  # which only gets things ready

Group = dict[str, Any]  # a list of `hooks`, perhaps with a `matcher`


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
    keeps_places: bool = False  # the host approves each hook by its place, so none of the user's may move

    def groups(self, **fields: object) -> dict[str, Group]:
        """Make memhint's group for each event."""
        command = shlex.join([Path(COMMAND[0]).as_posix(), *COMMAND[1:], "hook", self.host])
        gone = (
            f"memhint is no longer where its hooks expect it. Install it again and run: memhint install {self.host}. "
            "Or remove its hooks with /hooks."
        )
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
            settings = json.loads((before or "").strip() or "{}")
            changed = self._with(settings, wanted)
            is_optional = settings == self._with(settings, {event: wanted[event] for event in wanted if event != EARLY})
        except ValueError as error:
            raise MemhintError(f"{self.path} is not valid JSON, so it was left as it is: {error}.") from error
        except (TypeError, AttributeError) as error:
            raise MemhintError(
                f"{self.path} is not shaped as settings for hooks are, so it was left as it is."
            ) from error
        if changed == settings:
            return Change(self.path, before, before)
        indent = re.search(r"\n([ \t]+)", before or "")
        after = json.dumps(changed, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"
        return Change(self.path, before, after, is_optional)

    def ours(self, groups: list[Group]) -> Iterator[tuple[int, int]]:
        """Find memhint's hooks among an event's: the number of each one's group, and its number there."""
        for number, group in enumerate(groups):
            for at, hook in enumerate(group.get("hooks", [])):
                if re.search(rf"(?:-m ranker|memhint['\"]?) hook {self.host}", hook.get("command", "")):
                    yield number, at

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
            hooks[at : at + 1] = wanted["hooks"] if wanted and (number, at) == places[0] else []
            groups[number] = groups[number] | {"hooks": hooks}
            if not hooks and not (self.keeps_places and groups[number + 1 :]):
                del groups[number]
        return groups
