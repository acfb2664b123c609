"""What every host must get right, over a transcript that the real program wrote.

In that session the user asks AIR, and the agent reads air.md. The user asks LUNCH, the agent reads lunch.md, and the
user rewinds. The user asks SEA, and the agent fails to read sea.md and reads pump.py.

A new host adds a line to ADAPTERS. To record its transcript, or the others' again:
    RECORD=1 python3 run.py test tests/test_host_contract.py -k recording
"""

import json
import os
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest
from agents import AIR, SEA, Claude, Codex, OpenCode, Pi
from helpers import ROOT, memhint, recorded, write
from transcripts import ClaudeTranscript, CodexTranscript, OpenCode1Transcript, OpenCode2Transcript, PiTranscript

from memory_index.base import Run
from ranker.evaluate.checkpoints import checkpoints_of
from ranker.hosts import HOSTS
from ranker.hosts.discovery import find_transcripts, read_transcript
from ranker.settings.config import Config
from ranker.state import Kind
from ranker.transcripts.conversation import Conversation

RECORDED = ROOT / "tests/data/transcripts"
LUNCH = "When does the canteen close on holidays?"
LINKS = ("type", "id", "parentId", "uuid", "parentUuid", "cwd", "timestamp", "version")


def rewind_pi(server, ask):
    with Pi(server) as pi:
        ask(pi, AIR, LUNCH)
        pi.call("prompt", message="/back-to-first-answer")
        ask(pi, SEA)


def rewind_claude_code(server, ask):
    with Claude(server) as claude:
        ask(claude, AIR)
        answer = [event for event in claude.events if event["type"] == "assistant"][-1]
        ask(claude, LUNCH)
    with Claude(server, "--resume", answer["session_id"], "--resume-session-at", answer["uuid"]) as claude:
        ask(claude, SEA)


def rewind_codex(server, ask):
    with Codex(server) as codex:
        codex.call("thread/revert", threadId=codex.thread, beforeTurnId=ask(codex, AIR, LUNCH))
        ask(codex, SEA)


def rewind_opencode(line, server, ask):
    with OpenCode(server, line) as opencode:
        opencode.undo(ask(opencode, AIR, LUNCH))
        ask(opencode, SEA)


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def record_tree(path):
    """What the host adds for its model is its own text, and of no use here."""
    entries = (entry for entry in lines_of(path) if "cwd" in entry or "parentId" in entry)
    kept = [
        entry if is_conversation(entry) else {key: entry[key] for key in LINKS if key in entry} for entry in entries
    ]
    assert "canteen" in json.dumps(kept)
    return kept


def record_codex(first, second):
    """The second file goes on from the middle of the first. As one file, they must read the same."""
    end = lines_of(second)[0]["payload"]["history_base"]["end_ordinal_exclusive"]
    kept = []
    for entry in [*(entry for entry in lines_of(first) if entry["ordinal"] < end), *lines_of(second)]:
        if entry["type"] == "session_meta":
            kept.append(entry | {"payload": {key: entry["payload"][key] for key in ("id", "cwd")}})
        elif entry["type"] == "response_item" and entry["payload"].get("role") != "developer":
            kept.append(entry)
    joined = write(first.parent, {"joined.jsonl": "\n".join(map(json.dumps, kept))}) / "joined.jsonl"
    assert "canteen" in first.read_text()
    assert (
        len({Conversation(read_transcript(path, Run())).state(Kind.COMPACTION).text for path in (second, joined)}) == 1
    )
    assert names_of(Conversation(read_transcript(second, Run())).state(Kind.COLD).notes_read) == ["air.md"]
    return kept


def record_database(tables, session):
    with closing(sqlite3.connect(session.parent)) as database:
        database.row_factory = sqlite3.Row
        columns = ["id, directory, parent_id, revert", "*", "*"]
        queries = {table: f"SELECT {own} FROM {table}" for table, own in zip(tables, columns, strict=False)}
        return [{"table": table} | dict(row) for table, query in queries.items() for row in database.execute(query)]


