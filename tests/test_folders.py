"""Which folders are a project's memory, in real git repositories."""

import json
import os
import pty
import random
import re
import shlex
import subprocess
from itertools import product
from pathlib import Path

import pytest
from agents import AIR, NOTES, PATIENT
from helpers import COMMAND, FILLER, commit, hook_prompt, memhint, memhint_json, write
from transcripts import HOSTS, TODAY, habit, keep

from memory_index.base import NO_DEADLINE, Run
from memory_index.sources import scan
from ranker import MemhintError, Ranker
from ranker.folders import find_sources
from ranker.folders.documentation import notes_in
from ranker.indexing import build_index
from ranker.records.tuning import adopt, stored_tuning
from ranker.settings.config import load_settings
from ranker.settings.edit import set_value
from ranker.tuning import Tuning
from ranker.workspace import Workspace

NOTE = "# Note\nSome text.\n"


@pytest.fixture(autouse=True)
def project(home):
    write(home, {"config.toml": PATIENT})
    commit({"src/app.py": "pass\n"})
    return Path.cwd()


def git(*arguments):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always"]
    subprocess.run([*command, *map(str, arguments)], check=True, capture_output=True)


def each(*names):
    return dict.fromkeys(names, NOTE)


def about_air(folder):
    return {f"{folder}/{name}": text for name, text in (FILLER | NOTES).items()}


def read(start=None):
    """The notes that count from there, by their paths from here."""
    return {os.path.relpath(file.path) for file in scan(find_sources(load_settings(start)), Run())}


def warnings():
    scan(find_sources(load_settings()), run := Run())
    return run.warnings


def hinted(reply):
    return re.findall(r"^- (.*?\.md[cx]?):", reply.get("hookSpecificOutput", {}).get("additionalContext", ""), re.M)


def claude_folder(project):
    return Path.home() / ".claude/projects" / re.sub("[^A-Za-z0-9]", "-", str(project))


def test_folders_for_agents_are_found_and_others_are_not(project):
    found = each(
        *(".claude/agent-memory/reviewer/MEMORY.md", ".claude/agent-memory-local/tester/a.md", ".claude/rules/a.md"),
        *("docs/adr/0001-a.md", "doc/ADRs/a.md", "docs/architecture/decisions/a.md", "decisions/a.md"),
        *("docs/solutions/build/a.md", "docs/learned/a.md", ".learnings/a.md", "docs/lessons-learned/a.md"),
        *(".cursor/rules/a.mdc", ".github/instructions/a.instructions.md", ".github/copilot-instructions.md"),
    )
    others = each("README.md", "AGENTS.md", "docs/a.md", "solutions/day1.md", "adr/README.md", ".claude/commands/a.md")
    write(project, found | others | {".gitignore": ".claude/\n"})
    assert read() == found.keys()


@pytest.mark.parametrize(
    ("variable", "place"),
    [
        (None, ".codex/memories"),
        (None, ".serena/memories/global"),
        (None, ".claude/agent-memory/reviewer"),
        ("CODEX_HOME", "moved/memories"),
        ("PI_MEMORY_DIR", "moved"),
    ],
)
def test_personal_folders_are_ranked_with_the_projects(project, monkeypatch, variable, place):
    monkeypatch.setenv(variable or "UNUSED", "~/moved")
    write(project, each("memory-bank/a.md"))
    write(Path.home(), each(f"{place}/b.md"))
    assert read() == {"memory-bank/a.md", f"../user/{place}/b.md"}


def test_a_package_has_the_folders_between_it_and_the_root(project):
    own = each("memory-bank/a.md", "services/docs/adr/a.md", "services/shop/.serena/memories/a.md")
    write(project, own | each("services/mail/.serena/memories/a.md") | {"services/shop/src/a.py": ""})
    assert read(project / "services/shop/src") == own.keys()
    assert read() == {"memory-bank/a.md"}


