"""The model's table: each column decides where it alone differs, and the scores follow from the table."""

import copy
import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from agents import AIR, SEA
from helpers import EXAMPLES, hinted_names, hook_prompt, memhint, memhint_json, names, rank, write
from stand_ins import StandInEmbedder, report_on

from ranker.evaluate.fit import Example, fit
from ranker.hub.spec import read_data
from ranker.occasions import Occasion
from ranker.scoring import model
from ranker.scoring.context import SIGNALS
from ranker.scoring.model import NO_NOTE, Table
from ranker.search.retrieve import POOL_NOTES
from ranker.settings.edit import set_value
from ranker.state import Kind, State
from ranker.state.past import NO_PAST, Change, Past, PastRead
from ranker.tuning import Tuning

SHIPPED = read_data("fusion.toml")
SETS = ("keywords", "embeddings", "cosines")
NOW = 1e9


def only(column):
    """The shipped weights, with all but this one at 0."""
    weights = copy.deepcopy(SHIPPED)
    for name in SETS:
        weights[name]["weights"] = {column: weights[name]["weights"].get(column, 0)}
    return weights


def embedder(*topics, name="minilm-l6"):
    made = StandInEmbedder(*topics)
    made.name = name
    return made


def leads(report):
    """Whether winner.md has a higher score than any other note."""
    scores = {Path(result.path).name: result.score for result in reversed(report.ranking.results)}
    return scores.pop("winner.md", 0) > 1.001 * max(scores.values())


def reads_by(path, *days_ago):
    return tuple(PastRead(NOW - days * 24 * 3600, str(days), path) for days in days_ago)


APART = {"winner.md": "# A\nMoor.\n# B\nZeppelin.\n", "rival.md": "# A\nMoor.\n# B\nTea.\n"}
TOGETHER = {"winner.md": "# A\nMoor zeppelin.\n# B\nTea cake.\n", "rival.md": "# A\nMoor tea.\n# B\nZeppelin cake.\n"}
ALIKE = {"winner.md": "Zeppelin.\n", "rival.md": "Tea.\n"}
# For each column of the text: a request, and notes that differ in what the column measures.
BY_TEXT = {
    "passage_keywords": ("moor zeppelin", TOGETHER),
    "coverage": ("moor zeppelin", TOGETHER),
    "note_keywords": ("moor zeppelin", APART),
    "plain_keywords": ("moor zeppelin", APART),
    "path_keywords": ("zeppelin", {"zeppelin/winner.md": "Tea.\n", "rival.md": "Zeppelin.\n"}),
    "card_keywords": (
        "zeppelin",
        {"winner.md": "---\napplies_when: a zeppelin\n---\nTea.\n", "rival.md": "Zeppelin.\n"},
    ),
    "name_words": ("winner", {"winner.md": "Tea.\n", "winner-or-loser.md": "Winner.\n"}),
    "meaning": ("airship", ALIKE),
    "plain_meaning": ("airship", ALIKE),
}
# For each of the context: the state's text and fields, its past, and any other note.
BY_CONTEXT = {
    "cited": lambda path: {"text": "[user]\ntea, as in winner.md"},
    "named": lambda path: {"text": "tea, as in winner.md"},
    "read_earlier": lambda path: {"notes_read": (path,)},
    "read_lately": lambda path: {"past": Past(reads_by(path, 1) + reads_by(path.replace("winner", "1"), 6, 7, 8))},
    "read_often": lambda path: {"past": Past(reads_by(path, 20, 21, 22) + reads_by(path.replace("winner", "1"), 9))},
    "changes_with_files": lambda path: {"files": ("/a.py",), "past": Past(changes=(Change(0, (path,), ("/a.py",)),))},
    "linked": lambda path: {"text": "tea cake", "others": {"leader.md": "Tea cake. See [[winner]].\n"}},
}
# For each of "no note": a state and its setting in which a note is less likely to be needed than for `moor zeppelin`.
AGAINST_A_HINT = {
    "memory_size": {"others": {f"{at}.md": "Tea.\n" for at in range(9)}},
    "state_size": {"text": "moor zeppelin tea cake"},
    "unknown_words": {"text": "moor glacier"},
    "has_habits": {"past": lambda folder: Past(reads_by(str(folder / "rival.md"), 1))},
    "plain_cosine": {"text": "zeppelin"},
    "delegated": {"is_delegated": True},
    "later": {"occasion": Occasion.LATER},
}


