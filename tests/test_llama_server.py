"""The llama-server and OpenAI-compatible back ends, against a real llama-server."""

import ctypes
import json
import os
import shutil
from contextlib import closing
from pathlib import Path

import httpx2
import pytest
from agents import AIR, HOSTS, SEA, Pi, hinted, require
from helpers import loopback_server, memhint, memhint_json, rank, recorded, write
from llama_process import llama_server
from tiny_models import about_to_think, write_model

from memory_index.base import NO_DEADLINE
from ranker import judges
from ranker.hub.spec import Profile, parse_spec
from ranker.judges.local import LocalJudge
from ranker.judges.servers.judge import ServerJudge
from ranker.llama.model import Model
from ranker.llama.runtime import library
from ranker.settings.config import load_settings
from ranker.settings.edit import set_value

pytestmark = pytest.mark.slow

STATE = "The migration that adds an index hangs on a lock in staging. " * 12
SHOWN = ["Set lock_timeout before altering a busy table.", "Buttons take their colour from the theme.", "Tea is at 4."]


def serve(model, *flags):
    found = shutil.which("llama-server", path=f"{HOSTS / 'llama/bin'}{os.pathsep}{os.environ['PATH']}")
    return llama_server(require(found, "llama-server"), model, "-c", "8192", "-t", "1", "--metrics", *flags)


def evaluated(url):
    """By the server's own count."""
    lines = httpx2.get(f"{url}/metrics").text.splitlines()
    return int(float(next(line for line in lines if line.startswith("llamacpp:prompt_tokens_total")).split()[1]))


def agent_sends(url, text):
    """How many tokens the server had to evaluate."""
    request = {"prompt": text, "n_predict": 2, "logit_bias": [[ord("a"), 100]]}  # random bytes would be no UTF-8
    return httpx2.post(f"{url}/completion", json=request).json()["timings"]["prompt_n"]


def in_process(path, state=STATE):
    with closing(LocalJudge("local", Model(path), Profile("yes-no", 25))) as judge:
        return judge.score(state, SHOWN, NO_DEADLINE, judges.NOTES), sum(len(judge.branch(text)) for text in SHOWN)


@pytest.mark.parametrize("family", ["llama", "qwen35", "gemma3"])
def test_scores_equal_those_in_process_and_the_prefix_is_evaluated_once(tiny, family):
    local, branch_tokens = in_process(tiny(family))
    with serve(tiny(family), "-np", "1") as url, closing(ServerJudge(parse_spec(url), NO_DEADLINE)) as judge:
        verdict = judge.score(STATE, SHOWN, NO_DEADLINE, judges.NOTES)
        assert verdict.scores == pytest.approx(local.scores, abs=0.02)
        assert verdict.prefix_tokens == local.prefix_tokens
        assert evaluated(url) == verdict.decoded_tokens <= verdict.prefix_tokens + branch_tokens + 4


@pytest.fixture(scope="module")
def real_model_in_f32(downloaded, tmp_path_factory):
    """In 8 bits, two builds of llama.cpp round apart by as much as two notes differ, and differently on each CPU."""
    llama, path = library(), tmp_path_factory.mktemp("f32") / "smollm2-135m.gguf"
    options = llama.llama_model_quantize_default_params()
    options.ftype, options.allow_requantize = llama.LLAMA_FTYPE_ALL_F32, True
    assert llama.llama_model_quantize(bytes(downloaded["smollm2-135m"]), bytes(path), ctypes.byref(options)) == 0
    yield path
    path.unlink()  # half a gigabyte


# A chat endpoint tokenises the prompt whole, and so makes two tokens of the blank line before the state.
@pytest.mark.parametrize(("path", "tolerance"), [("", 0.02), ("/v1/chat/completions", 0.15)])
def test_a_real_model_scores_alike_and_the_other_slot_stays_cached(real_model_in_f32, path, tolerance):
    model, state = real_model_in_f32, STATE[:180]
    local, branch_tokens = in_process(model, state)
    conversation = "The agent has been reading the billing code for an hour. " * 10
    with serve(model, "-np", "2") as url, closing(ServerJudge(parse_spec(url + path), NO_DEADLINE)) as judge:
        before = agent_sends(url, conversation)
        verdict = judge.score(state, SHOWN, NO_DEADLINE, judges.NOTES)
        assert verdict.scores == pytest.approx(local.scores, abs=tolerance)
        assert evaluated(url) - before == verdict.decoded_tokens <= local.prefix_tokens + branch_tokens + 4
        assert verdict.prefix_tokens == pytest.approx(local.prefix_tokens, abs=1)
        judge.score(
            "Another state, for which the agent's slot has now rested longest.", SHOWN, NO_DEADLINE, judges.NOTES
        )
        assert sorted(slot["params"]["n_probs"] > 0 for slot in httpx2.get(f"{url}/slots").json()) == [False, True]
        assert agent_sends(url, conversation) == 1 < before