@pytest.mark.parametrize("place", [".serena/memories", ".cursor/rules", "docs/adr"])
def test_a_link_out_of_the_project_is_named_until_it_is_allowed(project, notes, place):
    (project / place).parent.mkdir()
    (project / place).symlink_to(notes)
    said = f"{re.escape(place)}: it links out.*follow_links true"
    with pytest.raises(MemhintError, match=said):
        read()
    assert re.search(said, hook_prompt(AIR)["systemMessage"])
    write(project, each("memory-bank/a.md"))
    assert (read(), bool(re.search(said, warnings()[0]))) == ({"memory-bank/a.md"}, True)
    set_value("follow_links", ["true"])
    assert (f"{place}/tabs.md" in read(), warnings()) == (True, [])


@pytest.mark.parametrize("seed", range(25))
def test_a_folders_notes_are_those_that_git_tracks_or_does_not_ignore(project, seed):
    draw, folders = random.Random(seed), ["docs", "docs/old", "docs/old/deep", "cli", "cli/docs"]
    files = ["/".join(parts) for parts in product(folders, ["a.md", "b.md", "c.pyc"])]
    commit(each(*draw.sample(files, 6)))
    rules = draw.sample(["*.pyc", "*.md", "a.md", "!b.md", "old/", "/docs", "docs/*", "deep", "cli/"], seed % 3)
    write(project, each(*draw.sample(files, 6)) | {".gitignore": "\n".join(rules)})
    for folder in [*folders, "cli/*.md", "docs/old/*.md", "docs/old/a.md", "."]:
        listing = ["git", "--glob-pathspecs", "ls-files", "--cached", "--others", "--exclude-standard", folder]
        expected = [name for name in subprocess.check_output(listing, text=True).split() if name.endswith(".md")]
        assert notes_in(project, [folder], NO_DEADLINE) == {folder: sorted(expected)}, rules


@pytest.mark.parametrize(("ignored", "loads"), [("docs/c.pyc", 0), ("cli/draft.md", 0), ("docs/draft.md", 1)])
def test_gits_index_is_loaded_only_for_a_folder_with_an_ignored_note(project, tmp_path, monkeypatch, ignored, loads):
    commit(each("docs/a.md") | {".gitignore": "draft.md\n*.pyc\n"})
    write(project, each(ignored))
    monkeypatch.setenv("GIT_TRACE2_EVENT", str(trace := tmp_path / "trace"))
    assert notes_in(project, ["docs"], NO_DEADLINE) == {"docs": ["docs/a.md"]}
    assert trace.read_text().count('"read/cache_nr"') == loads


def test_git_walks_the_whole_repository_only_once(project, tmp_path, monkeypatch):
    commit(each("docs/a.md"))
    monkeypatch.setenv("GIT_TRACE2_EVENT", str(trace := tmp_path / "trace"))
    assert notes_in(project, ["."], NO_DEADLINE) == {".": ["docs/a.md"]}
    assert trace.read_text().count('"event":"start"') == 1


