"""`status`, and what it and `log` say the agent did with a hint."""

from pathlib import Path

import pytest
from agents import AIR, SEA
from helpers import hook_prompt, loopback_server, memhint, memhint_json, on_a_terminal, recorded, write
from rich.cells import cell_len
from transcripts import HOSTS, START, TODAY, ClaudeTranscript, PiTranscript, habit, keep

from ranker.folders import find_sources
from ranker.health.survey import Finding
from ranker.hub.fetch import cached_path
from ranker.hub.spec import catalogue
from ranker.records import history
from ranker.records.tuning import adopt
from ranker.settings.config import load_settings
from ranker.settings.edit import set_value
from ranker.tuning import JudgeEvaluation, Tuning


def record(day, *notes, second=0, **fields):
    """Record a hook's run in that day's session, so many seconds after its start."""
    results = [{"path": str(note), "hinted": True, "score": 0.9, "start_line": 1, "end_line": 2} for note in notes]
    usual = {"kind": "cold", "host": "claude-code", "trigger": "cold", "seconds": 0.5, "session": f"session-{day}"}
    usual |= {"project": str(Path.cwd()), "cwd": str(Path.cwd()), "outcome": "hinted" if notes else "silent"}
    at = START.timestamp() + day * 24 * 3600 + second
    history.record(history.HookRun(id=f"{day:05}-{second:05}", at=at, results=results, **usual | fields))


def read_after():
    """The names of the notes read after each run, oldest first."""
    return [run["read"] and [Path(note).name for note in run["read"]] for run in memhint_json("log")["runs"]][::-1]


def step():
    return (memhint_json("status")["next"] or {}).get("step")


@pytest.fixture
def installed(memory):
    memhint("install", "claude-code")
    return memory


def test_each_next_step_leads_to_the_one_after_it(notes, home):
    write(home, {"config.toml": 'embedder = "none"\nshadow = true\ndeadline_cold = 60\n'})
    assert (step(), memhint_json("status")["working"]) == ("install", False)
    memhint("install", "claude-code")
    assert step() == "add_notes"
    set_value("add_memory", [str(notes)])
    set_value("deadline_cold", ["200"])
    assert memhint_json("status")["next"]["command"] == "memhint install claude-code"
    memhint("install", "claude-code")
    assert step() == "end_shadow"
    set_value("shadow", ["false"])
    assert memhint_json("status", env={"MEMHINT_DISABLE": "1"})["next"]["step"] == "unpause"
    set_value("paused", ["true"])
    assert memhint_json("status")["next"]["command"] == "memhint config set paused false"
    set_value("paused", [])
    assert step() == "first_message"
    hook_prompt("When does the canteen close on holidays?")
    assert memhint_json("status")["next"]["command"] == "memhint config set judge agent"
    set_value("judge", ["none"])
    said = memhint_json("status")
    assert (said["next"], said["working"], said["notes"], said["index"]) == (None, True, 3, "ready")
    assert said["runs"][0]["hinted"] == [str(notes / "lunch.md")]
    assert memhint("status").stdout.splitlines()[0] == "memhint is working."


def test_a_real_hooks_hint_is_joined_to_its_sessions_reads(installed):
    log = ClaudeTranscript(TODAY + 1)
    hook_prompt(AIR, session_id=f"session-{log.day}")
    keep(log.say(AIR).hint(*recorded()[0].hinted).read(installed / "air.md"))
    assert memhint_json("status")["runs"][0]["read"] == [str(installed / "air.md")]
    assert "read a hinted note after 1 of 1." in memhint("status").stdout
    assert "1/1   air.md" in memhint("log").stdout
    assert "hinted, read" in memhint("log", "1").stdout


