"""Seeded faults against the real commands, on Linux: kills, races, a full disk, damaged files and a bad judge.

    unshare --map-root-user --mount python benchmarks/faults.py --count 1000

After each fault it checks that no prompt was blocked, no hint repeated, no process left and nothing of the user's lost,
and that the next session gets its hint. `unshare` lets it mount the small disk that it fills.
"""

import argparse
import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from ranker import storage

FAULTS_PER_HOME = 50
TOPICS = ("anchor", "bilge", "compass", "davit", "ensign", "fender", "galley", "hatch")
REQUEST = "How do I moor the zeppelin at the mast in a storm?"
THEIR_SETTINGS = {"model": "mine", "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}
PLAN = [
    *(
        (fault, target)
        for fault in ("kill", "race", "full disk", "damage")
        for target in ("hook", "index", "install", "tune")
    ),
    *((fault, "hook") for fault in ("judge hangs", "judge floods", "kill", "damage")),
]
_HANG_SECONDS = 120  # far beyond any deadline here
_USUAL_SECONDS = {"hook": 0.9, "index": 0.9, "install": 2.0, "tune": 2.0}


class BadJudge(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        with suppress(OSError):
            if "hangs" in self.path:
                self.rfile.read()  # until the client gives up
                return
            self.send_response(200)
            self.end_headers()
            while True:
                self.wfile.write(b"[" * 2**20)

    def do_POST(self) -> None:
        self.do_GET()

    def log_message(self, *_: object, **__: object) -> None:
        pass


class Home:
    """A user with notes, past sessions and settings. What memhint writes lies on the small disk."""

    def __init__(self, root: Path, embedder: str, judge_url: str) -> None:
        self.root, self.judge_url, self.sessions = root, judge_url, 0
        self.notes, self.own, self.settings = (
            root / "project/memory",
            root / "disk/memhint",
            root / "disk/.claude/settings.json",
        )
        self.past = root / "disk/.claude/projects" / re.sub(r"[^A-Za-z0-9]", "-", str(root / "project"))
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("MEMHINT", "CLAUDE", "CODEX", "XDG"))
        }
        places = {"HOME": root / "disk", "MEMHINT_HOME": self.own, "MEMHINT_MODELS": storage.models()}
        self.env = (
            kept | {name: str(path) for name, path in places.items()} | {"HF_HUB_OFFLINE": "1", "NO_PROXY": "127.0.0.1"}
        )
        self.printed: list[str] = []  # by this fault's hooks
        self.breaches: list[str] = []
        for folder in (self.notes, self.own, self.past, root / "project/.git"):
            folder.mkdir(parents=True)
        (self.notes / "air.md").write_text("# Mooring\nMoor the zeppelin at the mast before a storm.\n")
        for day, topic in enumerate(TOPICS * 3):
            (self.notes / f"{topic}.md").write_text(f"# {topic}\nHow the {topic} is repaired.\n")
            self.write_session(
                self.past / f"past-{day}.jsonl", f"repair the {topic}", self.notes / "hatch.md", 30 - day
            )
        deadlines = "deadline_cold = 30\ndeadline_named_judge = 4\n"
        (self.own / "config.toml").write_text(
            f"memory = '{self.notes}'\nembedder = '{embedder}'\njudge = 'none'\n{deadlines}"
        )
        for target in ("tune", "hook"):
            self.finish(self.start(target))

    def write_session(self, path: Path, request: str, read: Path, days_ago: int = 0) -> None:
        call = {"type": "tool_use", "id": "1", "name": "Read", "input": {"file_path": str(read)}}
        about = {"cwd": str(self.notes.parent), "timestamp": (datetime.now(UTC) - timedelta(days_ago)).isoformat()}
        turns = [
            {"type": "user", "message": {"content": request}},
            {"type": "assistant", "message": {"content": [call]}},
        ]
        path.write_text("".join(json.dumps(about | turn) + "\n" for turn in turns))

    def start(self, target: str, *flags: str) -> "subprocess.Popen[str]":
        words = {"hook": ["hook", "claude-code"], "install": ["install", "claude-code"]}.get(target, [target])
        event = {"hook_event_name": "UserPromptSubmit", "prompt": REQUEST, "cwd": str(self.notes.parent)}
        event |= {"session_id": str(self.sessions), "transcript_path": str(self.root / f"{self.sessions}.jsonl")}
        with tempfile.TemporaryFile("w+") as stdin:
            stdin.write(json.dumps(event))
            stdin.seek(0)
            command, pipe = [sys.executable, "-m", "ranker", *words, *flags], subprocess.PIPE
            return subprocess.Popen(
                command, stdin=stdin, stdout=pipe, stderr=pipe, text=True, env=self.env, cwd=self.notes.parent
            )

    def finish(self, process: "subprocess.Popen[str]") -> None:
        try:
            printed, said = process.communicate(timeout=_HANG_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            self.breaches.append(f"{process.args!r} hung")
            return
        if "Traceback" in said:
            self.breaches.append(f"{process.args!r} crashed: {said[-400:]}")
        if "hook" in str(process.args).split("'") and process.returncode != -signal.SIGKILL:
            self.printed.append(printed)
            if process.returncode or not json.loads(printed or "{}").keys() <= {"systemMessage", "hookSpecificOutput"}:
                self.breaches.append(f"the prompt was blocked: exit {process.returncode}, {printed}")

    def processes(self) -> list[int]:
        """Find those that these commands have started, however they were detached."""
        found = []
        for file in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                found += [int(file.parent.name)] * (f"MEMHINT_HOME={self.own}\0".encode() in file.read_bytes())
        return found

    def users_files(self) -> dict[Path, bytes]:
        paths = [*self.notes.rglob("*.md"), self.own / "config.toml", *self.own.glob("history/*/*.json")]
        return {path: path.read_bytes() for path in paths}

    def make_work(self, chance: random.Random) -> None:
        """Give the index, the vectors and the read log something new, and at times more than a hook finishes."""
        shutil.rmtree(self.notes / "log", ignore_errors=True)
        (self.notes / "log").mkdir()
        for at in range(chance.choice([1, 1, 1, 70])):
            (self.notes / f"log/{at}.md").write_text(f"# Entry {at}\nReading {chance.random()} of the gauge.\n")
        self.write_session(self.past / "latest.jsonl", "repair the keel", self.notes / f"{chance.choice(TOPICS)}.md")
        self.settings.write_text(json.dumps(THEIR_SETTINGS))

    def go_on(self) -> None:
        """The agent answers, and the user says the same again."""
        self.write_session(self.root / f"{self.sessions}.jsonl", REQUEST, self.root / "code.py")
        self.finish(self.start("hook"))

    def check(self, before: dict[Path, bytes]) -> None:
        if sum("air.md" in printed for printed in self.printed) > 1:
            self.breaches.append("the hint was repeated")
        self.sessions += 1
        self.finish(self.start("hook"))
        if "air.md" not in self.printed[-1]:
            self.breaches.append(f"the next session got no hint: {self.printed[-1]}")
        ends = time.monotonic() + _HANG_SECONDS
        while (left := self.processes()) and time.monotonic() < ends:
            time.sleep(0.05)
        after, settings = self.users_files(), json.loads(self.settings.read_text())
        self.breaches += [f"process {number} was left" for number in left]
        self.breaches += [f"{path} was changed or lost" for path in before if after.get(path) != before[path]]
        if {"model": settings.get("model"), "hooks": {"Stop": settings["hooks"].get("Stop")}} != THEIR_SETTINGS:
            self.breaches.append("the host's settings were lost")


def kill(home: Home, target: str, chance: random.Random) -> None:
    """Kill the command, its worker or the background indexer."""
    process, share = home.start(target), chance.random()
    with suppress(subprocess.TimeoutExpired):
        process.wait(chance.random() * _USUAL_SECONDS[target])
    if running := sorted(home.processes()):
        with suppress(ProcessLookupError):
            os.kill(running[int(share * len(running))], signal.SIGKILL)
            KILLED["landed"] += 1
    home.finish(process)


def race(home: Home, target: str, chance: random.Random) -> None:
    for process in [home.start(one) for one in (target, target, chance.choice(["hook", "index"]))]:
        home.finish(process)


def full_disk(home: Home, target: str, chance: random.Random) -> None:
    ballast = home.root / "disk/ballast"
    with ballast.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(ballast).free - chance.choice([0, 0, 4096, 65536]))
    home.finish(home.start(target))
    if target == "hook":
        home.go_on()
    ballast.unlink()