@pytest.mark.parametrize("host", HOSTS)
def test_a_folder_that_was_read_from_is_in_without_what_is_not_documentation(project, host):
    kept = each("docs/plans/a.md", "docs/b.mdx", "docs/testing/c.md", "docs/agents.md", "cli/README.md", "cli/new.md")
    left = each(
        *("docs/draft.md", "docs/site/a.md", "docs/generated/a.md", "docs/vendor/x/a.md", "docs/CLAUDE.md"),
        *("docs/CHANGELOG.md", "docs/node_modules/x/a.md", "docs/b.sync-conflict-20260101-101010-ABC.mdx"),
        *("cli/src/a.md", "tests/docs/a.md", "third_party/docs/a.md", "private/a.md", "spec/a.md", "README.md"),
    )
    commit(kept | left | {".gitignore": "draft.md\nsite/\nprivate/\ncli/new.md\n"})
    write(project, {".gitignore": "draft.md\nsite/\nprivate/\n"} | each("docs/clone/a.md"))
    git("init", "docs/clone")
    log = host(TODAY - 1).say("go")
    for name in ("docs/plans/a.md", "cli/README.md", "tests/docs/a.md", "third_party/docs/a.md", "private/a.md"):
        log.read(project / name)
    keep(log.read(project / "spec/gone.md").read(project / "CLAUDE.md"))
    assert read() == kept.keys()
    said = [one["message"] for one in memhint_json("doctor", status=1)["findings"] if one["topic"] == "folders"]
    assert said == [f"{project}/cli/*.md (read in 1 past session)", f"{project}/docs (read in 1 past session)"]
    set_value("skip_memory", ["cli/*.md", "docs/testing"])
    assert read() == {"docs/plans/a.md", "docs/b.mdx", "docs/agents.md"}
    set_value("context", ["false"])
    with pytest.raises(MemhintError, match="No memory folder"):
        read()


def test_outside_git_a_folder_that_was_read_from_is_in_but_never_the_home(tmp_path, monkeypatch):
    for folder in (tmp_path / "plain", Path.home()):
        monkeypatch.chdir(write(folder, each("docs/a.md", "docs/vendor/b.md", "src/c.md")))
        habit(folder / "docs/a.md")
    with pytest.raises(MemhintError, match="No memory folder"):
        read()
    assert read(tmp_path / "plain") == {"../plain/docs/a.md"}


def test_a_new_folder_keeps_the_index_and_the_tuning_and_a_running_ranker_sees_it(project):
    commit(each("docs/a.md", "plans/b.md", "memory-bank/c.md") | about_air("spec"))

    def indexed():
        with Workspace(load_settings().config) as workspace:
            return build_index(workspace, find_sources(load_settings()), Run()).changed

    habit(project / "docs/a.md", days=[3])
    adopt(find_sources(load_settings()), tuned := Tuning(often=3))
    assert indexed() == 2
    habit(project / "plans/b.md", days=[2])
    assert (indexed(), stored_tuning(find_sources(load_settings()), Run())) == (1, tuned)
    with Ranker() as ranker:
        habit(project / "spec/tabs.md", days=[1])
        assert ranker.rank(AIR).results[0].path == str(project / "spec/air.md")


def test_notes_beside_the_code_take_feedback_and_are_exported_and_compared(project, tmp_path):
    commit(about_air("cli") | each("cli/src/deep.md", "memory-bank/a.md"))
    habit(project / "cli/tabs.md")
    assert hinted(hook_prompt(AIR, env={"MEMHINT_DEBUG": "1"}))[0] == str(project / "cli/air.md")
    memhint("feedback", "--wanted", "sea.md")
    memhint("replay", "--export", tmp_path / "suite")
    assert len(list((tmp_path / "suite").rglob("*.md"))) == len(read())
    assert memhint_json("compare", next((tmp_path / "home/debug").iterdir()))["same"]
    assert "outside" in memhint_json("rank", AIR, "--why-not", "cli/src/deep.md")["why_not"]["message"]


def test_added_folders_add_up_over_the_layers_and_may_be_globs(project, notes):
    packages = each("packages/a/docs/x.md", "packages/b/docs/deep/x.md", "packages/a/README.md")
    commit(packages | each("memory-bank/a.md", "packages/c/src/x.md", "[old]/a.md") | {".gitignore": ".mine\nbuilt/\n"})
    write(project, each(".mine/a.md", "packages/built/docs/x.md"))
    (project / "packages/out").mkdir()
    (project / "packages/out/docs").symlink_to(notes)
    write(project, {".memhint.toml": "add_memory = ['packages/*/docs', 'packages/**/README.md']"})
    write(Path.home(), each("own/a.md"))
    memhint("config", "set", "add_memory", "~/own", ".mine", "[old]")
    assert read() == {*packages, "memory-bank/a.md", ".mine/a.md", "[old]/a.md", "../user/own/a.md"}
    assert {file.name for file in scan(find_sources(load_settings()), Run())} >= packages.keys()
    listed = memhint_json("index", "--memory", "packages/*/docs")["blocks"]
    assert [os.path.relpath(block["path"]) for block in listed] == list(packages)[:2]
    assert "does not exist" in memhint("index", "--memory", "packages/*/none", status=1).stderr


