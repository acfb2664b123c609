"""Judges as a user meets them: named, broken, missing or out of time."""

import math
import os
import re
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from agents import NOTES
from helpers import EXAMPLES, hinted_names, memhint, memhint_json, names, rank, write
from stand_ins import StandInEmbedder, StandInJudge, report_on
from tiny_models import about_to_think, write_model

from memory_index.base import Deadline, Run
from ranker.backends.relay import AgentModel, Relay
from ranker.hub.spec import catalogue, parse_spec
from ranker.judges import Verdict, checks
from ranker.judges.policy import AS_A_HOOK, PATIENT, Caller, choose_judge
from ranker.llama.model import Model, render_chat
from ranker.settings.config import Config
from ranker.state import Kind, Role, State, Turn


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [{"family": family} for family in ("llama", "qwen35", "gemma3")] + [{"family": "qwen3", "rank_head": True}]
)
@pytest.mark.parametrize("strategy", ["cascade", "descriptions"])
def test_every_family_judges_with_both_strategies(notes, tiny, model, strategy):
    def judged(repeats):
        return rank(notes, "when does the canteen close? " * repeats, judge=tiny(**model), strategy=strategy).judge

    judged(1)  # the canaries, and all else that is done only once
    short, long = judged(3), judged(6)
    assert long.name == tiny(**model).name
    assert long.judged == 3
    assert long.evidence == "unmeasured"
    # A longer state costs its own tokens once, and not once for each note.
    assert long.decoded_tokens - short.decoded_tokens == long.prefix_tokens - short.prefix_tokens > 50


def test_the_descriptions_strategy_shows_every_description_and_uses_the_judge_alone(notes):
    write(notes, {"air.md": "# A\nzeppelin one.\n# B\nzeppelin two.\n# C\nzeppelin three.\n"})
    judge = StandInJudge(lambda text: 2.0 if "spaces" in text else len(text) / 100, family="small")
    ranking = report_on(notes, "zeppelin", judge, strategy="descriptions").ranking
    assert len(judge.asked[0][1]) == ranking.judge.judged == 6
    assert names(ranking).count("air.md") == 2
    assert names(ranking)[0] == "tabs.md"
    assert ranking.results[0].score == pytest.approx(1 / (1 + np.exp(-2)))


def test_when_the_descriptions_strategy_falls_back_search_still_has_its_embedder(notes):
    judge, embedder = StandInJudge(lambda text: math.nan), StandInEmbedder("canteen food", "typeface", "indent")
    ranking = report_on(notes, "food", judge, embedder, strategy="descriptions").ranking
    assert names(ranking)[0] == "lunch.md"
    assert "by search instead" in ranking.warnings[-1]


CANTEEN = "when does the canteen close on holidays"


TWO_CANTEENS = {"rota.md": "# Rota\nThe holiday rota says when the canteen closes early.\n"}


def test_a_strong_judge_counts_in_full_before_it_is_measured(notes):
    write(notes, TWO_CANTEENS)
    first, second = names(report_on(notes, CANTEEN).ranking)[:2]
    fond = StandInJudge(lambda text: 6.0 if text.startswith(second) else -6.0, "large")
    assert hinted_names(report_on(notes, CANTEEN, fond).ranking)[0] == second != first
    assert report_on(notes, "where do people eat at noon?").ranking.hint is None
    assert hinted_names(report_on(notes, "where do people eat at noon?", fond).ranking) == [second]


@pytest.mark.parametrize(
    ("family", "knows_canaries", "is_heard"), [("large", True, True), ("large", False, False), ("medium", True, False)]
)
def test_only_a_strong_judge_silences_the_best_match_by_rating_every_card_at_the_bottom(
    notes, family, knows_canaries, is_heard
):
    judge = StandInJudge(lambda text: -5 - len(text) / 1000, family, knows_canaries)
    report = report_on(notes, f"{CANTEEN}, as in lunch.md?", judge, depth=9)
    assert (report.ranking.hint is None) == is_heard
    assert report.why_not(report.blocks[0].candidate.number).stage == ("judge" if is_heard else "hinted")


@pytest.mark.parametrize(("billions", "family"), [(3.1, "small"), (4, "medium"), (14.8, "medium"), (20.9, "large")])
def test_a_judge_is_strong_from_about_twenty_billion_parameters(billions, family):
    assert catalogue().family(int(billions * 1e9), is_reranker=False) == family
    assert catalogue().families[family].is_strong == (billions > 20)