@pytest.mark.parametrize("host", HOSTS)
def test_a_hint_counts_as_read_only_by_its_own_session_until_the_next_compaction(host, memory, tmp_path):
    air, sea, linked = memory / "air.md", memory / "sea.md", tmp_path / "linked"
    linked.symlink_to(memory)
    record(1, linked / "air.md", sea)
    keep(host(1).say(AIR).run(f"cat {air}"))
    record(2, air, second=100)  # read before the hint, and in other sessions
    keep(host(2).say(AIR).read(air))
    record(3, air)
    record(3, air, sea, second=1, kind="compaction")
    keep(host(3).say(AIR).compact(SEA).read(air))
    record(4, air)  # a session without any read
    keep(host(4).say(AIR).say("Done.", "assistant"), "session-4")
    assert read_after() == [["air.md"], [], [], ["air.md"], []]
    assert "hinted, not read" in memhint("log", "1").stdout
    assert memhint_json("log", "3")["read"] == []


@pytest.mark.parametrize("cause", ["no transcript", "no session", "shadow", "context", "history", "config"])
def test_nothing_is_called_unread_where_that_cannot_be_known(memory, home, cause):
    record(1, memory / "air.md", **{"shadow": {"shadow": True}, "no session": {"session": None}}.get(cause, {}))
    keep(PiTranscript(2 if cause == "no transcript" else 1).say(AIR).read(memory / "sea.md"))
    if cause in ("context", "history"):
        set_value(cause, ["false"])
    elif cause == "config":
        write(home, {"config.toml": "["})
    assert read_after() == [None]
    for shown in (memhint(*words).stdout for words in (["status"], ["log"], ["log", "1"])):
        assert not any(claim in shown for claim in ("not read", "0/1", "0 of 1"))


def test_a_read_that_the_log_files_under_a_fork_is_not_called_unread(memory):
    record(1, memory / "air.md")
    log = ClaudeTranscript(1).say(AIR).hint(memory / "air.md").read(memory / "air.md")
    keep(log, "session-1")
    assert read_after() == [["air.md"]]
    log.entries = [entry | {"sessionId": "a-fork"} for entry in log.entries]
    keep(log, "a-fork")
    assert read_after() != [[]]


def test_the_runs_of_other_projects_are_joined_to_their_own_transcripts(memory, tmp_path):
    record(1, memory / "air.md", project=str(tmp_path / "deleted"))
    record(2, memory / "air.md")
    keep(PiTranscript(2).say(AIR).read(memory / "air.md"))
    assert [run["read"] for run in memhint_json("log", "--all", cwd=memory)["runs"]] == [[str(memory / "air.md")], None]


def test_a_broken_config_is_the_next_step_and_the_runs_still_show(memory, home):
    record(1, memory / "air.md")
    write(home, {"config.toml": "hint_sise = 3"})
    shown = " ".join(memhint("status").stdout.split())
    assert all(part in shown for part in ("gives no hints", "air.md", "Did you mean 'hint_size'?"))
    assert step() == "fix_config"


def test_without_history_it_says_so_and_waits_for_no_run(installed):
    record(1, outcome="failed")
    set_value("history", ["false"])
    assert "`history` is off" in memhint("status").stdout
    assert (step(), memhint_json("status")["runs"]) == (None, [])


def test_a_failed_run_is_the_next_step_until_one_succeeds(installed):
    record(1, outcome="failed", problem="The ranking crashed. Run: memhint index")
    assert memhint_json("status")["next"]["command"] == "memhint doctor"
    assert "The ranking crashed." in memhint_json("status")["next"]["message"]
    record(2)
    assert step() is None


def test_it_contacts_no_server_downloads_nothing_and_loads_no_judge(installed, hub):
    record(1)
    asked = []
    with loopback_server(asked.append) as url:
        set_value("judge", [url])
        assert memhint_json("status")["judge"] == url
    set_value("judge", ["smollm2-135m"])
    assert memhint_json("status")["next"]["command"] == "memhint models pull smollm2-135m"
    set_value("judge", ["default"])
    default = catalogue().judges[catalogue().default_judge]
    write(cached_path(default).parent, {cached_path(default).name: "loading this would fail"})
    assert (memhint_json("status")["judge"], step()) == (default.name, None)
    set_value("embedder", ["default"])
    assert memhint_json("status")["next"]["command"] == "memhint models pull minilm-l6"
    assert (asked, hub.requests) == ([], [])