@pytest.mark.parametrize("command", [["install", "claude-code", "--memory"], ["config", "set", "memory"]])
def test_a_folder_inside_a_project_is_that_projects_alone(project, tmp_path, command):
    write(project, each("docs/a.md", ".serena/memories/a.md"))
    other = write(tmp_path / "other", each("memory-bank/a.md", ".git/x"))
    done = memhint(*command, "docs")
    assert (read(), read(other)) == ({"docs/a.md"}, {"../other/memory-bank/a.md"})
    assert re.search(r"not read: \S+\.serena/memories.*add_memory", done.stdout + done.stderr)


@pytest.mark.parametrize("flags", [[], ["--project"]])
@pytest.mark.parametrize("later", [[], ["../notes"]])
def test_config_set_replaces_what_it_set_itself_but_not_what_was_set_for_the_project(project, notes, flags, later):
    write(project, each("docs/a.md"))
    memhint("config", "set", *flags, "memory", "docs")
    said = memhint("config", "set", "memory", *later).stderr
    assert load_settings().config.memory == ([str(project / "docs")] if flags else [str(notes)] * len(later))
    assert ("own `memory` holds here" in said) is bool(flags)


def test_a_released_config_that_names_one_projects_folder_for_all_still_holds(project, home, tmp_path):
    write(project, each("docs/a.md"))
    write(home, {"config.toml": f"{PATIENT}memory = ['{project / 'docs'}']"})
    other = write(tmp_path / "other", each("memory-bank/a.md", ".git/x"))
    assert read(other) == {"docs/a.md"}
    assert "lies in another project" in memhint("doctor", cwd=other, status=1).stdout


@pytest.mark.parametrize("place", ["../tree", ".claude/worktrees/tree"])
def test_a_worktree_has_its_own_copies_and_the_rest_from_the_main_checkout(project, monkeypatch, place):
    commit(each("docs/a.md", "plans/a.md", "wiki/a.md", "docs/adr/a.md"))
    write(project, each(".serena/memories/a.md", "mine/a.md") | {".memhint.toml": "add_memory = ['mine']"})
    write(claude_folder(project), each("memory/a.md"))
    habit(project / "plans/a.md")
    memhint("config", "set", "--project", "add_memory", "docs")
    in_main = {os.path.realpath(path) for path in read()}
    adopt(find_sources(load_settings()), tuned := Tuning(often=3))
    git("worktree", "add", place)
    monkeypatch.chdir(tree := (project / place).resolve())
    tracked = {str(project / name): str(tree / name) for name in ("docs/a.md", "plans/a.md", "docs/adr/a.md")}
    assert {os.path.realpath(path) for path in read()} == {tracked.get(path, path) for path in in_main}
    assert (len(in_main), stored_tuning(find_sources(load_settings()), Run())) == (6, tuned)
    memhint("config", "set", "--project", "memory", "wiki")
    assert "wiki/a.md" in read()
    monkeypatch.chdir(project)
    assert "wiki/a.md" in read()