@pytest.mark.parametrize("column", BY_TEXT)
def test_a_column_of_the_text_alone_decides(tmp_path, column):
    text, notes = BY_TEXT[column]
    folder = write(tmp_path / "notes", notes)
    used = embedder("airship zeppelin") if "meaning" in column else None
    assert leads(report_on(folder, text, embedder=used, weights=only(column)))
    assert not leads(report_on(folder, text, embedder=used, weights=only("no_note")))


@pytest.fixture
def crowd(tmp_path):
    """Notes that search cannot tell apart, with winner.md far outside the pool."""
    return write(tmp_path / "notes", {f"{name}.md": "Tea.\n" for name in (*range(2 * POOL_NOTES), "winner")})


@pytest.mark.parametrize("column", BY_CONTEXT)
def test_a_signal_alone_decides_and_brings_its_note_into_the_pool(crowd, column):
    given = BY_CONTEXT[column](str(crowd / "winner.md"))
    write(crowd, given.pop("others", {}))
    request = {"past": given.pop("past", NO_PAST), "asked_at": NOW}
    state = replace(State.from_text(given.pop("text", "tea"), Kind.COMPACTION), **given)
    assert leads(report_on(crowd, state, weights=only(column), **request))
    assert not leads(report_on(crowd, state, weights=only("no_note"), **request))


def test_so_does_the_prior(crowd):
    assert leads(report_on(crowd, "tea", tuning=Tuning(often=1, reads={str(crowd / "winner.md"): [time.time() - 9]})))
    assert not leads(report_on(crowd, "tea"))


@pytest.mark.parametrize("column", AGAINST_A_HINT)
def test_a_column_of_no_note_raises_that_row_alone(tmp_path, column):
    def totals(text="moor zeppelin", others=None, past=lambda _: NO_PAST, is_delegated=False, **request):
        folder = write(tmp_path / "notes", TOGETHER | (others or {}))
        state = replace(State.from_text(text, Kind.COLD), is_delegated=is_delegated)
        request |= {"weights": only(column), "past": past(folder), "asked_at": NOW}
        return report_on(folder, state, embedder=embedder("zeppelin", "moor", "cake tea"), **request).table.totals

    before, after = totals(), totals(**AGAINST_A_HINT[column])
    assert after[NO_NOTE] > before[NO_NOTE]
    assert not after[:NO_NOTE].any()


def test_a_long_later_message_is_likelier_to_need_a_note_than_a_short_one(memory):
    request = {"weights": only("later_size"), "occasion": Occasion.LATER}
    long, short = (report_on(memory, text, **request).table.totals[NO_NOTE] for text in (AIR, "zeppelin"))
    assert long < short


def test_a_habit_counts_less_for_a_subagent(crowd):
    state, past = State.from_text("Go on.", Kind.COLD), Past(reads_by(str(crowd / "winner.md"), 1, 2))
    own, delegated = (
        report_on(crowd, replace(state, is_delegated=flag), past=past, asked_at=NOW).table for flag in (False, True)
    )
    assert 0 < np.ptp(delegated.totals[:NO_NOTE]) < np.ptp(own.totals[:NO_NOTE])


def test_every_shipped_weight_has_a_column_and_a_test():
    # These are decided in the tests of a plain request against a habit, of feedback and of languages.
    elsewhere = {"no_note", "plain_request", "plain_context", "feedback", "translated", "translated_meaning"}
    assert {name for own in SETS for name in SHIPPED[own]["weights"]} == {
        *BY_TEXT,
        *BY_CONTEXT,
        *AGAINST_A_HINT,
        *elsewhere,
        *("later_size", "delegated_habits"),
    }
    assert SIGNALS.keys() == {*BY_CONTEXT, "feedback", "prior"}


@pytest.mark.parametrize(("name", "weights"), [(None, "keywords"), ("unlisted", "embeddings"), ("e5-small", "cosines")])
def test_each_kind_of_search_has_a_weight_for_each_of_its_columns(memory, name, weights):
    table = report_on(memory, AIR, embedder=name and embedder("zeppelin", name=name)).table
    fitted = {name for name in SHIPPED[weights]["weights"] if not name.startswith(("translated", "delegated", "later"))}
    assert table.columns.keys() - model.RULES.keys() - model.IN_LOG_ODDS.keys() == fitted


