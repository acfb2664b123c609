"""What a new user sees first: the end of `install`, `log`, the next step in `status`, and `uninstall`."""

import io
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from agents import AIR, SEA, claude_command, codex_command, host_environment, only_loopback, opencode_command
from helpers import hook_event, hook_prompt, memhint, memhint_json, on_a_terminal, recorded, write
from transcripts import EVERY_HOST, TODAY, PiTranscript, keep

from ranker.cli.streams import ProgressDisplay
from ranker.settings.edit import set_value


def past(text, days_ago, host=PiTranscript):
    log = host(TODAY - days_ago).say(text).say("Done.", "assistant")
    path = keep(log)
    if path.is_file():
        os.utime(path, (1e9 - days_ago,) * 2)


def end_of_install():
    return memhint("install", "pi").stdout.rpartition("\n\n")[2].splitlines()


@pytest.mark.parametrize("host", [EVERY_HOST[1], EVERY_HOST[-1]])  # a file, and a database
def test_install_ends_with_the_hint_for_a_past_message(memory, host):
    past(AIR, 1, host)
    opening, *hint = end_of_install()
    assert re.fullmatch(rf'For your message of [\d-]+, "{re.escape(AIR)}", the agent would get:', opening)
    assert (hint[1].startswith(f"- {memory / 'air.md'}"), hint[-1], recorded()) == (True, "</memhint>", [])


def test_it_is_the_newest_message_that_earns_one_and_no_secret_of_it_is_shown(memory):
    secret = "ghp_" + "aB3x9Qz7" * 5
    for days_ago, text in enumerate(["hi", "Translate the poem into Latin verse", f"{SEA} token={secret}", AIR], 1):
        past(text, days_ago)
    opening, _, pointer, _ = end_of_install()
    assert (SEA in opening, secret in opening, "sea.md" in pointer) == (True, False, True)


def test_what_that_session_went_on_to_read_does_not_make_its_hint(memory):
    keep(PiTranscript(TODAY - 1).say("Translate the poem into Latin verse").read(memory / "air.md"))
    opening, answer = end_of_install()
    assert ("Latin verse" in opening, answer.startswith("no hint")) == (True, True)


def test_with_context_off_no_past_message_is_read(memory):
    past(SEA, 1)
    set_value("context", ["false"])
    assert end_of_install()[0].startswith("No past message")


def test_many_other_folders_take_few_lines(home):
    write(Path.cwd(), {".pi/memory/air.md": AIR} | {f"part{at}/notes.md": "Text.\n" for at in range(25)})
    lines = memhint("install", "pi", "--judge", "none").stdout.splitlines()
    assert sum("part" in line for line in lines) == 7  # five rows, the others, and the command
    assert "Not listed: 5 smaller folders, with 5 notes in all." in lines


@pytest.mark.slow
@pytest.mark.parametrize("build", ["claude-code", "codex", "opencode-1", "opencode-2"])
def test_the_offered_search_tool_is_accepted_by_the_real_host(memory, server, build):
    host = build.removesuffix("-1").removesuffix("-2")
    (offer,) = (line for line in memhint("install", host).stdout.splitlines() if " mcp add " in line)
    programs = {
        "claude-code": claude_command,
        "codex": codex_command,
        "opencode": lambda: opencode_command(int(build[-1])),
    }
    env = (
        host_environment()
        | only_loopback(server)
        | {"OPENCODE_DISABLE_MODELS_FETCH": "1", "npm_config_offline": "true"}
    )
    command = [*programs[host](), *shlex.split(offer)[1:]]
    subprocess.run(command, env=env, check=True, stdin=subprocess.DEVNULL, timeout=120)
    settings = (path for top in (Path.home(), Path.cwd()) for path in top.rglob("*") if path.is_file())
    assert any(re.search(rb'"ranker",\s*"mcp"', path.read_bytes()) for path in settings)


def test_log_shows_each_message_and_explains_a_run_as_it_was_then(memory):
    hook_prompt(AIR, session_id="one")
    hook_prompt("Translate the poem into Latin verse", session_id="two")
    (memory / "air.md").unlink()
    assert re.search(rf"Latin verse +\(silent\)\n2 .*{re.escape(AIR)} +\? +air.md", memhint("log").stdout)
    assert on_a_terminal("log")[4] == f'   "{AIR}"'
    assert re.search(
        r"air\.md:1-\d+\n +terms: .*zeppelin.*\n +helped by: words", memhint("log", "2", "--explain").stdout
    )
    assert "helped by" not in memhint("log", "2").stdout
    assert re.search(r"No hint\. .* came closest\..* under the threshold of 0\.3", memhint("log", "--explain").stdout)
    assert recorded()[0].results[0]["explanation"]["passage"] == ""


