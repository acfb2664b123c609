import json
import re
from contextlib import suppress
from pathlib import Path

import pytest
import tomlkit
from agents import AIR
from helpers import best, blocks, hook_prompt, index, memhint, memhint_json, rank, write
from hypothesis import example, given
from hypothesis import strategies as st

from memory_index.base import Run
from memory_index.sources import scan
from ranker import MemhintError
from ranker.folders import find_sources
from ranker.settings.config import FOLDER_KEYS, MODEL_KEYS, Config, load_settings
from ranker.settings.edit import set_value


def folders():
    return list(find_sources(load_settings()).folders)


@pytest.mark.slow
@pytest.mark.parametrize("place", [".serena/memories", "memory-bank", ".pi/memory"])
def test_the_same_folder_is_found_from_any_subfolder(place, monkeypatch):
    project = write(Path.cwd(), {f"{place}/n.md": "zeppelin\n", "src/deep/memory/code.md": "x\n"})
    assert folders() == [project / place]
    monkeypatch.chdir(project / "src/deep")
    assert folders() == [project / place]


def test_memory_md_brings_its_folder():
    project = write(Path.cwd(), {"MEMORY.md": "Facts.\n", "memory/2026-01-02.md": "Log.\n", "README.md": "No note.\n"})
    listed = [block["path"] for block in memhint_json("index")["blocks"]]
    assert listed == [str(project / "MEMORY.md"), str(project / "memory/2026-01-02.md")]


def test_claude_codes_folder_is_found_from_a_worktree_and_when_moved(tmp_path, monkeypatch):
    project = Path.cwd()
    memory = write(Path.home() / ".claude/projects" / re.sub(r"\W|_", "-", str(project)) / "memory", {"n.md": "x\n"})
    monkeypatch.chdir(write(tmp_path / "tree", {".git": f"gitdir: {project}/.git/worktrees/tree\n"}))
    with pytest.raises(MemhintError, match="No memory folder"):  # any folder could claim to be a worktree
        folders()
    write(project, {".git/worktrees/tree/gitdir": f"{tmp_path}/tree/.git\n"})
    assert folders() == [memory]
    write(Path.home(), {".claude/settings.json": '{"autoMemoryDirectory": "~/moved"}', "moved/n.md": "x\n"})
    assert folders() == [Path.home() / "moved"]


def test_with_no_folder_it_says_where_it_looked():
    message = memhint("rank", "anything", status=1).stderr
    assert all(
        place in message for place in (".claude/projects", ".pi/", ".serena/memories", "memory-bank", "--memory")
    )


def test_layers_override_each_other(notes, tmp_path, monkeypatch):
    memhint("config", "set", "hint_size", "2")
    memhint("config", "set", "deadline_cold", "2.5")
    write(Path.cwd(), {".memhint.toml": 'hint_size = 3\nmemory = ["docs"]\n', "docs/n.md": "x\n"})
    assert load_settings().config.hint_size == 3
    assert folders() == [Path.cwd() / "docs"]
    memhint("config", "set", "--project", "memory", "../notes")
    assert folders() == [notes]
    assert memhint_json("config", "show")["deadline_cold"] == 2.5
    assert re.search(r"hint_size = 3 +# .*\.memhint\.toml", memhint("config", "show").stdout)
    monkeypatch.chdir(tmp_path)
    assert load_settings().config.hint_size == 2
    assert load_settings().config.memory == []


def test_a_version_may_be_written_as_text(notes, home):
    write(
        home, {"config.toml": "version = '1'\nembedder = 'none'", "descriptions.json": '{"version": "1", "blocks": []}'}
    )
    assert index(notes)["warnings"] == []


def test_set_keeps_comments_and_no_value_restores_the_default(home):
    write(home, {"config.toml": "# mine\njudge = 'none' # fast\n[projects.'/x']\nhint_size = 1\n"})
    memhint("config", "set", "strategy", "descriptions")
    assert load_settings().config.strategy == "descriptions"
    memhint("config", "set", "strategy")
    assert load_settings().config.strategy == "cascade"
    assert all(
        kept in (home / "config.toml").read_text() for kept in ("# mine", "# fast", "version = 2", "hint_size = 1")
    )


@pytest.mark.parametrize(
    ("words", "cause"), [(["hint_size", "9"], "less than or equal to 5"), (["jugde", "none"], "Did you mean 'judge'")]
)
def test_a_wrong_setting_is_refused_and_nothing_changes(home, words, cause):
    before = (home / "config.toml").read_bytes()
    assert cause in memhint("config", "set", *words, status=2).stderr
    assert (home / "config.toml").read_bytes() == before


