import json
import math

import pytest
from helpers import EXAMPLES, FILLER, memhint, memhint_json, rank, write
from stand_ins import StandInJudge, workspace_with

from memory_index.base import Run
from ranker.evaluate.arms import Product
from ranker.evaluate.metrics import case_metrics, estimate, paired
from ranker.evaluate.run import compare, suite_arms
from ranker.evaluate.suite import load_suite, with_foreign_states
from ranker.judges.loading import open_judge
from ranker.settings.config import load_settings
from ranker.workspace import Workspace

CASES = [
    {"query": "when does the canteen close on holidays", "relevant": {"lunch.md": 2}},
    {"query": "which typeface does the dashboard use", "relevant": {"tabs.md": 2}},
    {"query": "write a sonnet about glaciers", "relevant": {}},
    {"query": "indent with four spaces", "kind": "compaction", "relevant": {"tabs.md": 1}},
    {"query": "/land 12", "relevant": {"tabs.md": 2}, "form": "command"},
]


def suite_in(folder, cases=CASES):
    write(folder / "memory", FILLER)
    return write(folder, {"cases.jsonl": "\r\n".join(map(json.dumps, cases)).encode("utf-8-sig")})


def test_metrics_of_one_case():
    found = case_metrics({"a": 2, "b": 1}, ["x", "b", "y", "a"], ["x", "b"])
    ideal = 2 + 1 / math.log2(3)
    assert found.pop("ndcg@5") == pytest.approx((1 / math.log2(3) + 2 / math.log2(5)) / ideal)
    assert [found.pop(f"hit@{depth}") for depth in (1, 2, 3, 5, 10)] == [0, 1, 1, 1, 1]
    assert found == {"precision@3": 1 / 3, "mrr": 0.5, "hint_hit": 1, "hint_precision": 0.5}
    sixth = case_metrics({"a": 2}, [*"uvwxy", "a"], [])
    assert {name: value for name, value in sixth.items() if value} == {"hit@10": 1, "mrr": 1 / 6}
    assert case_metrics({}, ["x"], ["x"]) == {"silence": 0}


def test_groups_count_alike_and_noise_is_not_a_gain():
    assert estimate([[1.0] * 99, [0.0]]) == {"mean": 0.5, "low": 0.5, "high": 0.5, "cases": 100}
    noise = paired([[0.3, -0.2, 0, 0.1, -0.1]])
    assert noise["low"] < 0 < noise["mean"]
    assert noise["wins"] == 2
    assert noise["losses"] == 2
    assert noise["ties"] == 1
    assert paired([[0.3, 0.2, 0, 0.1] * 10])["low"] > 0


def test_arms_are_scored_by_group_on_the_same_cases(tmp_path):
    report = memhint_json("eval", suite_in(tmp_path / "suite"), "--judge", "none", "--against", "random")
    assert list(report["arms"]) == ["random", "recent", "bm25", "cascade"]
    assert {arm["scored"] for arm in report["arms"].values()} == {report["cases"]} == {4}
    cascade = report["arms"]["cascade"]
    assert {name: group["hint_hit"]["mean"] for name, group in cascade["groups"].items()} == {
        "own cold": 0.5,
        "own compaction": 1,
    }
    assert cascade["overall"]["hint_hit"]["mean"] == 0.75
    assert cascade["overall"]["silence"]["mean"] == 1
    assert report["arms"]["bm25"]["overall"]["silence"]["mean"] == 0
    assert report["arms"]["random"]["overall"]["paired"]["ties"] == 3
    assert "win/loss/tie" in memhint("eval", tmp_path / "suite", "--judge", "none").stdout


def test_an_arm_that_fell_back_is_counted_and_not_scored(tmp_path, home):
    (home / "config.toml").unlink()
    arms = memhint_json("eval", suite_in(tmp_path / "suite"), "--judge", "smollm2-135m")["arms"]
    for name in ("bm25+embeddings", "cascade", "cascade:smollm2-135m"):
        assert arms[name]["scored"] == 0
        assert arms[name]["fell_back"] == 4
        assert arms[name]["overall"] == {}


