"""`eval` on cases and moments from real sessions, each with its own past."""

import json
import math
import random

import pytest
from agents import AIR, NOTES, SEA
from helpers import FILLER, memhint, memhint_json, write

from ranker.evaluate.arms import ArmResult
from ranker.evaluate.sessions import Scored, figures, moment_figures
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


def rankings(suite, *flags, env=None):
    memhint("eval", suite, *flags, "--judge", "none", "--rankings", out := suite.parent / "rankings.jsonl", env=env)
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


MOMENTS = [
    case(2, AIR, moment="first"),
    case(3, AIR, moment="delegation", read_before=["air.md"]),
    case(4, AIR, moment="message", read_before=["air.md"]),
    case(5, SEA, moment="failure"),
    case(6, "continue", moment="first"),
    case(7, "continue", moment="message"),
]


@pytest.fixture
def moments(tmp_path):
    suite = project(tmp_path / "suite", [], [{"time": day(5), "session": "old", "note": "tabs.md"}])
    return write(suite, {"e1/moments.jsonl": lines(MOMENTS)})


@pytest.mark.slow
def test_each_moment_is_ranked_as_a_hook_would_rank_it_and_needs_no_labels(moments):
    found = rankings(moments, "--moments")
    # A subagent cannot see what its parent read, and in mid-task a habit is no reason to interrupt.
    hinted = {"c2": ["air.md"], "c3": ["air.md"], "c4": [], "c5": ["sea.md"], "c6": ["tabs.md"], "c7": []}
    assert {name: row["hinted"] for name, row in found.items()} == hinted
    assert all(list(row["scores"]) == row["ranked"] for row in found.values())
    assert all(list(row["scores"].values()) == sorted(row["scores"].values())[::-1] for row in found.values())
    assert rankings(moments, "--moments", env={"PYTHONHASHSEED": "1"}) == found


@pytest.mark.slow
def test_moments_are_measured_by_kind_with_and_without_the_recorded_judge(moments):
    assert "helps.jsonl has no line" in memhint("eval", moments, "--moments", status=1).stderr
    helps = {"c2": {"air.md": 2}, "c3": {"air.md": 2}}
    said = ({name: 9 * (name in helps.get(one["id"], ())) for name in BANK} for one in MOMENTS)
    write(moments, {"helps.jsonl": lines({"id": one["id"], "helps": helps.get(one["id"], {})} for one in MOMENTS)})
    write(moments, {"verdicts.jsonl": lines({"id": one["id"], "scores": next(said)} for one in MOMENTS)})
    arms = memhint_json("eval", moments, "--moments", "--judge", "none", "--judge", "recorded")["arms"]
    assert list(arms["cascade"]) == ["starts", "delegation", "failure", "first", "message"]
    alone, judged = (arms[arm]["starts"] for arm in ("cascade", "cascade:recorded"))
    assert [alone[name]["mean"] for name in ("precision", "caught", "quiet")] == pytest.approx([2 / 3, 1, 0])
    assert [judged[name]["mean"] for name in ("precision", "caught", "quiet")] == [1, 1, 1]
    assert "Moments, starts" in memhint("eval", moments, "--moments", "--judge", "none").stdout


def test_the_measures_of_moments_by_hand():
    def moment(ranked, hinted, relevant, **fields):
        labelled = Case("", State(Kind.COLD), relevant, "", moment="first", **fields)
        scores = {"a": 0.9, "b": 0.6, "x": 0.3, "k": 1}
        return Scored("p", labelled, ArmResult(list(ranked), list(hinted), scores=scores))

    found = moment_figures(
        [
            moment("kxa", "kx", {"k": 2, "a": 2}, known=frozenset("k")),
            moment("ab", "ab", {"a": 2}, opened=frozenset("b")),
            moment("k", "k", {}, known=frozenset("k")),
            moment("a", "", {"a": 1}),
        ]
    )
    wanted = {"ndcg@5": (1 / math.log2(3) + 2) / 3, "precision": 2 / 3, "caught": 1 / 2, "quiet": 1}
    assert {name: found[name]["mean"] for name in wanted} == pytest.approx(wanted)
    assert [tuple(third.values()) for third in found["thirds"]] == [(0.3, 0), (0.6, 1), (0.9, 1)]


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