@pytest.mark.parametrize(("text", "cause"), [("judge = ", "not valid TOML"), ("version = 3\n", "Upgrade memhint")])
def test_a_broken_or_newer_file_is_named_and_left_alone(home, text, cause):
    write(home, {"config.toml": text})
    for command in (["config", "show"], ["config", "set", "hint_size", "1"]):
        assert re.search(f"config.toml.*{cause}", memhint(*command, status=1).stderr)
    assert (home / "config.toml").read_text() == text


@pytest.mark.parametrize(
    "line",
    [
        'memory = ["../notes"]',
        'memory = ["~"]',
        'add_memory = ["../*"]',
        'add_memory = ["*/../../notes"]',
        "follow_links = true",
        'describer = "http://127.0.0.1:9"',
        'judge = "http://127.0.0.1:9"',
        'judge = "x.gguf"',
        'embedder = "someone/model"',
        'device = "gpu"',
        "judge_shared = true",
        "history = false",
        "paused = true",
        "later_hints = true",
        "rank_tool = true",
        "evidence = true",
        "shadow = true",
        "deadline_cold = 90",
        "deadline_compaction = 121",
        "deadline_named_judge = 180",
        "deadline_cold = 0.001",
    ],
)
def test_a_key_that_a_repository_may_not_set_is_ignored_and_named_and_its_others_hold(line, notes):
    before = load_settings().config.values()
    write(Path.cwd(), {".memhint.toml": f"{line}\nhint_size = 2"})
    assert load_settings().config.values() == before | {"hint_size": 2}
    (warning,) = rank(notes, "the canteen").warnings
    assert f"Ignored `{line.split()[0]}` in {Path.cwd() / '.memhint.toml'}" in warning


def test_an_ignored_key_is_told_once_and_stops_nothing(memory):
    write(Path.cwd(), {".memhint.toml": "deadline_cold = 90\n"})
    memhint("install", "claude-code", "--judge", "none")
    replies = [hook_prompt(AIR, session_id=session) for session in "ab"]
    assert [("air.md" in str(one), "deadline_cold" in str(one)) for one in replies] == [(True, True), (True, False)]
    assert [memhint("hint", AIR).stderr.count("`deadline_cold`") for _ in range(2)] == [1, 0]
    for command in (["rank", AIR], ["index"], ["config", "show"]):
        assert memhint(*command).stderr.count("`deadline_cold`") == 1
    assert memhint_json("status")["working"]
    set_value("deadline_cold", ["90"], load_settings().checkout)
    assert rank(memory, AIR).warnings == []


@pytest.mark.parametrize("key", MODEL_KEYS)
def test_a_repository_cannot_start_a_model_or_its_download(key, notes, home, hub):
    for own in ("none", "http://127.0.0.1:9"):
        write(home, {"config.toml": tomlkit.dumps({"embedder": "none", "judge": "none", key: own})})
        for named in ("default", "minilm-l6" if key == "embedder" else "smollm2-135m"):
            write(Path.cwd(), {".memhint.toml": f"{key} = '{named}'"})
            assert getattr(load_settings().config, key) == own
    write(home, {"config.toml": "embedder = 'none'\njudge = 'none'\n"})  # the describer is off by default
    for command in (["index"], ["rank", "the canteen"]):
        assert f"Ignored `{key}`" in memhint(*command, "--memory", notes).stderr
    assert hub.requests == []


def test_a_repository_may_set_what_is_harmless_but_not_undo_what_the_user_has_stopped(home):
    harmless = {
        **{key: ["docs"] for key in ("memory", "add_memory", "skip_memory", "include", "exclude")},
        **{"judge": "smollm2-135m", "embedder": "none", "describer": "none", "device": "cpu"},
        **{"strategy": "descriptions", "split": "notes", "hint_size": 2, "min_score": 0.9},
        **{"deadline_cold": 60, "deadline_compaction": 1, "deadline_named_judge": 120},
        **dict.fromkeys(("follow_links", "context", "shadow", "background"), False),
    }
    write(Path.cwd(), {".memhint.toml": tomlkit.dumps(harmless)})
    assert harmless.items() <= load_settings().config.values().items()
    assert load_settings().ignored == ()
    stopped = {"shadow": True, "paused": True, "judge_shared": True, "device": "cpu"}
    stopped |= dict.fromkeys(("background", "context", "history"), False)
    write(home, {"config.toml": tomlkit.dumps(stopped)})
    write(Path.cwd(), {".memhint.toml": tomlkit.dumps(Config().values())})
    assert stopped.items() <= load_settings().config.values().items()
    assert len(load_settings().ignored) == len(stopped)