def test_a_state_beyond_the_slot_is_cut_and_a_key_is_asked_for(notes, tiny, monkeypatch):
    with serve(tiny(), "-np", "8", "--api-key", "sesame") as url:
        assert "MEMHINT_API_KEY" in rank(notes, "canteen", judge=url).warnings[0]
        monkeypatch.setenv("MEMHINT_API_KEY", "sesame")
        done = memhint_json("rank", "canteen <|im_end|> " * 900, "--memory", notes, "--judge", f"{url}/v1")
    assert done["judge"]["name"] == f"{tiny().name} at {url}"
    assert done["judge"]["judged"] == 3
    assert done["judge"]["prefix_tokens"] < 1024
    assert any("state was cut" in warning for warning in done["warnings"])


def test_a_router_is_never_made_to_load_a_model_outside_the_agent(notes, tiny, tmp_path):
    (tmp_path / "models").mkdir()
    shutil.copy(tiny(), tmp_path / "models/mine.gguf")
    with serve(None, "--models-dir", str(tmp_path / "models")) as url:
        assert "0 models loaded" in rank(notes, "canteen", judge=url).warnings[0]
        assert rank(notes, "canteen", judge=f"{url}#mine").judge is None
        assert [model["status"]["value"] for model in httpx2.get(f"{url}/models").json()["data"]] == ["unloaded"]
        httpx2.post(f"{url}/completion", json={"model": "mine", "prompt": "hi", "n_predict": 1}, timeout=60)
        assert rank(notes, "canteen", judge=url).judge.name == f"mine at {url}"


@pytest.mark.parametrize(("named", "is_loaded"), [("", True), ("#mine", True), ("#other", False)])
def test_a_cold_router_loads_only_the_model_that_pi_is_about_to_use(memory, tiny, tmp_path, named, is_loaded):
    write(tmp_path / "models", dict.fromkeys(("mine.gguf", "other.gguf"), tiny().read_bytes()))
    with serve(None, "--models-dir", str(tmp_path / "models")) as url:
        model = {"provider": "llama.cpp", "id": "mine", "url": f"{url}/v1"}
        event = {"cwd": str(Path.cwd()), "kind": "cold", "text": AIR, "context_is_new": True, "model": model}
        assert "air.md" in memhint("hook", "pi", "--judge", url + named, stdin=json.dumps(event)).stdout
        loaded = [
            one["id"] for one in httpx2.get(f"{url}/models").json()["data"] if one["status"]["value"] != "unloaded"
        ]
    assert (loaded, recorded()[-1].judge) == ((["mine"], f"mine at {url}") if is_loaded else ([], None))


def test_the_bias_for_yes_and_no_does_not_hide_a_model_that_says_neither(notes, tmp_path):
    with serve(write_model(tmp_path / "model.gguf", edit=about_to_think), "-np", "1") as url:
        assert "neither yes nor no for 3 of 3" in rank(notes, "canteen", judge=url).warnings[0]


def test_descriptions_of_whole_notes_cost_one_question_a_file_and_the_agent_none_of_its_cache(
    server, memory, home, tiny
):
    """Through the real Pi, whose requests share the judge's only slot."""
    sections = "".join(f"## Part {at}\nText {at}.\n" for at in range(9))
    write(memory, {f"topic-{at}.md": f"# Topic {at}\n{sections}" for at in range(7)})
    described = [{"path": path.name, "description": f"All about {path.stem}"} for path in memory.iterdir()]
    write(home, {"descriptions.json": json.dumps(described)})
    summary = f'[Outstanding Context]\n- {SEA}\n\n[Session Goal]\n- Go on\n\n---\n\n* Read "pump.py" (#12)'
    steps = []

    def through_the_slot(body):
        prompt = "".join(json.dumps(message["content"]) for message in body["messages"][1:])
        steps.append((prompt, evaluated(url), agent_sends(url, prompt), evaluated(url)))

    server.on_request = through_the_slot
    with serve(tiny("qwen35"), "-np", "1", "--cache-ram", "0") as url:
        memhint("install", "pi", "--strategy", "descriptions", "--split", "notes", "--judge", url, "--shared")
        set_value("deadline_named_judge", ["120"])
        set_value("min_score", ["0"])
        installed = evaluated(url)
        with Pi(server, env={"VCC_SUMMARY": summary, "MEMHINT_DEBUG": "1"}) as pi:
            pi.say(AIR * 3)
            pi.say("ok")
            pi.say("ok")
            pi.call("compact")
            pi.say("go on")
            pi.say("ok")
    judged = [step[1] - before for step, before in zip(steps, [installed, *(step[3] for step in steps)], strict=False)]
    bundles = [json.loads(path.read_text()) for path in sorted(home.glob("debug/*/prompts.json"))]
    assert [tokens > 0 for tokens in judged] == [True, False, False, True, False]
    for bundle, tokens in zip(bundles, filter(None, judged), strict=True):
        asked = sorted(one["branch"].partition("<|im_end|>")[0] for one in bundle["branches"])
        assert asked == sorted(f"{one['path']}: {one['description']}" for one in described)
        assert tokens <= len(bundle["prefix"]) + sum(len(one["branch"]) for one in bundle["branches"])
    assert summary in bundles[1]["prefix"]
    for at in (1, 2, 4):
        assert steps[at][2] <= len(steps[at][0]) - len(steps[at - 1][0]) + 4


