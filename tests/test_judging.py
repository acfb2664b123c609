"""Judges as a user meets them: named, broken, missing or out of time."""

import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest
from helpers import EXAMPLES, memhint, memhint_json, names, rank, scripted, write
from tiny_models import write_model

from ranker.judges.local import LocalJudge


@pytest.mark.parametrize(
    "model", [{"family": family} for family in ("llama", "qwen35", "gemma3")] + [{"family": "qwen3", "rank_head": True}]
)
@pytest.mark.parametrize("strategy", ["cascade", "descriptions"])
def test_every_family_judges_with_both_strategies(notes, tiny, model, strategy):
    state = "when does the canteen close? " * 6
    rank(notes, "warm up", judge=tiny(**model), strategy=strategy)
    run = rank(notes, state, judge=tiny(**model), strategy=strategy).judge
    assert (run.name, run.judged, run.evidence) == (tiny(**model).name, 3, "unmeasured")
    assert run.prefix_tokens > 128
    assert run.prefix_tokens / 2 < run.decoded_tokens < 2 * run.prefix_tokens + 150


def test_the_descriptions_strategy_shows_every_description_and_uses_the_judge_alone(notes, tiny, monkeypatch):
    write(notes, {"air.md": "# A\nzeppelin one.\n# B\nzeppelin two.\n# C\nzeppelin three.\n"})
    seen = {}
    score = LocalJudge.score

    def record(judge, state, shown, deadline):
        verdict = score(judge, state, shown, deadline)
        seen.update(zip(shown, verdict.scores, strict=True) if state == "zeppelin" else {})
        return verdict

    monkeypatch.setattr(LocalJudge, "score", record)
    ranking = rank(notes, "zeppelin", judge=tiny(), strategy="descriptions")
    assert len(seen) == ranking.judge.judged == 6
    assert names(ranking).count("air.md") == 2
    assert max(seen, key=seen.get).endswith(ranking.results[0].description)
    assert ranking.results[0].score == pytest.approx(1 / (1 + np.exp(-max(seen.values()))))


CANTEEN = "when does the canteen close on holidays"


def test_a_reranker_leads_the_order_and_decides_silence(notes, tiny, monkeypatch):
    reranker = tiny("qwen3", rank_head=True)
    scripted(monkeypatch, lambda text: 2.0 if "typeface" in text else -4.0)
    ranking = rank(notes, CANTEEN, judge=reranker)
    assert [Path(result.path).name for result in ranking.results if result.hinted] == ["fonts.md"]
    scripted(monkeypatch, lambda text: -2.0 - len(text) / 100)
    assert rank(notes, CANTEEN, judge=reranker).hint is None


@pytest.mark.parametrize(("model", "knows_canaries"), [({}, True), ({"family": "qwen3", "rank_head": True}, False)])
def test_a_small_judge_or_one_that_missed_its_canaries_only_advises(notes, tiny, monkeypatch, model, knows_canaries):
    scripted(monkeypatch, lambda text: 9.0 if "typeface" in text else -9.0, knows_canaries)
    ranking = rank(notes, CANTEEN, judge=tiny(**model))
    assert names(ranking)[0] == "lunch.md"
    assert ranking.judge.judged == 3
    assert any("0 of 6 canary" in warning for warning in ranking.warnings) != knows_canaries


def test_a_judge_cut_short_says_how_far_it_came(notes, tiny, monkeypatch):
    write(notes, {"zoo.md": "The zoo is shut.\n"})
    scripted(monkeypatch, lambda text: None if "zoo" in text else len(text) / 100)
    ranking = rank(notes, CANTEEN, judge=tiny("qwen3", rank_head=True))
    assert (ranking.judge.judged, names(ranking)[-1]) == (3, "zoo.md")
    assert "3 of 4" in ranking.warnings[0]
    scripted(monkeypatch, lambda text: None)
    ranking = rank(notes, CANTEEN, judge=tiny("qwen3", rank_head=True))
    assert (ranking.judge, names(ranking)[0]) == (None, "lunch.md")
    assert "too little time" in ranking.warnings[0]


def always_no(tensors):
    tensors["token_embd.weight"][:, 0] = 50
    tensors["cls.output.weight"][:, 0] = [-3, 3]


