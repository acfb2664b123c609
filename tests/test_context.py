"""What past sessions read and what git knows: how that is gathered, and what it may do to a hint."""

import json
import subprocess
import time
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest
from agents import AIR, NOTES, SEA, Claude, Pi, assert_each_extends_the_last, hinted, hints
from helpers import (
    EXAMPLES,
    FILLER,
    commit,
    hinted_names,
    hook_event,
    memhint,
    memhint_json,
    names,
    rank,
    recorded,
    write,
)
from stand_ins import report_on
from transcripts import EVERY_HOST, HOSTS, TODAY, ClaudeTranscript, PiTranscript, habit, keep

from memory_index.base import Code, Deadline, Run
from ranker.context import commits, gather, read_log
from ranker.settings.config import load_settings
from ranker.settings.edit import set_value
from ranker.state import Kind, State
from ranker.state.past import Past, PastRead

VAGUE = ["continue", "What should we do next?", "Let's get back to work", "/work 12", "hi, pick up the next task"]
SMALL_TALK = ["hi", "Thanks a lot!", "thanks, that really helped", "good morning team", "how are you?", "ok", "2"]
SMALL_TALK += [
    "Hi Ada!",
    "thanks for the quick turnaround",
    "Thanks, that did the trick.",
    "hey, how's it going today?",
]
SMALL_TALK += ["nice work", "gracias por la ayuda", "Спасибо большое!", "谢谢", "👍"]
DAY = 24 * 3600


def gathered(run=None):
    return gather(Path.cwd(), load_settings().config, run or Run())


def notes_read():
    return [Path(read.note).name for read in gathered().reads]


@pytest.mark.parametrize("host", EVERY_HOST)
def test_a_habit_wins_a_vague_request_but_no_topical_one_and_no_small_talk(memory, host):
    assert not any(rank(memory, text).hint for text in VAGUE)
    habit(memory / "tabs.md", host=host)
    assert {text: hinted_names(rank(memory, text)) for text in VAGUE} == {text: ["tabs.md"] for text in VAGUE}
    assert "[read in 3 past sessions]" in rank(memory, VAGUE[0]).hint
    assert hinted_names(rank(memory, AIR)) == ["air.md"]
    assert [text for text in SMALL_TALK if rank(memory, text).hint] == []


def test_no_habit_takes_the_lead_from_a_note_that_a_request_plainly_fits(examples):
    cases = map(json.loads, (EXAMPLES / "cases.jsonl").read_text().splitlines())
    rankings = {case["query"]: rank(examples, case["query"]) for case in cases if case["kind"] == "cold"}
    before = {query: hinted_names(ranking)[0] for query, ranking in rankings.items() if ranking.hint}
    write(examples, FILLER)
    habit(examples / "fonts.md", days=range(1, 40))
    assert len(before) > 5
    assert {query: names(rank(examples, query))[0] for query in before} == before


def test_nor_from_one_that_a_compaction_summary_plainly_fits(memory):
    habit(memory / "tabs.md", days=range(1, 40))
    assert hinted_names(rank(memory, f"## Goal\n{SEA}", kind="compaction"))[0] == "sea.md"


def test_a_recent_habit_beats_an_old_one_and_a_very_old_one_earns_no_hint(memory):
    habit(memory / "tabs.md", days=range(200, 210))
    assert rank(memory, "continue").hint is None
    habit(memory / "fonts.md", days=range(40, 50))
    habit(memory / "lunch.md", days=(1, 2))
    assert names(rank(memory, "continue"))[:3] == ["lunch.md", "fonts.md", "tabs.md"]


@pytest.mark.parametrize("setting", ["context", "history"])
def test_either_setting_turns_the_past_off(memory, home, setting):
    before = rank(memory, "what next?").results
    habit(memory / "tabs.md")
    set_value(setting, ["false"])
    memhint("index")
    assert rank(memory, "what next?").results == before
    assert not (home / "cache/context").exists()


def test_a_repository_may_turn_the_past_off_but_not_on(memory):
    write(Path.cwd(), {".memhint.toml": "context = false\n"})
    assert not load_settings().config.context
    write(Path.cwd(), {".memhint.toml": "context = true\n"})
    set_value("context", ["false"])
    assert not load_settings().config.context


def simulate(memory, reads_unaided, sessions):
    """An agent that reads whatever is hinted, twice a day. Give the hint of each session."""
    reads, given = [], []
    for session in range(sessions):
        now = 1e9 + session * DAY / 2
        pointed = hinted_names(report_on(memory, "continue", past=Past(tuple(reads)), asked_at=now).ranking)
        read = dict.fromkeys([*pointed, *reads_unaided(session)])
        reads += [PastRead(now + 9, str(session), str(memory / name), name in pointed) for name in read]
        given.append(pointed)
    return given


@pytest.mark.parametrize("new_habit", [[], ["fonts.md"]])
def test_a_hint_does_not_feed_on_itself(memory, new_habit):
    given = simulate(memory, lambda session: ["tabs.md"] if session < 5 else new_habit, 120)
    assert given[1:6] == [["tabs.md"]] * 5
    assert not any("tabs.md" in hint for hint in given[40:])


