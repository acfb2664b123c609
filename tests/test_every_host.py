"""What memhint promises in every host, shown by the real programs' requests at the model server."""

import json
import re
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from agents import AIR, BUILDS, SEA, assert_each_extends_the_last, hinted, hints, start
from helpers import COMMAND, eventually, is_indexed, memhint, memhint_json, recorded, write
from stand_ins import digits_for

from ranker.hosts import HOSTS
from ranker.settings.edit import set_value

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("build", BUILDS)]

PLENTY = {"text": "Nothing to add. " * 120}
VALVE = "The ballast tank valve leaks in a deep dive of the submarine."


@pytest.fixture(autouse=True)
def installed(build, memory):
    memhint("install", BUILDS[build].host)


def test_the_first_message_with_a_topic_gets_one_hint_which_stays_through_a_resume(build, server, memory):
    server.script = [{}, {"read": str(memory / "tabs.md")}]
    with start(build, server) as agent:
        for text in ("hi", AIR, SEA):
            agent.say(text)
    (memory / "air.md").write_text("Changed since.\n")
    with start(build, server, resumes=agent) as resumed:
        resumed.say(SEA)
    assert [hinted(request) for request in server.requests] == [[], *[["air.md"]] * 4]
    assert [len(hints(request)) for request in server.requests] == [0, 1, 1, 1, 1]
    assert_each_extends_the_last(server.requests)
    assert [(run.host, run.outcome) for run in recorded()] == [
        (BUILDS[build].host, one) for one in ("silent", "hinted")
    ]
    (checkpoint,) = memhint_json("replay")["checkpoints"]
    assert (checkpoint["delivered"], checkpoint["read"]) == ([str(memory / "air.md")], [str(memory / "tabs.md")])


@pytest.mark.parametrize(("trigger", "resumes"), [("manual", True), ("mid-run", False)])
def test_the_first_request_after_a_compaction_has_one_hint_from_the_summary(build, server, trigger, resumes):
    sees_summary = build != "claude-code-without-mods"
    last = "go on" if sees_summary else SEA

    def compact(agent):
        if trigger == "manual":
            agent.say(last)
            agent.compact()
            agent.say("go on")
        else:
            server.script = [{"read": "absent.txt", "tokens": BUILDS[build].full}]
            agent.say(last)
        assert server.summary_requests
        after = server.requests[-1]
        assert len(server.requests) == 5
        assert (hinted(after), len(hints(after))) == (["sea.md"], 1)
        agent.say("and on")

    server.script = [PLENTY] * 3
    with start(build, server) as agent:
        for text in ("hi", "ok", "thanks"):
            agent.say(text)
        if not resumes:
            compact(agent)
    with start(build, server, resumes=agent) as resumed:
        compact(resumed) if resumes else resumed.say("resumed")
    assert_each_extends_the_last(server.requests[4:])
    assert [run.kind for run in recorded()] == ["cold"] * 3 + ["compaction"]
    assert [one["delivered"] != [] for one in memhint_json("replay")["checkpoints"]] == [False, True]


def test_a_compaction_is_hinted_although_the_user_left_right_after_it(build, server):
    server.script = [PLENTY] * 3
    with start(build, server) as agent:
        for text in (AIR, "ok", SEA):
            agent.say(text)
        agent.compact()
    with start(build, server, resumes=agent) as resumed:
        resumed.say("go on")
    assert hinted(server.requests[-1]) == ["sea.md"]
    assert [run.kind for run in recorded()] == ["cold", "compaction"]


