"""The real Claude Code, with its request bodies read at the model server."""

import json
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from agents import AIR, NOTES, SEA, Claude, assert_each_extends_the_last, hinted, hints
from helpers import (
    COMMAND,
    FILLER,
    commit,
    eventually,
    is_gone,
    memhint,
    memhint_json,
    recorded,
    worker_id,
    write,
)
from stand_ins import digits_for

from ranker.hosts.claude_code.loaded import always_loaded
from ranker.settings.edit import set_value

pytestmark = pytest.mark.slow

PLENTY = "Nothing to add. " * 120


@pytest.fixture(autouse=True)
def settings_file(memory):
    memhint("install", "claude-code")
    return Path.home() / ".claude/settings.json"


@pytest.fixture(params=["mod", "command hooks"])
def has_mod(request, settings_file):
    """Without the mod, it is an install from before there was one."""
    if request.param != "mod":
        shutil.rmtree(settings_file.with_name("skills"))
    return request.param == "mod"


def test_the_first_prompt_gets_one_hint_from_the_auto_memory_folder(server):
    set_value("memory", [])
    folder = Path.home() / ".claude/projects" / re.sub(r"\W|_", "-", str(Path.cwd())) / "memory"
    write(folder, FILLER | NOTES | {"MEMORY.md": "Always moor the zeppelin at the mast in a storm.\n"})
    with Claude(server) as claude:
        for text in ("hi", AIR, SEA):
            claude.say(text)
    with Claude(server, "--continue") as resumed:
        resumed.say(SEA)
    assert [hinted(request) for request in server.requests] == [[], ["air.md"], ["air.md"], ["air.md"]]
    assert [hint for hint in hints(server.requests[-1]) if "MEMORY.md" not in hint] == hints(server.requests[1])
    assert_each_extends_the_last(server.requests)
    assert "<memhint>" not in json.dumps([event for event in claude.events if event["type"] != "system"])


@pytest.mark.parametrize(
    ("trigger", "script"),
    [("manual", []), ("auto", [{"read": "x", "tokens": 95000}]), ("overflow", [{"overflow": True}])],
)
def test_the_hint_is_in_the_first_request_after_each_kind_of_compaction(server, has_mod, trigger, script):
    server.summary = f"Work went on. {SEA * has_mod}"  # the command hooks cannot see it, and go by the messages
    server.script = [{"text": PLENTY}, {"text": PLENTY}, {"text": "Yes."}, *script]
    with Claude(server, "--autocompact", "100k") as claude:
        for text in (AIR, "ok", SEA):
            claude.say(text)
        if trigger == "manual":
            claude.say("/compact")
        claude.say("go on")
        assert len(server.requests) == 4 + len(script)
        after = server.requests[-1]
        assert "Work went on." in json.dumps(after)
        # The old hint, for air.md, is in the transcript too, and must not count.
        assert hinted(after) == ["sea.md"]
        claude.say("and on")
    assert_each_extends_the_last([after, server.requests[-1]])
    assert [run.kind for run in recorded()] == ["cold", "compaction"]
    assert ("Work went on." in recorded()[-1].state) == has_mod
    assert "hook claude-code" not in json.dumps([server.requests, server.summary_requests])


def test_an_install_without_the_newer_hooks_is_no_problem_and_gains_them_when_repeated(settings_file, has_mod):
    settings = json.loads(whole := settings_file.read_text())
    del settings["hooks"]["PreCompact"], settings["hooks"]["PreToolUse"]
    settings_file.write_text(json.dumps(settings, indent=2))
    assert "without the newest hook" in memhint("doctor").stdout
    memhint("install", "claude-code")
    assert settings_file.read_text() == whole
    assert "without the newest hook" not in memhint("doctor").stdout
    memhint("uninstall", "claude-code")
    assert not list(settings_file.parent.glob("skills/*"))


def test_a_note_in_the_kept_tail_is_left_out_and_clear_starts_afresh(server, memory, has_mod):
    server.summary, server.script = "Work went on.", [{}, {}, {"read": str(memory / "air.md"), "tokens": 95000}]
    with Claude(server, "--autocompact", "100k") as claude:
        for text in (SEA, "ok", f"{SEA} {AIR}"):
            claude.say(text)
        after = json.dumps(server.requests[-1])
        assert "Work went on." in after
        assert "2\\tMoor the zeppelin at the mast before" in after
        assert hinted(server.requests[-1]) == ["sea.md"]
        claude.say("/clear")
        claude.say(AIR)
    assert hinted(server.requests[-1]) == ["air.md"]
    assert len(hints(server.requests[-1])) == 1
    checkpoints = memhint_json("replay")["checkpoints"]
    assert [(one["kind"], one["group"], one["read"]) for one in checkpoints] == [
        ("cold", "hinted", [str(memory / "air.md")]),
        ("compaction", "hinted", []),
        ("cold", "hinted", []),
    ]
    assert "Moor the zeppelin at the mast before" in memhint("evidence", checkpoints[0]["transcript"]).stdout