def test_a_habit_that_goes_on_is_still_hinted_most_of_the_time(memory):
    assert simulate(memory, lambda _: ["tabs.md"], 120)[60:].count(["tabs.md"]) > 40


@pytest.mark.parametrize("host", EVERY_HOST)
def test_the_log_has_paths_and_times_and_knows_which_reads_followed_a_hint(memory, home, host):
    log = host(TODAY - 1).say("the secret plan").hint(memory / "air.md").read(memory / "air.md", output="secret text")
    log.run(f"cd {memory} && cat sea.md").run(f"grep secret {memory}/tabs.md").read("code.py")
    keep(log.read(memory / "lunch.md", output="Permission denied", is_error=True))
    assert [(Path(read.note).name, read.was_hinted) for read in gathered().reads] == [
        ("air.md", True),
        ("sea.md", False),
    ]
    assert {int((time.time() - read.at) / DAY) for read in gathered().reads} == {1}
    assert not any(b"secret" in path.read_bytes() for path in (home / "cache/context").iterdir())


def test_a_fork_counts_once_and_another_projects_sessions_not_at_all(memory):
    log = PiTranscript(TODAY - 1).say("go").read(memory / "air.md")
    keep(log), keep(log.read(memory / "sea.md"), "fork")
    for host in EVERY_HOST:
        keep(host(TODAY - 2, cwd=f"{Path.cwd()}-other").say("go").read(memory / "tabs.md"))
    assert notes_read() == ["air.md", "sea.md"]


@pytest.fixture
def lines_read(monkeypatch):
    lines, real = [], read_log.lines_from
    monkeypatch.setattr(read_log, "lines_from", lambda *given: (lines.append(one) or one for one in real(*given)))
    return lines


@pytest.mark.parametrize("host", HOSTS)
def test_only_what_is_new_is_read(memory, lines_read, host):
    habit(memory / "tabs.md", host=host)
    path = keep(log := host(TODAY - 5).say("go").hint(memory / "air.md"))
    gathered()
    lines_read.clear()
    assert notes_read() == ["tabs.md"] * 3
    assert lines_read == []

    whole = keep(log.read(Path("../notes/air.md"))).read_bytes()
    path.write_bytes(whole[: whole.index(b"../notes")])  # the host is in the middle of a line
    assert len(gathered().reads) == 3
    path.write_bytes(whole)
    assert (gathered().reads[0].note, gathered().reads[0].was_hinted) == (str(memory / "air.md"), True)
    assert len(lines_read) == 3


def test_the_log_follows_transcripts_that_are_deleted_or_written_anew(memory):
    first, second = habit(memory / "a-long-name.md", days=(2, 1))
    gathered()
    first.unlink()
    PiTranscript(TODAY - 1).read(memory / "air.md").save(second)
    assert notes_read() == ["air.md"]


def test_a_hook_short_of_time_reads_the_newest_sessions_and_the_next_goes_on(memory, monkeypatch):
    habit(memory / "tabs.md", days=range(20, 1, -1))
    habit(memory / "air.md", days=[1])
    ticks = count()
    short = Run(Deadline(0.3, lambda: next(ticks) / 100))
    reads = gathered(short).reads
    assert 0 < len(reads) < 20
    assert reads[-1].note == str(memory / "air.md")
    assert short.noticed(Code.PAST_PENDING)
    assert len(gathered().reads) == 20


@pytest.mark.slow
@pytest.mark.parametrize("command", [["index"], ["install", "pi"]])
def test_index_and_install_read_the_backlog_and_clearing_the_log_forgets_it(memory, home, lines_read, command):
    habit(memory / "tabs.md")
    memhint(*command)
    lines_read.clear()
    assert (notes_read(), lines_read) == (["tabs.md"] * 3, [])
    memhint("log", "--clear")
    assert not (home / "cache/context").exists()


@pytest.mark.parametrize("damage", [b"", b"not a database" * 99])
def test_a_damaged_log_or_transcript_costs_no_hint(memory, home, damage):
    paths = habit(memory / "tabs.md")
    gathered()
    for path in (home / "cache/context").glob("*.sqlite"):
        path.write_bytes(damage)
    odd = [b"\xff.md", b'{"type": "message", "message": 7, "x": ".md"}', b'{"type": "x", "cwd": "\\u0000\\ud800.md"}']
    odd += [json.dumps(entry).encode() for entry in PiTranscript().read("\ud83d.md").hint("/\ud83d.md").entries[1:]]
    paths[0].write_bytes(b"\n".join([paths[0].read_bytes(), *odd, paths[0].read_bytes()]))
    assert hinted_names(rank(memory, "continue")) == ["tabs.md"]


@pytest.fixture
def repository(home):
    """Notes in git, of which one has changed with src/rates.py."""
    notes = {f"docs/{name}": text for name, text in (FILLER | NOTES).items()}
    commit(notes | {"docs/münz prüfung.md": "Coins.\n"}, days_ago=90)
    commit({"src/rates.py": "1", "docs/münz prüfung.md": "Coins and notes.\n"}, days_ago=60)
    commit({"src/other.py": "1", "docs/tabs.md": "Two spaces.\n"}, days_ago=50)
    set_value("memory", ["docs"])
    return Path.cwd() / "docs"


