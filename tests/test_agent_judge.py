"""`--judge agent`: the real Pi asks its own provider for memhint. `test_every_host.py` has the other hosts' hints."""

import json
import os
import pty
import re
import subprocess
import threading
from pathlib import Path

import pytest
from agents import (
    BUILDS,
    HOSTS,
    SEA,
    Claude,
    Pi,
    assert_each_extends_the_last,
    claude_command,
    claude_environment,
    hints,
    pi_command,
    pi_environment,
    start,
)
from helpers import COMMAND, hook_prompt, memhint, memhint_json, rank, recorded, write
from stand_ins import digits_for, listed_in
from transcripts import TOPICS, sessions

from ranker.settings.config import load_settings
from ranker.settings.edit import set_value

pytestmark = pytest.mark.slow

VALVE = "The ballast tank valve leaks in a deep dive of the submarine."


@pytest.fixture(autouse=True)
def rival(memory, server):
    """A second note on the valve, which search puts behind `sea.md`, and the provider's model wants alone."""
    server.rate = lambda prompt: {"text": digits_for(prompt, lambda card: 9 * card.startswith("valve.md"))}
    write(memory, {"valve.md": "# Seals\nA submarine ballast tank valve leaks when its seal is old.\n"})


@pytest.fixture
def pi_on_path(server, monkeypatch):
    """As for a user, whose default model in Pi is the provider's."""
    for name, value in pi_environment(server).items():
        monkeypatch.setenv(name, value)
    folders = [Path(pi_command()[0]).parent, HOSTS / "node_modules/.bin", os.defpath]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))


def install(judge="agent", host="pi"):
    memhint("install", host, "--judge", judge, env={"PATH": os.defpath})


def order(request):
    return re.findall(r"(sea|valve)\.md", hints(request)[-1])


def converse(server):
    server.requests.clear()
    server.summary = f"## Goal\n{VALVE}"
    with Pi(server) as pi:
        for message in (VALVE, "ok", "ok"):
            pi.say(message)
        pi.call("compact")
        pi.say(VALVE)
        pi.say("ok")
        assert "NUMBER: DIGIT" not in json.dumps([pi.call("get_messages"), server.requests, server.summary_requests])
    return list(server.requests), pi.notices


def test_one_extra_request_at_each_moment_changes_the_order_and_nothing_else(server):
    install("none")
    plain, _ = converse(server)
    install()
    judged, notices = converse(server)
    assert (len(server.ratings), notices) == (2, [])
    assert [order(judged[at]) for at in (0, 3)] == [["valve"]] * 2
    assert [order(plain[at]) for at in (0, 3)] == [["sea", "valve"]] * 2
    without_hints = [re.sub("<memhint>.*?</memhint>", "", json.dumps(requests)) for requests in (plain, judged)]
    assert without_hints[0] == without_hints[1]
    assert_each_extends_the_last(judged[:3])
    assert recorded()[-1].judge == "mock/mock through the agent"
    for body, key in server.ratings:
        assert (key, len(body["messages"]), body.get("tools")) == ("Bearer x", 1, None)
        assert len(listed_in(server.prompt_of(body))) == 6


@pytest.mark.parametrize(
    ("fault", "said"),
    [("hangs", "too little time"), ("refuses", "refused the credentials"), ("is busy", "503"), ("chats", "no digit")],
)
def test_a_provider_that_fails_gives_the_hint_without_a_judge(server, fault, said):
    over = threading.Event()
    steps = {"refuses": {"status": 401}, "is busy": {"status": 503}, "chats": {"text": "I would read the 2 on valves."}}
    server.rate = lambda prompt: steps.get(fault) or (over.wait(120), {"text": "1: 9"})[1]
    install()
    set_value("deadline_named_judge", ["8"])
    try:
        with Pi(server) as pi:
            pi.say(VALVE)
    finally:
        over.set()
    assert order(server.requests[0]) == ["sea", "valve"]
    assert (len(server.ratings), recorded()[-1].judge, recorded()[-1].outcome) == (1, None, "hinted")
    assert [said in notice and "sk-" not in notice for notice in pi.notices] == [True]


@pytest.mark.parametrize(("off", "effort"), [(None, "low"), ("none", "none")])
def test_pi_turns_thinking_off_or_else_down(server, off, effort):
    server.about_models = {"reasoning": True, "thinkingLevelMap": {"off": off}}
    install()
    with Pi(server) as pi:
        pi.say(VALVE)
    assert [body.get("reasoning_effort") for body, _ in server.ratings] == [effort]
    assert order(server.requests[0]) == ["valve"]


