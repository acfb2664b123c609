"""`eval` on cases from real sessions, each with its own past."""

import json
import math
import random

import pytest
from agents import AIR, NOTES
from helpers import FILLER, memhint, memhint_json, write

from ranker.evaluate.arms import ArmResult
from ranker.evaluate.sessions import Scored, figures
from ranker.evaluate.suite import Case, load_suite
from ranker.state import Kind, State

BANK = FILLER | NOTES


def day(number):
    return f"2026-03-{number:02}T12:00:00Z"


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def case(number, query="continue", **fields):
    return {"id": f"c{number}", "query": query, "date": day(number), "session": f"s{number}", "form": "text"} | fields


def project(folder, cases, reads=(), changes=()):
    write(folder / "e1/memory", BANK)
    return write(folder, {"e1/cases.jsonl": lines(cases), "reads.jsonl": lines(reads), "changes.jsonl": lines(changes)})


def rankings(suite):
    memhint("eval", suite, "--judge", "none", "--rankings", out := suite.parent / "rankings.jsonl")
    return {row.pop("id"): row for row in map(json.loads, out.read_text().splitlines())}


@pytest.mark.slow
def test_deleting_every_log_row_from_a_cases_date_onward_changes_no_ranking(tmp_path):
    chance, notes = random.Random(0), sorted(BANK)
    # Each day has rows, so some have exactly the time of a case.
    reads = [{"time": day(at), "session": f"r{at}", "note": chance.choice(notes)} for at in range(1, 29) for _ in "ab"]
    changes = [{"time": day(at), "notes": [chance.choice(notes)], "files": ["a.py"]} for at in range(1, 29)]
    cases = [case(at, files=["a.py"]) for at in range(1, 29, 3)]
    whole = rankings(project(tmp_path / "whole", cases, reads, changes))
    for one in cases:
        earlier = ([row for row in log if row["time"] < one["date"]] for log in (reads, changes))
        project(tmp_path / "cut" / one["id"], [one], *earlier)
    assert rankings(tmp_path / "cut") == whole
    assert len({tuple(row["ranked"]) for row in whole.values()}) > 5


@pytest.mark.slow
def test_rankings_has_every_case_and_needs_no_labels(tmp_path):
    reads = [{"time": day(1), "session": "old", "note": note} for note in ("tabs.md", "gone.md")]
    cases = [
        case(2, "/work", form="command"),
        case(3, AIR),
        case(4, "hi", relevant="unread"),
        case(5, "Work went on.", kind="compaction", read_before=["sea.md"], session="old"),
        {"id": "undated", "query": "continue"},
    ]
    found = rankings(project(tmp_path / "suite", cases, reads) / "e1")
    hinted = {"c2": ["tabs.md"], "c3": ["air.md"], "c4": [], "c5": ["sea.md"], "undated": []}
    assert {name: row["hinted"] for name, row in found.items()} == hinted
    assert all(sorted(row["ranked"]) == sorted(BANK) for row in found.values())


@pytest.mark.slow
def test_rankings_refuses_a_second_arm_and_a_name_that_would_cost_a_file(tmp_path):
    suite = project(tmp_path / "suite", [case(1)])
    assert "one arm" in memhint("eval", suite, "--rankings", "out", "--foreign", "1", status=2).stderr
    for name in ("e1/cases.jsonl", "reads.jsonl", "e1/memory/air.md", "e1"):
        assert "no name for" in memhint("eval", suite, "--rankings", suite / name, status=1).stderr
    write(suite, {"reads.jsonl": '{"time": "soon"}'})
    assert "reads.jsonl, line 1: time" in memhint("eval", suite, "--rankings", "out", status=1).stderr


@pytest.mark.slow
def test_the_report_has_the_four_measures_by_kind_and_form_beside_most_read(tmp_path):
    reads = [{"time": day(1), "session": "old", "note": "tabs.md"}]
    cases = [case(2, "/work", form="command", relevant={"tabs.md": 2}), case(3, AIR, relevant={"air.md": 2})]
    suite = project(tmp_path / "suite/one", cases, reads).parent
    write(suite, {"one/verdicts.jsonl": lines([{"id": "c3", "scores": {"tabs.md": 1}}])})
    arms = memhint_json("eval", suite, "--judge", "none")["arms"]
    assert list(arms["cascade"]["sessions"]) == ["all cases", "form command", "form text", "kind cold"]
    right = {name: arms[name]["sessions"]["all cases"]["all"]["right"]["mean"] for name in ("cascade", "no-past-reads")}
    assert right == {"cascade": 1, "no-past-reads": 0.5}
    assert arms["most-read"]["sessions"]["form command"]["all"]["ndcg@5"]["mean"] == 1
    assert arms["most-read"]["sessions"]["form text"]["unedited"]["junk"]["mean"] == 0.5
    assert "unjudged pointers" in memhint("eval", suite, "--judge", "none").stdout
    assert [one.project for one in load_suite(suite / "one")] == ["one"]


def scored(project, session, ranked, hinted, relevant, **fields):
    labelled = Case("", State(Kind.COLD), dict.fromkeys(relevant, 2), "", session=session, **fields)
    return Scored(project, labelled, ArmResult(list(ranked), list(hinted)))


def test_the_measures_by_hand():
    cases = [
        scored("p", "1", "kaxe", "kxy", "kae", known=frozenset("k"), edited=frozenset("e"), verdicts={"x": 2, "k": 0}),
        scored("q", "2", "xe", "x", "e", edited=frozenset("e"), verdicts={"x": 3}),
        scored("q", "3", "e", "e", "e", known=frozenset("e")),
        scored("q", "4", "x", "x", "", verdicts={"x": 0}),
    ]
    second, third, fourth = (1 / math.log2(rank + 1) for rank in (2, 3, 4))
    found, unedited = figures(cases), figures(cases, counts_edited=False)
    assert {name: found[name]["mean"] for name in ("ndcg@5", "new", "right", "junk")} == pytest.approx(
        {
            "ndcg@5": ((1 + second + fourth) / (1 + second + third) + (second + 1) / 2) / 2,
            "new": ((1 + third) / (1 + second) + second) / 2,
            "right": 2 / 3,
            "junk": 2 / 5,
        }
    )
    assert found["unjudged"] == 1
    assert (unedited["ndcg@5"]["mean"], unedited["right"]["mean"], unedited["right"]["cases"]) == (1, 1, 2)


def test_intervals_resample_sessions_and_not_cases():
    def width(session_of):
        right = figures([scored("p", session_of(at), "a", "a" * (at < 50), "a") for at in range(100)])["right"]
        return right["high"] - right["low"]

    assert width(lambda at: str(at // 25)) > 3 * width(str)
