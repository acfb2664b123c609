"""What is particular to Codex: the user's approval, encrypted summaries, and its rollouts."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from agents import AIR, CODE_MODE, SEA, Codex, hinted, hints
from helpers import COMMAND, hook_event, memhint, memhint_json, recorded, write
from hypothesis import given
from hypothesis import strategies as st
from transcripts import TODAY, CodexTranscript, keep

from memory_index.base import Run
from ranker import storage
from ranker.context import reads_of
from ranker.hosts.discovery import find_transcripts, read_transcript
from ranker.settings.edit import set_value
from ranker.state import Kind
from ranker.transcripts.conversation import Conversation

THEIRS = {"hooks": [{"type": "command", "command": "true"}]}


def problems():
    return [one["message"] for one in memhint_json("status")["hosts"] if one["status"] == "problem"]


def trust(server, **options):
    with Codex(server, **options) as codex:
        return {(hook["eventName"], hook["command"][:4]): hook["trustStatus"] for hook in codex.hooks()}


@pytest.mark.slow
def test_approval_is_left_to_the_user_and_doctor_agrees_with_codex_on_it(server, memory):
    assert "asks you to review" in memhint("install", "codex").stdout
    with Codex(server, approves=False) as codex:
        codex.say(AIR)
    assert hints(server.requests[0]) == []
    assert "until you approve" in memhint("doctor", status=1).stdout

    assert set(trust(server).values()) == {"trusted"}
    set_value("deadline_cold", ["200"])
    assert "approve" not in memhint("install", "codex").stdout + memhint("doctor").stdout
    assert set(trust(server, approves=False).values()) == {"trusted"}

    file = Path.home() / ".codex/hooks.json"
    file.write_text(file.read_text().replace(COMMAND[0], "/moved/python"))
    trust(server)
    memhint("install", "codex")
    assert set(trust(server, approves=False).values()) == {"modified"}
    assert ["until you approve" in one for one in problems()] == [True]


@pytest.mark.slow
def test_an_upgrade_keeps_the_approvals_and_says_which_hook_needs_one(server, memory):
    memhint("install", "codex")
    older = json.loads((file := Path.home() / ".codex/hooks.json").read_text())
    del older["hooks"]["SubagentStart"]
    file.write_text(json.dumps(older))
    trust(server)
    assert problems() == []
    assert "Trust SubagentStart" in " ".join(memhint("install", "codex").stdout.split())
    assert [event for (event, _), status in trust(server, approves=False).items() if status != "trusted"] == [
        "subagentStart"
    ]
    trust(server)
    assert problems() == []


@pytest.mark.slow
def test_the_users_own_hooks_keep_their_approval(server, memory):
    file = (
        write(Path.home() / ".codex", {"hooks.json": json.dumps({"hooks": {"SessionStart": [THEIRS]}})}) / "hooks.json"
    )
    memhint("install", "codex")
    settings = json.loads(file.read_text().replace(COMMAND[0], "/moved/python"))
    settings["hooks"]["UserPromptSubmit"].append(THEIRS)
    file.write_text(json.dumps(settings))
    trust(server)
    for command in ("install", "uninstall", "uninstall"):
        memhint(command, "codex")
        found = trust(server, approves=False)
        assert [found[event, "true"] for event in ("sessionStart", "userPromptSubmit")] == ["trusted"] * 2
    assert len(found) == 2


def test_doctor_sees_that_hooks_are_switched_off(memory):
    memhint("install", "codex")
    write(Path.home(), {".codex/config.toml": "[features]\nhooks = false\n"})
    assert ["hooks = false" in one for one in problems()] == [True]


@pytest.mark.slow
def test_a_fork_keeps_the_hint_and_a_problem_is_told_to_the_user_alone(server, memory, home):
    memhint("install", "codex")
    with Codex(server) as codex:
        codex.say(AIR)
        codex.enter("fork", codex.thread)
        codex.say(SEA)
        assert [hinted(request) for request in server.requests] == [["air.md"]] * 2
        assert hints(server.requests[0]) == hints(server.requests[1])
        assert len(memhint_json("replay")["checkpoints"]) == len(recorded()) == 1
        write(home, {"config.toml": "judge ="})
        codex.enter("start")
        codex.say(AIR)
    assert ["not valid TOML" in notice for notice in codex.notices] == [True]
    assert "TOML" not in json.dumps(server.requests)


@pytest.mark.parametrize("compacted", [True, False])
def test_where_the_summary_is_encrypted_or_missing_the_tail_is_the_state(memory, tmp_path, compacted):
    log = CodexTranscript().say(SEA).say("I will look at the pump.", "assistant")
    path = (log.compact("") if compacted else log).save(tmp_path / "rollout.jsonl")
    event = hook_event("SessionStart", source="compact", transcript_path=str(path))
    set_value("memory", [])
    reply = json.loads(memhint("hook", "codex", "--memory", memory, "--judge", "none", stdin=event).stdout)
    assert "sea.md" in reply["hookSpecificOutput"]["additionalContext"]
    assert "I will look at the pump." in recorded()[-1].state


@pytest.mark.slow
def test_two_hooks_that_run_side_by_side_give_one_hint(memory, tmp_path):
    path = CodexTranscript().say(AIR).compact(SEA).save(tmp_path / "rollout.jsonl")
    event = (
        write(tmp_path, {"event": hook_event("SessionStart", source="compact", transcript_path=str(path))}) / "event"
    )
    with event.open() as first, event.open() as second:
        hooks = [
            subprocess.Popen([*COMMAND, "hook", "codex"], stdin=one, stdout=subprocess.PIPE) for one in (first, second)
        ]
        assert sorted(b"sea.md" in hook.communicate()[0] for hook in hooks) == [False, True]


@pytest.mark.parametrize(
    "arguments",
    [
        {"cmd": "sed -n 1,200p air.md", "workdir": "../notes"},
        {"command": ["bash", "-lc", "cat ../notes/air.md"]},
        {"command": ["cat", "air.md"], "workdir": "../notes"},
    ],
)
def test_a_read_counts_in_each_form_of_its_shell_but_not_a_subagents(memory, arguments):
    for day, source in ((TODAY - 1, "cli"), (TODAY - 2, {"subagent": "review"})):
        log = CodexTranscript(day).say(AIR)
        log.entries[0]["payload"]["source"] = source
        keep(log.item(type="function_call", call_id="1", name="shell", arguments=json.dumps(arguments)))
    assert [read.note for read in reads_of(Path.cwd(), Run())] == [str(memory / "air.md")]


@pytest.mark.slow
@pytest.mark.parametrize("model", ["mock", CODE_MODE])
def test_a_read_counts_once_from_a_call_or_from_a_script_unless_it_failed(server, memory, model):
    write(memory, {"é 100%/deep.md": "Nothing.\n"})
    memhint("install", "codex")
    lines = ["cat ../air.md", "cat ../absent.md", "ls; head -1 ../sea.md", "cat deep.md ../sea.md"]
    where = {"workdir": str(memory / "é 100%"), "login": False}
    server.script = [{"call": ("exec_command", {"cmd": line} | where)} for line in lines]
    server.script.insert(3, {})  # which ends the first turn
    with Codex(server, model=model) as codex:
        codex.say("hi")
        codex.say(f"{AIR} {SEA}")
    assert ("Script completed" in json.dumps(server.requests[-1]["messages"][1:])) == (model == CODE_MODE)
    read = [str(memory / name) for name in ("air.md", "sea.md", "é 100%/deep.md")]
    assert sorted(one.note for one in reads_of(Path.cwd(), Run())) == sorted([*read, read[1]])
    assert memhint_json("replay")["checkpoints"][0]["read"] == read
    assert hinted(server.requests[-1]) == ["sea.md"]  # as air.md is in view
    assert memhint_json("log")["runs"][0]["read"] == [read[1]]
    conversation = Conversation(read_transcript(*find_transcripts([], Path.cwd()), Run()))
    assert len(conversation.reads) == len(lines)

    # The last version of the read log went past these reads, and left its bookmark at the end.
    with closing(sqlite3.connect(*storage.cache().glob("context/reads-*.sqlite"))) as log:
        log.executescript("DELETE FROM reads; PRAGMA user_version = 2")
    assert memhint_json("log")["runs"][0]["read"] == [read[1]]


SERENA = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("serena")
server.tool("read_memory")(lambda memory_name: open(f".serena/memories/{memory_name}.md").read())
server.run()
"""


