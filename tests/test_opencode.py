"""What is particular to OpenCode: a plugin that must never throw, hints that it stores itself, and the database."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from agents import AIR, SEA, OpenCode, assert_each_extends_the_last, hinted, hints
from helpers import COMMAND, memhint, memhint_json, recorded, write
from hypothesis import given
from hypothesis import strategies as st
from transcripts import TODAY, OpenCode1Transcript, OpenCode2Transcript

from memory_index.base import Run
from ranker.context import reads_of
from ranker.hosts.discovery import read_transcript
from ranker.hosts.opencode import transcript as database
from ranker.state import Kind
from ranker.transcripts.conversation import Conversation

pytestmark = pytest.mark.parametrize("line", [1, 2])

LOGS = {1: OpenCode1Transcript, 2: OpenCode2Transcript}
DATA = ".local/share/opencode"


@pytest.fixture
def loader(memory):
    memhint("install", "opencode")
    return Path.home() / ".config/opencode/plugins/memhint.js"


def notes_read():
    return [Path(read.note).name for read in reads_of(Path.cwd(), Run())]


@pytest.mark.slow
def test_a_fork_keeps_the_hint_an_undo_ranks_anew_and_status_sees_the_read(server, loader, memory, line):
    server.script = [{"read": str(memory / "air.md")}]
    with OpenCode(server, line) as opencode:
        opencode.say(AIR)
        assert memhint_json("status")["runs"][0]["read"] == [str(memory / "air.md")]
        opencode.fork()
        opencode.say(SEA)
        assert_each_extends_the_last(server.requests)
        opencode.session = opencode.post("/session")["id"]
        opencode.undo(opencode.say(AIR))
        opencode.say(SEA)
    assert [hinted(request) for request in server.requests] == [["air.md"]] * 4 + [["sea.md"]]
    assert [run["read"] for run in memhint_json("status")["runs"][:2]] == [[], []]


@pytest.mark.slow
def test_a_session_of_version_1_keeps_its_hint_in_either_version(server, loader, line):
    with OpenCode(server, 1) as old:
        old.say(AIR)
        old.compact()
        old.say("go on")
    with OpenCode(server, line, old.session) as new:
        new.say("and on")
    assert hints(server.requests[-1]) == hints(server.requests[-2]) != []
    assert [one["group"] for one in memhint_json("replay")["checkpoints"]] == ["hinted"] * len(recorded())


@pytest.mark.slow
def test_the_prompt_goes_ahead_without_python_and_a_hint_stays_without_its_file(server, loader, line):
    write(Path.home() / DATA, {"memhint": "A file, where the folder of hints belongs."})
    with OpenCode(server, line) as opencode:
        opencode.say(AIR)
        opencode.say("ok")
    assert_each_extends_the_last(server.requests)
    loader.write_text(loader.read_text().replace(COMMAND[0], "/gone/python"))
    with OpenCode(server, line) as opencode:
        opencode.say(AIR)
    assert [len(hints(request)) for request in server.requests] == [1, 1, 0]


def test_the_database_is_only_read_and_only_where_it_has_changed(memory, line, monkeypatch):
    LOGS[line](TODAY - 2).say("go").read(memory / "tabs.md").save()
    file = (log := LOGS[line](TODAY - 1).say("go").read(memory / "air.md").say("Done.", "assistant")).save().parent
    before, parsed, real = file.read_bytes(), [], database.events_of
    assert notes_read() == ["tabs.md", "air.md"]
    assert len(memhint_json("replay", file)["checkpoints"]) == 2
    assert "session-" in memhint_json("replay", file / log.session)["checkpoints"][0]["transcript"]
    assert (file.read_bytes(), list(file.parent.iterdir())) == (before, [file])

    monkeypatch.setattr(database, "events_of", lambda message: parsed.append(message) or real(message))
    assert (notes_read(), parsed) == (["tabs.md", "air.md"], [])
    log.read(memory / "sea.md").save()
    assert (notes_read(), len(parsed)) == (["tabs.md", "air.md", "sea.md"], 2)


def test_what_is_undone_is_left_out_before_it_is_deleted(line):
    log = LOGS[line]().say(AIR).say(SEA)
    log.entries[0]["revert"] = json.dumps({"messageID": log.entries[-1].get("message_id", log.leaf)})
    assert Conversation(read_transcript(log.save(), Run())).state(Kind.COLD).request == AIR


@pytest.mark.parametrize("damage", ["text", "another schema"])
def test_without_a_readable_database_the_message_alone_is_ranked(memory, line, damage):
    file = write(Path.home() / DATA, {"opencode.db": "Not SQLite. " * 100 * (damage == "text")}) / "opencode.db"
    if damage != "text":
        with closing(sqlite3.connect(file)) as sql:
            sql.executescript("CREATE TABLE session (id); CREATE TABLE message (id)")
    event = {"line": line, "cwd": str(Path.cwd()), "session": "s", "kind": "cold", "text": AIR}
    assert "air.md" in json.loads(memhint("hook", "opencode", stdin=json.dumps(event)).stdout.splitlines()[-1])["hint"]
    assert "Cannot read OpenCode's sessions" in memhint("replay", file, status=1).stderr


WORDS = ["type", "text", "role", "user", "assistant", "tool", "content", "state", "status", "completed", "summary"]
JSON = st.recursive(
    st.none() | st.integers(0, 9) | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner),
)


@given(JSON.map(json.dumps) | st.text(max_size=5) | st.none(), st.integers(1, 2))
def test_rows_of_any_other_shape_are_passed_over(line, data, at):
    log = LOGS[line]().say("a", "assistant").say("b").say(AIR)
    log.entries[at]["data"] = data
    assert Conversation(read_transcript(log.save(), Run())).state(Kind.COLD).request == AIR