BROKEN = {
    "not numbers": lambda tensors: tensors["cls.output.weight"].fill(np.nan),
    "the same score": lambda tensors: tensors["cls.output.weight"].fill(0),
    "practically zero": always_no,
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_badly_converted_reranker_is_reported_and_disabled(notes, tmp_path, fault):
    broken = write_model(tmp_path / "broken.gguf", "qwen3", rank_head=True, edit=BROKEN[fault])
    assert fault in memhint("models", "check", broken, status=1).stderr
    ranking = rank(notes, CANTEEN, judge=broken)
    assert (ranking.judge, ranking.results) == (None, rank(notes, CANTEEN).results)
    assert fault in ranking.warnings[0]


def truncated(path):
    path.write_bytes(write_model(path).read_bytes()[:20_000])


UNUSABLE = {
    "architecture 'qwen9'.*Upgrade": lambda path: write_model(path, architecture="qwen9"),
    "no tokeniser": lambda path: write_model(path, tokeniser=False),
    "too few": lambda path: write_model(path, context=64),
    "Cannot load": truncated,
    "chat template": lambda path: write_model(path, template="{{ raise_exception('no') }}"),
}


@pytest.mark.parametrize("cause", UNUSABLE)
def test_an_unusable_model_gives_a_stated_fallback(notes, tmp_path, cause):
    UNUSABLE[cause](tmp_path / "model.gguf")
    ranking = rank(notes, CANTEEN, judge=tmp_path / "model.gguf", strategy="descriptions")
    assert (ranking.judge, names(ranking)[0]) == (None, "lunch.md")
    assert re.search(f"No judge ran.*{cause}", ranking.warnings[0])


@pytest.mark.parametrize(
    "body",
    [
        "{% generation %}{{ m.content }}{% endgeneration %}",
        "{% if false %}{% continue %}{% endif %}{{ m.content }}",
        "{{ m.role | tojson(ensure_ascii=false) }} {{ strftime_now('%Y') }} {{ m.content }}",
    ],
)
def test_chat_templates_may_use_what_transformers_offers_them(notes, tmp_path, body):
    template = f"{{% for m in messages %}}{body}{{% endfor %}}<|im_start|>assistant\n"
    model = write_model(tmp_path / "model.gguf", template=template)
    assert rank(notes, CANTEEN, judge=model, strategy="descriptions").judge.judged == 3


def test_what_is_no_model_is_an_error(notes):
    assert "not a GGUF" in memhint("rank", "x", "--memory", notes, "--judge", notes / "tabs.md", status=1).stderr
    assert "smollm2-360m" in memhint("rank", "x", "--memory", notes, "--judge", "absent.gguf", status=1).stderr


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("raise OSError('libllama.so: cannot open')", "did not load"),
        (f"import os; os.kill(os.getpid(), {int(signal.SIGILL)})", "CPU instructions"),
        ("import os; os.abort()", "crashed"),
    ],
)
def test_keywords_still_rank_when_the_library_fails(notes, tiny, tmp_path, source, advice):
    write(tmp_path, {"broken/llama_cpp/__init__.py": source})
    env = {"PYTHONPATH": os.fspath(tmp_path / "broken")}
    done = memhint_json("rank", CANTEEN, "--memory", notes, "--judge", tiny(), env=env)
    assert done["results"][0]["path"].endswith("lunch.md")
    assert advice in done["warnings"][0]


def test_without_a_network_the_defaults_give_way_to_keywords(notes, home):
    (home / "config.toml").unlink()
    done = memhint_json("rank", CANTEEN, "--memory", notes)
    assert (done["judge"], Path(done["results"][0]["path"]).name) == (None, "lunch.md")
    assert [warning.partition(":")[0] for warning in done["warnings"]] == [
        "No embedder, so search uses keywords alone",
        "No judge ran",
    ]


def test_a_state_beyond_the_context_is_cut_and_it_says_so(notes, tiny):
    write(notes, {"cjk.md": "数据库迁移失败了" * 3000})
    done = memhint_json("rank", "-", "--memory", notes, "--judge", tiny("qwen35", context=512), stdin="迁移 " * 50_000)
    assert done["judge"]["judged"] == 4
    assert done["judge"]["prefix_tokens"] < 512
    assert any("state was cut" in warning for warning in done["warnings"])


def test_a_real_judge_passes_the_canaries(real_models):
    assert memhint_json("models", "check", "smollm2-135m")["passed"] >= 5


def test_the_examples_end_to_end_with_real_models(real_models):
    flags = ["--memory", EXAMPLES / "memory", "--judge", "smollm2-135m"]
    table = memhint("rank", "-", *flags, stdin=(EXAMPLES / "first-message.txt").read_text()).stdout
    assert table.startswith("* █")
    assert "webhook-idempotency.md" in table.split("\n")[0]
    assert "Judge: smollm2-135m" in table
    summary = (EXAMPLES / "compaction-state.md").read_text()
    hint = memhint("hint", "-", "--kind", "compaction", "--deadline", "300", *flags, stdin=summary).stdout
    assert "postgres-migrations.md" in hint.split("\n")[1]
    assert memhint("hint", "write a sonnet about glaciers", "--deadline", "300", *flags).stdout == ""
