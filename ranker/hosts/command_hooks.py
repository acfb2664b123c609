"""Command hooks, in the form that Claude Code and Codex share: their settings, transcripts and replies."""

import json
import math
import re
import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memory_index.base import MemhintError
from ranker.hosts.events import Answer
from ranker.hosts.installer import COMMAND, Change, is_this_python
from ranker.settings.config import Config, read_text

NEEDED = ("SessionStart", "UserPromptSubmit")
EARLY = "PreCompact"  # which only gets things ready
_DEFAULT_SECONDS = 30  # for a hook without a timeout, in Claude Code
_SPARE_SECONDS = 15
_GONE = "memhint is no longer where its hooks expect it."
# The whole of any command that memhint has written, for any Python. A command that is more, or less, is the user's.
_OURS = re.compile(
    r"""(?P<python>[\w@%+=:,./-]+|'[^']*'(?:"'"'[^']*')*) -P -m ranker hook (?P<host>\S+) 2>/dev/null \|\| """
    rf"""(?:true|echo '{{"systemMessage": "{_GONE}[^']*"}}')"""
)
# Like `-P -m ranker`. But an older Python in this one's place would exit 2 at that, and no shell is there to catch it.
_START = "import sys; sys.path = [*filter(None, sys.path)]; import ranker.__main__"

Hook = dict[str, Any]
Group = dict[str, Any]  # a list of `hooks`, perhaps with a `matcher`


def render(event: dict[str, Any], answer: Answer) -> dict[str, Any]:
    reply: dict[str, Any] = {"systemMessage": answer.advice} if answer.advice else {}
    if answer.text:
        name, added = event["hook_event_name"], dict[str, Any](additionalContext=answer.text)
        if name == "PreToolUse":  # whose added context would go to the parent
            given = event["tool_input"]
            added = {"updatedInput": given | {"prompt": f"{given['prompt']}\n\n{answer.text}"}}
        reply["hookSpecificOutput"] = {"hookEventName": name} | added
    return reply | {"again": answer.tries_again} if event.get("mod") else reply


class _Repeated(str):
    """A key that comes again later, as "//" does where it stands for a comment. Its own hash keeps it in a dict."""

    __hash__ = object.__hash__


def _with_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    last = {key: place for place, (key, _) in enumerate(pairs)}
    return {key if last[key] == place else _Repeated(key): value for place, (key, value) in enumerate(pairs)}


