"""The hook command, the installers, doctor and the MCP server, without the hosts."""

import asyncio
import json
import os
import pickle
import re
import subprocess
import time
from pathlib import Path
from queue import SimpleQueue

import pytest
from agents import AIR, SEA, pi_command
from helpers import (
    COMMAND,
    EXAMPLES,
    ROOT,
    eventually,
    hook_event,
    hook_prompt,
    memhint,
    memhint_json,
    on_a_terminal,
    recorded,
    write,
)
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters

import ranker
from memory_index.base import Deadline
from ranker.hook import jobs
from ranker.hook.session_state import ONLY_LATER_HINTS, SessionState
from ranker.hook.supervisor import Job, PrepareTask
from ranker.hosts import HOSTS
from ranker.hosts.events import Answer, Outcome
from ranker.settings.config import load_settings
from ranker.settings.edit import set_value
from ranker.state import Kind
from ranker.transcripts.conversation import Conversation


def context(reply):
    return reply.get("hookSpecificOutput", {}).get("additionalContext", "")


def test_a_subagents_report_is_not_the_users_request(memory):
    assert hook_prompt(f"<task-notification>\n{AIR}\n</task-notification>") == hook_prompt(AIR, agent_id="a1") == {}
    reply = hook_prompt(SEA)
    assert reply["hookSpecificOutput"]["hookEventName"] == "UserPromptSubmit"
    assert "sea.md" in context(reply)
    assert hook_prompt(AIR) == {}


@pytest.mark.slow
def test_it_tries_again_for_three_messages_and_a_fork_is_not_armed(memory):
    assert [hook_prompt(text) for text in ("hi", "/review", "thanks", AIR)] == [{}] * 4
    memhint("hook", "claude-code", stdin=hook_event("SessionStart", source="fork", session_id="fork"))
    assert hook_prompt(AIR, session_id="fork") == {}
    assert hook_prompt(AIR, session_id="paused", env={"MEMHINT_DISABLE": "1"}) == {}


@pytest.mark.parametrize("host", ["claude-code", "codex", "pi", "opencode"])
def test_the_setting_pauses_a_hook_that_does_not_get_the_agents_environment(memory, host):
    def reply(session):
        event = hook_event("UserPromptSubmit", prompt=AIR, text=AIR, kind="cold", session_id=session)
        return memhint("hook", host, stdin=event).stdout

    set_value("paused", ["true"])
    assert "air.md" not in reply("a")
    assert recorded() == []
    set_value("paused", [])
    assert "air.md" in reply("b")


@pytest.mark.slow
def test_timeouts_use_up_the_three_tries_and_a_hook_that_was_killed_uses_one(memory, sabotage, tmp_path):
    hangs = sabotage("time.sleep(3600)")
    with subprocess.Popen([*COMMAND, "hook", "claude-code"], stdin=subprocess.PIPE, env=os.environ | hangs) as hook:
        hook.stdin.write(hook_event("UserPromptSubmit", prompt=SEA, session_id="killed").encode())
        hook.stdin.flush()
        eventually(lambda: SessionState("killed").get() is not None)
        hook.kill()
    assert "air.md" in context(hook_prompt(AIR, session_id="killed"))
    set_value("deadline_cold", ["0.5"])
    for _ in range(4):
        hook_prompt(AIR, env=hangs)
    assert [run.outcome for run in recorded()] == ["hinted", *["failed"] * 3]


def test_a_plugin_gives_a_hook_that_never_answers_three_tries_in_each_session():
    script = f"""
        const {{ exchange }} = await import("{(ROOT / "ranker/hosts/plugin/exchange.mjs").as_uri()}");
        async function* output() {{ yield '{{"deadline": 0.001}}\\n'; await new Promise(() => {{}}); }}
        for (const session of "aaba")
            console.log((await exchange({{ output: output(), send() {{}}, kill() {{}} }}, {{ session }})).again);
    """
    said = subprocess.check_output([pi_command()[0], "--input-type=module", "-e", script], text=True)
    assert said.split() == ["true", "true", "true", "false"]