def damage(home: Home, target: str, chance: random.Random) -> None:
    """Cut or overwrite one of memhint's own files, with each kind as likely as another."""
    kinds: dict[str, list[Path]] = {}
    for path in sorted([*home.own.glob("cache/**/*"), *home.own.glob("tuning/*"), *home.own.glob("*.sqlite")]):
        if path.is_file() and path.stat().st_size:
            kinds.setdefault(f"{path.parent.name} {re.sub(r'[0-9a-f]{8,}', '', path.name)}", []).append(path)
    path = chance.choice(kinds[chance.choice(sorted(kinds))])
    at, junk = chance.randrange(len(data := path.read_bytes())), chance.choice([bytes(8192), chance.randbytes(300)])
    path.write_bytes(data[:at] + (junk + data[at + len(junk) :] if chance.random() < 0.7 else b""))
    home.finish(home.start(target))


Fault = Callable[[Home, str, random.Random], None]


def bad_judge(how: str) -> Fault:
    # A new name each time, or memhint would remember the server and leave it alone.
    return lambda home, target, _: home.finish(home.start(target, "--judge", f"{home.judge_url}/{how}/{home.sessions}"))


KILLED = Counter[str]()
FAULTS: dict[str, Fault] = {"kill": kill, "race": race, "full disk": full_disk, "damage": damage}
FAULTS |= {f"judge {how}": bad_judge(how) for how in ("hangs", "floods")}


