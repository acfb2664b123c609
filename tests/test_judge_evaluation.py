"""A judge proves itself: `tune` on the user's checkpoints, and `eval --judge recorded` on a suite's."""

import json
import random
import re
from dataclasses import replace

import numpy as np
import pytest
from helpers import hinted_names, hook_prompt, loopback_server, memhint, memhint_json, names, rank, recorded, write
from stand_ins import StandInJudge, digits_for, report_on
from transcripts import sessions

from memory_index.sources import Sources
from ranker.evaluate.fit import Example
from ranker.evaluate.judge_evaluation import Checkpoint, evaluate_judge
from ranker.records.tuning import adopt
from ranker.scoring.model import Table
from ranker.scoring.rerank import Verdicts
from ranker.settings.edit import set_value
from ranker.tuning import JudgeEvaluation, JudgeWeights, Tuning

DAYS = 30
PROVEN = JudgeEvaluation(weights=JudgeWeights(0.4, 0.6, 1, -1.6), gain=0.1, low=0.05, high=0.15, cases=40)


class Provider:
    """Each day's request fits ten notes alike. `opinion(day, card)` says which this model thinks is meant."""

    def __init__(self):
        self.days = []
        self.opinion = lambda day, card: 8 * card.startswith(f"pump-{day % 10}.md")

    def handle(self, request):
        if request.command == "GET":
            return request.reply({"data": [{"id": "big"}]}, 200 if request.path == "/v1/models" else 404)
        prompt = json.loads(request.rfile.read(int(request.headers["Content-Length"])))["messages"][0]["content"]
        day = re.search(r"ticket (\d+)", prompt)
        self.days += [int(day[1])] if day else []
        content = digits_for(prompt, lambda card: self.opinion(int(day[1]), card) if day else 0)
        return request.reply({"choices": [{"message": {"content": content}}], "usage": {"prompt_tokens": 1000}})


@pytest.fixture
def provider(memory):
    write(memory, {f"pump-{at}.md": f"# Pump\nHow pump model {'x' * (at + 2)} is repaired.\n" for at in range(10)})
    with loopback_server((server := Provider()).handle) as server.url:
        set_value("judge", [server.url])
        yield server


@pytest.fixture
def logs(memory, tmp_path):
    def act(log, topic, day):
        log.entries[-1]["message"]["content"] = f"repair the pump, ticket {100 + day}"
        return log.read(memory / f"pump-{day % 10}.md")

    return sessions(tmp_path, act, DAYS)


@pytest.mark.slow
def test_a_judge_that_helps_is_proven_and_then_decides_the_hint(provider, logs, memory):
    assert "is not proven on your sessions" in memhint("doctor", status=1).stdout
    assert rank(memory, "repair the pump, ticket 7", judge=None).judge.evidence == "unmeasured"
    assert "would be adopted" in (done := memhint("tune", logs, "--dry-run")).stdout
    assert re.search(f"{DAYS} checkpoints through big .* 15 minutes and 300,000 tokens", done.stderr)
    assert re.search(rf"is proven: nDCG@5 \+0\.\d+ \[\+0\.\d+, \+0\.\d+\] over no judge, on {DAYS}", done.stdout)
    assert "not proven" in memhint("doctor", status=1).stdout
    assert memhint_json("tune", logs)["adopted"]
    assert re.search(r"big at \S+ is proven: nDCG@5 \+0", memhint("doctor", status=1).stdout)
    ranking = rank(memory, "repair the pump, ticket 7", judge=None)
    assert (ranking.judge.evidence, hinted_names(ranking)) == ("measured", ["pump-7.md"])
    provider.opinion = lambda day, card: 0
    assert rank(memory, "repair the pump, ticket 7", judge=None).hint is None


@pytest.mark.slow
def test_a_judge_that_does_not_help_is_switched_off_in_hooks_with_a_notice(provider, logs, memory):
    provider.opinion = lambda day, card: random.Random(f"{day} {card}").randrange(10)
    assert "does not help, so in hooks it is switched off" in memhint("tune", logs).stdout
    provider.days.clear()
    first, second = (hook_prompt("repair the pump, ticket 7", session_id=name) for name in "ab")
    assert "pump-" in json.dumps(first)
    assert ["switched off" in json.dumps(answer) for answer in (first, second)] == [True, False]
    assert "switched off" in memhint("hint", "repair the pump, ticket 7").stderr
    assert (provider.days, recorded()[-1].judge) == ([], None)
    assert "is switched off: nDCG@5" in memhint("doctor", status=1).stdout
    assert memhint_json("hint", "repair the pump, ticket 7", "--judge", provider.url)["judge"]
    assert rank(memory, "repair the pump, ticket 7", judge=None).judge.evidence == "unmeasured"
    memhint("tune", "--undo")
    hook_prompt("repair the pump, ticket 7", session_id="c")
    assert recorded()[-1].judge


