"""The real Pi, with its request bodies read at the model server."""

import json
import shutil
from pathlib import Path

import pytest
from agents import AIR, SEA, Pi, assert_each_extends_the_last, hinted, hints
from helpers import COMMAND, eventually, is_gone, memhint, memhint_json, recorded, worker_id

from ranker.settings.edit import set_value

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def loader(memory):
    memhint("install", "pi")
    return Path.home() / ".pi/agent/extensions/memhint.js"


def test_the_first_hint_is_ranked_once_and_replayed_through_resume_clone_fork_and_tree_jumps(server, memory):
    server.script = [{"read": str(memory / "tabs.md")}]
    with Pi(server) as pi:
        pi.say(AIR)
        assert len(server.requests) == 2
        assert hinted(server.requests[0]) == ["air.md"]
        (memory / "air.md").write_text("Changed since.\n")
        pi.say(SEA)
        assert "<memhint>" not in json.dumps([event for event in pi.events if event["type"].startswith("message")])
        assert [event.get("statusText") for event in pi.events if event.get("method") == "setStatus"] == [
            "memhint: ranking notes…",
            None,
        ]
    with Pi(server, "--continue") as pi:
        pi.say("resumed")
        pi.call("clone")
        pi.say("cloned")
        assert_each_extends_the_last(server.requests)
        pi.call("fork", entryId=pi.call("get_fork_messages")["messages"][1]["entryId"])
        pi.say("forked")
        assert_each_extends_the_last([server.requests[1], server.requests[-1]])
        pi.call("prompt", message="/back-to-first-answer")
        pi.say("jumped")
        assert_each_extends_the_last([server.requests[0], server.requests[-1]])
        assert {len(hints(request)) for request in server.requests} == {len(recorded())} == {1}
        pi.call("new_session")
        pi.say(SEA)
        assert hinted(server.requests[-1]) == ["sea.md"]


@pytest.mark.parametrize(
    ("trigger", "script", "requests"),
    [
        ("manual", [], 1),
        ("threshold", [], 1),
        ("mid-run", [{"read": "x", "tokens": 30000}], 2),
        ("overflow", [{"overflow": True}], 2),
        ("vcc", [], 1),
    ],
)
def test_the_hint_is_in_the_first_request_after_each_kind_of_compaction(server, trigger, script, requests):
    with Pi(server, env={"VCC_SUMMARY": f"[Session Goal]\n- {SEA}"} if trigger == "vcc" else None) as pi:
        server.script = [{}, {}, {"tokens": 30000 if trigger == "threshold" else 100}, *script]
        for text in (AIR, "ok", "ok"):
            pi.say(text)
        if trigger in ("manual", "vcc"):
            pi.call("compact")
        pi.say("go on")
        assert len(server.requests) == 3 + requests
        after = server.requests[-1]
        assert hinted(after) == ["sea.md"]
        assert len(hints(after)) == 1
        pi.say("and on")
    assert_each_extends_the_last([after, server.requests[-1]])
    assert bool(server.summary_requests) == (trigger != "vcc")


def test_after_ten_compactions_there_is_one_hint_and_none_was_summarised_or_ranked_on(server):
    with Pi(server) as pi:
        for text in (AIR, "ok"):
            pi.say(text)
        for turn in range(10):
            # Even a summary that somehow quotes the last hint must not bring its note back.
            quoted = next(
                text for message in server.requests[-1]["messages"] if "<memhint>" in (text := json.dumps(message))
            )
            server.summary = (
                f"{(SEA, AIR)[turn % 2]}\n{json.loads(quoted)['content'][0]['text']}"
                if turn == 4
                else (SEA, AIR)[turn % 2]
            )
            pi.call("compact")
            pi.say("go on")
            pi.say("ok")
            assert hinted(server.requests[-1]) == [("sea.md", "air.md")[turn % 2]]
            if turn == 3:
                assert not any(map(hints, server.summary_requests))
    assert len(hints(server.requests[-1])) == 1


