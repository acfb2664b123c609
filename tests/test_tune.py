"""Learning from what the agent read, and refusing to learn from noise or from our own hints."""

import json
import random
from dataclasses import replace
from pathlib import Path

import pytest
from agents import SEA
from helpers import memhint, memhint_json, names, rank, write
from stand_ins import StandInJudge, report_on, workspace_with
from transcripts import TODAY, TOPICS, PiTranscript, keep, sessions

from memory_index.base import Run
from memory_index.sources import Sources
from ranker.evaluate.arms import pin
from ranker.evaluate.replay import read_history
from ranker.evaluate.tune import Tuner
from ranker.folders import find_sources
from ranker.records.tuning import adopt, path_for, stored_tuning, undo
from ranker.settings.config import Strategy, load_settings
from ranker.settings.edit import set_value
from ranker.state.past import NO_PAST
from ranker.tuning import UNTUNED, Tuning


@pytest.fixture(autouse=True)
def topics(memory):
    write(memory, {f"{topic}.md": f"# {topic}\nHow the {topic} is repaired.\n" for topic in TOPICS})


def history_in(logs):
    found = read_history([logs], load_settings(), find_sources(load_settings()), Run())
    return replace(found.collection, past=NO_PAST)


def fitted(logs):
    with workspace_with() as workspace, pin(workspace, past := history_in(logs), Run()) as pinned:
        return Tuner(pinned, Run()).fit(past.cases)


@pytest.fixture
def habit(memory, tmp_path):
    return sessions(tmp_path, lambda log, *_: log.read(memory / "tabs.md"))


@pytest.mark.slow
def test_a_habit_is_learned_and_ranks_beside_the_topic(memory, habit):
    fit = memhint_json("tune", habit)
    assert fit["adopted"]
    assert fit["ranking"]["gain"]["low"] > 0
    assert set(names(rank(memory, "repair the keel"))[:2]) == {"keel.md", "tabs.md"}
    explained = memhint_json("rank", "repair the keel", "--explain")["results"]
    assert {Path(one["path"]).name for one in explained if one["explanation"]["shares"]["prior"] > 0} == {"tabs.md"}
    assert memhint_json("replay", habit)["arms"]["tuned"]["groups"]["unhinted"]["hit@3"]["mean"] > 0.8


def test_a_habit_neither_silences_a_match_nor_earns_a_hint_alone(memory, habit):
    memhint("tune", habit)
    assert "sea.md" in rank(memory, SEA).hint
    assert rank(memory, "write a sonnet about glaciers").hint is None


@pytest.mark.slow
def test_a_dry_run_changes_nothing_and_a_tuning_can_be_undone(memory, habit):
    before = rank(memory, "repair the keel").results
    assert "would be adopted" in memhint("tune", habit, "--dry-run").stdout
    assert rank(memory, "repair the keel").results == before
    memhint("tune", habit)
    assert "untuned again" in memhint("tune", "--undo").stdout
    assert rank(memory, "repair the keel").results == before
    assert "no tuning to undo" in memhint("tune", "--undo").stdout


@pytest.mark.slow
def test_a_habit_that_the_hooks_know_already_is_not_learned_twice(memory):
    for ago in range(1, 37):
        keep(PiTranscript(TODAY - ago).say("What next?").read(memory / "tabs.md"))
    fit = memhint_json("tune")
    assert (fit["usable"], fit["adopted"], fit["tried"]["context"], fit["tried"]["often"]) == (36, False, 1, 0)


def test_a_tuning_can_turn_the_context_down(memory):
    keep(PiTranscript(TODAY - 1).say("What next?").read(memory / "tabs.md"))
    assert rank(memory, "What next?").hint
    adopt(Sources((memory,)), Tuning(context=0))
    assert rank(memory, "What next?").hint is None


def test_a_tuning_still_holds_when_a_folder_is_added_but_not_for_other_notes(memory, tmp_path):
    adopt(Sources((memory,)), habitual := Tuning(often=3))
    assert stored_tuning(Sources((tmp_path / "new", memory)), Run()) == habitual
    assert stored_tuning(Sources((tmp_path / "new", tmp_path / "other")), Run()) is UNTUNED
    assert (
        undo(Sources((tmp_path / "new", memory)))
        is stored_tuning(Sources((memory, tmp_path / "new")), Run())
        is UNTUNED
    )
    assert stored_tuning(Sources((memory,)), Run()) == habitual


def test_with_too_little_history_it_says_so_and_changes_nothing(memory, tmp_path, home):
    logs = sessions(tmp_path, lambda log, *_: log.read(memory / "tabs.md"), count=19)
    assert "Too little history: 19" in memhint("tune", logs).stdout
    assert not (home / "tuning").exists()


