"""The files that memhint keeps beside the notes: damaged, held by another process, out of room, or left behind."""

import json
import os
import random
import resource
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from agents import AIR, NOTES, SEA
from filelock import FileLock
from helpers import (
    COMMAND,
    best,
    blocks,
    commit,
    hook_event,
    hook_prompt,
    index,
    memhint,
    memhint_json,
    rank,
    recorded,
    write,
)
from stand_ins import StandInEmbedder, StandInJudge, workspace_with
from transcripts import ClaudeTranscript, CodexTranscript, habit

from memory_index.base import Code, Deadline, Run
from memory_index.index import Index
from memory_index.sources import Sources
from ranker import pipeline, storage
from ranker.hook import jobs
from ranker.hook.session_state import ONLY_LATER_HINTS, SessionState
from ranker.hook.supervisor import HintTask, Job
from ranker.hosts.events import Outcome
from ranker.indexing import build_index
from ranker.judges.policy import PATIENT
from ranker.request import Request
from ranker.settings.config import load_settings
from ranker.settings.edit import set_value
from ranker.state import Kind, State
from ranker.workspace import Workspace

PAGE = 4096


@pytest.fixture
def described(memory, home, monkeypatch):
    """Have every block described, and return the file that keeps that."""
    set_value("describer", ["a/stand-in"])
    monkeypatch.setattr(Workspace, "describe", lambda self, section, run: f"Written: {section.split()[0]}")
    index(memory)
    return home / "written.sqlite"


@pytest.mark.parametrize("pages", [slice(0, 1), slice(1, 3)])
def test_damaged_descriptions_cost_no_note_are_left_alone_and_name_the_fix(memory, described, pages):
    whole = described.read_bytes()
    start, end = pages.start * PAGE, pages.stop * PAGE
    described.write_bytes(damaged := whole[:start] + bytes(end - start) + whole[end:])
    write(memory, {"new.md": "# Keel\nScrape the keel.\n", "air.md": f"{NOTES['air.md']}\n# More\nText.\n"})
    ranking = memhint_json("rank", "scrape the keel")
    assert "new.md" in ranking["hint"]
    assert ["written.sqlite" in one and "move it away" in one for one in ranking["warnings"]] == [True]
    assert best(memory, AIR) == "air.md"
    assert "move it away" in memhint("index", status=1).stderr
    assert described.read_bytes() == damaged
    described.write_bytes(whole)
    assert {block["described_by"] for block in blocks(memory)} == {"model"}


def damage(data, chance):
    at, size = chance.randrange(len(data)), chance.choice([1, 8, 200, PAGE])
    if chance.random() < 0.5:  # most of a small database is empty
        at = chance.choice([place for place, byte in enumerate(data) if byte])
    filling = chance.choice([bytes(size), b"\xff" * size, chance.randbytes(size), None])
    return data[:at] if filling is None else (data[:at] + filling + data[at + size :])[: len(data)]


@pytest.mark.parametrize(
    "name", ["written.sqlite", "descriptions.json", "notes-*", "vectors-*", "reads-*", "commits-*", "canaries-*"]
)
def test_damage_anywhere_in_a_side_file_stops_no_ranking(memory, described, home, name):
    def ranked():
        request = Request(State.from_text(AIR, Kind.COLD), Sources((memory,)), PATIENT, past=Path.cwd())
        with workspace_with(StandInJudge(len), StandInEmbedder("zeppelin", "submarine")) as workspace:
            return [Path(result.path).name for result in pipeline.rank(workspace, request, Run()).ranking.results]

    commit({"a.md": "Text.\n", "a.py": ""})
    habit(memory / "air.md")
    write(home, {"descriptions.json": json.dumps({"blocks": [{"path": "sea.md", "description": "Diving"}]})})
    ranked()
    whole = {path: path.read_bytes() for path in home.rglob("*") if path.is_file() and path.stat().st_size}
    for seed in range(12):
        chance = random.Random(f"{name} {seed}")
        for path, data in whole.items():
            path.write_bytes(damage(data, chance) if path.match(name) else data)
        assert any(path.match(name) for path in whole)
        write(memory, {"new.md": f"Text {seed}.\n"})
        assert "air.md" in ranked(), seed