def test_an_interrupted_run_resumes_from_cached_scores_and_reports_their_cost(tmp_path):
    def opinion(text):
        if len(judge.asked) == 4:
            raise KeyboardInterrupt
        return len(text) / 10

    def figures():
        with workspace_with(judge) as workspace:
            arms = suite_arms(workspace, None, True, None, Run())
            return compare(workspace, load_suite(suite_in(tmp_path / "suite")), arms, Run()).figures("cascade")

    judge = StandInJudge(opinion)
    with pytest.raises(KeyboardInterrupt):
        figures()
    first, again = figures(), figures()
    assert len(judge.asked) == 2 * 4 + 1
    for name in ("cascade:stand-in", "descriptions:stand-in"):
        assert first[name]["overall"]["tokens"]["mean"] == again[name]["overall"]["tokens"]["mean"] == 200


def test_both_strategies_share_one_loaded_judge(tmp_path, tiny):
    loaded = []
    config = load_settings().config
    with Workspace(config, open_judge=lambda *given: loaded.append(given) or open_judge(*given)) as workspace:
        arms = suite_arms(workspace, [str(tiny())], True, None, Run())
        figures = compare(workspace, load_suite(suite_in(tmp_path / "suite")), arms, Run()).figures("cascade")
    assert len(loaded) == 1
    assert figures["cascade:llama.gguf"]["scored"] == figures["descriptions:llama.gguf"]["scored"] == 4


def test_eval_hints_exactly_what_rank_does(tmp_path):
    cases = [*CASES[:4], {"query": "thanks", "relevant": {}}]
    suite = suite_in(tmp_path / "suite", cases)
    write(suite, {"memory/manners.md": "# Thanks\nSay thanks.\n"})
    with workspace_with() as workspace:
        outcomes = compare(workspace, load_suite(suite), {"own": Product(Run())}, Run()).outcomes["own"]
    for case, outcome in zip(cases, outcomes, strict=True):
        assert outcome.results == rank(suite / "memory", case["query"], kind=case.get("kind", "cold")).results


def test_foreign_states_come_only_from_other_projects(tmp_path):
    for name in ("a", "a/early", "b"):
        suite_in(tmp_path / "suite" / name, [{"query": name, "kind": "compaction", "relevant": {"tabs.md": 2}}])
    collections = with_foreign_states(load_suite(tmp_path / "suite"), 5)
    foreign = {one.name: sorted(case.state.given for case in one.cases if not case.relevant) for one in collections}
    assert foreign == {"a": ["b"], "a/early": ["b"], "b": ["a", "a/early"]}


@pytest.mark.slow
def test_a_bad_suite_names_the_place(tmp_path):
    assert "no suite" in memhint("eval", tmp_path, status=1).stderr
    suite_in(tmp_path / "bad", [CASES[0], {"query": "x", "relevant": ["tabs.md"]}])
    assert "cases.jsonl, line 2: relevant" in memhint("eval", tmp_path / "bad", status=1).stderr
    suite_in(tmp_path / "typo", [{"query": "x", "relevant": {"tabz.md": 2}}])
    assert "tabz.md" in memhint("eval", tmp_path / "typo", "--judge", "none").stderr


def test_the_examples_rank_well_with_the_real_embedder(real_models):
    arms = memhint_json("eval", EXAMPLES, "--judge", "none")["arms"]
    # Keywords alone reach 0.78 and 0.55.
    assert arms["cascade"]["overall"]["ndcg@5"]["mean"] > 0.81 > arms["random"]["overall"]["ndcg@5"]["high"]
    assert arms["cascade"]["overall"]["hint_hit"]["mean"] > 0.7
    assert arms["cascade"]["overall"]["silence"]["mean"] >= 0.75
    assert arms["bm25+embeddings"]["fell_back"] == 0
