"""What earlier releases left in Claude Code, Codex and OpenCode still works. Never change data/formats."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from agents import AIR, HOSTS, SEA, require
from helpers import ROOT, hook_event, memhint, memhint_json, recorded, write
from transcripts import OpenCode2Transcript

from memory_index.base import Run
from ranker.hosts.discovery import read_transcript
from ranker.transcripts.conversation import Conversation

STORED = ROOT / "tests/data/formats/1-hosts"
MOD = ".claude/skills/memhint"
CREATED = 1767225601000  # when the message was sent whose hint OpenCode has stored


def localised(source, tmp_path):
    """A file, with this machine's paths in place of those that it names."""
    text = source.read_text()
    for old, new in (("/srv", tmp_path), ("/opt/python", sys.executable), ("/opt/memhint", ROOT)):
        text = text.replace(old, str(new))
    return text


@pytest.fixture(autouse=True)
def stored(memory, tmp_path):
    for path in (path for path in STORED.rglob("*") if path.is_file()):
        write(tmp_path, {str(path.relative_to(STORED)): localised(path, tmp_path)})


def shown_by(*arguments):
    node = require(shutil.which("node", path=HOSTS / "node/bin") or shutil.which("node"), "Node")
    return json.loads(subprocess.check_output([node, HOSTS / "stand_in_host.mjs", *map(str, arguments)]))


@pytest.mark.parametrize(
    ("host", "name", "source"),
    [
        ("claude-code", ".claude/settings.json", "1/installed/claude/settings.json"),
        ("claude-code", ".claude/settings.json", "1-hosts/user/.claude/settings.json"),
        ("codex", ".codex/hooks.json", "1-hosts/user/.codex/hooks.json"),
    ],
)
def test_command_hooks_hint_are_no_problem_and_are_renewed_in_place_or_removed(tmp_path, host, name, source):
    before = localised(STORED.parent / source, tmp_path)
    (file := Path.home() / name).write_text(before)
    for event, fields in (("SessionStart", {"source": "startup"}), ("UserPromptSubmit", {"prompt": AIR})):
        command = json.loads(before)["hooks"][event][0]["hooks"][0]["command"]
        printed = subprocess.check_output(["sh", "-c", command], input=hook_event(event, **fields), text=True)
    assert "air.md" in printed
    findings = memhint_json("doctor", status=1)["findings"]
    assert ["until you approve" in one["message"] for one in findings if one["status"] == "problem"] == [True]
    memhint("uninstall", host)
    assert file.read_text() == "{}\n"
    memhint("install", host)
    new = file.read_text()
    file.write_text(before)
    memhint("install", host)
    assert file.read_text() == new


@pytest.mark.skipif(sys.platform == "win32", reason="they have a command for Windows too")
def test_codexs_hooks_are_written_as_they_were_so_that_an_approval_holds():
    before = (file := Path.home() / ".codex/hooks.json").read_bytes()
    file.unlink()
    memhint("install", "codex")
    now = json.loads(file.read_bytes())
    del now["hooks"]["SubagentStart"]
    assert now == json.loads(before)


def test_the_mod_hints_and_gives_the_hint_that_waited_before_and_after_it_is_renewed(tmp_path):
    for _ in range(2):
        waited, new = shown_by("claude-code", Path.home() / MOD / "claude_code.mjs", AIR, tmp_path / "mod-store.json")
        assert "as it was stored" in waited
        assert "air.md" in new
        shutil.rmtree(tmp_path / "home/cache")
        memhint("install", "claude-code")


def test_opencodes_loader_hints_and_its_stored_hint_is_put_back_and_replayed(memory):
    folder = write(Path.home() / ".config/opencode", {"package.json": '{"type": "module"}'})
    (kept,) = shown_by("opencode", folder / "plugins/memhint.js", SEA, CREATED)
    assert "as it was stored" in kept
    assert recorded() == []
    (new,) = shown_by("opencode", folder / "plugins/memhint.js", AIR, CREATED)
    assert "air.md" in new
    session = OpenCode2Transcript().say(SEA).save()
    assert Conversation(read_transcript(session, Run())).hinted == {str(memory / "sea.md")}


def test_pis_loader_is_no_problem_and_is_removed(tmp_path):
    text = localised(STORED.parent / "1/installed/pi/memhint.js", tmp_path)
    folder = write(Path.home() / ".pi/agent/extensions", {"memhint.js": text})
    assert [one["status"] for one in memhint_json("status")["hosts"] if one["topic"] == "pi"] == ["ok"]
    memhint("uninstall", "pi")
    assert not list(folder.iterdir())


def test_uninstall_knows_them_all():
    memhint("uninstall")
    left = {path.name: path.read_text() for path in Path.home().rglob("*") if path.is_file()}
    assert [left.pop(name) for name in ("settings.json", "hooks.json")] == ["{}\n"] * 2
    assert [name.partition("-")[0] for name in left] == [str(CREATED)]