def pi_event(log, path, message):
    """The extension sends the live branch, which Pi itself follows."""
    log.say(message) if message else log.compact("Work went on.")
    by_id, branch = {entry["id"]: entry for entry in log.entries}, [log.entries[-1]]
    while parent := branch[0]["parentId"]:
        branch.insert(0, by_id[parent])
    return [{"cwd": log.cwd, "kind": "cold" if message else "compaction", "branch": branch}]


def hook_event(log, path, message):
    common = {"cwd": log.cwd, "session_id": "s", "transcript_path": str(log.save(path))}
    if message:
        start = {"hook_event_name": "SessionStart", "source": "startup"}
        return [common | start, common | {"hook_event_name": "UserPromptSubmit", "prompt": message}]
    log.compact("Work went on.")
    return [common | {"hook_event_name": "SessionStart", "source": "compact"}]


def mod_event(log, path, message):
    *others, last = hook_event(log, path, message)
    mod = {"model": {"provider": "anthropic", "id": "mock", "url": ""}}
    if not message:
        mod["summary"], log.entries[-1]["version"] = "Work went on.", "2.1.358"
    return [*others, last | {"mod": mod}]


def codex_event(log, path, message):
    """Codex writes the summary before the hook runs."""
    events = hook_event(log, path, message)
    log.save(path)
    return events


def opencode_event(log, path, message):
    (log.say(message) if message else log.compact("Work went on.")).save()
    return [{"cwd": log.cwd, "session": log.session, "kind": "cold" if message else "compaction"}]


@dataclass(frozen=True)
class Adapter:
    host: str
    log: type  # adds to its transcript
    rewind: Callable
    record: Callable  # from its transcripts, the entries to store
    events: Callable  # for a message or, without one, a compaction
    recording: str = ""


ADAPTERS = {
    "pi": Adapter("pi", PiTranscript, rewind_pi, record_tree, pi_event),
    "claude-code": Adapter("claude-code", ClaudeTranscript, rewind_claude_code, record_tree, hook_event),
    "mod": Adapter("claude-code", ClaudeTranscript, rewind_claude_code, record_tree, mod_event, "claude-code"),
    "codex": Adapter("codex", CodexTranscript, rewind_codex, record_codex, codex_event),
    **{
        f"opencode-{line}": Adapter(
            "opencode", log, partial(rewind_opencode, line), partial(record_database, tables), opencode_event
        )
        for line, log, tables in (
            (1, OpenCode1Transcript, ["session", "message", "part"]),
            (2, OpenCode2Transcript, ["session_v2", "session_message"]),
        )
    },
}
assert {adapter.host for adapter in ADAPTERS.values()} == set(HOSTS)
pytestmark = pytest.mark.parametrize("host", ADAPTERS)


def recording_of(host):
    return RECORDED / f"{ADAPTERS[host].recording or host}.jsonl"


class Session:
    def __init__(self, host, transcript, folder):
        self.adapter, self.path = ADAPTERS[host], folder / "session.jsonl"
        self.host, self.log = self.adapter.host, self.adapter.log(day=9999)
        self.log.entries = [json.loads(line) for line in transcript.replace("/srv", str(folder)).splitlines()]
        self.log.leaf = next(filter(None, (one.get("uuid") or one.get("id") for one in self.log.entries[::-1])), None)

    def events(self, message=None):
        return self.adapter.events(self.log, self.path, message)

    def hook(self, message=None):
        """Run the real hook, and return its record."""
        for event in self.events(message):
            memhint("hook", self.host, stdin=json.dumps(event))
        return recorded()[-1]

    def state(self, message=None):
        steps = HOSTS[self.host].events.parse(self.events(message)[-1]).steps
        return Conversation(steps).state(Kind.COLD if message else Kind.COMPACTION)


@pytest.fixture
def session(host, memory, tmp_path):
    return Session(host, recording_of(host).read_text(), tmp_path)


