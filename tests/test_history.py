"""Explanations, the hooks' history, feedback and debug bundles."""

import json
import os
import time
from dataclasses import replace
from pathlib import Path

import pytest
from agents import AIR, NOTES, SEA
from helpers import hook_event, hook_prompt, memhint, memhint_json, recorded, write
from stand_ins import StandInJudge, report_on
from transcripts import ClaudeTranscript

from memory_index.base import MemhintError
from ranker.cli.history import log
from ranker.records import debug, history
from ranker.settings.edit import set_value

DEBUG = {"MEMHINT_DEBUG": "1"}


@pytest.mark.slow
def test_explain_shows_the_passage_the_terms_and_each_signals_share(memory, tiny):
    write(memory, {"air.md": "# Intro\nNothing.\n# Mooring\nMoor the Zeppelins\x1b[31m at the mast before a storm.\n"})
    plain, explained = (
        memhint_json("rank", AIR, "--judge", tiny(), *flags)["results"] for flags in ([], ["--explain"])
    )
    reason = explained[0].pop("explanation")
    assert explained[0] == plain[0]
    assert reason["passage"].startswith("Moor the Zeppelins")
    assert {"Zeppelins", "mast", "storm"} < set(reason["terms"])
    assert sum(map(abs, reason["shares"].values())) == pytest.approx(1, abs=0.01)
    assert reason["shares"]["note_keywords"] > 0
    assert "judge" in reason["shares"]
    printed = memhint("rank", AIR, "--explain").stdout
    assert "terms: " in printed
    assert "words in the whole note +" in printed
    assert "\x1b" not in printed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("note", "flags", "setting", "stage", "said"),
    [
        ("air.md", [], "", "hinted", "place 1"),
        ("absent.md", [], "", "files", "no such file"),
        ("../home/config.toml", [], "", "files", "outside"),
        ("sea.md", [], "exclude = ['sea*']", "files", "`exclude`"),
        ("empty.md", [], "", "index", "no text"),
        ("tabs.md", [], "", "pool", "short of the pool of 48"),
        ("mast-0.md", [], "", "bar", "under the threshold of 0.3"),
        ("mast-0.md", ["--top", "1"], "min_score = 0", "hinted", "It is hinted"),
        ("mast-0.md", [], "min_score = 0\nhint_size = 1", "hint_size", "hint was full"),
        ("mast-9.md", ["--judge", "tiny"], "", "shortlist", "The judge was not shown it"),
    ],
)
def test_why_not_names_the_stage_and_the_margin(memory, home, tiny, note, flags, setting, stage, said):
    write(memory, {"empty.md": ""} | {f"mast-{at}.md": f"A mast. {'More words. ' * at}\n" for at in range(50)})
    write(home, {"config.toml": (home / "config.toml").read_text() + setting})
    flags = [tiny() if flag == "tiny" else flag for flag in flags]
    answer = memhint_json("rank", AIR, "--why-not", note, *flags)["why_not"]
    assert answer["stage"] == stage
    assert said in answer["message"]
    assert answer["margin"] > 0 if stage in ("pool", "bar", "hint_size", "shortlist") else not answer["margin"]


@pytest.mark.slow
def test_each_hook_run_is_recorded_privately_and_can_be_shown_turned_off_and_cleared(memory, home, tmp_path):
    hook_prompt(AIR, session_id="a", env=DEBUG)
    hook_prompt("write a sonnet about glaciers\x1b[2J", session_id="b")
    listed = [line.split() for line in memhint("log").stdout.splitlines()[1:3]]
    assert [(cells[4], cells[-1]) for cells in listed] == [("message", "(silent)"), ("message", "air.md")]
    run = memhint_json("log", "2")
    assert run["state"] == AIR
    assert run["results"][0]["hinted"]
    assert "air.md" in run["hint"]
    assert run["timings"]["total"] > 0
    assert "<memhint>" in memhint("log", run["id"]).stdout
    assert "\x1b" not in memhint("log", "1").stdout
    assert "for this project" in memhint("log", cwd=tmp_path).stdout
    kept = [path for name in ("history", "debug") for path in (home / name, *(home / name).rglob("*"))]
    assert {path.stat().st_mode & 0o077 for path in kept} == {0}

    set_value("history", ["false"])
    assert hook_prompt(SEA, session_id="c")
    assert len(recorded()) == 2
    memhint("log", "--clear")
    assert not any(b"zeppelin" in path.read_bytes() for path in kept if path.is_file())
    assert "no run 1" in memhint("log", "1", status=1).stderr


