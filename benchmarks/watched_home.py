"""The user whom `faults.py` afflicts: their files, the commands that they run, and what memhint promises them."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ranker import storage

TARGETS = ("hook", "indexer", "index", "install", "tune")  # the indexer is the one in the background
_TOPICS = ("anchor", "bilge", "compass", "davit", "ensign", "fender", "galley", "hatch")
_REQUEST = "How do I moor the zeppelin at the mast in a storm?"
# The user's files fill a page of the disk, so that on a full one a write in place would stop halfway.
_PAGE_BYTES = 4096
_THEIR_HOOKS = {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}
_THEIR_SETTINGS = {"hooks": _THEIR_HOOKS, "model": "m" * (_PAGE_BYTES - 200)}
_HANG_SECONDS = 120  # far beyond any deadline here


class Home:
    """Notes, past sessions, a tuning and settings. What memhint writes for the user lies on the small disk."""

    def __init__(self, root: Path, embedder: str) -> None:
        self.root, self.project, self.own = root, root / "project", root / "disk/memhint"
        self.notes, self.config = self.project / "memory", self.own / "config.toml"
        self.settings = [root / "disk/.claude/settings.json", root / "disk/.codex/hooks.json"]
        self.past = root / "disk/.claude/projects" / re.sub(r"[^A-Za-z0-9]", "-", str(self.project))
        self.imported = root / "imported"  # sessions that the hooks do not know, so that every `tune` adopts something
        own = ("MEMHINT", "CLAUDE", "CODEX", "PI_", "OPENCODE", "XDG")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(own)}
        self.env |= {"HOME": str(root / "disk"), "MEMHINT_HOME": str(self.own), "MEMHINT_MODELS": str(storage.models())}
        self.env |= {"HF_HUB_OFFLINE": "1", "NO_PROXY": "127.0.0.1"}
        self.session = 0
        self.usual_seconds: dict[str, float] = {}
        self._printed: list[str] = []  # by this session's hooks
        self._breaches: list[str] = []

        for folder in (self.notes, self.own, self.past, self.imported, self.project / ".git", root / "disk/.codex"):
            folder.mkdir(parents=True)
        (self.notes / "air.md").write_text("# Mooring\nMoor the zeppelin at the mast before a storm.\n")
        (self.notes / "yard.md").write_text("# Yard\nWhom to call first.\n")
        for day, topic in enumerate(_TOPICS * 5):
            (self.notes / f"{topic}.md").write_text(f"# {topic}\nHow the {topic} is repaired.\n")
            self._write_session(self.imported / f"{day}.jsonl", f"repair the {topic}", self.notes / "yard.md", 50 - day)
        config = f"\nversion = 2\nmemory = '{self.notes}'\nembedder = '{embedder}'\njudge = 'none'\n"
        self.config.write_text(f"{config}deadline_cold = 30\ndeadline_named_judge = 3\n".rjust(_PAGE_BYTES, "#"))
        self._config = self.config.read_bytes()
        for target in ("install", *TARGETS):  # the first run is slower than the rest
            self.begin_session(random.Random(1))
            self._time(target)
        self.remember()
        assert self._tunings, "tune adopted nothing, so no fault could hit its write"

    def _time(self, target: str) -> None:
        process, began = self.start(target), time.monotonic()
        self.finish(process)
        if target == "indexer":
            began = time.monotonic()
            self.wait_for_all()
        self.usual_seconds[target] = time.monotonic() - began
        self.wait_for_all()

    def _write_session(self, path: Path, request: str, read: Path, days_ago: int = 0) -> None:
        call = {"type": "tool_use", "id": "1", "name": "Read", "input": {"file_path": str(read)}}
        about = {"cwd": str(self.project), "timestamp": (datetime.now(UTC) - timedelta(days_ago)).isoformat()}
        turns = [
            {"type": "user", "message": {"content": request}},
            {"type": "assistant", "message": {"content": [call]}},
        ]
        path.write_text("".join(json.dumps(about | turn) + "\n" for turn in turns))

    def begin_session(self, chance: random.Random) -> None:
        """Give every command something new to write, and at times more notes than a hook embeds."""
        self.session, self._printed = self.session + 1, []
        shutil.rmtree(self.notes / "log", ignore_errors=True)
        (self.notes / "log").mkdir()
        for at in range(chance.choice([1, 1, 70])):
            (self.notes / f"log/{at}.md").write_text(f"# Entry {at}\nReading {self.session} of the gauge.\n")
        read = self.notes / f"{chance.choice(_TOPICS)}.md"
        self._write_session(self.past / f"past-{self.session}.jsonl", "repair the keel", read)
        self.config.write_bytes(self._config)
        for file in self.settings:
            file.write_text(json.dumps(_THEIR_SETTINGS))

    def start(self, target: str, *flags: str) -> "subprocess.Popen[str]":
        words = {
            "hook": ["hook", "claude-code"],
            "indexer": ["hook", "claude-code"],
            "install": ["install", "--split", "sections"],  # which has it write the config too
            "tune": ["tune", str(self.imported)],
        }.get(target, [target])
        event = {"hook_event_name": "PreCompact" if target == "indexer" else "UserPromptSubmit", "prompt": _REQUEST}
        event |= {"cwd": str(self.project), "session_id": str(self.session), "transcript_path": str(self._transcript)}
        with tempfile.TemporaryFile("w+") as stdin:
            stdin.write(json.dumps(event))
            stdin.seek(0)
            command, pipe = [sys.executable, "-m", "ranker", *words, *flags], subprocess.PIPE
            return subprocess.Popen(
                command, stdin=stdin, stdout=pipe, stderr=pipe, text=True, env=self.env, cwd=self.project
            )

    @property
    def _transcript(self) -> Path:
        return self.root / f"{self.session}.jsonl"

    def finish(self, process: "subprocess.Popen[str]") -> None:
        if process.returncode is not None:
            return
        try:
            printed, said = process.communicate(timeout=_HANG_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            self._breaches.append(f"{process.args!r} hung")
            return
        if "Traceback" in said:
            self._breaches.append(f"{process.args!r} crashed: {said[-400:]}")
        if "'hook'" in str(process.args) and process.returncode != -signal.SIGKILL:
            self._printed.append(printed)
            if process.returncode or not json.loads(printed or "{}").keys() <= {"systemMessage", "hookSpecificOutput"}:
                self._breaches.append(f"the prompt was blocked: exit {process.returncode}, {printed}")

    def go_on(self) -> None:
        """Have the agent answer, and the user say the same again."""
        self._write_session(self._transcript, _REQUEST, self.root / "code.py")
        self.finish(self.start("hook"))

    def processes(self) -> list[int]:
        """Find those that these commands have started, however they were detached."""
        found = []
        for file in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                if f"MEMHINT_HOME={self.own}\0".encode() in file.read_bytes():
                    found.append(int(file.parent.name))
        return sorted(found)

    def wait_for_all(self) -> None:
        ends = time.monotonic() + _HANG_SECONDS
        while (left := self.processes()) and time.monotonic() < ends:
            time.sleep(0.05)
        self._breaches += [f"process {number} was left" for number in left]

    def remember(self) -> None:
        """Note what must still be there after the fault."""
        self._files, self._tunings = self._read_files(), self._read_tunings()

    def _read_files(self) -> dict[Path, bytes]:
        return {path: path.read_bytes() for path in (*self.notes.rglob("*.md"), *self.own.glob("history/*/*.json"))}

    def _read_tunings(self) -> list[object]:
        with suppress(ValueError, LookupError):
            return [one for path in self.own.glob("tuning/*.json") for one in json.loads(path.read_bytes())["adopted"]]
        return []

    def check(self, must_hint: bool) -> list[str]:
        """List the promises that were broken since the last check."""
        hints = sum("air.md" in printed for printed in self._printed)
        if hints > 1 or (must_hint and not hints):
            self._breaches.append(f"one session got {hints} hints: {self._printed}")
        if not self.config.read_bytes().startswith(self._config):
            self._breaches.append("the config was lost")
        self.config.write_bytes(self._config)  # without any bad server
        self.session += 1
        self.finish(self.start("hook"))
        if "air.md" not in self._printed[-1]:
            self._breaches.append(f"the next session got no hint: {self._printed[-1]}")
        self.wait_for_all()

        files = self._read_files()
        self._breaches += [f"{path} was changed or lost" for path, old in self._files.items() if files.get(path) != old]
        self._breaches += [f"{path} was lost" for path in self.settings if not _holds_their_settings(path)]
        if self._tunings and self._tunings[-1] not in self._read_tunings():
            self._breaches.append("the tuning was lost")
        breaches, self._breaches = self._breaches, []
        return breaches


def _holds_their_settings(path: Path) -> bool:
    with suppress(OSError, ValueError, LookupError):
        now = json.loads(path.read_bytes())
        return {"model": now["model"], "hooks": {"Stop": now["hooks"]["Stop"]}} == _THEIR_SETTINGS
    return False