def test_a_run_without_an_explanation_says_so(memory, sabotage):
    hook_prompt(AIR, env=sabotage("os.abort()"))
    assert "has no explanation" in memhint("log", "1", "--explain").stdout


def next_step():
    return (memhint_json("status")["next"] or {}).get("step")


@pytest.fixture
def working(memory):
    memhint("install", "pi")
    hook_prompt(AIR)
    assert memhint("status").stdout.endswith("Next: nothing to do.\n")
    return memory


@pytest.mark.parametrize(
    ("files", "step"),
    [
        ({"old.md": "Café au lait".encode("cp1252")}, "fix_notes"),
        ({"links.md": "".join(f"See [it](gone{at}.md) first.\n\n" for at in range(5))}, "mend_notes"),
    ],
)
def test_what_is_wrong_with_the_notes_is_a_step_in_status_and_a_finding_in_doctor(working, files, step):
    write(working, files)
    assert next_step() == step
    assert step in [finding["step"] for finding in memhint_json("doctor")["findings"]]


def test_status_does_not_say_that_nothing_is_to_do_beside_a_remark(working):
    set_value("exclude", ["nothing-like-this/"])
    assert memhint("status").stdout.endswith("`memhint doctor` has 1 remark.\n")


def test_a_named_folder_that_is_gone_is_a_problem_but_hints_go_on(working, tmp_path):
    set_value("memory", [str(working), str(tmp_path / "gone")])
    assert (next_step(), memhint_json("status")["working"]) == ("fix_notes", True)
    assert f"{tmp_path / 'gone'} does not exist" in memhint("doctor", status=1).stdout


def test_uninstall_says_what_it_removed_and_what_remains(memory, home):
    for host in ("claude-code", "pi"):
        memhint("install", host)
    memhint("hook", "claude-code", stdin=hook_event("UserPromptSubmit", prompt=AIR))
    shown = memhint("uninstall", "claude-code").stdout
    assert f"Removed memhint's hooks from {Path.home() / '.claude/settings.json'}" in shown
    assert "still installed in Pi." in shown
    assert re.findall(r"B  (\S+) \(", shown) == [str(home / "cache"), str(home)]
    assert "still installed" not in memhint("uninstall").stdout


def test_one_of_a_thing_is_never_a_plural(home, tmp_path):
    set_value("memory", [str(folder := write(tmp_path / "one", {"air.md": AIR}))])
    log = keep(PiTranscript(TODAY - 1).say(AIR).read(folder / "air.md"))
    hook_prompt(AIR)
    commands = [["install", "pi", "--judge", "none"], ["index"], ["status"], ["doctor"], ["check"], ["tune"]]
    commands += [["replay", "--export", tmp_path / "suite"], ["evidence", log], ["log", "--clear"]]
    shown = "".join(done.stdout + done.stderr for done in (memhint(*words) for words in commands))
    assert "1 checkpoint " in shown
    assert re.findall(r"(?<![\d.,])1 (?:[a-z]+ )?(?!is|was|has)[a-z]{2,}s\b", shown) == []


def test_why_not_blames_the_pool_only_for_a_note_outside_it(memory):
    fate = memhint_json("rank", "Translate the poem into Latin verse", "--why-not", "air.md")["why_not"]
    assert (fate["stage"], "pool" in fate["message"]) == ("bar", False)


def test_a_hosts_broken_settings_and_a_folder_without_notes_are_steps(working):
    for note in working.iterdir():
        note.unlink()
    assert next_step() == "add_notes"
    write(Path.home(), {".claude/settings.json": "{"})
    step = memhint_json("status")["next"]
    assert (step["step"], "not valid JSON" in step["message"]) == ("fix_host", True)


def test_a_slow_step_gets_a_bar_on_a_terminal_and_a_quick_one_nothing(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := io.StringIO())
    terminal.isatty = lambda: True
    with ProgressDisplay() as progress:
        progress("Reading", 1, 2)
        monkeypatch.setattr("ranker.cli.streams._QUIET_SECONDS", 0)
        progress("Embedding", 1, 2)
    assert ("Reading" in terminal.getvalue(), bool(re.search("Embedding.*50%", terminal.getvalue()))) == (False, True)


def test_feedback_and_log_refuse_what_makes_no_sense(working):
    assert "Name a note" in memhint("feedback", status=2).stderr
    assert "both wrong and wanted" in memhint("feedback", "--wrong", "air.md", "--wanted", "air.md", status=2).stderr
    assert "takes no single one" in memhint("log", "--clear", "--explain", status=2).stderr
    assert len(recorded()) == 1