def test_the_history_is_bounded_and_leaves_a_newer_versions_run_alone(home, monkeypatch):
    monkeypatch.setattr(history, "KEPT_RUNS", 3)
    newer = write(home, {"history/runs/0.json": '{"version": 99}'}) / "history/runs/0.json"
    for at in range(1, 7):
        fields = dict.fromkeys(("project", "kind", "host", "trigger", "cwd", "outcome"), "x")
        history.record(history.HookRun(id=str(at), at=at, seconds=1, state="GOAL" + "x" * 10**6 + "END", **fields))
    assert [(run.id, run.state[:4], run.state[-3:]) for run in recorded()] == [(at, "GOAL", "END") for at in "456"]
    assert max(path.stat().st_size for path in newer.parent.iterdir()) < 40_000
    assert "Upgrade memhint" in memhint("log", "--all").stderr
    assert newer.read_text() == '{"version": 99}'


@pytest.mark.parametrize(("stuck", "other"), [("debug/a", "history/runs"), ("history/runs", "debug/a")])
def test_clearing_deletes_what_it_can_and_fails_if_anything_is_left(home, monkeypatch, stuck, other):
    write(home, {f"{folder}/{name}.json": "" for folder in (stuck, other) for name in "az"} | {f"{stuck}/held": ""})

    def unlink(path, real=os.unlink, **options):  # as no mode would stop root
        if Path(path).name == "held":
            raise PermissionError(13, "Permission denied")
        real(path, **options)

    monkeypatch.setattr(os, "unlink", unlink)
    with pytest.raises(MemhintError, match=f"{stuck.partition('/')[0]}: Permission denied"):
        log(clear=True)
    assert [path.name for path in home.glob("*/*/*")] == ["held"]


def test_clearing_does_not_claim_bundles_that_lie_behind_a_link(home, tmp_path):
    (home / "debug").symlink_to(write(tmp_path / "elsewhere", {"a/report.txt": ""}))
    done = memhint("log", "--clear", status=1)
    assert (done.stdout, f"{home / 'debug'}: it is a link" in done.stderr) == ("", True)


@pytest.mark.slow
def test_runs_that_a_wrong_clock_dated_in_the_future_are_not_the_last_and_are_dropped_first(memory, monkeypatch):
    hook_prompt(AIR)
    (real,) = recorded()
    for hours in (1, 24, 24 * 3650):
        at = real.at + 3600 * hours
        name = time.strftime("%Y%m%d-%H%M%S-0", time.gmtime(at))
        history.record(replace(real, id=name, at=at, state=SEA))
    assert [run["state"] for run in memhint_json("log")["runs"]] == [AIR, SEA, SEA, SEA]
    assert "zeppelin" in memhint("feedback", "--wrong", "air.md").stdout
    monkeypatch.setattr(history, "KEPT_RUNS", 2)
    history.record(real)
    assert [run.state for run in recorded()] == [SEA, AIR]


@pytest.mark.slow
def test_shadow_mode_records_but_delivers_nothing_and_replay_tells_it_apart(memory, tmp_path):
    set_value("shadow", ["true"])
    assert hook_prompt(AIR, session_id="session-0") == hook_prompt(SEA, session_id="session-0") == {}
    (run,) = recorded()
    assert run.shadow
    assert run.hinted == [str(memory / "air.md")]
    log = ClaudeTranscript().say(AIR).read(memory / "air.md")
    for entry in log.entries:
        entry["timestamp"] = run.time
    assert memhint_json("replay", log.save(tmp_path / "t.jsonl"))["checkpoints"][0]["group"] == "shadow"


@pytest.mark.slow
def test_feedback_turns_the_last_run_into_a_case(memory, tmp_path):
    assert "no run" in memhint("feedback", "--wrong", "air.md", status=1).stderr
    hook_prompt(AIR)
    assert "not a note" in memhint("feedback", "--wanted", "absent.md", status=1).stderr
    memhint("feedback", "--wrong", "air.md", "--wanted", "tabs.md")
    memhint("feedback", "--wanted", memory / "sea.md", "--wrong", "tabs.md")
    memhint("replay", "--export", tmp_path / "suite")
    case = json.loads((tmp_path / "suite/cases.jsonl").read_text())
    assert case["query"] == AIR
    assert case["relevant"] == {"sea.md": 2}
    assert case["labels"] == "feedback"