@pytest.mark.parametrize(
    ("flags", "stdin"),
    [
        ([], ""),
        ([], "[1]"),
        ([], '{"hook_event_name": "UserPromptSubmit", "prompt": 7}'),
        (["--wrong"], "{}"),
        ([], '{"hook_event_name": "PreCompact"}'),
    ],
)
def test_a_hook_prints_nothing_and_exits_0_on_anything_else(memory, flags, stdin):
    assert memhint("hook", "claude-code", *flags, stdin=stdin).stdout == ""


def test_a_hook_does_not_wait_for_stdin_to_close(memory):
    with subprocess.Popen([*COMMAND, "hook", "claude-code"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as hook:
        hook.stdin.write(hook_event("UserPromptSubmit", prompt=AIR + " padding" * 20_000 + AIR).encode())
        hook.stdin.flush()
        assert hook.wait(120) == 0
        assert b"air.md" in hook.stdout.read()


@pytest.mark.slow
@pytest.mark.parametrize(("key", "value"), [("embedder", "default"), ("judge", "smollm2-135m")])
def test_without_its_model_a_hook_still_hints_and_tells_the_user_once(memory, key, value):
    set_value(key, [value])
    first, second = (hook_prompt(AIR, session_id=name) for name in "ab")
    assert "air.md" in context(first) == context(second)
    assert "memhint models pull" in first["systemMessage"]
    assert "systemMessage" not in second
    assert "memhint models pull" in memhint("doctor", status=1).stdout.partition("Last hook runs")[2]


@pytest.mark.parametrize(("seconds_to_start", "seconds_to_work"), [(0, 1000), (300, 700), (5000, 500)])
def test_a_worker_that_was_slow_to_start_leaves_itself_time_to_answer(monkeypatch, seconds_to_start, seconds_to_work):
    heard, given_time = SimpleQueue(), []
    heard.put(pickle.dumps((Job("pi", ".", "cold", PrepareTask([])), None, Deadline.after(1000))))
    monkeypatch.setattr(ranker, "_PROCESS_STARTED", time.perf_counter() - seconds_to_start)
    monkeypatch.setattr(jobs, "work", lambda *of: given_time.append(of[2].deadline.remaining) or Answer(Outcome.SILENT))
    jobs.serve(heard)
    assert given_time == [pytest.approx(seconds_to_work, abs=50)]


def test_a_broken_config_is_told_and_a_project_without_notes_is_not(home):
    assert hook_prompt(AIR) == {}
    write(home, {"config.toml": "judge ="})
    assert "config.toml is not valid TOML" in hook_prompt(AIR)["systemMessage"]


JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["user", "assistant", "text", "tool_use", "Read"]),
    lambda inner: (
        st.lists(inner)
        | st.dictionaries(st.sampled_from(["type", "message", "content", "text", "input", "name"]), inner)
    ),
)


@given(st.lists(JSON.map(json.dumps).map(str.encode) | st.binary(), max_size=5))
def test_any_other_lines_in_a_transcript_are_passed_over(tmp_path, lines):
    asked = json.dumps({"type": "user", "message": {"content": AIR}}).encode()
    (tmp_path / "t.jsonl").write_bytes(b"\n".join([*lines, asked, asked[:20]]))
    event = json.loads(hook_event("SessionStart", source="compact", transcript_path=str(tmp_path / "t.jsonl")))
    assert Conversation(HOSTS["claude-code"].events.parse(event).steps).state(Kind.COMPACTION).request == AIR


def test_pis_hook_still_takes_a_state_as_text_with_the_notes_in_context(memory):
    event = {
        "cwd": str(memory),
        "kind": "compaction",
        "text": f"{AIR}\n\n[user]\n{SEA} {AIR}",
        "in_context": ["air.md"],
    }
    announced, reply = map(json.loads, memhint("hook", "pi", stdin=json.dumps(event)).stdout.splitlines())
    assert announced == {"deadline": 60}
    assert "sea.md" in reply["hint"]
    assert "air.md" not in reply["hint"]