@dataclass(frozen=True)
class HookFile:
    path: Path
    host: str
    way_out: str  # for a user who has deleted memhint, and not its hooks
    further: dict[str, str]  # the events beside the needed ones, each with its matcher if it has one
    # The host approves each hook by its text and its place. So ours hold no setting, and none of the user's may move.
    needs_approval: bool = False
    takes_args: bool = False  # and then needs no shell; otherwise it takes a second command, for Windows

    def plan(self, config: Config | None) -> Change:
        """Plan to install for this config, or to remove for None."""
        before = read_text(self.path) if self.path.exists() else None
        try:
            settings = json.loads((before or "").strip() or "{}", object_pairs_hook=_with_repeated_keys)
            groups = {event: settings.get("hooks", {}).get(event, []) for event in (*NEEDED, *self.further)}
            found = {
                event: [own[number]["hooks"][at] for number, at in self.ours(own)] for event, own in groups.items()
            }
            wanted = {event: self._group(event, found[event], config) for event in found} if config else {}
            changed = self._with(settings, wanted)
            works = config and all(any(self._works(hook, config) for hook in found[event]) for event in NEEDED)
            after = before
            if changed != settings:
                found_indent = re.search(r"\n([ \t]+)", before or "")
                indent = found_indent[1] if found_indent else 2
                after = json.dumps(changed, indent=indent, ensure_ascii=False, allow_nan=False) + "\n"
            remark = self._remark(settings)
        except (ValueError, RecursionError) as error:
            raise MemhintError(f"{self.path} is not valid JSON, so it was left as it is: {error}.") from error
        except (TypeError, AttributeError) as error:
            raise MemhintError(
                f"{self.path} is not shaped as settings for hooks are, so it was left as it is."
            ) from error
        return Change(self.path, before, after, is_needed=not works, remark=remark)

    def ours(self, groups: list[Group]) -> Iterator[tuple[int, int]]:
        """Find memhint's hooks among an event's: the number of each one's group, and its number there."""
        for number, group in enumerate(groups):
            yield from ((number, at) for at, hook in enumerate(group.get("hooks", [])) if self._python_of(hook))

    def _python_of(self, hook: Hook) -> str:
        """Give the Python that a hook runs, if memhint wrote it."""
        if hook.get("args") == ["-c", _START, "hook", self.host]:
            return str(hook.get("command", ""))
        found = _OURS.fullmatch(hook.get("command", ""))
        return shlex.split(found["python"])[0] if found and found["host"] == self.host else ""

    def _works(self, hook: Hook, config: Config) -> bool:
        seconds = hook.get("timeout", math.inf if self.needs_approval else _DEFAULT_SECONDS)
        has_time = isinstance(seconds, int | float) and seconds > config.longest_deadline
        has_command = sys.platform != "win32" or self.takes_args or "commandWindows" in hook
        return is_this_python(self._python_of(hook)) and has_command and has_time and not hook.get("async")

    def _group(self, event: str, found: list[Hook], config: Config) -> Group:
        # A new name for the same Python would cost an approval.
        python = next(filter(is_this_python, map(self._python_of, found)), Path(COMMAND[0]).as_posix())
        gone = f"{_GONE} Install it again and run: memhint install {self.host}. Or {self.way_out}."
        hook: Hook = {"type": "command", **self._command(python, gone if event == "SessionStart" else "")}
        if not self.needs_approval:
            hook["timeout"] = math.ceil(config.longest_deadline) + _SPARE_SECONDS
        matcher = {"matcher": self.further[event]} if self.further.get(event) else {}
        return matcher | {"hooks": [hook | {"async": True} if event == EARLY else hook]}

    def _command(self, python: str, gone: str) -> Hook:
        """The hook itself always exits 0. So must its command when it is gone, as an exit of 2 blocks the prompt."""
        words = [*COMMAND[1:], "hook", self.host]
        otherwise = f"echo {shlex.quote(json.dumps({'systemMessage': gone}))}" if gone else "true"
        for_sh = {"command": f"{shlex.join([python, *words])} 2>/dev/null || {otherwise}"}
        if sys.platform != "win32":
            return for_sh
        if self.takes_args:
            return {"command": python, "args": ["-c", _START, "hook", self.host]}
        # Windows PowerShell has no `||`, takes curly quotes for straight ones, and may lose double ones on the way.
        quoted = re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", python)
        otherwise = f"if ($LASTEXITCODE -ne 0) {{ ConvertTo-Json @{{systemMessage = '{gone}'}} }}; " if gone else ""
        return for_sh | {"commandWindows": f"try {{ & '{quoted}' {' '.join(words)} }} catch {{}}; {otherwise}exit 0"}

    def _remark(self, settings: dict[str, Any]) -> str | None:
        groups = (group for own in settings.get("hooks", {}).values() for group in own)
        for hook in (hook for group in groups for hook in group.get("hooks", []) if not self._python_of(hook)):
            command = " ".join([hook.get("command", ""), *(hook.get("args") or [])])
            if re.search(rf"(?:ranker|__main__|memhint['\"]?) hook {self.host}", command):
                return f"{self.path} has a hook of your own that runs memhint, which was left as it is: {command}"
        return None

    def _with(self, settings: dict[str, Any], wanted: dict[str, Group]) -> dict[str, Any]:
        events = dict(settings.get("hooks", {}).items())
        for event in dict.fromkeys([*events, *wanted]):
            groups = events.get(event, [])
            if not isinstance(groups, list):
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
            else:
                hooks[at] = wanted["hooks"][0]
            groups[number] = groups[number] | {"hooks": hooks}
            if not hooks and not (self.needs_approval and groups[number + 1 :]):
                del groups[number]
        return groups