@contextmanager
def small_disk() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as root:
        (disk := Path(root, "disk")).mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk], check=True)
        try:
            yield Path(root)
        finally:
            subprocess.run(["umount", "--lazy", disk], check=True)


def run(seeds: range, judge_url: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each seed with its breaches. Every other home has the embedder."""
    for first in seeds[::FAULTS_PER_HOME]:
        with small_disk() as root:
            home = Home(root, "none" if first // FAULTS_PER_HOME % 2 else "default", judge_url)
            for seed in range(first, min(first + FAULTS_PER_HOME, seeds.stop)):
                (fault, target), chance = PLAN[seed % len(PLAN)], random.Random(seed)
                home.make_work(chance)
                home.sessions, home.printed, home.breaches = home.sessions + 1, [], []
                before = home.users_files()
                FAULTS[fault](home, target, chance)
                if target == "hook":
                    home.go_on()
                home.check(before)
                yield seed, home.breaches


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    options, tried, failed = parser.parse_args(), Counter[str](), 0
    with ThreadingHTTPServer(("127.0.0.1", 0), BadJudge) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for seed, breaches in run(
            range(options.first, options.first + options.count), f"http://127.0.0.1:{server.server_port}"
        ):
            fault, target = PLAN[seed % len(PLAN)]
            tried[fault] += 1
            failed += bool(breaches)
            for breach in breaches:
                print(f"Seed {seed}, {fault} in {target}: {breach}", flush=True)
    print(
        f"{failed} of {tried.total()} faults broke a promise: {dict(tried)}. {KILLED['landed']} kills found a process."
    )
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