THEIRS = {
    "model": "ôpus",
    "hooks": {"SessionStart": [{"matcher": "startup", "hooks": [{"type": "command", "command": "ls"}]}]},
}


@pytest.mark.slow
def test_install_keeps_other_settings_can_be_repeated_and_is_undone(memory, tmp_path):
    real = write(tmp_path, {"dotfiles.json": json.dumps(THEIRS, indent=4).encode("utf-8-sig")}) / "dotfiles.json"
    link = Path.home() / ".claude/settings.json"
    link.parent.mkdir(parents=True)
    link.symlink_to(real)
    before = real.read_bytes()
    planned = memhint("install", "claude-code", "--dry-run", "--memory", tmp_path).stdout
    assert re.search(r'^\+ +"command": .* hook claude-code', planned, re.MULTILINE)
    assert real.read_bytes() == before
    assert load_settings().config.memory == [str(memory)]

    shown = memhint("install", "claude-code").stdout
    assert all(part in shown for part in ("5 notes", "<memhint>", "A hint took"))
    once = real.read_text()
    assert "Already installed" in memhint("install", "claude-code").stdout
    assert real.read_text() == once
    assert json.loads(once)["hooks"]["SessionStart"][0] == THEIRS["hooks"]["SessionStart"][0]
    (remark,) = (finding for finding in memhint_json("doctor")["findings"] if finding["status"] != "ok")
    assert (remark["status"], "outside the project" in remark["message"]) == ("note", True)
    set_value("deadline_cold", ["200"])
    assert "Run: memhint install claude-code" in memhint("doctor", status=1).stdout

    for _ in range(2):
        memhint("uninstall", "claude-code")
    assert link.is_symlink()
    assert json.loads(real.read_text()) == THEIRS


@pytest.mark.slow
@pytest.mark.parametrize(
    ("host", "name", "text"),
    [
        ("claude-code", ".claude/settings.json", '{"model": "x",}'),
        ("claude-code", ".claude/settings.json", "[]"),
        ("claude-code", ".claude/settings.json", '{"hooks": {"SessionStart": "ls"}}'),
        ("claude-code", ".claude/skills/memhint/.claude-plugin/plugin.json", '{"name": "memhint"}'),
        ("codex", ".codex/hooks.json", '{"hooks": []}'),
        ("opencode", ".config/opencode/plugins/memhint.js", "// mine"),
        ("pi", ".pi/agent/extensions/memhint.js", "// mine"),
    ],
)
def test_a_file_that_is_not_understood_is_refused_and_nothing_changes(notes, host, name, text):
    write(Path.home(), {name: text})
    for command in (["install", host, "--memory", notes], ["uninstall", host]):
        assert "left as it is" in memhint(*command, status=1).stderr
    assert (Path.home() / name).read_text() == text
    assert load_settings().config.memory == []


@pytest.mark.parametrize(
    ("host", "name"),
    [
        ("pi", ".pi/extensions/memhint.js"),
        ("claude-code", ".claude/settings.local.json"),
        ("codex", ".codex/hooks.json"),
        ("opencode", ".opencode/plugins/memhint.js"),
    ],
)
def test_a_project_install_saves_for_the_project_and_needs_no_notes_yet(tmp_path, host, name):
    assert "no notes yet" in memhint("install", host, "--project", "--memory", "later", "--judge", "none").stderr
    assert "ranker" in Path(name).read_text()
    assert load_settings().config.memory == [str(Path.cwd() / "later")]
    assert load_settings(tmp_path).config.memory == []
    assert not Path.home().exists()
    memhint("uninstall", host, "--project")
    assert not Path(name).exists() or json.loads(Path(name).read_text()) == {}


