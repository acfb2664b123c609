"""Transcripts in the hosts' formats, written step by step."""

import hashlib
import json
import re
import shlex
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from helpers import write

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


class CodexTranscript(Transcript):
    """Codex reads through the shell, and writes through patches."""

    PATH = "path"

    def __init__(self, day=0, cwd=None):
        super().__init__(day, cwd)
        self.add(type="session_meta", payload={"id": f"session-{day}", "cwd": self.cwd})

    def links(self, name):
        return {}

    def item(self, **payload):
        return self.add(type="response_item", payload=payload)

    def say(self, text, role="user"):
        return self.item(type="message", role=role, content=[{"type": "input_text", "text": text}])

    def call(self, tool, arguments, output="ok", is_error=False):
        name, path = f"call-{len(self.entries)}", arguments.get("path", "")
        if tool in ("write", "edit"):
            patch = f"*** Begin Patch\n*** {'Add' if tool == 'write' else 'Update'} File: {path}\n+text\n*** End Patch"
            return self.item(type="custom_tool_call", call_id=name, name="apply_patch", input=patch)
        command = arguments.get("command") or f"{'head' if 'limit' in arguments else 'cat'} {shlex.quote(path)}"
        self.item(type="function_call", call_id=name, name="exec_command", arguments=json.dumps({"cmd": command}))
        output = f"cat: {path}: No such file or directory" if is_error and path else output
        output = f"Process exited with code {int(is_error)}\nOutput:\n{output}"
        return self.item(type="function_call_output", call_id=name, output=output)

    def compact(self, summary):
        return self.add(type="compacted", payload={"message": summary})

    def hint(self, *paths):
        return self.say(hint_for(*paths), "developer")


class OpenCode2Transcript(Transcript):
    """Its entries are rows, each with the name of its `table`. They are saved where OpenCode keeps them."""

    PATH, SESSIONS = "path", "session_v2"

    def __init__(self, day=0, cwd=None):
        super().__init__(day, cwd)
        row = {"id": f"session-{day}", "directory": self.cwd, "parent_id": None, "revert": None}
        self.entries.append({"table": self.SESSIONS} | row)

    @property
    def session(self):
        return self.entries[0]["id"]

    def row(self, table, data, **columns):
        at = round((START + timedelta(days=self.day, seconds=len(self.entries))).timestamp() * 1000)
        self.leaf = f"{self.day}-{len(self.entries):06}"
        times = {"time_created": at, "time_updated": at, "data": json.dumps(data | {"time": {"created": at}})}
        self.entries.append({"table": table, "id": self.leaf, "session_id": self.session} | times | columns)
        return self

    def message(self, kind, **data):
        return self.row("session_message", data, type=kind, seq=1000 + len(self.entries))

    def say(self, text, role="user"):
        return self.message(role, **{"text": text} if role == "user" else {"content": [{"type": "text", "text": text}]})

    def call(self, tool, arguments, output="ok", is_error=False):
        state = {"status": "error" if is_error else "completed", "input": arguments, "content": [{"text": output}]}
        return self.message("assistant", content=[{"type": "tool", "id": self.leaf, "name": tool, "state": state}])

    def compact(self, summary):
        return self.message("compaction", status="completed", summary=summary)

    def hint(self, *paths):
        """Store it as the plugin does, for the last message."""
        data = json.loads(self.entries[-1]["data"])
        at = next(row["time_created"] for row in self.entries[::-1] if row["table"] != "part")
        name = f"{at}-{hashlib.sha256(data.get('text', data.get('summary')).encode()).hexdigest()[:12]}.json"
        write(
            Path.home() / ".local/share/opencode/memhint", {name: json.dumps({"version": 1, "text": hint_for(*paths)})}
        )
        return self

    def save(self, path=None):
        path = Path.home() / ".local/share/opencode/opencode.db"
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path)) as database, database:
            for entry in self.entries:
                row = {column: value for column, value in entry.items() if column != "table"}
                database.execute(f"CREATE TABLE IF NOT EXISTS {entry['table']} ({', '.join(row)}, UNIQUE (id))")
                marks = ", ".join("?" * len(row))
                database.execute(f"REPLACE INTO {entry['table']} ({', '.join(row)}) VALUES ({marks})", [*row.values()])
        return path / self.session


class OpenCode1Transcript(OpenCode2Transcript):
    PATH, SESSIONS = "filePath", "session"

    def message(self, role, part, **info):
        self.row("message", {"role": role} | info)
        return self.row("part", part, message_id=self.leaf)

    def say(self, text, role="user"):
        return self.message(role, {"type": "text", "text": text})

    def call(self, tool, arguments, output="ok", is_error=False):
        state = {"status": "error" if is_error else "completed", "input": arguments, "output": output}
        return self.message("assistant", {"type": "tool", "callID": self.leaf, "tool": tool, "state": state})

    def compact(self, summary):
        asked = self.message("user", {"type": "compaction"}).entries[-1]["message_id"]
        return self.message("assistant", {"type": "text", "text": summary}, summary=True, finish="stop", parentID=asked)


HOSTS = [PiTranscript, ClaudeTranscript]
EVERY_HOST = [*HOSTS, CodexTranscript, OpenCode1Transcript, OpenCode2Transcript]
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
    folders = {PiTranscript: pi, CodexTranscript: ".codex/sessions/2026/01/01"}
    folder = Path.home() / folders.get(type(log), f".claude/projects/{slug}")
    return log.save(folder / f"{name or log.day}.jsonl")


def habit(note, days=(3, 2, 1), host=PiTranscript):
    """Keep a session that read the note on each of these days before today."""
    return [keep(host(TODAY - ago).say("the secret plan").read(note, output="its secret text")) for ago in days]