@pytest.mark.slow
def test_a_scripts_patches_and_other_tools_count_too(server, tmp_path):
    write(Path.cwd(), {"pump.py": "one\n", ".serena/memories/style.md": "Tabs.\n"})
    script = write(tmp_path, {"serena.py": SERENA}) / "serena.py"
    serena = f"[mcp_servers.serena]\ncommand = '{sys.executable}'\nargs = ['{script}']\nrequired = true\n"
    write(Path.home(), {".codex/config.toml": f"{serena}startup_timeout_sec = 120\n"})
    patch = "*** Begin Patch\n*** Add File: new.md\n+New.\n*** Update File: pump.py\n@@\n-one\n+two\n*** End Patch"
    calls = [("apply_patch", patch), *(("mcp__serena__read_memory", {"memory_name": one}) for one in ("style", "no"))]
    server.script = [{"call": call} for call in calls]
    with Codex(server, model=CODE_MODE) as codex:
        codex.say(AIR)
    assert memhint_json("replay", "--judge", "none")["checkpoints"][0]["read"] == [
        str(Path.cwd() / ".serena/memories/style.md")
    ]
    state = Conversation(read_transcript(*find_transcripts([], Path.cwd()), Run())).state(Kind.COLD)
    assert state.files == (str(Path.cwd() / "pump.py"),)
    assert sorted(Path(note).name for note in state.visible) == ["new.md", "style.md"]


@pytest.mark.parametrize("text", ["<environment_context>\n</environment_context>", "# AGENTS.md instructions for /"])
def test_what_codex_says_in_the_users_name_is_no_request(tmp_path, text):
    path = CodexTranscript().say(AIR).say(text).save(tmp_path / "rollout.jsonl")
    assert Conversation(read_transcript(path, Run())).state(Kind.COLD).request == AIR


WORDS = [
    "type",
    "message",
    "role",
    "user",
    "content",
    "text",
    "function_call",
    "arguments",
    "history_base",
    "thread_id",
]
JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner),
)


@given(st.lists(st.tuples(st.sampled_from(["session_meta", "response_item", "compacted"]), JSON), max_size=5))
def test_entries_of_any_other_shape_are_passed_over(tmp_path, odd):
    log = CodexTranscript()
    log.entries[:0] = [{"type": kind, "payload": payload} for kind, payload in odd]
    path = log.say(AIR).save(tmp_path / "rollout.jsonl")
    assert Conversation(read_transcript(path, Run())).state(Kind.COLD).request == AIR


@pytest.mark.slow
def test_the_setting_pauses_the_hooks_of_a_server_that_is_already_running(server, memory):
    """Codex's daemon is such a server, and its hooks get the environment that it was started with."""
    memhint("install", "codex")
    with Codex(server) as codex:
        for paused in ("true", "false"):
            memhint("config", "set", "paused", paused)
            codex.enter("start")
            codex.say(AIR)
    assert [len(hints(request)) for request in server.requests] == [0, 1]