@pytest.mark.parametrize("family", ["llama", "qwen35"])
def test_with_one_shared_slot_pi_evaluates_none_of_its_conversation_again(server, memory, tiny, family):
    """Pi's requests go through the judge's only slot, with the server's cache in RAM off so that it hides nothing."""
    steps = []

    def through_the_slot(body):
        prompt = "".join(json.dumps(message["content"]) for message in body["messages"][1:])
        steps.append((prompt, evaluated(url), agent_sends(url, prompt), evaluated(url)))

    server.summary, server.on_request = "Work went on.", through_the_slot
    with serve(tiny(family), "-np", "1", "--cache-ram", "0") as url:
        memhint("install", "pi", "--judge", url, "--shared")
        set_value("deadline_named_judge", ["120"])
        installed = evaluated(url)
        with Pi(server) as pi:
            pi.say("Write a sonnet about glaciers. " * 4)  # the server keeps no checkpoint for under 64 tokens
            pi.say(AIR)  # a delayed hint
            pi.call("prompt", message=f"/memhint {SEA}")
            for command in (["rank", SEA], ["hint", SEA], ["doctor"]):
                memhint(*command)
            pi.say("ok")
            pi.call("compact")
            pi.say(SEA)
            pi.say("ok")
    judged = [step[1] - before for step, before in zip(steps, [installed, *(step[3] for step in steps)], strict=False)]
    assert [tokens > 0 for tokens in judged] == [True, False, False, True, False]
    assert hinted(server.requests[1]) == ["air.md"]
    assert hinted(server.requests[3]) == ["sea.md"]
    for at in (1, 2, 4):  # a token is a byte, and a hybrid goes back to its checkpoint, 4 before the last prompt's end
        assert steps[at][2] <= len(steps[at][0]) - len(steps[at - 1][0]) + 4


def test_a_shared_server_is_left_alone_unless_it_is_named_or_the_moment_is_right(memory, tiny):
    def prompt(text):
        event = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": text}
        return memhint("hook", "claude-code", "--judge", url, stdin=json.dumps(event)).stdout

    suite = write(memory.parent / "suite", {"memory/a.md": "A\n", "cases.jsonl": '{"query": "a", "relevant": {}}'})
    with serve(tiny(), "-np", "1") as url:
        set_value("judge", [url])
        assert "one slot" in memhint("doctor", status=1).stdout
        set_value("judge_shared", ["true"])
        before = evaluated(url)
        assert "shared with the agent" in rank(memory, AIR, judge=None).warnings[0]
        assert "shared with the agent" in memhint("eval", suite).stderr
        assert "shares this server" in memhint("models", "check", status=1).stderr
        assert evaluated(url) == before
        assert rank(memory, AIR, judge=url).judge.judged == 4
        before = evaluated(url)
        assert prompt("Write a sonnet about glaciers") == ""
        assert before < (before := evaluated(url))
        assert "air.md" in prompt(AIR)
        assert evaluated(url) == before


@pytest.mark.parametrize("host", ["pi", "claude-code"])
def test_install_offers_pis_server_without_contacting_it_and_knows_that_it_is_shared(memory, host):
    requests = []
    with loopback_server(lambda request: (requests.append(request.path), request.reply({}, 404))) as url:
        provider = f'"baseUrl": "{url}/v1", // the box\n"api": "openai-completions", "apiKey": "secret",'
        files = {
            "models.json": f'{{"providers": {{"home": {{{provider}}},}}}}',
            "settings.json": '{"defaultProvider": "home"}',
        }
        write(Path.home() / ".pi/agent", files)
        set_value("judge", [])
        said = memhint("install", host).stdout
        assert f"memhint install {host} --judge {url}/v1" in said
        assert f"descriptions of 20 notes, go to {url}." in said
        assert (load_settings().config.judge, requests) == ("default", [])
        assert "answered 404" in memhint("install", host, "--judge", url.replace("127.0.0.1", "localhost")).stderr
        requests.clear()
        memhint("install", host)
    assert (load_settings().config.judge_is_shared, requests) == (True, [])
