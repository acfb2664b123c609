"""What earlier releases stored still opens whole. Never change data/formats: add a new version beside it."""

import errno
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path
from unittest.mock import Mock

import pytest
from agents import AIR, NOTES, Claude, Pi, hinted, hints
from helpers import ROOT, blocks, hook_prompt, memhint, memhint_json, write
from planted import leaks, planted

from memory_index.base import Deadline, Run
from memory_index.sources import Sources
from ranker.folders import find_sources
from ranker.records import debug, history, tuning
from ranker.settings.config import load_settings
from ranker.storage import versioned
from ranker.tuning import JudgeWeights, Tuning

FORMATS = Path(__file__).parent / "data/formats"
SECRETS = planted(0)


def unpack(release, tmp_path, message=AIR):
    """What a release stored, with this machine's paths in place of those that it names."""
    write(tmp_path / "notes", NOTES)
    source = FORMATS / release
    for path in (path for path in source.rglob("*") if path.is_file()):
        data, said = path.read_bytes(), json.dumps(message)[1:-1] if path.suffix == ".json" else message
        for old, new in (("/srv", tmp_path), ("/opt/python", sys.executable), ("/opt/memhint", ROOT), (AIR, said)):
            data = data if path.suffix == ".sqlite" else data.replace(old.encode(), str(new).encode())
        write(tmp_path, {str(path.relative_to(source)): data})
    (fitted,) = (tmp_path / "home/tuning").iterdir()
    assert fitted.name == tuning.path_for(Sources((Path("/srv/notes"),))).name
    fitted.rename(tuning.path_for(Sources((tmp_path / "notes",))))
    return tmp_path


@pytest.fixture
def stored(tmp_path):
    return unpack("1", tmp_path)


def contents(home):
    paths = (path for name in ("history", "debug", "tuning") for path in (home / name).rglob("*"))
    return {path: path.read_text() for path in paths if path.is_file()}


def test_settings_and_descriptions(stored):
    config = load_settings().config
    assert config.hint_size == 3
    assert config.exclude == ["drafts/"]
    assert config.memory == [str(stored / "notes")]
    assert [(block["described_by"], block["description"]) for block in blocks(stored / "notes")] == [
        ("user", "Mooring an airship"),
        ("model", "Leaks in the ballast tank."),
    ]


@pytest.mark.parametrize("release", ["1", "1-6e0bcd7", "2", "3"])
def test_history_feedback_tuning_and_bundles(tmp_path, release):
    stored = unpack(release, tmp_path)
    (run,) = memhint_json("log")["runs"]
    assert run["state"] == AIR
    assert run["outcome"] == "hinted"
    leader = "sea.md" if release == "3" else "air.md"  # that run came after the feedback
    assert run["results"][0]["path"] == str(stored / "notes" / leader)
    (said,) = history.feedback(Run())
    assert said.state == AIR
    assert said.relevant == {str(stored / "notes/sea.md"): 2}
    fitted = tuning.stored_tuning(find_sources(load_settings()), Run())
    assert (fitted.often, fitted.min_score) == (0.27, 0.155)  # in today's units
    assert list(fitted.reads) == [str(stored / "notes/sea.md")]
    (bundle,) = (stored / "home/debug").iterdir()
    assert memhint_json("compare", bundle)["bundle"]["hint"] == run["hint"]


@pytest.mark.parametrize("release", ["1-6e0bcd7", "2", "3"])
def test_later_settings_and_what_tune_found_of_each_judge(tmp_path, release):
    unpack(release, tmp_path)
    wanted = {"add_memory": [f"{tmp_path}/notes"], "skip_memory": [f"{tmp_path}/notes/old"], "exclude": ["drafts/"]}
    wanted |= {"later_hints": True, "background": False, "split": "notes", "deadline_cold": 60}
    wanted |= {"min_score": 0.01} if release == "3" else {}
    assert wanted.items() <= memhint_json("config", "show").items()
    fitted = tuning.stored_tuning(sources := find_sources(load_settings()), Run())
    assert fitted.switched_off == {"smollm2-135m"}
    assert fitted.proofs["big at http://127.0.0.1:9931"].weights == JudgeWeights(0.5, 1, 0.8, 0.2)
    assert tuning.undo(sources) == Tuning(context=3)