def after_touching(repository, *files):
    state = replace(
        State.from_text("Work went on.", Kind.COMPACTION), files=tuple(str(Path.cwd() / one) for one in files)
    )
    return report_on(repository, state, past=Path.cwd()).ranking


def test_a_note_that_changes_with_a_touched_file_is_hinted(repository):
    ranking = after_touching(repository, "src/rates.py")
    assert hinted_names(ranking) == ["münz prüfung.md"]
    assert "[changes with src/rates.py]" in ranking.hint
    assert after_touching(repository, "src/new.py").hint is None


def test_a_new_commit_earns_no_hint_alone(repository):
    commit({"docs/fonts.md": "A new typeface.\n"}, days_ago=0.01)
    assert rank(repository, "write a sonnet about glaciers").hint is None


def test_git_is_asked_about_each_commit_once_and_about_the_newest_only(repository, monkeypatch):
    asked, real = [], subprocess.run
    monkeypatch.setattr(commits, "MAX_COMMITS", 2)
    monkeypatch.setattr(subprocess, "run", lambda *a, **k: asked.extend(k.get("input", b"").split()) or real(*a, **k))
    assert (len(gathered().changes), len(gathered().changes), len(asked)) == (2, 2, 2)
    commit({"src/rates.py": "2"})
    assert (len(gathered().changes), len(asked)) == (1, 3)


@pytest.mark.parametrize("fault", ["no git", "no commit", "damaged"])
def test_it_works_without_git(repository, monkeypatch, fault):
    if fault == "no git":
        monkeypatch.setenv("PATH", "")
    else:
        write(Path(".git"), {"HEAD": "ref: refs/heads/unborn\n" if fault == "no commit" else "?"})
    ranking = rank(repository, AIR)
    assert (hinted_names(ranking), ranking.warnings) == (["air.md"], [])


def test_a_repository_cannot_make_git_run_a_program(repository):
    with Path(".git/config").open("a") as config:
        config.write('[core]\nfsmonitor = "touch ran"\npager = "touch ran"\n[diff]\nexternal = "touch ran"\n')
    assert len(gathered().changes) == 3
    assert not Path("ran").exists()


@pytest.mark.slow
def test_the_hook_and_eval_rank_the_same_state_alike(repository, tmp_path):
    habit(repository / "tabs.md", days=(9, 3), host=ClaudeTranscript)
    habit(repository / "fonts.md", days=(4, 1))
    log = PiTranscript(TODAY).say("go on").read(repository / "lunch.md").read("src/rates.py").compact("See air.md.")
    keep(log)
    event = {"cwd": log.cwd, "kind": "compaction", "session": f"session-{TODAY}", "branch": log.entries}
    memhint("hook", "pi", stdin=json.dumps(event))
    memhint("replay", "--export", tmp_path / "suite")
    memhint("eval", tmp_path / "suite", "--rankings", tmp_path / "out.jsonl")
    (run,), evaluated = recorded(), json.loads((tmp_path / "out.jsonl").read_text().splitlines()[-1])
    assert [Path(result["path"]).name for result in run.results] == evaluated["ranked"]
    assert [Path(path).name for path in run.hinted] == evaluated["hinted"] != []


@pytest.mark.slow
def test_a_bundle_keeps_the_past_that_it_was_ranked_with(memory, home):
    paths = habit(memory / "tabs.md")
    memhint("hook", "claude-code", stdin=hook_event("UserPromptSubmit", prompt="continue"), env={"MEMHINT_DEBUG": "1"})
    for path in paths:
        path.unlink()
    again = memhint_json("compare", next((home / "debug").iterdir()))
    assert again["same"]
    assert "tabs.md" in again["now"]["hint"]


@pytest.fixture(params=["pi", "claude-code"])
def real_host(request, memory):
    memhint("install", request.param)
    return {"pi": Pi, "claude-code": Claude}[request.param]


@pytest.mark.slow
def test_after_a_few_sessions_that_read_a_note_a_vague_message_is_pointed_to_it_and_a_topical_one_is_not(
    server, memory, real_host
):
    for text in ("What next?", "Carry on", "Back to work"):
        server.script = [{"read": str(memory / "sea.md")}]
        with real_host(server) as agent:
            agent.say(text)
    assert hinted(server.requests[0]) == []
    for text, note in (("Let's get started", "sea.md"), (AIR, "air.md")):
        with real_host(server) as agent:
            agent.say(text)
        assert hinted(server.requests[-1]) == [note]


@pytest.mark.slow
def test_a_hint_for_a_vague_message_leaves_one_for_the_task_that_follows(server, memory, real_host):
    habit(memory / "sea.md")
    with real_host(server) as agent:
        for text in ("What next?", "go on", AIR, "When does the canteen close on holidays?"):
            agent.say(text)
    assert [(len(hints(request)), hinted(request)) for request in server.requests] == [
        *[(1, ["sea.md"])] * 2,
        *[(2, ["air.md"])] * 2,
    ]
    assert_each_extends_the_last(server.requests)