@pytest.mark.parametrize("family", ["reranker", "medium"])
@pytest.mark.parametrize("offset", [-30, 0, 30])
def test_a_cautious_judge_orders_close_notes_but_its_raw_score_never_decides_silence(notes, family, offset):
    write(notes, TWO_CANTEENS)
    plain = report_on(notes, CANTEEN).ranking
    first, second = names(plain)[:2]
    fond = StandInJudge(lambda text: offset + 3.0 * text.startswith(second), family)
    judged = report_on(notes, CANTEEN, fond).ranking
    assert hinted_names(judged)[0] == second != first
    odds = [sum(one.score / (1 - one.score) for one in ranking.results) for ranking in (judged, plain)]
    assert odds[0] == pytest.approx(odds[1])
    assert report_on(notes, "write a sonnet about glaciers", fond).ranking.hint is None
    misled = StandInJudge(lambda text: offset + 9.0 * ("typeface" in text), family)
    assert names(report_on(notes, CANTEEN, misled).ranking)[0] == first


@pytest.mark.parametrize(("family", "knows_canaries"), [("small", True), ("reranker", False)])
def test_a_small_judge_or_one_that_missed_its_canaries_has_little_weight(notes, family, knows_canaries):
    write(notes, NOTES)
    state = "The zeppelin's ballast tank leaks at the mast in a storm"
    judge = StandInJudge(lambda text: 9.0 * ("zeppelin" in text), family, knows_canaries)
    assert names(report_on(notes, state, StandInJudge(judge.opinion)).ranking)[0] == "air.md"
    ranking = report_on(notes, state, judge).ranking
    assert (names(ranking)[0], ranking.judge.judged >= 4) == ("sea.md", True)
    assert any("0 of 6 canary" in warning for warning in ranking.warnings) != knows_canaries


@pytest.mark.parametrize(("pairs_in_time", "is_capable"), [(0, False), (1, False), (4, False), (5, True), (6, True)])
def test_a_judge_is_capable_only_once_it_has_passed_five_canary_pairs(pairs_in_time, is_capable):
    class Hurried(StandInJudge):
        def score(self, state, candidates, *_):
            self.asked.append(state)
            return super().score(state, candidates) if len(self.asked) <= pairs_in_time else Verdict([None] * 2, 0, 0)

    assert checks.admit(Hurried(None), Run(Deadline(9, lambda: 0)), is_named=True).is_capable is is_capable
    assert checks.admit(StandInJudge(None), Run(), is_named=True).is_capable


def test_a_judge_cut_short_says_how_far_it_came(notes):
    write(notes, {"zoo.md": "The zoo is shut.\n"})
    ranking = report_on(notes, CANTEEN, StandInJudge(lambda text: None if "zoo" in text else len(text) / 100)).ranking
    assert ranking.judge.judged == 3
    assert names(ranking)[0] == "lunch.md"
    assert "3 of 4" in ranking.warnings[0]
    ranking = report_on(notes, CANTEEN, StandInJudge(lambda text: None)).ranking
    assert ranking.judge is None
    assert names(ranking)[0] == "lunch.md"
    assert "too little time" in ranking.warnings[0]


def test_a_judge_that_reads_only_part_of_a_long_state_still_gets_the_request(notes):
    judge, calls = StandInJudge(len, family="small"), "\n".join(f"* bash make step{at}" for at in range(200))
    report_on(notes, State(Kind.COMPACTION, "Goal. " * 99, (Turn(Role.USER, CANTEEN), Turn(Role.TOOLS, calls))), judge)
    assert judge.asked[0][0].endswith(CANTEEN)


RERANKER, SMALL = "qwen3-reranker-0.6b", "smollm2-360m"
URL, SHARED = "http://127.0.0.1:9", {"judge": "http://127.0.0.1:9", "judge_shared": True}
HOOK, FIRST_MESSAGE = Caller(is_waiting=True), Caller(is_waiting=True, context_is_new=True)
HOSTED, OWN = (Relay(AgentModel("p", "m", url), print) for url in ("https://provider.invalid/v1", "http://box:1/v1"))