def test_explain_prints_the_table_that_the_scores_follow_from(memory):
    done = memhint_json("rank", f"{AIR} {SEA}", "--explain")
    table, scores = done["table"], {one["path"]: one["score"] for one in reversed(done["results"])}
    totals = np.array([sum(table["weights"][name] * x for name, x in row["values"].items()) for row in table["rows"]])
    odds = np.exp(table["lift"]) * np.exp(totals) / np.exp(totals).sum()
    assert table["rows"][-1]["path"] is None
    assert {row["path"]: own / (1 + own) for row, own in zip(table["rows"][:-1], odds, strict=False)} == pytest.approx(
        scores
    )
    printed = memhint("rank", f"{AIR} {SEA}", "--why-not", "tabs.md").stdout
    (line,) = (line.split()[1:] for line in printed.splitlines() if line.startswith("total "))
    assert line == [f"{total:.2f}" for total in totals]


def test_a_short_request_gets_its_one_note(real_models):
    assert hinted_names(rank(EXAMPLES / "memory", "labels come out blurry")) == ["label-printing.md"]


def test_the_scores_are_the_same_however_the_index_came_to_be(real_models, home, tmp_path):
    def scores(seed):
        done = memhint_json(
            "rank", "a webhook hangs", "--memory", folder, "--judge", "none", env={"PYTHONHASHSEED": seed}
        )
        return [result["score"] for result in done["results"]], done["hint"]

    notes = sorted((folder := shutil.copytree(EXAMPLES / "memory", tmp_path / "notes")).glob("*.md"))
    cold, warm = scores("1"), scores("2")
    shutil.rmtree(home / "cache")
    for note in notes:
        note.rename(note.with_suffix(".away"))
    for note in reversed(notes):
        note.with_suffix(".away").rename(note)
        if note.name.startswith("w") or note == notes[0]:  # a few passages at a time, and then many
            rank(folder, "anything")
    assert cold == warm
    # A matrix product rounds by its shape, which can move a stored vector's last bit.
    assert scores("3") == (pytest.approx(cold[0], abs=1e-4), cold[1])


OPEN, DONE = "The migration hangs on a lock", "Webhook signatures failed after the secret was rotated"


@pytest.mark.parametrize(
    "summary",
    [
        f"## Progress\n### Done\n- [x] {DONE}\n\n### In Progress\n- [ ] {OPEN}",
        f"- [ ] {OPEN}\n- [x] {DONE}",
        f"## Open problems\n{OPEN}\n\n## Completed\n{DONE}. The HMAC signature check passes now.",
        f"1. Pending Tasks:\n{OPEN}\n\n2. Errors and fixes:\n{DONE}",
        f"**Remaining:**\n{OPEN}\n\n**Resolved:**\n{DONE}",
    ],
)
def test_after_a_compaction_the_open_problem_leads_the_finished_work(examples, summary):
    assert hinted_names(rank(examples, summary, kind="compaction"))[:1] == ["postgres-migrations.md"]


def test_finished_work_still_counts_where_nothing_is_open(examples):
    assert "webhook-signatures.md" in hinted_names(rank(examples, f"## Done\n{DONE}", kind="compaction"))


@pytest.mark.slow
@pytest.mark.parametrize("context", ["true", "false"])
def test_feedback_counts_from_the_next_run_for_like_requests_in_this_project(memory, tmp_path, context):
    set_value("context", [context])
    hook_prompt(AIR)
    memhint("feedback", "--wrong", "air.md", "--wanted", "tabs.md")
    assert hinted_names(again := rank(memory, AIR)) == ["tabs.md"]
    assert "[wanted for a like request]" in again.hint
    assert names(rank(memory, f"{AIR} It is urgent."))[:2].count("tabs.md") == 1
    assert hinted_names(rank(memory, SEA)) == ["sea.md"]
    assert "air.md" in memhint("hint", AIR, cwd=tmp_path).stdout
    memhint("feedback", "--wrong", "tabs.md", "--wanted", "air.md")
    assert hinted_names(rank(memory, AIR)) == ["air.md"]


def test_the_fitter_finds_the_weights_and_the_lift_that_made_the_labels():
    chance, true, examples = np.random.default_rng(0), {"match": 1.5, "noise": 0, "no_note": 4}, []
    for size in chance.integers(3, 30, 1500):
        columns = {name: np.append(chance.normal(size=size), 0) for name in ("match", "noise")}
        table = Table(None, columns | {"no_note": np.append(np.zeros(size), 1)}, true, 1.5, None)
        grades = (chance.random(size) < table.scores).astype(float)
        grades[0] = np.nan
        examples.append(Example(replace(table, weights={}, lift=0), grades, of_order=0, of_scores=1))
    fitted = fit(examples, [one.table.columns for one in examples], dict.fromkeys(true, (0, 10)), fits_lift=True)
    assert all(abs(fitted.weights[name] - true[name]) < 3 * fitted.errors[name] < 1 for name in true)
    assert fitted.lift == pytest.approx(1.5, abs=0.3)