@pytest.mark.parametrize(("favourite", "has_changed"), [("ballast", False), ("zeppelin", True)])
def test_a_report_knows_whether_the_judge_changed_the_hint(memory, favourite, has_changed):
    set_value("hint_size", ["1"])
    judge = StandInJudge(lambda text: 3.0 if favourite in text else -3.0)
    report = report_on(memory, "The zeppelin's ballast tank leaks at the mast in a storm", judge)
    assert report.judge_changed_hint() is has_changed


@pytest.mark.slow
def test_doctor_says_how_often_the_judge_changed_the_hint(memory, tiny):
    hook_prompt(AIR, "--judge", tiny())
    assert "changed the hint in 0 of 1 run." in memhint("doctor", status=1).stdout


@pytest.mark.slow
def test_a_bundle_holds_the_whole_run_and_compare_reproduces_it(memory, tiny, home):
    text = f"<system-reminder>x</system-reminder>{AIR}"
    plain = memhint_json("rank", text, "--judge", tiny("qwen3", rank_head=True))
    debugged = memhint_json("rank", text, "--judge", tiny("qwen3", rank_head=True), env=DEBUG)
    assert debugged["results"] == plain["results"]
    assert debugged["hint"] == plain["hint"]
    (bundle,) = debug.folder().iterdir()
    files = {path.name: path.read_text() for path in bundle.iterdir()}
    assert bundle.name.endswith("-rank-cold")
    assert files["input.txt"] == text
    assert files["fitted-state.txt"].strip() == AIR
    assert files["hint.txt"] == (plain["hint"] or "")
    prompts = json.loads(files["prompts.json"])
    assert prompts["prefix"].startswith("<|im_start|>system")
    assert [isinstance(branch["answer"]["read"], float) for branch in prompts["branches"]] == [True] * 5
    assert all(part in files["report.txt"] for part in ("Outcome", "Seconds", "Sizes", "hint_size = 5", "sea.md:1-2"))

    set_value("min_score", ["0"])  # the bundle's own settings hold
    same = memhint_json("compare", bundle.name, env=DEBUG)
    assert same["same"]
    assert same["now"]["results"] == plain["results"]
    assert "They differ" in memhint("compare", bundle, "--judge", "none", "--set", "min_score=0").stdout
    assert list(debug.folder().iterdir()) == [bundle]
    assert recorded() == []
    run = json.loads(files["run.json"]) | {"settings": {"judge": "http://127.0.0.1:9"}}
    write(bundle, {"run.json": json.dumps(run)})
    assert "To send it this run" in memhint("compare", bundle, status=1).stderr


def test_a_failed_hook_leaves_a_bundle_and_old_bundles_are_pruned(memory, sabotage):
    write(debug.folder(), {f"old-{at}/report.txt": "" for at in range(debug.KEPT_BUNDLES)})
    hook_prompt(AIR, env=DEBUG | sabotage("os.abort()"))
    (failed,) = debug.folder().glob("*-claude-code-cold")
    assert "crashed" in Path(failed, "report.txt").read_text()
    assert len(list(debug.folder().iterdir())) == debug.KEPT_BUNDLES
    assert "no finished ranking" in memhint("compare", failed, status=1).stderr


@pytest.mark.slow
def test_compare_reproduces_a_hooks_state_and_knows_when_a_deadline_cut_it_short(memory, tmp_path):
    path = ClaudeTranscript().read(memory / "air.md").save(tmp_path / "t.jsonl")
    memhint("hook", "claude-code", stdin=hook_event("SessionStart", source="startup"))
    hook_prompt(f"{AIR}\n[user]\nname = 1\n[server]\n{SEA}", transcript_path=str(path), env=DEBUG)
    again = memhint_json("compare", next(debug.folder().iterdir()))
    assert again["now"]["results"] == again["bundle"]["results"]
    assert "air.md" not in json.dumps(again["now"])

    memhint("rank", AIR, "--memory", write(tmp_path / "new", NOTES), "--deadline", "0.001", env=DEBUG)
    assert "cut short by its deadline" in memhint("compare", next(debug.folder().glob("*-rank-*"))).stderr