def is_conversation(entry):
    return entry["type"] in ("user", "assistant", "message") and entry["message"].get("role") in (
        "user",
        "assistant",
        "toolResult",
    )


def names_of(paths):
    return [Path(path).name for path in paths]


def test_the_state_has_the_request_the_files_and_the_notes_read(session):
    state = session.state()
    assert state.request == SEA
    assert names_of(state.files) == ["pump.py"]
    assert names_of(state.notes_read) == ["air.md"]


@pytest.mark.slow
def test_a_note_in_view_is_left_out_but_not_one_whose_read_failed_or_was_rewound(session):
    ranked = names_of(result["path"] for result in session.hook(f"{AIR} {LUNCH} {SEA}").results)
    assert set(ranked[:2]) == {"lunch.md", "sea.md"}
    assert "air.md" not in ranked


def test_a_note_that_was_read_in_part_is_not_in_view(session, memory):
    session.log.call("read", {session.log.PATH: str(memory / "tabs.md"), "limit": 1}).run(f"head -1 {memory}/fonts.md")
    session.log.run(f"cd {memory} && cat sea.md")
    assert sorted(names_of(session.state("go on").visible)) == ["air.md", "sea.md"]


def test_a_note_that_the_agent_wrote_is_in_view_until_a_compaction_and_counts_as_read(session, memory):
    session.log.call("write", {session.log.PATH: str(memory / "tabs.md")})
    session.log.call("edit", {session.log.PATH: str(memory / "fonts.md")}).say("Done.", "assistant")
    assert sorted(names_of(session.state("go on").visible)) == ["air.md", "tabs.md"]
    assert not (state := session.state()).visible
    assert names_of(state.notes_read) == ["air.md", "tabs.md", "fonts.md"]


def test_a_compaction_forgets_what_was_in_view_and_has_nothing_from_an_abandoned_branch(session):
    run = session.hook()
    assert "canteen" not in run.state
    assert "air.md" in names_of(result["path"] for result in run.results)
    assert names_of(run.hinted)[0] == "sea.md"


@pytest.mark.parametrize("calls", [40, 260])
@pytest.mark.parametrize("says", ["", "I will look into it."])
def test_the_request_leads_however_many_calls_have_followed_it(session, memory, calls, says):
    write(memory, {"ci.md": "# Flaky tests\nRun pytest again when a unit test fails in CI.\n"})
    if says:
        session.log.say(says, "assistant")
    for at in range(calls):
        session.log.run(f"pytest tests/unit/test_part_{at}.py")
    assert names_of(session.hook().hinted)[:1] == ["sea.md"]


def test_replay_ranks_the_state_that_the_hook_did(session):
    state = session.state()
    checkpoint = checkpoints_of("", read_transcript(session.log.save(session.path), Run()), Config())[-1]
    assert checkpoint.state == state


@pytest.mark.slow
def test_a_new_recording_reads_as_the_stored_one(host, server, memory, tmp_path):
    (memory / "sea.md").unlink()
    write(Path.cwd(), {"pump.py": "VALVES = 2\n"})
    reads = {AIR: [memory / "air.md"], LUNCH: [memory / "lunch.md"], SEA: [memory / "sea.md", Path.cwd() / "pump.py"]}

    def ask(agent, *messages):
        for message in messages:
            server.script = [{"read": str(path), "text": "Reading."} for path in reads[message]] + [{"text": "Done."}]
            asked = agent.say(message)
        return asked

    ADAPTERS[host].rewind(server, ask)
    entries = ADAPTERS[host].record(*find_transcripts([], Path.cwd()))
    transcript = "".join(json.dumps(entry).replace(str(tmp_path), "/srv") + "\n" for entry in entries)
    if os.environ.get("RECORD"):
        recording_of(host).write_text(transcript)
    states = []
    for text in (transcript, recording_of(host).read_text()):
        shutil.rmtree(Path.home())
        states.append(Session(host, text, tmp_path).state())
        Path.home().mkdir(exist_ok=True)
    assert states[0] == states[1]
