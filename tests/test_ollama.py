"""A real Ollama on loopback, with a local GGUF and its online features off."""

import os
import shutil
import socket
import subprocess
from contextlib import closing, suppress

import httpx2
import pytest
from agents import HOSTS, require
from helpers import eventually, rank, write

from memory_index.base import NO_DEADLINE, Run
from memory_index.sources import Sources
from ranker import judges
from ranker.backends.describer import ServerDescriber
from ranker.backends.http import ChatClient, Connection
from ranker.hub.spec import parse_spec
from ranker.indexing import finish
from ranker.judges.servers.judge import ServerJudge
from ranker.settings.config import load_settings

CARDS = ["a.md: Set lock_timeout before altering a busy table.", "b.md: Buttons take the theme's colour.", "c.md: Tea."]


@pytest.fixture(scope="module")
def ollama(downloaded, tmp_path_factory):
    """Serves SmolLM2-135M as `plain`, and as `thinker` with Qwen3.5's renderer, which opens a thinking block."""
    found = shutil.which("ollama", path=f"{HOSTS / 'ollama/bin'}{os.pathsep}{os.environ['PATH']}")
    program, home = require(found, "Ollama"), tmp_path_factory.mktemp("ollama")
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"http://127.0.0.1:{free.getsockname()[1]}"
    env = {"HOME": str(home), "PATH": os.defpath, "OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1"}
    plain = f"FROM {downloaded['smollm2-135m']}\nPARAMETER num_thread 1\n"
    write(home, {"plain": plain, "thinker": f"{plain}RENDERER qwen3.5\nPARSER qwen3.5\n"})

    def is_up():
        with suppress(httpx2.HTTPError):
            return httpx2.get(url, trust_env=False).is_success

    with subprocess.Popen([program, "serve"], env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            eventually(is_up)
            for name in ("plain", "thinker"):
                subprocess.run([program, "create", name, "-f", home / name], env=env, check=True, capture_output=True)
            yield url
        finally:
            server.terminate()


@pytest.mark.parametrize("model", ["plain", "thinker"])
def test_it_judges_by_yes_and_no_and_its_model_counts_as_small(ollama, notes, model):
    ranking = rank(notes, "when does the canteen close", judge=f"{ollama}#{model}")
    assert (ranking.judge.name, ranking.judge.judged) == (f"{model} at {ollama}", 3)
    with closing(ServerJudge(parse_spec(f"{ollama}/v1#{model}"), NO_DEADLINE)) as judge:
        assert (judge.profile.readout, judge.profile.is_capable) == ("yes-no", False)


def test_thinking_is_off_for_the_judge_and_the_describer(ollama):
    with closing(ServerJudge(parse_spec(f"{ollama}#thinker"), NO_DEADLINE)) as judge:
        verdict = judge.score("A migration hangs.", CARDS[:1], NO_DEADLINE, judges.NOTES)
    turn = {"role": "user", "content": verdict.prompts().prefix + verdict.prompts().branches[0]}

    def prompt_tokens(**fields):
        body = {"model": "thinker", "messages": [turn], "max_tokens": 1} | fields
        return httpx2.post(f"{ollama}/v1/chat/completions", json=body, timeout=99).json()["usage"]["prompt_tokens"]

    assert verdict.decoded_tokens == prompt_tokens(reasoning_effort="none") > prompt_tokens()  # the closed block
    with closing(ServerDescriber(parse_spec(f"{ollama}#thinker"))) as describer:
        assert describer.answer("Backups\nThe database is dumped every night.").strip()


def test_it_obeys_the_limit_on_an_answer(ollama):
    with closing(Connection(parse_spec(f"{ollama}#plain"))) as connection:
        reply = ChatClient(connection, NO_DEADLINE).complete(["Tell a long story."], NO_DEADLINE, None, max_tokens=3)
    assert (reply["usage"]["completion_tokens"], reply["choices"][0]["finish_reason"]) == (3, "length")


def test_a_long_state_is_cut_by_memhint_and_not_in_silence_by_ollama(ollama):
    state = "GOAL " + "The migration that adds an index hangs on a lock in staging. " * 500
    with closing(ServerJudge(parse_spec(f"{ollama}#plain"), NO_DEADLINE)) as judge:
        verdict = judge.score(state, CARDS[:1], NO_DEADLINE, judges.DESCRIPTIONS)
    assert verdict.state_was_cut
    assert 1000 < verdict.decoded_tokens < 3000


def test_with_several_models_it_asks_for_a_name(ollama, notes):
    assert "#MODEL" in rank(notes, "canteen", judge=ollama).warnings[0]


def test_its_model_is_loaded_ahead_of_a_compaction_unless_the_agent_shares_it(ollama, notes):
    def loaded():
        return [model["name"] for model in httpx2.get(f"{ollama}/api/ps", trust_env=False).json()["models"]]

    rank(notes, "canteen", judge=f"{ollama}#plain")  # so that no canary is left to load it
    httpx2.post(f"{ollama}/api/generate", json={"model": "plain", "keep_alive": 0}, timeout=99, trust_env=False)
    eventually(lambda: "plain:latest" not in loaded())
    for is_shared in (True, False):
        settings = load_settings().overridden(judge=f"{ollama}#plain", judge_shared=is_shared)
        finish(settings, Sources((notes,)), True, Run())
        assert ("plain:latest" in loaded()) is not is_shared
