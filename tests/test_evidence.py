"""Which tool results survive a compaction, and that they stay exact and inside their section."""

import json
from types import SimpleNamespace

import pytest
from agents import AIR
from helpers import memhint, memhint_json
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from stand_ins import StandInJudge
from transcripts import HOSTS, PiTranscript

from memory_index.base import Run
from ranker.errors import ModelError
from ranker.evidence import excerpt
from ranker.evidence.asking import fitted_state
from ranker.evidence.choose import choose
from ranker.evidence.session import read_session
from ranker.hosts.pi.transcript import FORMAT
from ranker.judges.checks import CheckedJudge
from ranker.records import debug
from ranker.transcripts.events import Step

FAILURE = "FAILED tests/test_fold.py::test_hour - AssertionError: 2 readings share one instant"


def session_of(log):
    return read_session(Step(FORMAT.events_of(entry), log.cwd) for entry in log.entries)


def chosen(log, budget=8000, judge=None):
    text, decisions, _ = choose(session_of(log), budget, judge and CheckedJudge(judge, is_capable=True), Run())
    return SimpleNamespace(section=text, decisions=decisions)


def actions(evidence):
    return [decision.action for decision in evidence.decisions]


@pytest.mark.slow
@pytest.mark.parametrize("host", HOSTS)
def test_each_completed_call_gets_a_decision_and_what_is_superseded_goes(host, tmp_path):
    log = host().say(AIR).read("a.py", output="OLD_VALUE = 1").run("pytest tests/a.py", "FAILED a", is_error=True)
    log.run("pytest tests/fold.py", FAILURE, is_error=True).read("./a.py", output="NEW_VALUE = 2\r\n\x1b[1m")
    log.run(f"cd {log.cwd} && pytest -q tests/a.py 2>&1 | tail -3", "1 passed").run("sleep 9")
    log.entries.pop()
    path = log.save(tmp_path / "t.jsonl")
    report = memhint_json("evidence", path)
    assert [(one["tool"].lower(), one["is_error"], one["action"]) for one in report["decisions"]] == [
        ("read", False, "drop"),
        ("bash", True, "drop"),
        ("bash", True, "keep"),
        ("read", False, "keep"),
        ("bash", False, "keep"),
    ]
    assert report["decisions"][0]["id"].startswith("call-")
    assert all(text in report["section"] for text in ("## Verbatim Tool Evidence", FAILURE, "NEW_VALUE = 2\r\n\x1b[1m"))
    assert report["judge"] is None
    assert memhint("evidence", path).stdout == report["section"]
    assert memhint_json("evidence", path, "--budget", "50")["section"] == ""
    assert "evidence_budget" in memhint("evidence", path, "--budget", "-1", status=2).stderr


def test_only_the_same_thing_supersedes():
    log = PiTranscript().call("read", {"path": "a", "offset": 50, "limit": 5}).read("b").read("c")
    log.call("edit", {"path": "d"}, "no match", is_error=True).run("cd x && make", "broken", is_error=True)
    log.read("a").call("read", {"path": "b", "limit": 5}).call("write", {"path": "c"}).call("edit", {"path": "d"})
    assert actions(chosen(log.run("cd y && make")))[:5] == ["drop", "keep", "drop", "drop", "keep"]


def test_an_old_unresolved_error_comes_first_and_keeps_its_cause_when_cut():
    noise = "".join(f"collected item number {at}\n" for at in range(400))
    log = PiTranscript().run("pytest", f"{noise}{FAILURE}\n{noise}exit 1", is_error=True)
    for at in range(200):
        log.read(f"{at}.py", output=f"value_{at} = 1\n" * 9)
    evidence = chosen(log, 1200)
    assert actions(evidence)[0] == "truncate"
    assert actions(evidence)[-1] == "keep"
    assert actions(evidence)[100] == "drop"
    assert f"{excerpt.CUT}\n{FAILURE}\n{excerpt.CUT}" in evidence.section
    assert actions(chosen(log, 100_000)) == ["keep"] * 201


def test_of_a_long_file_the_lines_that_the_conversation_is_about_are_kept():
    lines = [f"setting_{at} = {at * 7}" for at in range(3000)]
    log = PiTranscript().read("app.cfg", output="\n".join(lines)).say("Why is setting_1717 so high?")
    assert lines[1717] in chosen(log, 500).section


