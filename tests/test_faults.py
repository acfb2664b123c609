"""Kills, crowds, full disks and read-only homes: the next run succeeds, and nothing of the user's is lost."""

import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from agents import AIR
from helpers import COMMAND, hook_event, hook_prompt, loopback_server, memhint, memhint_json, recorded, write
from hub import checkpoint
from transcripts import TOPICS, sessions

from memory_index.base import Run
from ranker import storage
from ranker.folders import find_sources
from ranker.records.tuning import stored_tuning
from ranker.settings.config import load_settings

pytestmark = pytest.mark.slow

JOBS = ("indexing", "downloading", "converting", "tuning", "installing")
KILLS = int(os.environ.get("KILLS", "20")) // len(JOBS)
# Says when the imports are over, so that the kills land in the work.
READY = (
    "import sys, httpx2, gguf, tomlkit, markdown_it, ranker.cli.app, ranker.cli.replay, ranker.cli.install;"
    "print(flush=True); ranker.cli.main()"
)


def run_for(seconds, arguments):
    """How long the work took, or None if it was killed first."""
    command = [sys.executable, "-c", READY, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdout.readline()
        began = time.monotonic()
        try:
            process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            process.kill()
            return None
    assert process.returncode == 0
    return time.monotonic() - began


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def descriptions(home):
    with closing(sqlite3.connect(home / "written.sqlite")) as db:
        return set(db.execute("SELECT * FROM descriptions"))


@pytest.fixture
def describer():
    def describe(request):
        request.rfile.read(int(request.headers["Content-Length"]))
        request.reply({"choices": [{"message": {"content": f"Written at {time.time_ns()}."}}]})

    with loopback_server(describe) as url:
        yield f"{url}#writer"


@pytest.mark.parametrize("job", JOBS)
def test_killed_at_a_random_moment_it_loses_nothing_and_the_next_run_succeeds(
    job, memory, home, hub, tiny, describer, tmp_path
):
    write(memory, {f"{topic}.md": f"# {topic}\nHow the {topic} is repaired.\n" for topic in TOPICS})
    settings = write(Path.home(), {".claude/settings.json": '{"model": "mine"}'}) / ".claude/settings.json"
    hub.repositories = {"lab/ready": {"a.gguf": tiny().read_bytes() + bytes(2**24)}}
    logs = sessions(tmp_path, lambda log, *_: log.read(memory / "tabs.md"))
    memhint("index", "--describe", describer)
    memhint("config", "set", "hint_size", "4")
    hook_prompt(AIR)
    arguments = {
        "indexing": ["index"],
        "downloading": ["models", "pull", "lab/ready"],
        "converting": ["models", "pull", write(tmp_path / "checkpoint", checkpoint("llama"))],
        "tuning": ["tune", logs],
        "installing": ["install", "claude-code", "--memory", memory, "--judge", "none"],
    }[job]

    def make_work(turn):
        shutil.rmtree(home / "cache")
        settings.write_text('{"model": "mine"}')
        if job == "indexing":
            write(memory, {f"new/{at}.md": f"# New\nText {at} of turn {turn}.\n" for at in range(40)})

    make_work(0)
    chance, seconds, kills, turn = random.Random(job), run_for(None, arguments), 0, 0
    while kills < KILLS:
        make_work(turn := turn + 1)
        before = files(memory), descriptions(home), recorded(), load_settings().config
        # A model's first run takes most of a pull, and comes after the part that writes.
        kills += run_for(chance.random() ** (3 if "pull" in arguments else 1) * seconds, arguments) is None
        assert json.loads(settings.read_text())["model"] == "mine"
        assert "damaged" not in memhint(*arguments).stderr.replace("The index was damaged", "")
        assert files(memory) == before[0]
        assert descriptions(home) >= before[1]
        assert recorded() == before[2]
        assert load_settings().config.hint_size == 4
        assert load_settings().config.describer == describer
        assert job != "tuning" or stored_tuning(find_sources(load_settings()), Run()).reads
    ranking = memhint_json("rank", AIR, "--judge", arguments[-1] if "pull" in arguments else "none")
    assert "air.md" in ranking["hint"]
    assert bool(ranking["judge"]) == ("pull" in arguments)
    print(f"{job}: {kills} kills in {turn} runs")


def at_once(commands):
    pipe = subprocess.PIPE
    running = [(subprocess.Popen([*COMMAND, *words], stdin=pipe, stdout=pipe), stdin) for words, stdin in commands]
    for process, stdin in running:
        process.stdin.write(stdin.encode())
        process.stdin.close()
    printed = [process.stdout.read().decode() for process, _ in running]
    assert [process.wait() for process, _ in running] == [0] * 8
    return printed


def test_eight_processes_at_once_lose_no_run_feedback_or_setting(memory):
    events = [hook_event("UserPromptSubmit", prompt=AIR, session_id=at) for at in range(8)]
    assert all("air.md" in printed for printed in at_once([(["hook", "claude-code"], event) for event in events]))
    assert sorted(run.session for run in recorded()) == list("01234567")

    write(memory, {f"{at}.md": "x\n" for at in range(8)})
    at_once([(["feedback", "--wanted", f"{at}.md"], "") for at in range(8)])
    assert memhint("feedback", "--wrong", "air.md").stdout.count("wanted") == 8

    values = {"hint_size": "2", "min_score": "0.4", "shadow": "true", "device": "cpu", "deadline_named_judge": "9"}
    installs = [(["install", host], "") for host in ("pi", "pi", "claude-code")]
    at_once([*((["config", "set", *pair], "") for pair in values.items()), *installs])
    assert values.keys() <= load_settings().origins.keys()
    assert "hook claude-code" in (Path.home() / ".claude/settings.json").read_text()


# No file may grow, as on a full disk.
FULL_DISK = "import resource, ranker.cli; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)); ranker.cli.main()"
# Permissions do not bind root, so every attempt to write is refused here instead.
READ_ONLY = """
import errno, os, sys, ranker.cli
def refuse(event, arguments):
    is_ours = event == "open" and str(arguments[0]).startswith(os.path.dirname(os.getcwd()))
    writes = is_ours and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event in ("os.rename", "os.remove") or (event == "os.mkdir" and not os.path.isdir(arguments[0])):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), arguments[0])
sys.addaudithook(refuse)
ranker.cli.main()
"""


@pytest.mark.parametrize("trouble", [FULL_DISK, READ_ONLY], ids=["full disk", "read-only home"])
def test_where_nothing_can_be_written_it_still_hints_and_changes_nothing(memory, home, tiny, tmp_path, trouble):
    def troubled(*arguments, stdin=""):
        command = [sys.executable, "-B", "-c", trouble, *map(str, arguments)]
        done = subprocess.run(
            command, input=stdin, capture_output=True, text=True, env=os.environ | {"MEMHINT_DEBUG": "1"}
        )
        assert "Traceback" not in done.stderr
        return done

    write(Path.home(), {".claude/settings.json": '{"model": "mine"}'})
    logs = sessions(tmp_path, lambda log, *_: log.read(memory / "tabs.md"))
    hook_prompt(AIR, session_id="before")
    write(memory, {"air.md": "# Mooring\nMoor the zeppelin at the new mast in a storm.\n"})
    before = files(Path.home()), (home / "config.toml").read_bytes(), recorded()
    assert "new mast" in troubled("hint", AIR, "--judge", tiny()).stdout
    assert "new mast" in troubled("hook", "claude-code", stdin=hook_event("UserPromptSubmit", prompt=AIR)).stdout
    for arguments in (
        ["config", "set", "hint_size", "1"],
        ["install", "claude-code"],
        ["tune", logs],
        ["feedback", "--wrong", "air.md"],
    ):
        done = troubled(*arguments)
        assert done.returncode == 1
        assert any(cause in done.stderr for cause in ("File too large", "Read-only file system")), done.stderr
        assert str(tmp_path) in done.stderr
    assert (files(Path.home()), (home / "config.toml").read_bytes(), recorded()) == before
    assert memhint_json("tune", logs)["adopted"]


@pytest.mark.parametrize("junk", [b"", b"\0" * 99, b"[1]", b'{"version": 1, "facts": 7}', b'{"version": 1, "id": []}'])
def test_junk_in_any_file_but_the_config_stops_no_hint(memory, home, tiny, tmp_path, junk):
    memhint("tune", sessions(tmp_path, lambda log, *_: log.read(memory / "tabs.md")))
    hook_prompt(AIR, "--judge", tiny(), session_id="before")
    for path in files(home).keys() - {home / "config.toml"}:
        path.write_bytes(junk)
    assert "air.md" in json.dumps(hook_prompt(AIR, "--judge", tiny(), session_id="after"))
    assert recorded()[-1].judge == tiny().name
    assert storage.cache().exists()
    assert "damaged" in memhint("log").stderr