@pytest.mark.parametrize(
    "loss", ["DELETE FROM terms", "DELETE FROM bodies", "UPDATE bodies SET body = replace(body, 'mast', 'mist')"]
)
def test_damage_that_sqlite_does_not_see_is_found_too(memory, loss):
    for note in memory.iterdir():
        os.utime(note, (0, 0))
    hint = rank(memory, AIR).hint
    with closing(sqlite3.connect(next(storage.cache().glob("indexes/notes-*.sqlite")))) as db, db:
        db.execute(loss)
    ranking = rank(memory, AIR)
    assert ranking.hint == hint
    assert ["rebuilt" in warning for warning in ranking.warnings] == [True]


def test_a_folder_in_place_of_any_side_file_stops_no_hint(memory, described, home):
    write(home, {"descriptions.json": "[]"})
    hook_prompt(AIR)
    for path in [path for path in home.rglob("*") if path.is_file() and path.name != "config.toml"]:
        path.unlink()
        path.mkdir()
    assert "air.md" in json.dumps(hook_prompt(AIR))


@pytest.mark.parametrize("junk", [b"\xff\0", b"9" * 5000, b"3\n\0\xff"])
def test_junk_in_a_mark_or_a_memo_stops_no_hint(memory, junk):
    SessionState("s").set(3)
    (mark,) = storage.cache().glob("sessions/*.v1")
    mark.write_bytes(junk)
    storage.Memo(storage.cache(), "told").set("claude-code", 7)
    set_value("embedder", ["default"])
    reply = hook_prompt(AIR, session_id="s")
    assert "air.md" in reply["hookSpecificOutput"]["additionalContext"]
    assert "models pull" in reply["systemMessage"]


def test_of_two_hooks_for_one_session_only_one_is_at_work(memory):
    with SessionState("s").claim(time.perf_counter()) as is_first:
        assert is_first
        assert hook_prompt(AIR, session_id="s") == {}
        assert hook_prompt(AIR, session_id="another")
    assert hook_prompt(AIR, session_id="s")


@pytest.mark.parametrize("host", ["claude-code", "codex"])
@pytest.mark.parametrize("moment", ["compaction", "message without a hint", "later message"])
def test_of_two_installs_the_slower_does_not_handle_the_event_again(memory, tmp_path, host, moment):
    log = (CodexTranscript if host == "codex" else ClaudeTranscript)().say(AIR).compact(SEA)
    event = {
        "compaction": hook_event("SessionStart", source="compact", transcript_path=str(log.save(tmp_path / "t.jsonl"))),
        "message without a hint": hook_event("UserPromptSubmit", prompt="hi"),
        "later message": hook_event("UserPromptSubmit", prompt=AIR),
    }[moment]
    set_value("later_hints", [json.dumps(moment == "later message")])
    SessionState("../s").set(ONLY_LATER_HINTS if moment == "later message" else 3)
    held_up = "import os, ranker.cli; print(flush=True); os.read(0, 1); ranker.cli.main()"
    command = [sys.executable, "-c", held_up, "hook", host]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as slower:
        slower.stdout.readline()
        memhint("hook", host, stdin=event)
        left = SessionState("../s").get()
        assert slower.communicate(f" {event}")[0] == ""
    assert (len(recorded()), SessionState("../s").get()) == (1, left)
    memhint("hook", host, stdin=event)  # the next event, however alike
    assert len(recorded()) == 2


def on_a_full_disk(*arguments, stdin=""):
    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    command = [sys.executable, "-B", *COMMAND[1:], *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, preexec_fn=fill)


@pytest.mark.parametrize(("host", "fills_first"), [("claude-code", False), ("codex", False), ("codex", True)])
def test_a_disk_that_fills_neither_repeats_the_hint_nor_loses_it(memory, host, fills_first):
    (on_a_full_disk if fills_first else memhint)("hook", host, stdin=hook_event("SessionStart", source="startup"))
    events = (hook_event("UserPromptSubmit", prompt=text) for text in ("hi", AIR, AIR, SEA))
    printed = [on_a_full_disk("hook", host, stdin=event).stdout for event in events]
    assert ["<memhint>" in one for one in printed] == [False, True, False, False]


