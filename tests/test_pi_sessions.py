"""Pi's sessions are found wherever the user has told Pi to keep them."""

import json
from pathlib import Path

import pytest
from helpers import write

from ranker.hosts.discovery import find_transcripts


def session(cwd):
    return json.dumps({"type": "session", "version": 3, "id": "s", "cwd": str(cwd)}) + "\n"


@pytest.mark.parametrize("named_in", ["environment", "user", "project"])
@pytest.mark.parametrize("name", ["~/kept", ".pi/sessions"])
def test_a_moved_folder_gives_this_projects_sessions_once(tmp_path, monkeypatch, named_in, name):
    project = Path.cwd()
    folder = write(
        project / Path(name).expanduser(), {"ours.jsonl": session(project), "other.jsonl": session(tmp_path)}
    )
    assert find_transcripts([], project) == []
    settings = f'{{\n// mine\n"sessionDir": "{name}",\n}}'
    if named_in == "environment":
        monkeypatch.setenv("PI_CODING_AGENT_SESSION_DIR", name)
    else:
        write(Path.home() / ".pi/agent" if named_in == "user" else project / ".pi", {"settings.json": settings})
    assert find_transcripts([], project) == [folder / "ours.jsonl"]
    monkeypatch.setenv("PI_CODING_AGENT_SESSION_DIR", str(folder))
    assert find_transcripts([], project) == [folder / "ours.jsonl"]


@pytest.mark.parametrize(
    "value", [7, None, "", "a\0b", "~nobody-at-all/x", "x" * 5000, ".pi/settings.json"], ids=range(7)
)
def test_a_setting_that_names_no_folder_stops_nothing(value):
    write(Path.cwd(), {".pi/settings.json": json.dumps({"sessionDir": value})})
    assert find_transcripts([], Path.cwd()) == []
