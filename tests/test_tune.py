"""Learning from what the agent read, and refusing to learn from noise or from our own hints."""

import random
from dataclasses import replace
from pathlib import Path

import pytest
from agents import SEA
from helpers import memhint, memhint_json, names, rank, scripted, write
from transcripts import TOPICS, sessions

from ranker.evaluate.checkpoints import find_checkpoints
from ranker.evaluate.prepare import prepare, use_bank
from ranker.evaluate.replay import label
from ranker.evaluate.tune import Tuner
from ranker.records.tuning import Tuning
from ranker.settings.config import load_settings
from ranker.settings.edit import set_value
from ranker.workspace import Workspace


@pytest.fixture(autouse=True)
def topics(memory):
    write(memory, {f"{topic}.md": f"# {topic}\nHow the {topic} is repaired.\n" for topic in TOPICS})


def with_tuner(logs, job, judge="none"):
    settings = load_settings().overridden(judge=judge)
    bank = label(find_checkpoints(list(logs.iterdir()), [], [], lambda *_: None), settings.sources(), []).bank
    with Workspace(settings.config) as workspace:
        trials, seat = prepare(workspace, [bank], []), workspace.hook_judge([])
        return use_bank(workspace, bank, lambda index: job(Tuner(workspace, index, seat, []), trials), [])


def test_a_habit_is_learned_used_and_undone(memory, tmp_path):
    logs = sessions(tmp_path, lambda log, *_: log.read(memory / "tabs.md"))
    before = rank(memory, "repair the keel")
    assert "would be adopted" in memhint("tune", logs, "--dry-run").stdout
    assert rank(memory, "repair the keel").results == before.results
    fit = memhint_json("tune", logs)
    assert (fit["adopted"], fit["ranking"]["gain"]["low"] > 0) == (True, True)
    assert set(names(rank(memory, "repair the keel"))[:2]) == {"keel.md", "tabs.md"}
    assert "sea.md" in rank(memory, SEA).hint
    assert rank(memory, "write a sonnet about glaciers").hint is None
    assert "prior" in memhint("rank", "repair the keel", "--explain").stdout
    assert memhint_json("replay", logs)["arms"]["tuned"]["groups"]["unhinted"]["hit@3"]["mean"] > 0.8
    assert "untuned again" in memhint("tune", "--undo").stdout
    assert rank(memory, "repair the keel").results == before.results
    assert "no tuning to undo" in memhint("tune", "--undo").stdout


def test_with_too_little_history_it_says_so_and_changes_nothing(memory, tmp_path, home):
    logs = sessions(tmp_path, lambda log, *_: log.read(memory / "tabs.md"), count=19)
    assert "Too little history: 19" in memhint("tune", logs).stdout
    assert not (home / "tuning").exists()


def test_reads_that_our_hint_caused_teach_nothing(memory, tmp_path):
    def act(log, topic, day):
        return log.hint(memory / "tabs.md").read(memory / "tabs.md").read(memory / f"{topic}.md")

    fit = with_tuner(sessions(tmp_path, act), Tuner.fit)
    assert (fit.usable, fit.winner) == (36, None)
    assert str(memory / "tabs.md") not in fit.tried.reads


def test_a_habit_that_has_ended_is_not_adopted(memory, tmp_path):
    logs = sessions(tmp_path, lambda log, topic, day: log.read(memory / ("tabs.md" if day < 21 else f"{topic}.md")))
    fit = with_tuner(logs, Tuner.fit)
    assert (fit.tried.often + fit.tried.lately > 0, fit.ranking.won, fit.winner) == (True, False, None)


def test_the_bar_is_raised_when_weak_matches_are_never_read_but_not_for_another_judge(memory, tmp_path, tiny):
    def act(log, topic, day):
        if day % 2:
            return log.read(memory / f"{topic}.md")
        log.entries[-1]["message"]["content"] = f"a sonnet about a {topic}"
        return log

    weak, strong = (rank(memory, text).results[0].score for text in ("a sonnet about a keel", "repair the keel"))
    assert 0.5 < weak < memhint_json("tune", sessions(tmp_path, act, 60))["tried"]["min_score"] < strong
    hinted = [rank(memory, "a sonnet about a keel", judge=judge).hint for judge in ("none", tiny())]
    set_value("min_score", ["0.5"])
    assert [bool(hint) for hint in (*hinted, rank(memory, "a sonnet about a keel").hint)] == [False, True, True]


def test_a_judge_that_misleads_loses_weight(memory, tmp_path, tiny, monkeypatch):
    scripted(monkeypatch, lambda text: 0.0 if "repaired" in text else 1.0)
    logs = sessions(tmp_path, lambda log, topic, day: log.read(memory / f"{topic}.md"))
    assert with_tuner(logs, Tuner.fit, str(tiny("qwen3", rank_head=True))).winner.judge_trust < 1


def test_on_shuffled_labels_it_adopts_in_at_most_5_of_100_tries(memory, tmp_path):
    notes = list(map(str, memory.iterdir()))

    def tries(tuner, trials):
        fits = []
        for seed in range(100):
            chance = random.Random(seed)
            labels = [{chance.choice(notes): 2} if at % 5 else {} for at in range(len(trials))]
            cases = [one.case.model_copy(update={"relevant": given}) for one, given in zip(trials, labels, strict=True)]
            fits.append(tuner.fit([replace(one, case=case) for one, case in zip(trials, cases, strict=True)]))
        return fits

    fits = with_tuner(sessions(tmp_path, lambda log, *_: log), tries)
    assert sum(fit.ranking is not None for fit in fits) > 30  # the earlier cases often suggest a change
    assert sum(fit.winner is not None for fit in fits) <= 5


def test_the_prior_fades_and_knows_no_future():
    day = 24 * 3600
    tuning = Tuning(often=1, lately=1, reads={"old": [0], "new": [99 * day], "twice": [0, 1], "future": [101 * day]})
    old, new, twice, future = tuning.prior(["old", "new", "twice", "future"], 100 * day)
    assert future == 0 < old < twice < new


def test_a_tuning_from_a_newer_version_is_neither_used_nor_touched(memory, tmp_path, home):
    memhint("tune", logs := sessions(tmp_path, lambda log, *_: log.read(memory / "tabs.md")))
    (path,) = Path(home, "tuning").glob("*.json")
    path.write_text(newer := path.read_text().replace('"version": 1', '"version": 2'))
    assert "Upgrade memhint" in rank(memory, "repair the keel").warnings[0]
    for arguments in ([logs], ["--undo"]):
        assert "Upgrade memhint" in memhint("tune", *arguments, status=1).stderr
    assert path.read_text() == newer