def files_at_home():
    return {path: path.read_bytes() for path in Path.home().rglob("*") if path.is_file()}


@pytest.mark.slow
def test_without_a_name_install_finds_the_hosts_and_uninstall_leaves_them_as_they_were(memory, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert "No agent was found" in memhint("install", status=1).stderr
    (write(tmp_path / "bin", {"opencode": ""}) / "opencode").chmod(0o755)
    theirs = json.dumps(THEIRS, indent=2, ensure_ascii=False) + "\n"
    write(Path.home(), {".claude/settings.json": theirs, ".codex/hooks.json": theirs, ".codex/config.toml": "# Mine\n"})
    before = files_at_home()
    shown = on_a_terminal("install")
    assert shown[0] == "Found Claude Code, Codex and OpenCode."
    assert [line for line in shown if len(line) > 80 and str(tmp_path) not in line] == []
    once = files_at_home()
    assert {one["topic"] for one in memhint_json("status")["hosts"]} == {"claude-code", "codex", "opencode"}
    assert "Wrote" not in memhint("install").stdout
    assert files_at_home() == once
    for _ in range(2):
        memhint("uninstall")
        assert files_at_home() == before


def test_a_sample_without_a_hint_says_why_and_one_without_the_judge_too(home, tmp_path):
    folder = write(tmp_path / "few", {"a.md": "Thanks.\n"})
    said = memhint("install", "opencode", "--memory", folder, "--judge", "agent").stdout
    assert "no hint, because no note stands out" in said
    assert "before your judge" in said


@pytest.mark.slow
def test_a_later_hint_needs_its_setting_and_a_higher_score_than_a_first(examples):
    requests = [case["query"] for case in map(json.loads, (EXAMPLES / "cases.jsonl").read_text().splitlines())][:6]

    def scores(is_later):
        found = []
        for at, text in enumerate(requests):
            SessionState(name := f"{is_later}{at}").set(ONLY_LATER_HINTS if is_later else 3)
            found += map(float, re.findall(r"\((\d\.\d\d)\)", context(hook_prompt(text, session_id=name))))
        return found

    assert context(hook_prompt(requests[1]))
    assert hook_prompt(requests[0]) == {}
    set_value("later_hints", ["true"])
    set_value("min_score", ["0.1"])
    assert min(scores(is_later=False)) < 0.5 <= min(scores(is_later=True))


def test_doctor_names_a_fix_for_each_problem(home):
    (home / "config.toml").unlink()
    problems = {
        one["topic"]: one["message"]
        for one in memhint_json("doctor", status=1)["findings"]
        if one["status"] == "problem"
    }
    assert set(problems) == {"embedder", "folders", "hooks"}
    assert "Run: memhint models pull minilm-l6" in problems["embedder"]
    assert "memhint config set add_memory DIR" in problems["folders"]
    assert problems["hooks"].endswith("Run: memhint install")


def test_a_real_mcp_client_ranks_memory(memory):
    async def talk():
        command = StdioServerParameters(command=COMMAND[0], args=[*COMMAND[1:], "mcp"], env=dict(os.environ))
        async with Client(command) as client:
            tools = await client.list_tools()
            ranked = [await client.call_tool("rank_memory", {"text": text, "top": 2}) for text in (" ", AIR)]
            alike = [await client.call_tool("notes_like", {"text": text}) for text in (AIR, "Bake sourdough bread")]
            return tools, ranked, [[note["path"] for note in one.structured_content["notes"]] for one in alike]

    tools, (refused, ranked), alike = asyncio.run(talk())
    assert [tool.name for tool in tools.tools] == ["rank_memory", "notes_like"]
    assert alike == [[str(memory / "air.md")], []]
    assert refused.is_error
    assert "state is empty" in refused.content[0].text
    assert [result["hinted"] for result in ranked.structured_content["results"]] == [True, False]
    assert ranked.structured_content["results"][0]["path"] == str(memory / "air.md")
