"""Transcripts in the hosts' formats, written step by step."""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

from memory_index.parse.hint_text import CLOSING, OPENING

START = datetime(2026, 1, 1, tzinfo=UTC)


def hint_for(*paths):
    return "\n".join([OPENING, *(f"- {path}:1-2 (0.90) About it" for path in paths), CLOSING])


class Transcript:
    """Each method adds entries under the last one, or under `self.leaf` if that was moved, and returns self."""

    def __init__(self, day=0, cwd=None):
        self.entries, self.leaf, self.day, self.cwd = [], None, day, str(cwd or Path.cwd())

    def add(self, **entry):
        name = f"{self.day}-{len(self.entries)}"
        at = (START + timedelta(days=self.day, seconds=len(self.entries))).isoformat()
        self.entries.append(self.links(name) | {"timestamp": at} | entry)
        self.leaf = name
        return self

    def save(self, path, encoding="utf-8", newline="\n"):
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = (json.dumps(entry, ensure_ascii=False) + newline for entry in self.entries)
        path.write_bytes("".join(lines).encode(encoding))
        return path

    def read(self, path, **options):
        return self.call("read", {self.PATH: str(path)}, **options)

    def run(self, command, output="ok", **options):
        return self.call("bash", {"command": command}, output, **options)


class PiTranscript(Transcript):
    PATH = "path"

    def __init__(self, day=0, cwd=None):
        super().__init__(day, cwd)
        self.entries.append({"type": "session", "version": 3, "id": f"session-{day}", "cwd": self.cwd})

    def links(self, name):
        return {"id": name, "parentId": self.leaf}

    def say(self, text, role="user"):
        return self.add(type="message", message={"role": role, "content": [{"type": "text", "text": text}]})

    def call(self, tool, arguments, output="ok", is_error=False):
        name = f"call-{len(self.entries)}"
        part = {"type": "toolCall", "id": name, "name": tool, "arguments": arguments}
        self.add(type="message", message={"role": "assistant", "content": [part]})
        result = {"role": "toolResult", "toolCallId": name, "content": [{"type": "text", "text": output}]}
        return self.add(type="message", message=result | {"isError": is_error})

    def compact(self, summary):
        return self.add(type="compaction", summary=summary)

    def hint(self, *paths):
        return self.add(type="custom", customType="memhint", data={"version": 1, "text": hint_for(*paths)})


class ClaudeTranscript(Transcript):
    PATH = "file_path"

    def links(self, name):
        return {"uuid": name, "parentUuid": self.leaf, "cwd": self.cwd, "sessionId": f"session-{self.day}"}

    def say(self, text, role="user"):
        return self.add(type=role, message={"role": role, "content": text})

    def call(self, tool, arguments, output="ok", is_error=False):
        name = f"call-{len(self.entries)}"
        self.say([{"type": "tool_use", "id": name, "name": tool.title(), "input": arguments}], "assistant")
        return self.say([{"type": "tool_result", "tool_use_id": name, "content": output, "is_error": is_error}])

    def compact(self, summary):
        self.add(type="system", subtype="compact_boundary", parentUuid=None, logicalParentUuid=self.leaf)
        return self.add(type="user", isCompactSummary=True, message={"content": summary})

    def hint(self, *paths):
        return self.add(
            type="attachment", attachment={"type": "hook_additional_context", "content": [hint_for(*paths)]}
        )


HOSTS = [PiTranscript, ClaudeTranscript]
TOPICS = [
    "anchor",
    "bilge",
    "compass",
    "davit",
    "ensign",
    "fender",
    "galley",
    "hatch",
    "inlet",
    "jetty",
    "keel",
    "lantern",
]
TODAY = (datetime.now(UTC) - START).days


def sessions(tmp_path, act, count=36):
    """One a day until yesterday, each about a topic. `act(log, topic, day)` says what the agent did."""
    for day in range(count):
        topic = TOPICS[day % len(TOPICS)]
        log = PiTranscript(TODAY - count + day).say(f"repair the {topic}")
        act(log, topic, day).save(tmp_path / f"logs/{day}.jsonl")
    return tmp_path / "logs"


def keep(log, name=None):
    """Save a transcript where its host would."""
    slug = re.sub("[^A-Za-z0-9]", "-", log.cwd)
    pi = f".pi/agent/sessions/--{log.cwd.strip('/').replace('/', '-')}--"
    folder = Path.home() / (pi if isinstance(log, PiTranscript) else f".claude/projects/{slug}")
    return log.save(folder / f"{name or log.day}.jsonl")


def habit(note, days=(3, 2, 1), host=PiTranscript):
    """Keep a session that read the note on each of these days before today."""
    return [keep(host(TODAY - ago).say("the secret plan").read(note, output="its secret text")) for ago in days]