def test_a_judge_that_was_switched_off_asks_for_another(installed):
    name = "big at http://127.0.0.1:9"
    set_value("judge", ["http://127.0.0.1:9"])
    adopt(find_sources(load_settings()), Tuning(proofs={name: JudgeEvaluation(None, 0, -0.1, 0.1, 30)}))
    record(1, problem=f"No judge ran: {name} is switched off.")
    assert "switched off on your sessions" in memhint("status").stdout
    assert step() == "choose_judge"


def test_it_asks_for_tune_once_there_is_enough_history_and_not_again_if_nothing_won(installed):
    record(1)
    for ago in range(1, 21):
        assert ago != 20 or step() is None
        keep(PiTranscript(TODAY - ago).say(AIR).read(installed / "air.md"))
    memhint("tune", "--dry-run")
    assert step() == "tune"
    assert not memhint_json("tune")["adopted"]
    assert step() is None


def test_it_asks_to_finish_an_index_that_one_hook_could_not(installed, downloaded):
    record(1)
    set_value("embedder", [str(downloaded["minilm-l6"])])
    write(installed, {f"{at}.md": f"Fact number {at}.\n" for at in range(50)})
    assert (step(), memhint_json("status")["index"]) == ("index", "unfinished")
    memhint("index")
    assert step() is None


@pytest.fixture
def crowded(tmp_path):
    folders = [
        write(tmp_path / f"{'long-' * 20}{at}", {"嵐の中の飛行船\x1b[2J" * 4 + ".md": "Moor it."}) for at in range(6)
    ]
    set_value("memory", list(map(str, folders)))
    notes = [next(folder.iterdir()) for folder in folders]
    habit(notes[0])
    for day in range(TODAY - 12, TODAY):
        record(day, *notes[:5], kind="compaction", seconds=29.5, problem="A long story. " * 30, hint="A hint. " * 30)


@pytest.mark.parametrize("command", ["status", "log"])
def test_long_names_neither_wrap_nor_reach_the_terminal_raw(crowded, command):
    lines = on_a_terminal(command)
    assert len(lines) < 24
    assert max(map(cell_len, lines)) <= 80
    assert "嵐の中" in "".join(lines)
    assert "\x1b" not in "".join(lines)


def test_four_hosts_with_long_findings_still_fit_one_screen(crowded, monkeypatch):
    story = f"/{'deep/' * 30}settings.json " + "is not as it should be.\n" * 20
    findings = [
        Finding(host, status, f"{story} Run: memhint install {host}", "fix_host" if status == "problem" else None)
        for host in ("pi", "claude-code", "codex", "opencode")
        for status in ("ok", "note", "ok" if host == "pi" else "problem")
    ]
    monkeypatch.setattr("ranker.health._host", lambda host, _: [one for one in findings if one.topic == host.name])
    lines = memhint("status").stdout.splitlines()
    assert len(lines) < 24
    assert max(map(cell_len, lines)) <= 80
    assert "Hosts    claude-code (problem), codex (problem), opencode (problem), pi (note)" in lines
    assert (lines[0], lines[-1]) == ("memhint has a problem.", "  memhint install claude-code")
    assert len(memhint_json("status")["hosts"]) == 12


@pytest.mark.parametrize("is_hinted", [False, True])
def test_ten_runs_without_a_hint_or_without_a_read_are_worth_a_look(installed, is_hinted):
    for day in range(10):
        assert day != 9 or step() is None
        record(day, *[installed / "air.md"] * is_hinted)
        keep(PiTranscript(day).say(AIR).say("Done.", "assistant"))
    assert step() == "review_hints"