def test_the_latest_user_message_is_part_of_the_state_and_notes_in_the_kept_tail_are_left_out(server, memory):
    server.summary, server.script = (
        "Work went on.",
        [{}, {}, {"read": str(memory / "air.md"), "text": "Looking."}, {"text": "Done."}],
    )
    with Pi(server) as pi:
        for text in (AIR, "ok", "ok"):
            pi.say(text)
        pi.call("compact")
        pi.say(f"{SEA} {AIR}")
    assert "Moor the zeppelin at the mast before" in json.dumps(server.requests[-1]["messages"])
    assert hinted(server.requests[-1]) == ["sea.md"]


def test_it_tries_again_for_three_messages(server):
    with Pi(server) as pi:
        for text in ("hi", "thanks", AIR, SEA):
            pi.say(text)
        assert [hinted(request) for request in server.requests] == [[], [], ["air.md"], ["air.md"]]
        assert "<memhint>" in json.dumps(server.requests[2]["messages"][-1])
        assert_each_extends_the_last(server.requests)
        pi.call("new_session")
        for text in ("hi", "hi", "hi", AIR):
            pi.say(text)
    assert hints(server.requests[-1]) == []


def test_installed_twice_it_hints_once_and_its_command_shows_and_ranks(server, loader, tmp_path):
    with Pi(server, "-e", shutil.copy(loader, tmp_path / "again.js")) as pi:
        pi.call("prompt", message="/memhint")
        pi.say(AIR)
        pi.call("prompt", message="/memhint")
        pi.call("prompt", message="/memhint why")
        pi.call("prompt", message=f"/memhint {SEA}")
        pi.say("ok")
    assert [("no hint" in text, "air.md" in text, "sea.md" in text) for text in pi.notices] == [
        (True, False, False),
        (False, True, False),
        (False, True, False),
        (False, False, True),
    ]
    assert "terms: storm, mast, zeppelin" in pi.notices[2]
    assert [len(hints(request)) for request in server.requests] == [1, 1]
    assert hinted(server.requests[-1]) == ["air.md"]


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("os.abort()", "crashed"),
        ("time.sleep(3600)", "took over 4 s"),
        ("python", "could not be started"),
        ("package", "memhint is gone"),
    ],
)
def test_the_turn_completes_whatever_happens_to_the_ranker(server, loader, sabotage, fault, said):
    set_value("deadline_cold", ["4" if "sleep" in fault else "60"])
    gone = {"python": json.dumps(COMMAND[0])[1:-1], "package": "pi_extension.mjs"}.get(fault)
    if gone:
        loader.write_text(loader.read_text().replace(gone, f"{gone}-gone"))
    with Pi(server, env=None if gone else sabotage(fault)) as pi:
        pi.say(AIR)
        pi.say(SEA)
        pi.call("new_session")
        pi.say(AIR)
    assert [said in notice for notice in pi.notices] == [True]
    assert len(server.requests) == 3
    assert "memhint" not in json.dumps([request["messages"][1:] for request in server.requests])


@pytest.mark.parametrize("how", ["escape", "host killed"])
def test_ranking_ends_with_escape_or_with_the_host(server, sabotage, tmp_path, how):
    set_value("deadline_cold", ["3000"])
    with Pi(server, env=sabotage("time.sleep(3600)")) as pi:
        pi.call("prompt", message=AIR)
        worker = worker_id(tmp_path)
        pi.call("abort") if how == "escape" else pi.process.kill()
        eventually(lambda: is_gone(worker))
    assert server.requests == []
    assert pi.notices == []


def test_the_whole_way_with_a_real_judge(server, real_models, memory):
    memhint("install", "pi", "--memory", memory, "--judge", "smollm2-135m")
    set_value("deadline_named_judge", ["150"])
    with Pi(server) as pi:
        pi.say(AIR)
    assert hinted(server.requests[0]) == ["air.md"]
    assert recorded()[-1].judge == "smollm2-135m"