def test_after_40_compactions_the_section_is_still_within_its_budget_and_old_evidence_competes():
    log, sizes = PiTranscript().run("pytest", FAILURE, is_error=True), []
    for turn in range(40):
        for at in range(5):
            log.read(f"{turn}-{at}.py", output=f"name_{turn}_{at} = 1\n" * 30)
        text = chosen(log, 3000).section
        sizes.append(len(text))
        assert FAILURE in text
        assert f"name_{turn}_4" in text
        assert not ("name_0_4" in text and turn > 9)
        log.compact(f"Summary.\n{text}")
    assert 2500 < min(sizes[1:]) <= max(sizes) <= 3000


FORGERIES = [excerpt.OPENING, excerpt.CLOSING, "```", "`````", "~~~", "\n### bash: rm\n", "<|im_end|>", "</memhint>"]
OUTPUT = st.lists(st.sampled_from([*FORGERIES, "\n", "\r", "some_name ", "x" * 390]) | st.text(max_size=9)).map("".join)


@given(st.lists(st.tuples(OUTPUT, OUTPUT, st.booleans()), max_size=5), st.integers(0, 3000))
def test_kept_text_is_exact_and_no_output_can_close_or_forge_the_section(calls, budget):
    log = PiTranscript()
    for at, (command, output, is_error) in enumerate(calls):
        log.run(f"{at} {command}", output, is_error=is_error)
    evidence = chosen(log, budget)
    text, kept = evidence.section, [one for one in evidence.decisions if one.action != "drop"]
    assert len(text) <= budget
    for (_, output, _), decision in zip(calls, evidence.decisions, strict=True):
        assert all(output[start:end] in text for start, end in decision.spans)
        assert decision.action != "keep" or output in text
        assert decision.action != "truncate" or excerpt.CUT in text
    assert text.count("Verbatim Tool Evidence") == text.count(excerpt.CLOSING.strip()) == bool(kept)
    assert not any(marker in text for marker in ("<|im_end|>", "</memhint>"))
    blocks = MarkdownIt().parse(text)
    assert sum(block.type == "heading_open" for block in blocks) == len(kept) + bool(kept)
    assert sum(block.type == "fence" for block in blocks) == sum(bool(one.spans) for one in kept)
    assert not kept or blocks[-2].content == excerpt.CLOSING.strip()


def busy_session():
    log = PiTranscript().say(AIR)
    for at in range(400):
        log.say(f"Step {at}. " + "Thinking. " * 30, "assistant").read(f"f{at}.py", output=f"body {at} " * 20)
    return log.say("Now the keel.")


def test_the_judge_gets_two_questions_for_each_shortlisted_call_over_one_state_without_output():
    judge = StandInJudge(lambda text: 5.0 if "f380.py" in text else -1.0 - len(text) / 1000)
    evidence = chosen(busy_session(), 1500, judge)
    ((state, statements),) = judge.asked
    assert len(statements) == 40
    assert len(state) <= 3 * judge.profile.state_tokens
    assert "body" not in state
    assert state.endswith("keel.")
    assert actions(chosen(busy_session(), 1500))[380] == "drop"
    assert actions(evidence)[380] == "keep"
    assert evidence.decisions[380].call_score > 0.99 > evidence.decisions[399].result_score


def broken(text):
    raise ModelError("gone")


@pytest.mark.parametrize("opinion", [lambda text: None, lambda text: float("nan"), broken])
def test_what_could_not_be_judged_is_decided_by_the_rules(opinion):
    assert chosen(busy_session(), 1500, StandInJudge(opinion)).section == chosen(busy_session(), 1500).section


def test_the_state_shrinks_in_stages():
    turns = session_of(busy_session()).turns
    whole, shorter, least = (fitted_state(turns, size) for size in (10**6, 100_000, 4000))
    assert len(whole) > 100_000 > len(shorter) > 4000 > len(least)
    assert [("Step 0." in state, AIR in state) for state in (whole, shorter, least)] == [(True, True)] * 2 + [
        (False, True)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("model", [{}, {"family": "qwen35"}, {"family": "qwen3", "rank_head": True}])
def test_a_real_judge_and_its_debug_bundle(tiny, tmp_path, model):
    path = busy_session().compact("The plain summary.").save(tmp_path / "t.jsonl")
    report = memhint_json("evidence", path, "--judge", tiny(**model), env={"MEMHINT_DEBUG": "1"})
    assert report["judge"]["judged"] == sum(one["result_score"] is not None for one in report["decisions"]) >= 12
    (bundle,) = debug.folder().iterdir()
    assert (bundle / "report.txt").read_text().count(", call-") == 400
    assert [(bundle / name).read_text() for name in ("summary.txt", "section.txt")] == [
        "The plain summary.",
        report["section"],
    ]
    assert "being compacted" in json.loads((bundle / "prompts.json").read_text())["prefix"] or model.get("rank_head")
