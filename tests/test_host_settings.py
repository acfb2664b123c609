"""What `install` and `uninstall` do to a host's file that is also the user's, and what they say of it."""

import json
import socket
import sys
from pathlib import Path

import pytest
from helpers import memhint, memhint_json, write

from memory_index.base import MemhintError
from ranker.hosts import HOSTS, command_hooks
from ranker.settings.config import Config, load_settings

FILES = {"claude-code": ".claude/settings.json", "codex": ".codex/hooks.json"}
each_host = pytest.mark.parametrize("host", FILES)
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs the hooks that are written for sh")


def change(host, config):
    for one in HOSTS[host].installer.plan(None, config):
        if one.before != one.after:
            one.make()
    return (Path.home() / FILES[host]).read_text()


def commands(text):
    groups = (group for own in json.loads(text).get("hooks", {}).values() for group in own)
    return [hook["command"] for group in groups for hook in group["hooks"]]


@posix
@each_host
def test_a_hook_that_only_mentions_memhint_is_the_users(memory, host):
    start, ours, *_ = commands(change(host, Config()))
    theirs = [
        f"~/bin/audit.sh; memhint hook {host} --memory ~/notes",
        f"memhint hook {host}",
        f"echo 'memhint hook {host}' >> ~/log",
        *(f"{before}{ours}" for before in ("audit.sh; ", "audit.sh;", "audit.sh\n", "nice ", "A=1 ", "'a'|", "$(a)")),
        *(f"{one}{after}" for one in (start, ours) for after in ("; audit.sh", "\naudit.sh", " && echo 'x'")),
        ours.replace(" 2>", " --judge none 2>"),
        ours.replace("true", "echo 'it failed'"),
    ]
    group = {"hooks": [{"type": "command", "command": command} for command in theirs]}
    before = {"hooks": {"UserPromptSubmit": [group], "Stop": [group]}}
    file = write(Path.home(), {FILES[host]: json.dumps(before)}) / FILES[host]
    assert "a hook of your own that runs memhint" in memhint("install", host).stdout
    assert sorted(commands(file.read_text())) == sorted([*theirs, *theirs, start, ours, ours, ours])
    assert "a hook of your own that runs memhint" in memhint("uninstall", host).stdout
    assert json.loads(file.read_text()) == before


@posix
@each_host
@pytest.mark.parametrize("python", ["/opt/py-3.13t", '/Ann\'s é; $(x)/"a"\n/python', "C:/Program Files/python.exe"])
def test_its_own_hooks_are_known_whichever_python_wrote_them(monkeypatch, host, python):
    with monkeypatch.context() as patch:
        patch.setattr(command_hooks, "COMMAND", (python, *command_hooks.COMMAND[1:]))
        elsewhere = change(host, Config())
    moved = change(host, Config())
    assert [command_hooks.COMMAND[0] in command for command in commands(moved)] == [True] * 4
    write(Path.home(), {FILES[host]: elsewhere})
    assert json.loads(change(host, None)) == {}


@posix
def test_only_codex_is_told_to_use_its_hooks_command():
    assert "delete its hooks from settings.json" in commands(change("claude-code", Config()))[0]
    assert "remove its hooks with /hooks" in commands(change("codex", Config()))[0]


THEIRS = f"""{{
\t"//": "one comment",
\t"numbers": [
\t\t1.1,
\t\t-3,
\t\t{"9" * 500}
\t],
\t"//": "another, with ô, \\"quotes\\", \\n and half a pair: \\ud83d",
\t"empty": [
\t\t{{}},
\t\t[],
\t\t"",
\t\tnull,
\t\tfalse
\t],
\t"hooks": {{
\t\t"SessionStart": [
\t\t\t{{
\t\t\t\t"hooks": [
\t\t\t\t\t{{
\t\t\t\t\t\t"prompt": "Check",
\t\t\t\t\t\t"timeout": 1000
\t\t\t\t\t}}
\t\t\t\t]
\t\t\t}}
\t\t]
\t}}
}}
"""


@each_host
@pytest.mark.parametrize("number", ["1e400", "9" * 5000])
def test_a_number_that_could_not_be_written_back_leaves_the_file_as_it_is(host, number):
    write(Path.home(), {FILES[host]: f'{{"size": {number}}}'})
    with pytest.raises(MemhintError, match="left as it is"):
        change(host, Config())


@each_host
def test_the_users_json_comes_back_whole_and_in_its_own_layout(host):
    write(Path.home(), {FILES[host]: THEIRS})
    assert change(host, Config()).startswith(THEIRS.partition("\n\t\t]\n\t}")[0])
    assert change(host, None) == THEIRS


@each_host
def test_a_read_only_file_is_refused_before_anything_changes(notes, tmp_path, host):
    real = write(tmp_path, {"dotfiles.json": "{}"}) / "dotfiles.json"
    (link := Path.home() / FILES[host]).parent.mkdir(parents=True)
    link.symlink_to(real)
    real.chmod(0o444)
    assert f"{link} is read-only" in memhint("install", host, "--memory", notes, status=1).stderr
    assert (real.read_text(), list(link.parent.iterdir()), load_settings().config.memory) == ("{}", [link], [])
    assert f"hook {host}" in memhint("install", host, "--dry-run").stdout

    real.chmod(0o644)
    installed = change(host, Config())
    real.chmod(0o444)
    assert "Already installed" in memhint("install", host).stdout
    assert f"{link} is read-only" in memhint("uninstall", host, status=1).stderr
    assert real.read_text() == installed


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def put(host, project=None):
    for one in HOSTS[host].installer.plan(project, load_settings().config):
        one.make()


