"""What a released version offered to programs is still there: commands, flags, JSON fields, settings and the API.

To record a release, beside the earlier ones in data/interface:

    RELEASED=/path/to/its/checkout python3 run.py test tests/test_interface.py
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from agents import AIR
from helpers import EXAMPLES, ROOT, hook_event, memhint, write
from transcripts import TOPICS, PiTranscript, sessions

RELEASES = ROOT / "tests/data/interface"
WITHDRAWN = {"tune.tried.judge", "tune.tried.judge_trust: number"}  # CHANGELOG.md names each
TABLES = re.compile(r"\.(arms|groups|groups\.\*|overall)$")  # whose rows are alike, and so are described once


def fields_of(value, path):
    """Each field's path, and its type unless it is null."""
    kind = "number" if type(value) in (int, float) else type(value).__name__
    yield path if value is None else f"{path}: {kind}"
    for key, one in value.items() if isinstance(value, dict) else ():
        if TABLES.search(path):
            yield f"{path}.{key}"
        yield from fields_of(one, f"{path}.{'*' if TABLES.search(path) else key}")
    for one in value if isinstance(value, list) else ():
        yield from fields_of(one, f"{path}[]")


def replies(memory, home, tmp_path, judge):
    """What each command prints as JSON, in a project that gives every one of them something to say."""
    write(memory, {f"{topic}.md": f"# {topic}\nHow the {topic} is repaired.\n" for topic in TOPICS})
    logs = sessions(tmp_path, lambda log, *_: log.read(memory / "tabs.md"))
    hinted = sessions(tmp_path / "hinted", lambda log, *_: log.hint(memory / "air.md").read(memory / "sea.md"), 3)
    log = PiTranscript().say(AIR).run("moor", "Error: no mast", is_error=True).read(memory / "air.md")
    transcript = log.compact("Mooring.").save(tmp_path / "t.jsonl")
    memhint("install", "claude-code", env={})  # in a process, which may be that of a release
    events = {
        "claude-code": hook_event("UserPromptSubmit", prompt=AIR),
        "pi": json.dumps({"cwd": str(Path.cwd()), "kind": "cold", "text": AIR}),
    }
    for host, event in events.items():
        lines = memhint("hook", host, stdin=event, env={"MEMHINT_DEBUG": "1"}).stdout.splitlines()
        yield f"hook {host}", list(map(json.loads, lines))
    memhint("feedback", "--wanted", "sea.md", env={})
    commands = {
        "rank": [AIR, "--judge", judge, "--explain", "--why-not", memory / "fonts.md"],
        "hint": [AIR],
        "index": [],
        "doctor": [],
        "log": [],
        "log 1": [],
        "compare": [min((home / "debug").iterdir())],
        "replay": [logs, hinted],
        "tune": [logs],
        "tune --undo": [],
        "evidence": [transcript, "--judge", judge],
        "eval": [EXAMPLES, "--judge", "none", "--against", "bm25"],
        "models list": [],
        "models check": [judge],
        "config show": [],
        "log --clear": [],
    }
    for name, arguments in commands.items():
        command = [sys.executable, "-m", "ranker", *name.split(), *map(str, arguments), "--json"]
        yield name, json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)


@pytest.mark.slow
def test_all_that_a_release_offered_is_still_offered(memory, home, tiny, tmp_path, monkeypatch):
    if released := os.environ.get("RELEASED"):
        monkeypatch.setenv("PYTHONPATH", released)
    offered = set(subprocess.check_output([sys.executable, ROOT / "tests/declared.py"], text=True).splitlines())
    for name, reply in replies(memory, home, tmp_path, tiny()):
        offered.update(fields_of(reply, name))
    if released:
        commit = subprocess.check_output(["git", "-C", released, "rev-parse", "--short=7", "HEAD"], text=True).strip()
        write(RELEASES, {f"{commit}.txt": "".join(f"{line}\n" for line in sorted(offered))})
    promised = {line for path in RELEASES.iterdir() for line in path.read_text().splitlines()}
    assert len(promised) > 300
    filled_in = {line.partition(": ")[0] for line in offered}  # a field that was null may now have a value
    assert sorted(promised - offered - filled_in - WITHDRAWN) == []
