"""Whatever any layer of the settings hides stays hidden, however its path is spelled."""

import json
import subprocess
from itertools import permutations
from pathlib import Path

import pytest
import tomlkit
from agents import AIR
from helpers import FILLER, commit, hook_prompt, loopback_server, memhint, memhint_json, names, write

from memory_index.base import Run
from memory_index.sources import scan
from ranker import Ranker, storage
from ranker.folders import find_sources
from ranker.records import debug
from ranker.settings.config import load_settings
from ranker.settings.edit import set_value

PAY = "# Pay\nThe zeppelin pilot earns 7 doubloons for mooring at the mast.\n"
NOTES = {"private/pay.md": PAY, "drafts/plan.md": "A plan.\n", "public/air.md": f"{AIR}\n"}


@pytest.fixture
def vault(home):
    write(home, {"config.toml": "embedder = 'none'\njudge = 'none'\nmemory = ['~/notes']\n"})
    return write(Path.home() / "notes", NOTES)


@pytest.fixture
def docs():
    return write(Path.cwd() / "docs", NOTES)


def shown(*memory):
    return {Path(file.real).name for file in scan(find_sources(load_settings(), list(memory)), Run())}


def put(layer, **values):
    if layer == "repository":
        write(Path.cwd(), {".memhint.toml": tomlkit.dumps(values)})
    for key, words in values.items() if layer != "repository" else ():
        set_value(key, words, load_settings().checkout if layer == "project" else None)


@pytest.mark.parametrize("layers", list(permutations(["user", "repository", "project"], 2)))
@pytest.mark.parametrize(
    "hides",
    [{"exclude": ["private/"]}, {"include": ["public/", "drafts/"]}, {"skip_memory": ["docs/private"]}],
    ids=lambda hides: next(iter(hides)),
)
def test_no_layer_brings_back_what_another_hides(docs, layers, hides):
    first, second = layers
    put(first, memory=["docs"], **hides)
    for undoing, left in (
        ({"exclude": ["drafts/"]}, {"air.md"}),
        ({"exclude": ["!private/", "!private/pay.md"], "include": ["*"], "skip_memory": ["x"]}, {"air.md", "plan.md"}),
        ({"exclude": ["x"], "add_memory": ["docs/private", "docs/private/pay.md"]}, {"air.md", "plan.md"}),
    ):
        put(second, **undoing)
        assert shown() == left
    assert shown(docs / "private") == shown(docs / "private/pay.md") == set()


@pytest.mark.parametrize("pattern", ["private/", "/private", "private/*.md", "**/private/**", "docs/private"])
@pytest.mark.parametrize("memory", [".", "docs/private", "docs/private/*.md", "docs/*", "linked", "other"])
def test_a_repository_cannot_reach_a_hidden_note_by_another_folder_or_a_link(docs, pattern, memory):
    Path("linked").symlink_to(docs / "private")
    (write(Path.cwd() / "other", {"b.md": "b\n"}) / "a.md").symlink_to(docs / "private/pay.md")
    put("user", memory=["docs"], exclude=[pattern])
    put("repository", memory=[memory, "docs/public"])
    set_value("follow_links", ["true"])
    assert "air.md" in shown()
    assert "pay.md" not in shown()


@pytest.mark.parametrize("key", ["exclude", "skip_memory"])
@pytest.mark.parametrize(
    "spelling",
    [
        *("~/notes/private", "{home}/notes/private/", "{home}/notes/public/../private", "../user/notes/private"),
        *("~/alias/private", "~/notes/priv*", "~/notes/private/*", "~/*/private/pay.md", "~/notes/**/pay.md"),
    ],
)
def test_a_path_hides_however_it_and_the_folder_are_spelled(vault, key, spelling):
    (Path.home() / "alias").symlink_to(vault)
    put("user", **{key: [spelling.format(home=Path.home())]})
    assert shown() == shown(Path.home() / "alias") == {"air.md", "plan.md"}


@pytest.mark.parametrize("name", ["[old] (2020)", "cafe\u0301", "#1!", "a b "])
def test_signs_in_a_folders_name_are_no_wildcards(tmp_path, name):
    folder = write(tmp_path / name, {"public/air.md": "a\n", f"{name}/pay.md": PAY, "private/plan.md": "b\n"})
    put("user", exclude=[str(folder / name), "private/"])
    assert shown(folder) == {"air.md"}