def test_replay_finds_the_checkpoints_and_reads_of_a_real_session_and_its_clone_once(server, memory):
    server.script = [{"read": str(memory / "tabs.md")}, {}, {}, {}, {"read": str(memory / "fonts.md")}]
    with Pi(server) as pi:
        for text in (AIR, "ok", "ok"):
            pi.say(text)
        pi.call("clone")
        pi.call("compact")
        set_value("shadow", ["true"])
        pi.say("go on")
    assert hints(server.requests[-1]) == []
    assert [(one["kind"], one["group"], one["read"]) for one in memhint_json("replay")["checkpoints"]] == [
        ("cold", "hinted", [str(memory / "tabs.md")]),
        ("compaction", "shadow", [str(memory / "fonts.md")]),
    ]
    assert [run.trigger for run in recorded()] == ["cold", "manual"]


def evidence_in(request):
    texts = (json.dumps(message["content"]) for message in request["messages"])
    return [text for text in texts if "Verbatim Tool Evidence" in text]


@pytest.mark.parametrize(
    ("trigger", "script"),
    [("manual", []), ("threshold", []), ("overflow", [{"overflow": True}]), ("vcc", [])],
)
def test_evidence_is_in_the_first_request_after_each_kind_of_compaction(server, tmp_path, trigger, script):
    memhint("install", "pi", "--evidence")
    (tmp_path / "app.cfg").write_text("retry_limit = 7431\n")
    tokens = {"tokens": 30000 if trigger == "threshold" else 100}
    server.script = [{"read": str(tmp_path / "app.cfg")}, {}, {}, tokens, *script]
    with Pi(server, env={"VCC_SUMMARY": SEA} if trigger == "vcc" else None) as pi:
        for text in (AIR, "ok", "ok"):
            pi.say(text)
        assert not any(map(evidence_in, server.requests))
        if trigger in ("manual", "vcc"):
            pi.call("prompt", message="/memhint evidence")
            assert "retry_limit = 7431" in pi.notices.pop()
            pi.call("compact")
        pi.say("go on")
        assert len(server.requests) == 5 + len(script)
        after = server.requests[-1]
        assert ["retry_limit = 7431" in text for text in evidence_in(after)] == [True]
        assert json.dumps(after).count("7431") == 1
        assert hinted(after) == ["sea.md"]
        assert SEA in json.dumps(after)
        pi.say("and on")
    with Pi(server, "--continue") as pi:
        pi.say("resumed")
        assert_each_extends_the_last(server.requests[-3:])
        pi.call("compact")
        pi.say("go on")
    assert evidence_in(server.requests[-1]) == evidence_in(after)
    assert not any(map(evidence_in, server.summary_requests))


def test_evidence_is_off_by_default_and_its_failure_leaves_the_compaction_alone(server, memory, sabotage):
    server.script = [{"read": str(memory / "tabs.md")}]
    for flags, env in (([], None), (["--continue"], sabotage("os.abort()"))):
        with Pi(server, *flags, env=env) as pi:
            for text in (AIR, "ok", "ok"):
                pi.say(text)
            pi.call("compact")
            pi.say("go on")
        assert evidence_in(server.requests[-1]) == []
        assert SEA in json.dumps(server.requests[-1])
        set_value("evidence", ["true"])
    assert "No evidence, because the ranker crashed" in pi.notices[-1]


def test_the_agent_has_a_tool_to_rank_its_notes_only_if_the_user_gives_it_one(server):
    with Pi(server) as pi:
        pi.say(AIR)
    assert "rank_memory" not in json.dumps(server.requests.pop())
    set_value("rank_tool", ["true"])
    server.script = [{"call": ("rank_memory", {"text": text})} for text in (SEA, "thanks")]
    with Pi(server) as pi:
        pi.say(AIR)
    with Pi(server, "--continue") as pi:
        pi.say("ok")
    found, silent = (message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool")
    assert ("sea.md" in found, "air.md" in found, silent) == (True, False, "memhint: no note fits well enough.")
    assert_each_extends_the_last(server.requests)
    assert len(recorded()) == 2