@pytest.mark.parametrize("bare", ["x/.bare", "x/shop.git"])
def test_the_worktrees_of_a_bare_repository_share_their_memory(project, tmp_path, monkeypatch, bare):
    git("branch", "-M", "trunk")
    git("clone", "--bare", project, tmp_path / bare)
    for branch in ("trunk", "feature"):
        git("-C", tmp_path / bare, "worktree", "add", tmp_path / "x" / branch)
    own = write(claude_folder(tmp_path / bare) / "memory", each("a.md"))
    write(tmp_path, each("x/trunk/.serena/memories/a.md", "shared/a.md"))
    memhint("config", "set", "--project", "add_memory", tmp_path / "shared", cwd=tmp_path / "x/trunk")
    monkeypatch.chdir(tmp_path / "x/feature")
    assert read() == {os.path.relpath(own / "a.md"), "../trunk/.serena/memories/a.md", "../../shared/a.md"}


def test_the_sessions_project_decides_when_the_agent_has_moved_into_a_submodule(project, tmp_path):
    git("clone", project, tmp_path / "lib")
    git("submodule", "add", tmp_path / "lib", "vendor/lib")
    write(project, about_air(".serena/memories"))
    write(Path.home(), each(".pi/agent/memory/a.md"))
    moved = {"cwd": str(project / "vendor/lib")}
    at_the_root = {"CLAUDE_PROJECT_DIR": str(project)}
    assert hinted(hook_prompt(AIR, env=at_the_root, **moved)) == [str(project / ".serena/memories/air.md")]
    assert not hinted(hook_prompt(AIR, session_id="began there", **moved))
    commit(about_air("memory-bank"))
    git("worktree", "add", "../tree")
    in_tree = hook_prompt(AIR, env=at_the_root, session_id="tree", cwd=str(tmp_path / "tree"))
    assert hinted(in_tree) == [str(tmp_path / "tree/.serena/memories/air.md")]


def test_of_two_long_paths_that_begin_alike_each_has_its_own_claude_memory(tmp_path, monkeypatch):
    one, other = (write(tmp_path / ("a" * 200) / name, each(".git/x")) for name in ("shop", "mail"))
    folder = Path.home() / ".claude/projects" / f"{re.sub('[^A-Za-z0-9]', '-', str(one))[:200]}-1x2y3z"
    write(folder, each("memory/a.md"))
    assert len(read(one)) == 1
    HOSTS[1](cwd=one).say("hello").save(folder / "session.jsonl")
    assert len(read(one)) == 1
    with pytest.raises(MemhintError, match="No memory folder"):
        read(other)


@pytest.mark.parametrize("name", ["settings.json", "settings.local.json"])
def test_a_projects_settings_may_move_claudes_memory_only_inside_it(project, notes, name):
    write(project, each("kept/a.md", "memory-bank/a.md"))
    write(project, {f".claude/{name}": json.dumps({"autoMemoryDirectory": str(project / "kept")}).encode("utf-8-sig")})
    assert read() == {"kept/a.md", "memory-bank/a.md"}
    write(project, {f".claude/{name}": json.dumps({"autoMemoryDirectory": str(notes)})})
    assert read() == {"memory-bank/a.md"}
    fix = re.fullmatch(rf"Skipped {notes}: only \S+{name} names it. To allow that: memhint (.*)", warnings()[0])
    memhint(*shlex.split(fix[1]))
    assert ("../notes/tabs.md" in read(), warnings()) == (True, [])


@pytest.mark.parametrize(("filler", "is_seen"), [("", True), ("- x\n" * 200, False), (f"{'x' * 300}\n" * 90, False)])
def test_claudes_index_is_hinted_only_if_it_was_cut(project, filler, is_seen):
    write(claude_folder(project) / "memory", FILLER | {"MEMORY.md": f"{filler}\n{NOTES['air.md']}"})
    assert bool(hinted(hook_prompt(AIR))) is not is_seen


