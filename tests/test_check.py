"""`memhint check`: each kind of finding, what is none, and what it says that it could not check."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from agents import AIR
from helpers import EXAMPLES, commit, hook_prompt, memhint, memhint_json, on_a_terminal, rank, write
from hypothesis import given
from hypothesis import strategies as st
from transcripts import ClaudeTranscript

from memory_index.note import NoteContext
from memory_index.parse.notes import build_note
from ranker.context import deleted
from ranker.settings.edit import set_value

SOURCE = "".join(f"def step_{at}():\n    return {at}\n" for at in range(20))
PROSE = "The kiln is fired twice for each batch, and cools overnight with its door shut, so that no glaze can crack. "


def git(*words, cwd=None):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *map(str, words)]
    subprocess.run(command, check=True, capture_output=True, cwd=cwd)


@pytest.fixture
def project():
    """A repository in which some files were deleted, and one was renamed twice. Its notes are in docs/."""
    gone = (
        "src/gone.py",
        "src/größe tabelle.py",
        "tools/old.sh",
        "rates.cfg",
        "setup.cfg",
        "docs/plan.md",
        "out/made.js",
        "a/util.py",
        "a/dry-run/plan.py",
    )
    commit({name: f"{name}\n" for name in (*gone, "src/kept.py", "b/util.py", "b/dry_run/plan.py")})
    commit({"src/first.py": SOURCE})
    git("rm", "-q", *gone)
    git("mv", "src/first.py", "src/second.py")
    commit({".gitignore": "out/\n"})
    git("mv", "src/second.py", "src/third.py")
    commit({"docs/fine.md": f"# Firing\n{PROSE}\n"})
    set_value("memory", ["docs"])
    return Path.cwd()


def found(*flags, kind=None, **options):
    findings = memhint_json("check", *flags, **options)["findings"]
    assert all(Path(one["path"]).is_absolute() for one in findings)
    listed = [(one["kind"], Path(one["path"]).name, one["line"], one["message"]) for one in findings]
    return [one[1:] for one in listed if one[0] == kind] if kind else listed


def messages(project, lines, kind):
    """What is said of each line, when that is all that a note has under its title."""
    write(project / "docs", {f"{at:02}.md": f"# Glaze {at}\n\n{line}\n" for at, line in enumerate(lines)})
    said = {name: message for name, _, message in found(kind=kind)}
    return {line: said.get(f"{at:02}.md") for at, line in enumerate(lines)}


def test_a_cited_file_that_git_shows_to_be_gone_is_found_however_it_is_written(project):
    cited = {
        "See `src/gone.py`.": "src/gone.py",
        "The rows are deleted by src/gone.py:12, which was slow.": "src/gone.py",
        "Run ./tools/old.sh first.": "./tools/old.sh",
        "In [the code](../src/gone.py#L3).": "../src/gone.py",
        "In [the table](../src/gr%C3%B6%C3%9Fe%20tabelle.py).": "../src/größe tabelle.py",
        f"At {project}/src/gone.py": f"{project}/src/gone.py",
        "On Windows: src\\gone.py": "src\\gone.py",
        "```sh\npython src/gone.py\n```": "src/gone.py",
        "Flags are in `rates.cfg`.": "rates.cfg",
        "Read @docs/plan.md first.": "@docs/plan.md",
    }
    expected = {line: f"cites {name}, which was deleted" for line, name in cited.items()}
    expected["It begins in `src/first.py`."] = "cites src/first.py, which was renamed to src/third.py"
    assert messages(project, list(expected), "missing_path") == expected


def test_a_path_that_exists_or_never_did_or_is_known_to_be_gone_is_no_finding(project):
    lines = [
        "See `src/kept.py`.",
        "For example `src/example.py`, or `lib/gone.py`.",
        "Every package has a `util.py`, and some a `setup.cfg`.",
        "Run `dry-run/plan.py`.",
        "See https://example.com/src/gone.py",
        "The build writes `out/made.js`.",
        "`src/gone.py` was removed last spring.",
        "Renamed from `src/first.py`.",
        "## Files removed\n- `src/gone.py`",
        "<!-- src/gone.py -->\nGlaze first.",
    ]
    for name in ("CHANGELOG", "MIGRATION", "011-remove-the-kiln"):
        write(project, {f"docs/{name}.md": f"# {name}\n- `src/gone.py`\n"})
    assert messages(project, lines, "missing_path") == dict.fromkeys(lines)
    assert found(kind="missing_path") == []


def test_a_pointer_says_that_its_note_cites_a_missing_file_until_that_is_back(project):
    write(project / "docs", {"air.md": f"# Mooring\n{AIR} See `src/gone.py`.\n"})
    assert "[cites missing file gone.py; matches: " in rank(project / "docs", AIR).hint
    assert "cites missing file gone.py" in str(hook_prompt(AIR))
    write(project, {"src/gone.py": ""})
    assert "missing" not in rank(project / "docs", AIR).hint


def test_git_is_asked_about_each_commit_once(project, monkeypatch):
    write(project / "docs", {"air.md": f"# Mooring\n{AIR} See `src/kept.py`.\n"})
    logs, ask = [], deleted.ask_git

    def counted(project, words, *more):
        said = ask(project, words, *more)
        logs.extend([said.count("\x01")] if words[0] == "log" else [])
        return said

    monkeypatch.setattr(deleted, "ask_git", counted)
    assert ["missing" in rank(project / "docs", AIR).hint for _ in range(2)] == [False, False]
    git("rm", "-q", "src/kept.py")
    commit({})
    assert ["missing" in rank(project / "docs", AIR).hint for _ in range(2)] == [True, True]
    assert logs[1:] == [1]
    assert len(logs) <= 2


def test_index_reads_the_history_so_that_no_ranking_has_to(project, monkeypatch):
    write(project / "docs", {"air.md": f"# Mooring\n{AIR} See `src/gone.py`.\n"})
    memhint("index")
    asked, ask = [], deleted.ask_git
    monkeypatch.setattr(deleted, "ask_git", lambda *given: asked.append(given[1][0]) or ask(*given))
    assert "cites missing file" in rank(project / "docs", AIR).hint
    assert asked == ["rev-parse"]


def test_without_git_in_a_shallow_clone_and_in_a_worktree(project, tmp_path):
    commit({"docs/a.md": "# Glaze\nSee `src/gone.py`, and [the plan](nowhere.md).\n"})
    git("worktree", "add", tmp_path / "tree")
    git("clone", "--depth=1", project.as_uri(), tmp_path / "shallow")
    shutil.copytree(project / "docs", tmp_path / "plain/docs")

    def checked(place, **options):
        done = memhint_json("check", cwd=place, **options)
        return [one["kind"] for one in done["findings"]], " ".join(done["unchecked"])

    assert checked(tmp_path / "tree") == (["missing_path", "broken_link"], "")
    for place, cause, env in (
        (tmp_path / "shallow", "git fetch --unshallow", {}),
        (tmp_path / "plain", "no git history", {}),
        (project, "git is not installed", {"PATH": ""}),
    ):
        kinds, unchecked = checked(place, env=env)
        assert (kinds, cause in unchecked) == (["broken_link"], True)
        assert "Not checked: missing_path" in memhint("check", cwd=place, env=env).stdout
    git("fetch", "--unshallow", cwd=tmp_path / "shallow")
    assert checked(tmp_path / "shallow") == (["missing_path", "broken_link"], "")


def test_links_to_notes_that_are_not_there(project):
    write(project, {"README.md": "", "docs/sub/Two Words.md": "---\naliases: [Pair]\n---\n# A title\nText.\n"})
    write(project, {"docs/secret/hidden.md": "Hidden.\n"})
    set_value("exclude", ["secret/"])
    broken = {
        "See [it](nowhere.md#part).": "links to nowhere.md, which is not there",
        "See [it](plan.md).": "links to plan.md, which was deleted",
        "See [[Nowhere|that]].": "links to [[Nowhere]], which is not there",
        "See [it][1].\n\n[1]: sub/nowhere.md": "links to sub/nowhere.md, which is not there",
    }
    fine = [
        "See [it](fine.md), [that](../README.md), [this](/docs/fine.md) and [more](sub/Two%20Words.md).",
        "See [[fine#Firing]], [[two words]], [[sub/Two Words]], [[Pair]], [[A title]] and [[hidden]].",
        "See [the web](https://example.com/a.md), [here](#part), ![[photo.png]] and [any]({name}.md).",
        "Write `[it](nowhere.md)` or `[[nowhere]]`.",
        "Match it with ^[[:space:]]*x.",
        "```sh\n[[ -f nowhere ]]\n```",
    ]
    assert messages(project, [*broken, *fine], "broken_link") == broken | dict.fromkeys(fine)


def test_a_dead_line_in_a_table_of_contents_is_found_at_its_line(notes):
    write(notes, {"MEMORY.md": "- [Tabs](tabs.md) - spaces\n- [Old](old.md) - long gone\n"})
    assert found("--memory", notes) == [("broken_link", "MEMORY.md", 2, "links to old.md, which is not there")]


def test_superseded_by_either_notes_word_or_by_its_date(notes):
    write(
        notes,
        {
            "a.md": "# Mailhawk\nUse it.\n",
            "b.md": "# Postbird\nThis replaces [the first](a.md).\n",
            "c.md": "---\ntitle: Fax\nstatus: deprecated\n---\nSee [it](nowhere.md).\n",
            "d.md": "---\nvalid_until: 2024-01-15\n---\n# Freeze\nNo merges.\n",
            "e.md": "---\nvalid_until: 2999-01-15\n---\n# Thaw\nMerge away.\n",
        },
    )
    assert found("--memory", notes) == [
        ("superseded", "a.md", 1, "is replaced by b.md"),
        ("superseded", "c.md", 3, "says that it is deprecated"),
        ("superseded", "d.md", 2, "expired on 2024-01-15"),
    ]


def test_the_newer_of_two_near_copies_is_the_duplicate_and_notes_from_one_template_are_none(notes):
    form = "# Report\nWritten by the night shift, for the day shift.\n\n{0} {0}s are counted in hall {1} and weighed."
    topics = ("glacier", "volcano", "harbour", "orchard", "canyon", "lagoon")
    write(notes, {f"{topic}.md": form.format(topic, topic[::-1]) + f" The {topic} is {topic}ish." for topic in topics})
    write(
        notes,
        {
            "z.md": f"# Firing\n{PROSE}",
            "a.md": f"# Kiln\n{PROSE.replace('twice', 'TWICE').replace(', so', ' so')} Really.",
        },
    )
    os.utime(notes / "z.md", (1e9, 1e9))
    ((name, _, message),) = found("--memory", notes, kind="duplicate")
    assert (name, message.endswith("% the same as z.md")) == ("a.md", True)


def test_a_note_has_no_description_only_if_nothing_says_what_it_is_for(notes):
    bare = "- 40\n- blue\n\n```\nmake\n```\n"
    write(notes, {"a.md": bare, "b.md": f"# Notes 2025-03-18\n{bare}1", "c.md": f"# Glaze recipes\n{bare}2"})
    write(notes, {"d.md": f"---\ndescription: Glazes\n---\n{bare}3", "e.md": f"{PROSE}\n\n{bare}"})
    write(notes, {"f.md": f"# Notes\n{bare}\n## Glaze recipes\n{bare}4"})
    assert [name for name, *_ in found("--memory", notes, kind="no_description")] == ["a.md", "b.md"]


def test_a_note_that_is_often_hinted_and_never_opened_is_ignored(memory):
    folder = Path.home() / ".claude/projects" / "".join(c if c.isalnum() else "-" for c in str(Path.cwd()))
    for day in range(5):
        assert found() == []
        hook_prompt(AIR, session_id=f"session-{day}")
        ClaudeTranscript(day).say(AIR).read(memory / "tabs.md").save(folder / f"session-{day}.jsonl")
    assert found() == [("ignored", "air.md", 1, "was hinted 5 times, and never opened")]
    ClaudeTranscript(9).say("Look around.").read(memory / "air.md").save(folder / "session-9.jsonl")
    assert found() == []


def test_the_example_notes_have_nothing_to_mend_and_strict_exits_with_1_only_for_a_finding(tmp_path):
    folder = shutil.copytree(EXAMPLES / "memory", tmp_path / "notes")
    assert "Nothing to mend" in memhint("check", "--strict", "--memory", folder).stdout
    write(folder, {"a.md": "# Glaze\nSee [[nowhere\x1b[2J]] and [[nothing]].\n"})
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    assert "\x1b" not in memhint("check", "--memory", folder).stdout
    memhint("check", "--strict", "--json", "--memory", folder, status=1)
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before


def test_one_screen_has_the_count_of_each_kind_worst_first_and_status_mentions_it(project):
    text = "# Glaze {0}\nSee `src/gone.py` for glaze {0}, and [[a rather long name of a note that is not there {0}]].\n"
    write(
        project / "docs",
        {f"a-long-name-for-a-folder/a-long-name-for-note-{at}.md": text.format(at) for at in range(30)},
    )
    write(project / "docs", {"old.md": "---\nstatus: obsolete\n---\nFax.\n"})
    screen = on_a_terminal("check")
    assert len(screen) <= 23
    assert max(map(len, screen)) <= 80
    kinds = [line.partition(":")[0] for line in screen if "): the note " in line]
    assert kinds == ["missing_path (30)", "superseded (1)", "broken_link (30)", "duplicate (29)"]
    assert memhint("check", "--all").stdout.count(".md:") == 90
    assert "90 things to mend. See: memhint check" in memhint("status").stdout
    shutil.rmtree(project / "docs/a-long-name-for-a-folder")
    assert "memhint check" not in memhint("status").stdout


def test_like_names_the_closest_notes_or_says_that_there_is_none(examples):
    draft = "# Blurry labels\nLabels come out blurry on the thermal printer when the PDF is scaled."
    assert found("--like", draft)[0][:2] == ("like", "label-printing.md")
    assert "label-printing.md" in memhint("check", "--like", draft).stdout
    assert memhint("check", "--like", "How to prune an apple tree").stdout == "There is no note on this.\n"
    assert json.loads(memhint("check", "--like", "How to prune an apple tree", "--json").stdout)["findings"] == []
    assert "empty" in memhint("check", "--like", " ", status=2).stderr


PIECES = [
    "[a](",
    "b.md",
    ")",
    "[[",
    "]]",
    "`",
    "\n",
    "This replaces ",
    "cwd: /",
    "id: a:1",
    "{{x}}",
    "# ",
    "---\n",
    "|",
]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_text_gives_references_on_its_own_lines(text):
    lines = f"Glaze.\n{text}".split("\n")
    note = build_note(Path("n.md"), lines, NoteContext()).note
    assert all(one.target.split()[0] in lines[one.line - 1] for one in note.references)