@pytest.mark.parametrize(
    ("model", "asked"),
    [("claude-sonnet-4-5", {"thinking": {"type": "disabled"}}), ("opus", {"output_config": {"effort": "low"}})],
)
def test_claude_code_turns_thinking_off_or_else_down(server, model, asked):
    install(f"agent#{model}", "claude-code")
    with Claude(server) as claude:
        claude.say(VALVE)
    ((body, _),) = server.ratings
    assert {field: body[field] for field in ("thinking", "output_config") if field in body} == asked
    assert order(server.requests[0]) == ["valve"]


@pytest.mark.parametrize(
    ("build", "text"), [("pi", ""), ("claude-code", ""), ("claude-code", "1:"), ("opencode-1", "")]
)
def test_an_answer_that_was_cut_off_is_named_as_that(server, build, text):
    server.rate = lambda prompt: {"text": text, "is_cut_off": True}
    install(host=BUILDS[build].host)
    with start(build, server) as agent:
        agent.say(VALVE)
    assert (len(server.ratings), order(server.requests[0])) == (1, ["sea", "valve"])
    assert "cut off at its token limit" in str(recorded()[-1].warnings)


def test_pi_names_the_session_to_opencodes_service_and_shares_no_cache_with_it(server):
    server.plan = "go"
    extension = f"export default (pi) => pi.registerProvider('opencode-go', {json.dumps(server.provider)});"
    write(Path.home() / ".pi/agent", {"extensions/own.js": extension})
    install()
    with Pi(server, "--provider", "opencode-go", env={"PI_CACHE_RETENTION": "long"}) as pi:
        pi.say(VALVE)
        assert server.sessions == {pi.call("get_state")["sessionId"]}
    assert order(server.requests[0]) == ["valve"]
    assert ["prompt_cache_key" in body for body in (server.ratings[0][0], server.requests[0])] == [False, True]


@pytest.mark.parametrize("build", ["pi", "opencode-1"])
def test_the_refusal_of_opencodes_free_tier_is_not_blamed_on_the_credentials(server, build):
    server.plan = "free"
    install(host=BUILDS[build].host)
    with start(build, server) as agent:
        agent.say(VALVE)
    assert order(server.requests[0]) == ["sea", "valve"]
    assert "Choose a paid model" in str(recorded()[-1].warnings)


def test_it_can_name_a_cheaper_model_of_the_same_provider(server):
    for name, notices in (("cheap", 0), ("absent", 1)):
        install(f"agent#{name}")
        with Pi(server) as pi:
            pi.say(VALVE)
        assert ["no model called absent" in notice for notice in pi.notices] == [True] * notices
    assert [body["model"] for body in (server.ratings[0][0], *server.requests)] == ["cheap", "mock", "mock"]
    assert len(server.ratings) == 1


def test_a_server_that_may_have_one_slot_is_not_asked_once_it_holds_the_conversation(server):
    install()
    set_value("evidence", ["true"])
    server.script = [{}, {"read": "absent.txt"}]
    with Pi(server) as pi:
        pi.say("hi")
        pi.say(VALVE)
        pi.call("prompt", message=f"/memhint {SEA}")
        pi.call("prompt", message="/memhint evidence")
    assert (server.ratings, order(server.requests[1])) == ([], ["sea", "valve"])


def test_outside_pi_the_ranking_runs_without_it_and_says_so(server, memory, pi_on_path):
    set_value("judge", ["agent"])
    ranking = rank(memory, VALVE, judge=None)
    assert (ranking.judge, ranking.results) == (None, rank(memory, VALVE).results)
    assert "only for a hint inside Pi" in ranking.warnings[0]
    answer = json.dumps(hook_prompt(VALVE))
    assert "sea.md" in answer
    assert "inside Pi" in answer
    assert "lets no hook ask" in memhint("install", "codex", "--judge", "agent", status=2).stderr
    write(Path.cwd(), {".memhint.toml": 'judge = "agent"'})
    set_value("judge", [])
    assert "only you can allow" in memhint("rank", VALVE).stderr
    assert server.ratings == []