def test_reads_that_our_hint_caused_teach_nothing(memory, tmp_path):
    def act(log, topic, day):
        return log.hint(memory / "tabs.md").read(memory / "tabs.md").read(memory / f"{topic}.md")

    fit = fitted(sessions(tmp_path, act))
    assert fit.usable == 36
    assert fit.winner is None
    assert str(memory / "tabs.md") not in fit.tried.reads


def test_a_habit_that_has_ended_is_not_adopted(memory, tmp_path):
    logs = sessions(tmp_path, lambda log, topic, day: log.read(memory / ("tabs.md" if day < 21 else f"{topic}.md")))
    fit = fitted(logs)
    assert fit.tried.often + fit.tried.lately > 0
    assert not fit.ranking.won
    assert fit.winner is None


def test_the_bar_is_raised_when_weak_matches_are_never_read_but_not_for_a_judge_that_decides(memory, tmp_path):
    write(memory, {f"{topic}.md": f"# {topic}\nHow the {topic} is repaired, with {topic}wax.\n" for topic in TOPICS})
    aside = "a long sonnet about {}wax, owls and glaciers".format

    def act(log, topic, day):
        if day % 2:
            return log.read(memory / f"{topic}.md")
        log.entries[-1]["message"]["content"] = aside(topic)
        return log

    weak, strong = (rank(memory, text).results[0].score for text in (aside("keel"), "repair the keel"))
    assert 0.3 < weak < memhint_json("tune", sessions(tmp_path, act, 60))["tried"]["min_score"] < strong
    judge = StandInJudge(lambda text: -0.7 + len(text) / 1e4)  # which scores just over 0.3
    hinted = [report_on(memory, aside("keel"), judge, strategy=one).ranking.hint for one in Strategy]
    hinted.append(rank(memory, aside("keel")).hint)
    set_value("min_score", ["0.3"])
    assert [bool(hint) for hint in (*hinted, rank(memory, aside("keel")).hint)] == [False, True, False, True]


@pytest.mark.slow
def test_on_shuffled_labels_it_adopts_in_at_most_5_of_100_tries(memory, tmp_path):
    notes, past, fits = list(map(str, memory.iterdir())), history_in(sessions(tmp_path, lambda log, *_: log)), []
    with workspace_with() as workspace, pin(workspace, past, Run()) as pinned:
        for chance in map(random.Random, range(100)):
            cases = [
                replace(case, relevant={chance.choice(notes): 2} if at % 5 else {})
                for at, case in enumerate(past.cases)
            ]
            fits.append(Tuner(pinned, Run()).fit(cases))
    assert sum(fit.ranking is not None for fit in fits) > 30  # the earlier cases often suggest a change
    assert sum(fit.winner is not None for fit in fits) <= 5


def test_the_prior_fades_and_knows_no_future():
    day = 24 * 3600
    tuning = Tuning(often=1, lately=1, reads={"old": [0], "new": [99 * day], "twice": [0, 1], "future": [101 * day]})
    old, new, twice, future = (tuning.prior(path, 100 * day) for path in ("old", "new", "twice", "future"))
    assert future == 0 < old < twice < new


@pytest.mark.slow
def test_a_tuning_from_a_newer_version_is_neither_used_nor_touched(memory, tmp_path, home):
    memhint("tune", logs := sessions(tmp_path, lambda log, *_: log.read(memory / "tabs.md")))
    (path,) = Path(home, "tuning").glob("*.json")
    path.write_text(newer := json.dumps(json.loads(path.read_text()) | {"version": 99}))
    assert "Upgrade memhint" in rank(memory, "repair the keel").warnings[0]
    for arguments in ([logs], ["--undo"]):
        assert "Upgrade memhint" in memhint("tune", *arguments, status=1).stderr
    assert path.read_text() == newer


@pytest.mark.parametrize(
    "damage", [b"", b"\0\xff", b"[]", b'{"version": 1, "fol', b'{"version": 1}', b'{"version": "x"}']
)
def test_a_damaged_tuning_names_its_fix_and_is_kept_aside_by_an_undo_or_a_new_tuning(memory, damage):
    adopt(sources := Sources((memory,)), Tuning(often=3))
    (path := path_for(sources)).write_bytes(damage)
    assert "memhint tune --undo" in rank(memory, "repair the keel").warnings[0]
    done = memhint("tune", "--undo")
    (kept,) = path.parent.glob("*.damaged")
    assert ("untuned again" in done.stdout, kept.name in done.stderr, kept.read_bytes()) == (True, True, damage)
    assert rank(memory, "repair the keel").warnings == []
    path.write_bytes(damage)
    adopt(sources, new := Tuning(often=2))
    assert (stored_tuning(sources, Run()), len(list(path.parent.glob("*.damaged")))) == (new, 2)