@pytest.mark.parametrize(
    ("settings", "caller", "on_disk", "tried", "downloads", "said"),
    [
        ({"judge": "none"}, PATIENT, [RERANKER], [], None, ""),
        ({}, PATIENT, [], [RERANKER], "unless-failed-lately", ""),
        ({}, Caller(), [SMALL], [RERANKER], "never", ""),
        ({}, HOOK, [RERANKER, SMALL], [RERANKER], "never", ""),
        ({}, HOOK, [SMALL], [RERANKER], "never", ""),
        ({}, AS_A_HOOK, [], [RERANKER], "never", ""),
        ({}, Caller(takes_default=False), [RERANKER], [], None, ""),
        ({"judge": SMALL}, HOOK, [], [SMALL], "never", ""),
        ({"judge": SMALL}, AS_A_HOOK, [], [SMALL], "unless-failed-lately", ""),
        ({"judge": URL}, HOOK, [], [URL], None, ""),
        (SHARED, FIRST_MESSAGE, [RERANKER], [URL], None, ""),
        (SHARED, HOOK, [RERANKER], [RERANKER], "never", "shared with the agent"),
        (SHARED, PATIENT, [SMALL], [], None, "shared with the agent"),
        (SHARED, PATIENT, [], [], None, "shared with the agent"),
        ({"judge": "agent"}, HOOK, [RERANKER], [], None, "inside Pi"),
        ({"judge": "agent"}, replace(HOOK, relay=HOSTED), [], ["agent"], None, ""),
        ({"judge": "agent", "judge_shared": True}, replace(HOOK, relay=HOSTED), [], [], None, "shared with the agent"),
        ({"judge": "agent"}, replace(HOOK, relay=OWN), [], [], None, "shared with the agent"),
        ({"judge": "agent#small"}, replace(FIRST_MESSAGE, relay=OWN), [], ["agent#small"], None, ""),
    ],
)
def test_which_judge_is_chosen(settings, caller, on_disk, tried, downloads, said):
    choice = choose_judge(Config(**settings), caller, on_disk)
    assert [choice.spec] == list(map(parse_spec, tried or ["none"]))
    assert downloads in (None, choice.downloads)
    assert [said in notice.message for notice in choice.notices] == [True] * bool(said)


def always_no(tensors):
    tensors["token_embd.weight"][:, 0] = 50
    tensors["cls.output.weight"][:, 0] = [-3, 3]


BROKEN = {
    "not numbers": lambda tensors: tensors["cls.output.weight"].fill(np.nan),
    "the same score": lambda tensors: tensors["cls.output.weight"].fill(0),
    "practically zero": always_no,
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", BROKEN)
def test_a_badly_converted_reranker_is_reported_and_disabled(notes, tmp_path, fault):
    broken = write_model(tmp_path / "broken.gguf", "qwen3", rank_head=True, edit=BROKEN[fault])
    assert fault in memhint("models", "check", broken, status=1).stderr
    ranking = rank(notes, CANTEEN, judge=broken)
    assert ranking.judge is None
    assert ranking.results == rank(notes, CANTEEN).results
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


@pytest.mark.slow
@pytest.mark.parametrize("cause", UNUSABLE)
def test_an_unusable_model_gives_a_stated_fallback(notes, tmp_path, cause):
    UNUSABLE[cause](tmp_path / "model.gguf")
    ranking = rank(notes, CANTEEN, judge=tmp_path / "model.gguf", strategy="descriptions")
    assert ranking.judge is None
    assert names(ranking)[0] == "lunch.md"
    assert re.search(f"No judge ran.*{cause}", "\n".join(ranking.warnings))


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


@pytest.mark.parametrize(
    ("opening", "earlier", "expected"),
    [
        ("<|start|>assistant", "<|start|>assistant<|channel|>final<|message|>", "<|channel|>final<|message|>"),
        ("<|open|>think", "<|open|>think<|close|><|open|>response", "think<|close|><|open|>response"),
        ("assistant\n<think>\n", "assistant\n", "<think>\n\n</think>\n\n"),
        ("assistant:", "assistant: ", "assistant:"),
    ],
)
def test_the_answer_is_read_where_a_template_puts_it(tmp_path, opening, earlier, expected):
    turn = f"{{% if m.role == 'assistant' %}}{earlier}{{% endif %}}{{{{ m.content }}}}|"
    path = write_model(
        tmp_path / "model.gguf", template=f"{{% for m in messages %}}{turn}{{% endfor %}}{{{{ {opening!r} }}}}"
    )
    with Model(path) as model:
        assert render_chat(model, ["Well?"]).endswith(expected)


def test_a_model_that_is_about_to_say_neither_yes_nor_no_is_refused(notes, tmp_path):
    model = write_model(tmp_path / "model.gguf", edit=about_to_think)
    ranking = rank(notes, CANTEEN, judge=model, strategy="descriptions")
    assert ranking.judge is None
    assert any("neither yes nor no for 3 of 3" in warning for warning in ranking.warnings)


def test_what_is_no_model_is_an_error(notes):
    assert "not a GGUF" in memhint("rank", "x", "--memory", notes, "--judge", notes / "tabs.md", status=1).stderr
    assert "smollm2-360m" in memhint("rank", "x", "--memory", notes, "--judge", "absent.gguf", status=1).stderr


@pytest.mark.slow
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
    assert done["judge"] is None
    assert Path(done["results"][0]["path"]).name == "lunch.md"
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