def test_a_host_that_names_its_model_but_takes_no_question_is_not_waited_for():
    set_value("judge", ["agent"])
    model = {"provider": "hosted", "id": "big", "url": "https://provider.invalid"}
    event = {"cwd": str(Path.cwd()), "kind": "cold", "text": VALVE, "model": model}
    lines = list(map(json.loads, memhint("hook", "pi", stdin=json.dumps(event)).stdout.splitlines()))
    assert "valve.md" in lines[1]["question"]["prompt"]
    assert "sea.md" in lines[2]["hint"]
    assert "did not take the question" in lines[2]["problem"]


def test_install_tries_it_on_made_up_notes_and_says_what_it_costs(server, pi_on_path):
    said = memhint("install", "pi", "--judge", "agent").stdout
    assert re.search(r"Tried mock/mock through the agent .* 20 of 20 notes in [\d.]+ s, for 105 tokens", said)
    assert "the agent's own provider" in said
    assert len(server.ratings) == 1
    assert "valve" not in json.dumps(server.ratings)
    assert memhint_json("models", "check")["passed"] == 6
    assert server.requests == []
    assert not list(Path.home().glob(".pi/agent/sessions/**/*.jsonl"))


def test_claude_code_lends_its_model_to_install_too_and_opencode_only_to_a_session(server, monkeypatch):
    for name, value in claude_environment(server).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(claude_command()[0]).parent), os.defpath]))
    assert "was not tried" in memhint("install", "opencode", "--judge", "agent").stdout
    assert "OpenCode does not lend" in memhint("models", "check", status=1).stderr
    assert server.ratings == []
    said = memhint("install", "claude-code", "--judge", "agent").stdout
    assert re.search(r"Tried anthropic/claude\S+ through the agent .* 20 of 20 notes in [\d.]+ s, for 105 tokens", said)
    assert memhint_json("models", "check")["passed"] == 6
    assert (server.requests, server.summary_requests, recorded()) == ([], [], [])
    assert not list(Path.home().glob(".claude/projects/**/*.jsonl"))


@pytest.mark.parametrize(("answer", "judge"), [(None, "default"), (b"n\n", "default"), (b"y\n", "agent")])
def test_install_recommends_it_and_tries_it_only_at_a_terminal(server, pi_on_path, answer, judge):
    # To memhint this is a hosted provider, since only Pi knows its address.
    extension = f"export default (pi) => pi.registerProvider('hosted', {json.dumps(server.provider)});"
    settings = json.dumps({"defaultProvider": "hosted", "defaultModel": "mock"})
    write(Path.home() / ".pi/agent", {"models.json": "{}", "settings.json": settings, "extensions/own.js": extension})
    set_value("judge", [])
    ours, theirs = pty.openpty()
    os.write(ours, answer or b"")
    done = subprocess.run(
        [*COMMAND, "install", "pi"], stdin=theirs if answer else subprocess.DEVNULL, capture_output=True
    )
    os.close(ours)
    os.close(theirs)
    assert b"Recommended: --judge agent" in done.stdout
    assert (done.returncode, len(server.ratings), load_settings().config.judge) == (0, bool(answer), judge)


def test_tune_proves_it_through_a_pi_of_its_own_and_the_hook_then_follows_it(server, memory, tmp_path, pi_on_path):
    write(memory, {f"{topic}.md": f"# {topic}\nHow the {topic} is repaired.\n" for topic in TOPICS})
    write(memory, {f"log-{at}.md": f"# Log {at}\nEntry {at}.\n" for at in range(len(TOPICS))})
    wanted = {topic: f"log-{at}.md" for at, topic in enumerate(TOPICS)}
    for name in ("fonts.md", "lunch.md", "tabs.md", "air.md", "sea.md", "valve.md"):
        (memory / name).unlink()

    def rate(prompt):
        topic = re.search(r"repair the (\w+)", prompt)[1]
        return {"text": digits_for(prompt, lambda card: 9 * card.startswith(wanted[topic]))}

    server.rate = rate
    logs = sessions(tmp_path, lambda log, topic, day: log.read(memory / wanted[topic]))
    install()
    assert "--judge agent" in memhint("tune", logs).stderr
    assert server.ratings == []
    assert memhint_json("tune", logs, "--judge", "agent")["judge"]["outcome"] == "proven"
    assert "mock/mock through the agent is proven" in memhint("doctor").stdout
    with Pi(server) as pi:
        pi.say(f"repair the {TOPICS[0]}")
    assert re.findall(r"[\w-]+\.md", hints(server.requests[0])[0])[0] == "log-0.md"