@pytest.mark.parametrize(
    ("name", "opening", "for_claude", "for_pi"),
    [
        (".claude/rules/air.md", "", False, True),
        (".claude/rules/air.md", "---\npaths:\n  - src/**\n---\n", True, True),
        (".cursor/rules/air.mdc", "---\nglobs: *.py\nalwaysApply: true\n---\n", True, True),
        ("docs/adr/imported twice.md", "", False, True),
        ("docs/adr/quoted.md", "", True, True),
        (".claude/skills/air/SKILL.md", "", False, True),
        (".agents/skills/air/SKILL.md", "", True, False),
        (".claude/skills/air/reference.md", "", True, True),
    ],
)
def test_what_a_host_loads_or_describes_by_itself_is_not_hinted(project, name, opening, for_claude, for_pi):
    imports = {
        "CLAUDE.md": "See @docs/rules.md and `@docs/adr/quoted.md`.",
        "docs/rules.md": r"@adr/imported\ twice.md",
    }
    commit({f"memory-bank/{own}": text for own, text in FILLER.items()} | imports | {name: opening + NOTES["air.md"]})
    habit(project / name)
    assert (str(project / name) in str(hook_prompt(AIR))) is for_claude
    event = json.dumps({"cwd": str(project), "kind": "cold", "text": AIR})
    assert (name in memhint("hook", "pi", stdin=event).stdout) is for_pi


@pytest.fixture
def documented(project):
    packages = each(*(f"packages/{name}/docs/a.md" for name in ("a", "b", "c")))
    others = each("README.md", "CHANGELOG.md", "tests/data/a.md", "built/a.md", ".claude/skills/a/SKILL.md")
    commit(
        packages | others | each("plans/a.md", "plans/b.md", "docs/adr/a.md", "docs/it's.md") | {".gitignore": "built"}
    )
    habit(project / "plans/a.md", days=[1, 2])


@pytest.mark.usefixtures("documented")
def test_without_a_terminal_install_lists_the_other_folders_and_prints_a_command_that_adds_them(project):
    said = memhint("install", "claude-code", cwd=project / "src").stdout
    assert re.findall(r"\d \[(.)\] +(\S+) +(\d+) +(\d+)", said) == [
        ("x", "plans", "2", "2"),
        (" ", "packages/*/docs", "3", "0"),
        (" ", "*.md", "1", "0"),
        (" ", "docs", "1", "0"),
    ]
    before = read()
    assert before == {"plans/a.md", "plans/b.md", "docs/adr/a.md"}
    memhint(*shlex.split(re.search("some of them: memhint (.*)", said)[1]), cwd=project / "src")
    assert read() - before == {"README.md", "docs/it's.md", *(f"packages/{name}/docs/a.md" for name in "abc")}
    assert "[ ]" not in memhint("install", "claude-code").stdout


@pytest.mark.usefixtures("documented")
def test_at_a_terminal_folders_are_ticked_and_unticked():
    def install(typed):
        ours, theirs = pty.openpty()
        os.write(ours, typed)
        done = subprocess.run([*COMMAND, "install", "claude-code"], stdin=theirs, capture_output=True, timeout=300)
        os.close(ours)
        os.close(theirs)
        assert done.returncode == 0
        return done.stdout.decode()

    assert "9 is not a number from 1 to 4" in install(b"9\n1, 3\n")
    assert read() == {"README.md", "docs/adr/a.md"}
    assert re.search(r"1 \[ \] +plans", install(b"1\n"))
    assert read() == {"README.md", "docs/adr/a.md", "plans/a.md", "plans/b.md"}


def test_install_and_doctor_name_the_setting_that_lets_claude_read_a_folder_outside(project, notes):
    write(claude_folder(project), each("memory/a.md"))
    said = memhint("install", "claude-code", "--add-memory", notes).stdout
    setting = json.loads("{" + re.search(r'settings.json: (".*)', said)[1] + "}")
    assert setting == {"permissions": {"additionalDirectories": [str(notes)]}}
    assert "additionalDirectories" in memhint("doctor").stdout
    write(project, {".claude/settings.local.json": json.dumps(setting)})
    assert "additionalDirectories" not in memhint("doctor").stdout