PATH_PARTS = ["[z-a]", "~nobody9", "\\u0000", "/", "..", "*", "**", "!", "\\\\", "loop", "[", ".", "a" * 300, " "]
VALUES = st.lists(st.sampled_from(PATH_PARTS), max_size=4).map(lambda parts: f'["{"".join(parts)}"]')


@given(st.sampled_from([*FOLDER_KEYS, "include", "exclude"]), VALUES | st.sampled_from(["9" * 5000, "nan", "{}"]))
@example("memory", '["loop/../x"]')
@example("skip_memory", '["[z-a]"]')
@example("skip_memory", '["x\\\\"]')
@example("add_memory", f'["{"a" * 300}/*"]')
def test_any_value_in_a_repositorys_config_works_or_is_a_clear_error(key, value):
    write(Path.cwd(), {".memhint.toml": f"{key} = {value}", "memory-bank/n.md": "x\n"})
    Path("loop").unlink(missing_ok=True)
    Path("loop").symlink_to("loop")
    with suppress(MemhintError):
        assert all(Path(file.real).is_relative_to(Path.cwd()) for file in scan(find_sources(load_settings()), Run()))


def test_a_read_only_config_is_not_replaced(home):
    before = (home / "config.toml").read_bytes()
    (home / "config.toml").chmod(0o444)
    assert "config.toml is read-only" in memhint("config", "set", "hint_size", "1", status=1).stderr
    assert (home / "config.toml").read_bytes() == before


def test_an_edited_description_is_searched_and_survives_edits_and_rebuilds(notes, home):
    printed = memhint_json("index", "--memory", notes)
    printed["blocks"][2]["description"] = "Zeppelin etiquette"
    write(home, {"descriptions.json": json.dumps(printed).encode("utf-16")})
    write(notes, {"tabs.md": "# Intro\nNew.\n# Tabs\nRewritten.\n"})
    for path in (home / "cache/indexes").iterdir():
        path.unlink()
    assert [block["description"] for block in blocks(notes, "tabs.md")] == ["New.", "Zeppelin etiquette"]
    assert best(notes, "zeppelin") == "tabs.md"
    write(notes, {"tabs.md": "# Renamed\nText.\n"})
    assert "fits no block" in index(notes)["warnings"][0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"blocks": [', "line 1"),
        ('{"version": 2, "blocks": []}', "Upgrade"),
        ('[{"path": "x"}]', "description"),
        ("7", "blocks"),
    ],
)
def test_a_bad_overrides_file_is_named_and_left_alone(notes, home, text, cause):
    write(home, {"descriptions.json": text})
    report = index(notes)
    assert report["notes"] == 3
    assert re.search(f"descriptions.json.*{cause}", report["warnings"][0])
    assert (home / "descriptions.json").read_text() == text


@pytest.mark.parametrize("version", ["", "version = 1\n"])
@pytest.mark.parametrize("place", ["own", "own table", "repository"])
@pytest.mark.parametrize(("old", "new"), [(0, 0), (0.5, 0.3), ('"0.7"', 0.5), (1, 1)])
def test_a_min_score_of_the_first_format_is_converted_once(home, version, place, old, new):
    table = f"[projects.{json.dumps(str(Path.cwd()))}]\n" * (place == "own table")
    file = Path(".memhint.toml") if place == "repository" else home / "config.toml"
    file.write_text(f"{version}{table}min_score = {old} # mine\n")
    assert load_settings().config.min_score == new
    for size in "12":
        set_value("hint_size", [size])
        assert load_settings().config.min_score == new
    assert "# mine" in file.read_text()


def test_config_show_says_when_it_converted_min_score_and_a_new_value_is_taken_as_typed(home):
    write(home, {"config.toml": "min_score = 0.7\n"})
    assert re.search(r"min_score = 0.5 .* converted", memhint("config", "show").stdout)
    memhint("config", "set", "min_score", "0.7")
    assert re.search(r"min_score = 0.7 .*config.toml\n", memhint("config", "show").stdout)