@pytest.mark.parametrize(
    ("values", "left"),
    [
        (
            {"exclude": [".*", "*/*/*.md", "/plan.md", "# private/", "/tmp/", "/", "project/"]},
            {"air", "pay", "plan", "top"},
        ),
        ({"exclude": ["/*", "!/public/", "!/top.md"]}, {"air", "top"}),
        ({"exclude": ["*/*.md", "!./drafts/plan.md"]}, {"plan", "top"}),
        ({"include": ["*.md", "!private/*"]}, {"air", "plan", "top"}),
        ({"include": ["/*.md", "memory/"]}, {"top"}),
    ],
)
def test_patterns_keep_their_meaning_in_each_folder_and_hide_no_more(values, left):
    write(Path.cwd() / ".pi/memory", NOTES | {"top.md": "Top.\n"})
    put("user", **values)
    assert shown() == {f"{name}.md" for name in left}


@pytest.mark.parametrize("key", ["exclude", "skip_memory"])
@pytest.mark.parametrize("place", ["memory-bank", "docs"])
def test_a_part_of_a_found_or_added_folder_is_hidden_in_every_worktree(key, place, tmp_path, monkeypatch):
    commit({f"{place}/{name}": text for name, text in NOTES.items()})
    subprocess.run(["git", "worktree", "add", "-q", ".trees/new"], check=True)
    put("project", add_memory=["docs"])
    assert "hides no note" not in memhint("config", "set", key, f"{place}/private").stderr
    assert shown() == {"air.md", "plan.md"}
    monkeypatch.chdir(".trees/new")
    assert shown() == shown(tmp_path / "project" / place) == {"air.md", "plan.md"}


def test_a_hidden_note_is_not_listed_hinted_sent_or_compared(vault):
    set_value("min_score", ["0"])
    memhint("rank", AIR, env={"MEMHINT_DEBUG": "1"})
    ranker, sent = Ranker(), []
    assert "pay.md" in names(ranker.rank(AIR))
    put("user", exclude=["private/"])
    put("repository", exclude=["drafts/"])

    def judge(request):
        sent.append(body := request.rfile.read(int(request.headers["Content-Length"] or 0)).decode())
        asked = json.loads(body or "{}").get("questions", ())
        request.reply({"answers": {name: {"noul": 1 / (2 + at)} for at, name in enumerate(asked)}})

    with ranker, loopback_server(judge) as url:
        reply = hook_prompt(AIR, "--judge", f"{url}/v1/systemone")
        again = memhint_json("compare", next(debug.folder().iterdir()))["now"]
        for said in map(str, (reply, sent, memhint_json("index"), again, ranker.rank(AIR))):
            assert ("air.md" in said, "pay.md" in said or "doubloons" in said) == (True, False)
    assert "`exclude`" in memhint("rank", AIR, "--why-not", "pay.md").stdout


def test_a_pattern_that_hides_nothing_says_so(vault):
    said = memhint("config", "set", "exclude", "privat/", "~/notes/private", "~/elsewhere/private").stderr
    findings = "\n".join(one["message"] for one in memhint_json("doctor", status=1)["findings"])
    for text in (said, memhint("index").stderr, findings):
        idle = [line.partition("`exclude` has ")[2] for line in text.split("\n") if "hides no note" in line]
        assert [line.partition(",")[0] for line in idle] == ["privat/", "~/elsewhere/private"]


@pytest.mark.parametrize("how", ["command", "user", "repository", "project", "moved"])
def test_no_index_keeps_the_text_of_a_note_that_is_hidden(vault, tmp_path, how):
    def holds_the_text():
        return any(b"doubloons" in path.read_bytes() for path in storage.indexes().iterdir())

    put("user", exclude=["attic/"])
    memhint("index")
    if how != "moved":
        memhint("index", "--memory", vault, "--memory", write(tmp_path / "more", FILLER))
    assert holds_the_text()
    if how == "command":
        memhint("config", "set", "skip_memory", vault / "private")
    else:
        (vault / "private").rename(vault / "attic") if how == "moved" else put(how, exclude=["private/"])
        memhint("hint", AIR)
    assert not holds_the_text()


def test_projects_that_hide_different_notes_keep_their_indexes(vault, tmp_path):
    (other := tmp_path / "other/.git").mkdir(parents=True)
    put("project", include=["public/"])
    changed = [memhint_json("index", cwd=cwd)["changed"] for cwd in (Path.cwd(), other.parent) * 2]
    assert changed == [1, 3, 0, 0]