@pytest.mark.slow
def test_the_budget_holds_and_the_next_run_goes_on_with_older_checkpoints(provider, logs):
    assert memhint_json("tune", logs, "--minutes", "0")["judge"]["remaining"] == DAYS
    assert provider.days == []
    said = memhint("tune", logs, "--tokens", "12500").stdout
    assert "too few checkpoints: 12 of 20" in said
    assert "Nothing changed" in said
    second = memhint_json("tune", logs, "--tokens", "12500")["judge"]
    assert [second[key] for key in ("judged", "remaining", "tokens", "outcome")] == [24, 6, 12_000, "proven"]
    assert memhint_json("tune", logs)["judge"]["tokens"] == 6000
    # The first was asked twice, since only that showed the server to lack log-probabilities.
    assert provider.days[-DAYS:] == list(range(100 + DAYS))[: -DAYS - 1 : -1]
    assert len(provider.days) <= DAYS + 1


@pytest.mark.slow
def test_a_judge_that_fails_is_asked_three_times_and_is_not_switched_off(provider, logs):
    provider.opinion = lambda day, card: "maybe"
    done = memhint_json("tune", logs)
    assert (len(provider.days), done["adopted"], done["judge"]["proof"]) == (3, False, None)
    assert "3 times in a row" in done["warnings"][-1]


def test_a_local_judge_that_is_switched_off_is_not_even_loaded(memory, tmp_path):
    (broken := tmp_path / "model.gguf").write_bytes(b"GGUF")
    adopt(Sources((memory,)), Tuning(proofs={broken.name: replace(PROVEN, weights=None)}))
    assert "is switched off" in json.dumps(hook_prompt("moor the zeppelin", "--judge", broken))


def drawn(seed, skill):
    """Forty checkpoints at which search knows a little, and the judge `skill` standard deviations more."""
    chance, trials = np.random.default_rng(seed), []
    for at in range(40):
        topic = np.sort(chance.normal(size=20))[::-1]
        gains = 2.0 * (np.arange(20) == np.argmax(topic + chance.gumbel(size=20)))
        said = 5 * (skill * gains / 2 + chance.normal(size=20)) - 30
        table = Table(None, {"topic": np.append(topic, 0)}, {"topic": 1}, 2, PROVEN.weights)
        trials.append((Checkpoint(f"s{at // 2}", Example(table, gains), [2]), Verdicts(said, said)))
    return evaluate_judge(trials, is_strong=False)


def test_noise_is_seldom_kept_and_a_true_judge_nearly_always_whatever_its_scale():
    assert sum(bool(drawn(seed, 0).weights) for seed in range(20)) <= 2
    assert sum(bool(drawn(seed, 1.5).weights) for seed in range(20)) >= 18
    assert not drawn(0, -1.5).weights


@pytest.mark.parametrize("proofs", [{}, {"stand-in": PROVEN}])
def test_no_verdict_brings_back_a_note_that_another_has_replaced(notes, proofs):
    text = "# Mooring\nMoor the zeppelin at the {} mast.\n"
    write(notes, {"old.md": f"---\nstatus: superseded\n---\n{text.format('old')}", "new.md": text.format("tall")})
    judge = StandInJudge(lambda card: 2.0 if "old" in card else -2.0 - len(card) / 100)
    order = names(report_on(notes, "moor the zeppelin at the mast", judge, tuning=Tuning(proofs=proofs)).ranking)
    assert order.index("new.md") < order.index("old.md")


@pytest.mark.slow
def test_eval_answers_from_recorded_verdicts_where_a_note_without_one_is_neither_good_nor_bad(tmp_path):
    notes = {f"pump-{at}.md": f"# Pump\nHow pump model {'x' * (at + 2)} is repaired.\n" for at in range(6)}
    case = {"query": "repair the pump", "relevant": {"pump-4.md": 2}, "session": "s", "form": "text"}
    verdicts = {"a": {"pump-0.md": 1, "pump-1.md": 0, "pump-4.md": 9}, "b": dict.fromkeys(notes, 0)}
    write(suite := tmp_path / "suite", {f"e1/memory/{name}": text for name, text in notes.items()})
    write(suite, {"e1/cases.jsonl": "".join(json.dumps(case | {"id": name}) + "\n" for name in "abc")})
    assert "no recorded verdicts" in memhint("eval", suite, "--judge", "recorded", status=1).stderr
    write(
        suite, {"verdicts.jsonl": "".join(json.dumps({"id": at, "scores": own}) + "\n" for at, own in verdicts.items())}
    )
    memhint("eval", suite, "--judge", "recorded", "--rankings", out := tmp_path / "rankings.jsonl")
    fond, silent, unjudged = map(json.loads, out.read_text().splitlines())
    assert (fond["ranked"][0], fond["ranked"][-2:]) == ("pump-4.md", ["pump-0.md", "pump-1.md"])
    assert (fond["hinted"], silent["hinted"], bool(unjudged["hinted"])) == (["pump-4.md"], [], True)
    arm = memhint_json("eval", suite, "--judge", "recorded")["arms"]["cascade:recorded"]
    assert (arm["scored"], arm["fell_back"]) == (2, 1)
    assert arm["overall"]["paired"]["mean"] > 0
