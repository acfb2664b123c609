"""What earlier releases stored still opens whole. Never change data/formats: add a new version beside it."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from agents import AIR, Claude, Pi, hinted, hints
from helpers import ROOT, blocks, memhint, memhint_json, write

from memory_index.base import Run
from memory_index.sources import Sources
from ranker.folders import find_sources
from ranker.records import history, tuning
from ranker.settings.config import load_settings

FORMATS = Path(__file__).parent / "data/formats"


@pytest.fixture
def stored(tmp_path):
    """Version 1 of everything, with this machine's paths in place of those that it names."""
    source = FORMATS / "1"
    for path in (path for path in source.rglob("*") if path.is_file()):
        data = path.read_bytes()
        for old, new in (("/srv", tmp_path), ("/opt/python", sys.executable), ("/opt/memhint", ROOT)):
            data = data if path.suffix == ".sqlite" else data.replace(old.encode(), str(new).encode())
        write(tmp_path, {str(path.relative_to(source)): data})
    (fitted,) = (tmp_path / "home/tuning").iterdir()
    assert fitted.name == tuning.path_for(Sources((Path("/srv/notes"),))).name
    fitted.rename(tuning.path_for(Sources((tmp_path / "notes",))))
    return tmp_path


def test_settings_and_descriptions(stored):
    config = load_settings().config
    assert config.hint_size == 3
    assert config.exclude == ["drafts/"]
    assert config.memory == [str(stored / "notes")]
    assert [(block["described_by"], block["description"]) for block in blocks(stored / "notes")] == [
        ("user", "Mooring an airship"),
        ("model", "Leaks in the ballast tank."),
    ]


def test_history_feedback_tuning_and_bundles(stored):
    (run,) = memhint_json("log")["runs"]
    assert run["state"] == AIR
    assert run["outcome"] == "hinted"
    assert run["results"][0]["path"] == str(stored / "notes/air.md")
    (said,) = history.feedback(Run())
    assert said.state == AIR
    assert said.relevant == {str(stored / "notes/sea.md"): 2}
    fitted = tuning.stored_tuning(find_sources(load_settings()), Run())
    assert fitted.often == 1
    assert fitted.min_score == 0.3
    assert list(fitted.reads) == [str(stored / "notes/sea.md")]
    (bundle,) = (stored / "home/debug").iterdir()
    assert memhint_json("compare", bundle)["bundle"]["hint"] == run["hint"]


@pytest.mark.slow
def test_hooks_that_an_earlier_release_installed_still_hint(stored, server):
    shutil.copytree(stored / "installed/pi", Path.home() / ".pi/agent/extensions")
    shutil.copytree(stored / "installed/claude", Path.home() / ".claude")
    for host in (Pi, Claude):
        with host(server) as agent:
            agent.say(AIR)
        assert "air.md" in hinted(server.requests[-1])
    _, *planned, mod = memhint("install", "claude-code", "--dry-run").stdout.splitlines()
    assert mod == f"Would change {Path.home() / '.claude/skills/memhint'}"
    assert {line[0] for line in planned} == {"@", "+"}  # the hooks that it has stay as they are
    assert [found["status"] for found in memhint_json("doctor")["findings"] if found["topic"] == "claude-code"] == [
        "note"
    ]
    with Pi(server, "--session", stored / "installed/pi-session.jsonl") as pi:
        pi.say("go on")
        pi.call("prompt", message="/memhint why")
    assert ["as it was stored" in json.dumps(hint) for hint in hints(server.requests[-1])] == [True]
    assert "without its reasons" in pi.notices[-1]