@pytest.mark.parametrize("fault", ["slow", "gone"])
def test_the_prompt_goes_ahead_whatever_happens_and_a_timeout_is_tried_again(build, server, sabotage, fault, tmp_path):
    set_value("deadline_cold", ["3" if fault == "slow" else "60"])
    for change in HOSTS[BUILDS[build].host].installer.plan(None, None) if fault == "gone" else ():
        change.path.write_text(change.before.replace(COMMAND[0], "/gone/python").replace("file://", "file:///gone"))
    with start(build, server, env=sabotage("time.sleep(3600)") if fault == "slow" else None) as agent:
        agent.say(AIR)
        if fault == "slow":
            shutil.rmtree(tmp_path / "sabotage/numpy")
        set_value("deadline_cold", ["60"])
        agent.say(SEA)
    assert [len(hints(request)) for request in server.requests] == [0, fault == "slow"]
    assert_each_extends_the_last(server.requests)
    assert [run.outcome for run in recorded()] == (["failed", "hinted"] if fault == "slow" else [])
    assert not re.search("memhint (doctor|install)", json.dumps(server.requests))


def test_the_notes_are_indexed_while_the_summary_is_written(build, server, memory):
    server.script = [PLENTY, PLENTY, {"read": "absent.txt", "tokens": BUILDS[build].full}]
    in_time = []

    def wait_for_the_index():
        with suppress(AssertionError):  # which the host would take for a server's fault, and try again
            in_time.append(eventually(lambda: is_indexed("new.md")))

    server.on_summary = wait_for_the_index
    with start(build, server) as agent:
        agent.say(AIR)
        write(memory, {"new.md": "Written during the session.\n"})
        agent.say("ok")
        assert not is_indexed("new.md")
        agent.say(SEA)
    assert in_time


def test_a_later_hint_names_only_a_note_that_is_new_and_is_appended(build, server, memory):
    set_value("later_hints", ["true"])
    server.script = [{}, {}, {}, {"read": str(memory / "lunch.md")}]
    with start(build, server) as agent:
        for text in (AIR, AIR, "ok", "thanks", "When does the canteen close on holidays?"):
            agent.say(text)
        assert len(hints(server.requests[-1])) == 1
    with start(build, server, resumes=agent) as resumed:
        for text in (f"{SEA} {AIR}", SEA):
            resumed.say(text)
    assert (hinted(server.requests[-2]), len(hints(server.requests[-1]))) == (["sea.md"], 2)
    assert_each_extends_the_last(server.requests)


def test_the_agents_model_judges_where_the_host_lends_it(build, server, memory):
    write(memory, {"valve.md": "# Seals\nA submarine ballast tank valve leaks when its seal is old.\n"})
    server.rate = lambda prompt: {"text": digits_for(prompt, lambda card: 9 * card.startswith("valve.md"))}
    server.summary, server.script = f"## Objective\n{VALVE}", [PLENTY] * 3
    set_value("judge", ["agent"])
    with start(build, server) as agent:
        for text in (VALVE, "ok", "ok"):
            agent.say(text)
        agent.compact()
        agent.say(VALVE)
    lends = build not in ("codex", "claude-code-without-mods")
    orders = [re.findall(r"(sea|valve)\.md", hints(server.requests[at])[-1]) for at in (0, -1)]
    assert orders == [["valve"] if lends else ["sea", "valve"]] * 2
    assert [body.get("tools") or None for body, _ in server.ratings] == [None, None] * lends
    assert "NUMBER: DIGIT" not in json.dumps([server.requests, server.summary_requests])
    assert {bool(run.judge) for run in recorded()} == {lends}
    assert len(memhint_json("replay", "--judge", "none")["checkpoints"]) == 2


def test_installed_for_the_project_too_it_hints_once(build, server):
    memhint("install", BUILDS[build].host, "--project")
    write(Path.home(), {".codex/config.toml": f'[projects."{Path.cwd()}"]\ntrust_level = "trusted"\n'})
    server.script = [PLENTY] * 3
    with start(build, server) as agent:
        for text in (AIR, "ok", SEA):
            agent.say(text)
        agent.compact()
        agent.say("go on")
    assert [len(hints(request)) for request in server.requests] == [1] * 4
    assert [run.kind for run in recorded()] == ["cold", "compaction"]