@pytest.mark.parametrize(
    ("fault", "said"),
    [("os.abort()", "ranker crashed"), ("time.sleep(3600)", "took over 4 s"), ("uninstalled", "no longer where")],
)
def test_the_turn_completes_whatever_happens_to_the_ranker(server, settings_file, has_mod, sabotage, fault, said):
    set_value("deadline_cold", ["4" if "sleep" in fault else "60"])
    for file in (settings_file, *settings_file.parent.rglob("command.mjs")) if fault == "uninstalled" else ():
        file.write_text(file.read_text().replace(COMMAND[0], f"{COMMAND[0]}-gone"))
    with Claude(server, env=None if fault == "uninstalled" else sabotage(fault)) as claude:
        assert not claude.say(AIR)["is_error"]
        assert not claude.say(SEA)["is_error"]
    (transcript,) = (Path.home() / ".claude/projects").rglob("*.jsonl")
    shown = [line for line in transcript.read_text().splitlines() if '"hook_system_message"' in line]
    assert [said in line for line in shown + claude.notices] == [True]
    assert len(server.requests) == 2
    assert said not in json.dumps(server.requests)


def test_no_process_outlives_the_host(server, has_mod, sabotage, tmp_path):
    set_value("deadline_cold", ["3000"])
    with Claude(server, env=sabotage("time.sleep(3600)")) as claude:
        claude.send({"type": "user", "message": {"role": "user", "content": AIR}})
        worker = worker_id(tmp_path)
        claude.process.kill()
        eventually(lambda: is_gone(worker))


@pytest.mark.parametrize("layout", ["emoji", "long", "bare", "no git", "named", "moved"])
def test_its_memory_is_found_where_it_says_that_it_is(server, tmp_path, monkeypatch, layout):
    set_value("memory", [])
    start = {"emoji": tmp_path / "🚀 launch/shop", "long": tmp_path / ("a" * 200)}.get(layout, tmp_path / "x/feature")
    if layout == "bare":
        commit({"a.txt": ""})
        for command in (
            ["clone", "--bare", ".", start.with_name(".bare")],
            ["-C", "../x/.bare", "worktree", "add", start],
        ):
            subprocess.run(["git", *command], check=True, capture_output=True)
    monkeypatch.chdir(write(start, {"src/a.txt": ""}))
    if layout == "no git":
        write(start.parent, {"MEMORY.md": "Facts.\n"})
    elif layout != "bare":
        commit({})
    named = {"CLAUDE_CONFIG_DIR": str(Path.home() / ".claude"), "CLAUDE_CODE_PROJECT_DIR_NAME": "chosen"}
    env = named if layout == "named" else {}
    if layout == "moved":
        write(start, {".claude/settings.local.json": json.dumps({"autoMemoryDirectory": str(start / "kept")})})
    with Claude(server, env=env) as claude:
        claude.say("hi")
    folder = Path(next(event["memory_paths"]["auto"] for event in claude.events if "memory_paths" in event))
    write(folder, FILLER | NOTES)
    assert (
        str(folder / "air.md")
        in memhint("hint", AIR, env=env, cwd=start if layout == "no git" else start / "src").stdout
    )


def test_the_files_that_count_as_loaded_are_those_that_it_sends(server):
    names = ["docs/imported.md", "docs/twice.md", "docs/quoted.md", "AGENTS.md", ".claude/rules/deep/all.md"]
    files = dict.fromkeys([*names, "CLAUDE.local.md", ".cursor/rules/a.mdc"], "")
    files |= {"CLAUDE.md": "@docs/imported.md `@docs/quoted.md`\n", "docs/imported.md": "Read @twice.md too.\n"}
    files |= {".claude/rules/some.md": "---\npaths: ['src/**']\n---\n"}
    commit({name: f"{text}Marker{at}x\n" for at, (name, text) in enumerate(files.items())})
    with Claude(server) as claude:
        claude.say("hi")
    sent = {str(Path.cwd() / name) for at, name in enumerate(files) if f"Marker{at}x" in json.dumps(server.requests[0])}
    assert len(sent) == 5
    assert set(always_loaded(Path.cwd(), Path("none"))) == sent


def test_the_mod_waits_for_a_judge_beyond_the_ten_seconds_that_a_mod_may_compute(server):
    set_value("judge", ["agent"])
    set_value("deadline_named_judge", ["120"])
    server.rate = lambda prompt: (time.sleep(12), {"text": digits_for(prompt, lambda card: 9 * ("air.md" in card))})[1]
    with Claude(server) as claude:
        claude.say(AIR)
    assert (hinted(server.requests[0]), bool(recorded()[-1].judge)) == (["air.md"], True)