def test_where_a_mark_cannot_change_at_all_the_transcript_tells_of_the_hint(memory, tmp_path):
    SessionState("../s").set(3)
    refuse = (
        "import os, sys, ranker.cli\n"
        "def refuse(event, about):\n"
        "    if event == 'open' and 'sessions' in str(about[0]) and about[2] & (os.O_WRONLY | os.O_RDWR):\n"
        "        raise OSError(30, 'Read-only file system')\n"
        "sys.addaudithook(refuse); ranker.cli.main()"
    )
    log, printed = ClaudeTranscript(), []
    for text in (AIR, SEA):
        event = hook_event("UserPromptSubmit", prompt=text, transcript_path=str(log.save(tmp_path / "t.jsonl")))
        command = [sys.executable, "-c", refuse, "hook", "claude-code"]
        printed.append(subprocess.run(command, input=event, capture_output=True, text=True, check=True).stdout)
        log.say(text).hint(memory / "air.md").say("Done.", "assistant")
    assert ["<memhint>" in one for one in printed] == [True, False]


@pytest.mark.parametrize("was_indexed", [False, True])
def test_index_fails_and_doctor_says_so_where_nothing_can_be_saved(memory, was_indexed):
    if was_indexed:
        index(memory)
    write(memory, {"new.md": "Text.\n"})
    done = on_a_full_disk("index", "--json")
    assert (done.returncode, done.stdout) == (1, "")
    assert f"Not everything was saved. The index at {storage.cache()}" in done.stderr
    findings = json.loads(on_a_full_disk("doctor", "--json").stdout)["findings"]
    assert ("index", "problem") in [(one["topic"], one["status"]) for one in findings]


@pytest.mark.parametrize("was_indexed", [False, True])
def test_a_run_does_not_depend_on_another_that_holds_the_index(memory, home, was_indexed):
    shared = Index(Sources((memory,)), home / "indexes")
    with shared.snapshot(Run() if was_indexed else Run(Deadline(0))):
        write(memory, {"new.md": "Text.\n"})
    run = Run(Deadline(0.5, clock=lambda: 0))  # it waits a little, and then has all the time that it needs
    with FileLock(shared.path.with_suffix(".lock")), closing(sqlite3.connect(shared.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with shared.snapshot(run) as snapshot:
            assert len(snapshot.corpus.files) == len(list(snapshot.blocks())) == 6
    assert run.warnings == []


def test_notes_for_which_there_was_no_time_are_not_called_no_notes(memory):
    set_value("background", ["false"])
    job = Job("codex", str(Path.cwd()), "cold", HintTask(State.from_text(AIR, Kind.COLD), []))
    answer = jobs.work(job, load_settings(), run := Run(Deadline(0)), None)
    assert run.noticed(Code.NOTES_PENDING)
    assert answer.outcome is Outcome.SILENT
    assert "no time to index" in answer.problem


@pytest.mark.parametrize("place", ["docs", "docs/*.md", "docs/old.md"])
def test_an_index_goes_with_its_folder_at_the_next_ranking_anywhere(memory, tmp_path, place):
    def holds_the_text():
        return any(b"begonia" in path.read_bytes() for path in storage.cache().glob("indexes/*"))

    tree = write(tmp_path / "worktree", {"docs/old.md": "The door is behind the begonia.\n"})
    with workspace_with() as workspace:
        build_index(workspace, Sources((memory, tree / place)), Run())
    rank(memory, AIR)
    assert holds_the_text()
    shutil.rmtree(tree)
    rank(memory, AIR)
    assert not holds_the_text()
    assert len(list(storage.cache().glob("indexes/notes-*.sqlite"))) == 1


@pytest.mark.parametrize(("value", "fault"), [(np.nan, "not numbers"), (0, "the same vector")])
def test_doctor_tries_the_embedder(real_models, memory, tmp_path, value, fault):
    import gguf

    broken = shutil.copy(real_models["minilm-l6"], tmp_path / "broken.gguf")
    for tensor in gguf.GGUFReader(broken, "r+").tensors:
        if "layer_output_norm" in tensor.name:
            tensor.data[:] = value
    write(storage.home(), {"config.toml": f"judge = 'none'\nmemory = '{memory}'\nembedder = '{broken}'"})
    findings = memhint_json("doctor", status=1, env={"MEMHINT_MODELS": str(tmp_path / "models")})["findings"]
    (found,) = (one for one in findings if one["topic"] == "embedder")
    assert found["status"] == "problem"
    assert fault in found["message"]