@pytest.mark.parametrize(
    ("host", "name"),
    [
        ("pi", ".pi"),
        ("opencode", ".opencode/plugins"),
        ("codex", ".codex/hooks.json"),
        ("claude-code", ".claude/settings.local.json"),
        ("claude-code", ".claude/skills/memhint/hooks"),
    ],
)
def test_a_projects_link_to_the_outside_is_not_written_through(memory, tmp_path, host, name):
    link, target = Path.cwd() / name, write(tmp_path / "outside", {"mine": ""}) / "target"
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(target)
    refusal = f"{link} is a link to {target}"
    assert refusal in memhint("install", host, "--project", status=1).stderr
    assert (target.exists(), files_in(Path.cwd())) == (False, {})

    put(host, Path.cwd())
    before = files_in(target.parent) | files_in(Path.cwd())
    assert refusal in memhint("uninstall", host, "--project", status=1).stderr
    assert files_in(target.parent) | files_in(Path.cwd()) == before


def test_links_that_stay_in_the_project_or_are_the_users_own_are_followed(memory, tmp_path):
    dotfiles, inside = tmp_path / "dotfiles", Path.cwd() / "agents"
    Path.home().mkdir()
    for name in (".pi", ".claude", ".codex", ".config", ".opencode"):
        for link, target in ((Path.home() / name, dotfiles / name), (Path(name), inside / name)):
            target.mkdir(parents=True)
            link.symlink_to(target)
    for host in HOSTS.values():
        host.installer.home().mkdir(exist_ok=True)
    for flags, folder in (([], dotfiles), (["--project"], inside)):
        memhint("install", *flags)
        assert {"memhint.js", "hooks.json", "command.mjs"} < {path.name for path in files_in(folder)}
        memhint("uninstall", *flags)
        assert list(files_in(folder).values()) == [b"{}\n"] * 2


def test_a_link_in_the_way_of_no_change_is_no_problem(memory, tmp_path):
    put("claude-code")
    Path(".claude").symlink_to(write(tmp_path / "shared", {"settings.local.json": "{}"}))
    assert [one["status"] for one in memhint_json("status")["hosts"]] == ["ok"]
    assert "Not installed" in memhint("uninstall", "--project").stdout


def test_uninstall_goes_on_after_a_host_that_it_refuses(memory):
    for host in HOSTS:
        put(host)
    write(Path.home(), {".pi/agent/extensions/memhint.js": "// mine"})
    (Path.home() / FILES["codex"]).chmod(0o444)
    done = memhint("uninstall", status=1)
    first, second, last = done.stderr.splitlines()
    assert ("not written by memhint" in first, "read-only" in second, "Pi and Codex" in last) == (True,) * 3
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["Removed"] * 3
    assert [path.name for path, text in files_in(Path.home()).items() if b"ranker" in text] == ["hooks.json"]


def statuses():
    return {one["topic"]: one["status"] for one in memhint_json("status")["hosts"] if "approve" not in one["message"]}


def rewrite(old, new):
    for path, text in files_in(Path.home()).items():
        path.write_bytes(text.replace(old.encode(), new.encode()))


@posix
def test_another_name_for_this_python_is_kept_but_another_environments_python_is_a_problem(memory, tmp_path):
    python = Path(sys.executable)
    (tmp_path / "linked").symlink_to(python.parent.parent)
    (other := tmp_path / "other/bin/python").parent.mkdir(parents=True)
    other.symlink_to(python)  # as every environment's is a link to the same program
    for host in HOSTS:
        put(host)
    rewrite(str(python), alias := str(tmp_path / "linked/bin" / ("python3" if python.name == "python" else "python")))
    before = files_in(Path.home())
    assert statuses() == dict.fromkeys(HOSTS, "ok")
    memhint("install")
    assert files_in(Path.home()) == before

    for name in (other, python.with_name("memhint"), tmp_path / "gone/python"):
        rewrite(alias, alias := str(name))
        assert statuses() == dict.fromkeys(HOSTS, "problem")
    memhint("install")
    assert statuses() == dict.fromkeys(HOSTS, "ok")


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("Install it again", "Put it back", dict.fromkeys(HOSTS, "note")),
        ("file://", "file:///gone", {"pi": "problem", "opencode": "problem"}),
        ('export default ["', 'export default ["/other', {"claude-code": "problem"}),
        ('"timeout": ', '"timeout": 9', {"claude-code": "note"}),
        ('"timeout": ', '"timeout": 0.', {"claude-code": "problem"}),
        ('"PreCompact"', '"Stop"', dict.fromkeys(FILES, "note")),
        ('"UserPromptSubmit": [', '"Stop": [', dict.fromkeys(FILES, "problem")),
        ('"type": "command"', '"type": "command", "async": true', dict.fromkeys(FILES, "problem")),
    ],
)
@posix
def test_only_what_keeps_this_memhint_from_hinting_is_a_problem(memory, old, new, found):
    for host in HOSTS:
        put(host)
    rewrite(old, new)
    assert statuses() == dict.fromkeys(HOSTS, "ok") | found


def test_endless_nesting_is_refused():
    write(Path.home(), {FILES["codex"]: "[" * 100_000})
    assert "left as it is" in memhint("install", "codex", status=1).stderr


@pytest.mark.parametrize("flag", ["--shared", "--not-shared"])
def test_install_ends_by_saying_that_the_judge_is_down_or_was_not_tried(memory, flag):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = memhint("install", "pi", "--judge", f"http://127.0.0.1:{closed.getsockname()[1]}", flag)
        assert "No connection" in done.stderr
        assert "Your judge did not work" in done.stdout.splitlines()[-1]
        assert "Your judge was not contacted" in memhint("install", "pi").stdout.splitlines()[-1]
        assert "No connection" in memhint("doctor", status=1).stdout