def test_a_tuning_that_was_fitted_with_a_judge_keeps_its_prior_and_its_bar(stored):
    (path,) = (stored / "home/tuning").iterdir()
    path.write_text(path.read_text().replace('"judge": null', '"judge": "big"').replace('trust": 1', 'trust": 3'))
    before = tuning.stored_tuning(sources := find_sources(load_settings()), Run())
    memhint("log")
    assert "judge" not in path.read_text()
    assert tuning.stored_tuning(sources, Run()) == before
    assert (before.often, before.min_score) == (0.27, 0.155)


@pytest.fixture(params=["1", "1-6e0bcd7"])
def leaky(request, tmp_path, home):
    """A home whose every text holds secrets, with the bundle of a run that failed too."""
    unpack(request.param, tmp_path, "\n".join([*(one.text for one in SECRETS.values()), AIR]))
    bare, login = SECRETS["variable"].secret, f"http://{SECRETS['URL'].secret}@box/v1"
    for path, text in contents(home).items():
        text = re.sub(r'(describer"?(?::| =) ")[\w-]+', rf"\g<1>{login}", text).replace("matches:", f"matches: {bare},")
        path.write_text(text.replace("Moor the zeppelin at the mast before", SECRETS["YAML"].text))
    prompts = json.dumps({"prefix": f"Log in with\n{bare}", "branches": []})
    failed = {"report.txt": f'describer = "{login}"', "input.txt": SECRETS["variable"].text, "prompts.json": prompts}
    write(home / "debug/20260101-000000-000000000-pi-cold", failed)
    assert len(leaks(str(contents(home)), SECRETS)) == len(SECRETS)
    return home


def test_the_first_command_redacts_what_an_earlier_release_stored_and_no_later_one_rewrites_it(leaky):
    before = contents(leaky)
    memhint("uninstall", "--dry-run")
    assert contents(leaky) == before
    memhint("config", "show")
    after = contents(leaky)
    assert leaks("\n".join(after.values()), SECRETS) == []
    assert all(AIR in after[path] for path in before if AIR in before[path])
    assert all(json.loads(text) for path, text in after.items() if path.suffix == ".json")
    written = {path: path.stat().st_ino for path in after}
    assert memhint_json("log")["runs"][0]["state"].endswith(AIR)
    assert "air.md" in memhint_json("compare", max((leaky / "debug").iterdir()))["now"]["hint"]
    assert {path: path.stat().st_ino for path in after} == written


def test_hooks_alone_get_it_all_redacted(leaky):
    older = list(versioned._older_files())
    versioned.migrate(Deadline.after(0))
    assert list(versioned._older_files()) == older[1:]  # however little time there is
    for session in range(len(older)):
        assert "air.md" in str(hook_prompt(AIR, session_id=str(session)))
    assert leaks("\n".join(contents(leaky).values()), SECRETS) == []


def test_what_cannot_be_rewritten_is_named_and_shown_without_its_secrets(leaky, monkeypatch):
    before = contents(leaky)
    monkeypatch.setattr(tempfile, "mkstemp", Mock(side_effect=OSError(errno.EROFS, "Read-only file system")))
    assert "may still hold secrets: Read-only" in versioned.migrate()
    shown = [*history.runs(Run()), *history.feedback(Run()), debug.read(max((leaky / "debug").iterdir()))]
    assert [AIR in str(one) for one in shown] == [True] * 3
    assert leaks(str(shown), SECRETS) == []
    assert contents(leaky) == before


def test_the_indexes_of_earlier_releases_go_with_their_unredacted_text(stored):
    names = ["0123456789abcdef.sqlite", "notes-0123456789abcdef.sqlite", "notes-0123456789abcdef.folders"]
    folder = write(stored / "home/cache/indexes", dict.fromkeys(names, "text"))
    assert "air.md" in memhint("hint", AIR).stdout
    assert not any((folder / name).exists() for name in names)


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
    assert ["no longer where" in line for line in planned if line[0] == "-"] == [True]  # only its advice changes
    assert [found["status"] for found in memhint_json("doctor")["findings"] if found["topic"] == "claude-code"] == [
        "note"
    ]
    with Pi(server, "--session", stored / "installed/pi-session.jsonl") as pi:
        pi.say("go on")
        pi.call("prompt", message="/memhint why")
    assert ["as it was stored" in json.dumps(hint) for hint in hints(server.requests[-1])] == [True]
    assert "without its reasons" in pi.notices[-1]
