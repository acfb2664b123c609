"""What every host must get right, over a transcript that the real program wrote.

In that session the user asks AIR, and the agent reads air.md. The user asks LUNCH, the agent reads lunch.md, and the
user rewinds. The user asks SEA, and the agent fails to read sea.md and reads pump.py.

A new host adds a line to ADAPTERS. To record its transcript, or the others' again:
    RECORD=1 python3 run.py test tests/test_host_contract.py -k recording
"""

import json
import os
from pathlib import Path

import pytest
from agents import AIR, SEA, Claude, Pi
from helpers import ROOT, memhint, recorded, write
from transcripts import ClaudeTranscript, PiTranscript

from memory_index.base import Run
from ranker.evaluate.checkpoints import checkpoints_of
from ranker.hosts import HOSTS
from ranker.hosts.discovery import find_transcripts, read_transcript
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


def pi_event(log, path, message):
    """The extension sends the live branch, which Pi itself follows."""
    log.say(message) if message else log.compact("Work went on.")
    by_id, branch = {entry["id"]: entry for entry in log.entries}, [log.entries[-1]]
    while parent := branch[0]["parentId"]:
        branch.insert(0, by_id[parent])
    return [{"cwd": log.cwd, "kind": "cold" if message else "compaction", "branch": branch}]


def claude_code_event(log, path, message):
    common = {"cwd": log.cwd, "session_id": "s", "transcript_path": str(log.save(path))}
    if message:
        start = {"hook_event_name": "SessionStart", "source": "startup"}
        return [common | start, common | {"hook_event_name": "UserPromptSubmit", "prompt": message}]
    log.compact("Work went on.")
    return [common | {"hook_event_name": "SessionStart", "source": "compact"}]


# How to add to the host's transcript, how to rewind it, and its events for a message or, without one, a compaction.
ADAPTERS = {
    "pi": (PiTranscript, rewind_pi, pi_event),
    "claude-code": (ClaudeTranscript, rewind_claude_code, claude_code_event),
}
pytestmark = pytest.mark.parametrize("host", HOSTS)


class Session:
    def __init__(self, host, transcript, folder):
        self.host, self.path, self.log = host, folder / "session.jsonl", ADAPTERS[host][0](day=999)
        self.log.entries = [json.loads(line) for line in transcript.replace("/srv", str(folder)).splitlines()]
        self.log.leaf = next(name for entry in self.log.entries[::-1] if (name := entry.get("uuid") or entry.get("id")))

    def events(self, message=None):
        return ADAPTERS[self.host][2](self.log, self.path, message)

    def hook(self, message=None):
        """Run the real hook, and return its record."""
        for event in self.events(message):
            memhint("hook", self.host, stdin=json.dumps(event))
        return recorded()[-1]

    def state(self, message=None):
        steps = HOSTS[self.host].parse(self.events(message)[-1]).steps
        return Conversation(steps).state(Kind.COLD if message else Kind.COMPACTION)


@pytest.fixture
def session(host, memory, tmp_path):
    return Session(host, (RECORDED / f"{host}.jsonl").read_text(), tmp_path)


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
    checkpoint = checkpoints_of("", read_transcript(session.log.save(session.path), Run()))[-1]
    assert checkpoint.state == state


@pytest.mark.slow
def test_a_new_recording_reads_as_the_stored_one(host, server, memory, tmp_path):
    (memory / "sea.md").unlink()
    write(Path.cwd(), {"pump.py": "VALVES = 2\n"})
    reads = {AIR: [memory / "air.md"], LUNCH: [memory / "lunch.md"], SEA: [memory / "sea.md", Path.cwd() / "pump.py"]}

    def ask(agent, *messages):
        for message in messages:
            server.script = [{"read": str(path), "text": "Reading."} for path in reads[message]] + [{"text": "Done."}]
            agent.say(message)

    ADAPTERS[host][1](server, ask)
    (path,) = find_transcripts([], Path.cwd())
    # What the host adds for its model is its own text, and of no use here.
    entries = [json.loads(line) for line in path.read_text().replace(str(tmp_path), "/srv").splitlines()]
    entries = [
        entry if is_conversation(entry) else {key: entry[key] for key in LINKS if key in entry} for entry in entries
    ]
    transcript = "".join(json.dumps(entry) + "\n" for entry in entries if "cwd" in entry or "parentId" in entry)
    assert "canteen" in transcript
    if os.environ.get("RECORD"):
        write(RECORDED, {f"{host}.jsonl": transcript})
    assert (
        Session(host, transcript, tmp_path).state()
        == Session(host, (RECORDED / f"{host}.jsonl").read_text(), tmp_path).state()
    )
