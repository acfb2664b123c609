"""The default judge runs in a hurry only where it is fast enough, and the user hears where it is not."""

import shutil
import time

import pytest
from agents import AIR, SEA
from helpers import eventually, hook_prompt, memhint, memhint_json, recorded, write

from ranker import storage
from ranker.hub.fetch import cached_path
from ranker.hub.spec import catalogue
from ranker.judges import pace, trial
from ranker.settings.config import Config

DEFAULT = catalogue().judges[catalogue().default_judge]


@pytest.fixture
def judge(memory, home, tiny):
    """A tiny reranker in the default's place, under the default deadlines."""
    (path := cached_path(DEFAULT)).parent.mkdir(parents=True, exist_ok=True)
    write(home, {"config.toml": f"embedder = 'none'\nmemory = '{memory}'\n"})
    return shutil.copyfile(tiny("qwen3", rank_head=True), path)


def take_for(judge, seconds):
    storage.about_models("speeds").set(trial._key(judge, Config()), float(seconds))


def timed(judge):
    return trial._seconds(judge, Config())


def without_llama_cpp(tmp_path):
    return {"PYTHONPATH": str(write(tmp_path / "broken", {"llama_cpp/__init__.py": "import os; os._exit(9)"}))}


def test_install_times_it_and_a_fast_one_judges_a_hook(judge):
    assert "for 5 notes" not in memhint("install", "claude-code").stdout
    assert timed(judge) > 0
    take_for(judge, 0.1)
    memhint("config", "set", "deadline_cold", "50")
    assert hook_prompt(AIR)
    assert recorded()[-1].judge == DEFAULT.name


@pytest.mark.parametrize(
    ("seconds", "said", "asked"),
    [(6, f"ask {DEFAULT.name} only after a compaction", DEFAULT.name), (40, f"do not load {DEFAULT.name}", None)],
)
def test_a_slow_one_is_not_loaded_and_install_and_status_name_another(judge, tmp_path, seconds, said, asked):
    take_for(judge, seconds)
    installed = " ".join(memhint("install", "claude-code").stdout.split())
    assert f"Hooks {said}: it needs {seconds}.0 s for 5 notes on this machine" in installed
    assert "arrives in time: memhint install claude-code --judge agent" in installed
    reply = hook_prompt(AIR, env=without_llama_cpp(tmp_path))
    assert ("air.md" in str(reply), "systemMessage" in reply, recorded()[-1].judge) == (True, False, None)
    status = memhint_json("status")
    assert (status["judge"], status["next"]["command"]) == (asked, "memhint config set judge agent")
    assert said in " ".join(memhint("status").stdout.split())


def test_a_named_one_runs_however_slow_the_default_was(judge):
    take_for(judge, 40)
    assert memhint_json("hint", AIR, "--judge", DEFAULT.name)["judge"]["name"] == DEFAULT.name


def test_a_large_one_that_was_never_timed_is_left_to_the_background(judge):
    with judge.open("ab") as file:
        file.truncate(640 * 10**6)
    assert "air.md" in str(hook_prompt(AIR))
    assert recorded()[-1].judge is None
    eventually(lambda: timed(judge))
    take_for(judge, 0.1)
    memhint("config", "set", "deadline_cold", "50")
    assert hook_prompt(SEA, session_id="next")
    assert recorded()[-1].judge == DEFAULT.name


def test_only_a_slow_one_is_timed_again_after_a_day(judge, monkeypatch):
    for seconds, is_due in ((0.1, False), (40, True)):
        take_for(judge, seconds)
        assert not trial._is_due(judge, Config())
        with monkeypatch.context() as later:
            later.setattr(time, "time", lambda now=time.time: now() + 2 * 24 * 3600)
            assert trial._is_due(judge, Config()) is is_due


def test_the_state_leaves_room_for_five_cards():
    assert pace.state_tokens(4096, [60] * 20, affordable=360) == 60
