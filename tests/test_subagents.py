"""When a hint is earned, and what a subagent gets from the hook. `test_subagents_in_hosts.py` runs the real hosts."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from agents import AIR, SEA
from helpers import hook_event, hook_prompt, loopback_server, memhint, memhint_json, recorded, write
from hypothesis import given
from hypothesis import strategies as st
from transcripts import ClaudeTranscript, hint_for

from memory_index.base import Run
from ranker import storage
from ranker.context import reads_of
from ranker.evaluate.suite import load_suite
from ranker.occasions import TRIES, HintBudget, Occasion
from ranker.settings.config import Config, Strategy
from ranker.settings.edit import set_value
from ranker.state import Kind
from ranker.transcripts.events import Subagent

START, SECOND, LATER = Occasion
SUBAGENT, FORK = Subagent("a", "s"), Subagent("a", "s", is_fork=True)


def occasions(events, subagent=None, **settings):
    """`c` is a compaction. A message meets silence (`.`), a doubtful hint (`?`), a sure one (`!`) or a fault (`x`)."""
    watch, config, found = HintBudget(subagent=subagent), Config(**settings), []
    for event in events:
        occasion, watch = watch.on_event(Kind.COMPACTION if event == "c" else Kind.COLD, config)
        if occasion:
            watch = watch.on_ranking(["note"] * (event in "?!"), event == "!", event == "x", config)
        found.append(occasion)
    return found


@pytest.mark.parametrize(
    ("events", "options", "expected"),
    [
        ("!.", {}, [START, None]),
        ("....", {}, [START, START, START, None]),
        ("?!.", {}, [START, SECOND, None]),
        ("x.c.", {}, [START, None, START, START]),
        ("!.!", {"later_hints": True}, [START, LATER, LATER]),
        ("....x.", {"later_hints": True}, [START, START, START, LATER, LATER, None]),
        ("..c.", {"subagent": SUBAGENT, "later_hints": True}, [START, None, START, None]),
        (".c", {"subagent": FORK}, [None, None]),
        (".c", {"subagent": SUBAGENT, "subagents": False}, [None, None]),
        (".", {"subagent": SUBAGENT, "strategy": Strategy.DESCRIPTIONS}, [None]),
        ("!c", {"strategy": Strategy.DESCRIPTIONS, "subagents": False}, [START, START]),
    ],
)
def test_which_events_earn_a_hint(events, options, expected):
    assert occasions(events, **options) == expected


@given(st.text(".?!x", max_size=9), st.text(".?!x", max_size=9))
def test_a_context_has_few_tries_and_one_sure_hint_and_a_compaction_begins_anew(before, after):
    earned = [event for event, occasion in zip(before, occasions(before), strict=True) if occasion]
    assert len(earned) <= TRIES
    assert not set(earned[:-1]) & set("!x")
    assert occasions(f"{before}c{after}")[len(before) :] == [START, *occasions(after)]


def spawn(task, call="call", tool="Agent", event=None, **given):
    """What Claude Code's hook answers to the call that starts a subagent."""
    fields = {"tool_name": tool, "tool_use_id": call, "tool_input": {"description": "A part", "prompt": task} | given}
    printed = memhint("hook", "claude-code", stdin=hook_event("PreToolUse", **fields | (event or {}))).stdout
    return json.loads(printed or "{}")


def named(reply):
    return re.findall(r"(\w+)\.md:", json.dumps(reply))


@pytest.mark.parametrize("tool", ["Agent", "Task"])
def test_the_hint_follows_the_task_and_nothing_else_of_the_call_changes(memory, tool):
    reply = spawn(AIR, tool=tool, model="haiku", run_in_background=True)
    task, _, hint = reply["hookSpecificOutput"]["updatedInput"].pop("prompt").partition("\n\n")
    assert (task, hint.startswith("<memhint>"), named(hint)) == (AIR, True, ["air"])
    given = {"description": "A part", "model": "haiku", "run_in_background": True}
    assert reply == {"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": given}}
    assert [run["trigger"] for run in memhint_json("status")["runs"]] == ["subagent"]
    assert " subagent " in memhint("log").stdout


@pytest.mark.parametrize(
    "call",
    [
        {"tool": "WebFetch"},
        {"subagent_type": "fork"},
        {"resume": "an earlier agent"},
        {"isolation": "remote"},
        {"prompt": None},
        {"prompt": [AIR]},
        {"event": {"tool_input": AIR}},
    ],
)
def test_a_call_that_starts_no_new_context_here_is_left_alone(memory, call):
    assert (spawn(AIR, **call), recorded()) == ({}, [])


@pytest.mark.parametrize(
    ("key", "value"), [("subagents", "false"), ("strategy", "descriptions"), ("paused", "true"), ("shadow", "true")]
)
def test_settings_that_keep_it_from_a_subagent(memory, key, value):
    set_value(key, [value])
    assert (spawn(AIR), len(recorded())) == ({}, key == "shadow")


def test_a_subagent_neither_uses_up_its_parents_tries_nor_depends_on_them(memory):
    assert [named(spawn(AIR, str(call))) for call in range(TRIES)] == [["air"]] * TRIES
    assert named(hook_prompt(AIR)) == ["air"]
    assert named(spawn(AIR, "later")) == ["air"]
    assert named(spawn(SEA, "nested", event={"agent_id": "a subagent"})) == ["sea"]
    assert spawn(AIR, "later") == {}  # as from a second install


def test_what_the_parent_read_or_was_hinted_or_loads_is_not_taken_as_seen(memory, tmp_path):
    parent = ClaudeTranscript().say(AIR).hint(memory / "air.md").read(memory / "sea.md").save(tmp_path / "s.jsonl")
    event = {"transcript_path": str(parent)}
    assert [named(spawn(task, task, event=event)) for task in (AIR, SEA)] == [["air"], ["sea"]]
    assert "[read by the parent agent]" in str(spawn("Go on with the work.", "vague", event=event))

    set_value("memory", [str(own := write(tmp_path / "memory", {"MEMORY.md": f"# Mooring\n{AIR}\n"}))])
    assert own == parent.parent / "memory"
    assert (named(spawn(AIR, "index", event=event)), named(hook_prompt(AIR, session_id="new", **event))) == (
        ["MEMORY"],
        [],
    )


def test_eight_at_once_each_get_the_hint_for_their_own_task(memory):
    topics = ("glacier", "volcano", "harbour", "orchard", "canyon", "lagoon", "tundra", "savanna")
    write(memory, {f"{topic}.md": f"# {topic}\nHow to survey the {topic}.\n" for topic in topics})
    with ThreadPoolExecutor(len(topics)) as pool:
        replies = list(pool.map(lambda topic: spawn(f"Tell me about the {topic}", topic), topics))
    assert list(map(named, replies)) == [[topic] for topic in topics]


def test_a_judge_that_shares_the_agents_server_is_not_asked(memory):
    asked = []
    with loopback_server(lambda request: (asked.append(request.path), request.reply({}, 404))) as url:
        set_value("judge", [url])
        set_value("judge_shared", ["true"])
        assert (named(spawn(AIR)), asked) == (["air"], [])
        hook_prompt(AIR)
        assert asked


def test_subagents_queue_for_a_local_judge_and_go_without_it_in_time(memory, tiny):
    set_value("judge", [str(tiny("qwen3", rank_head=True))])
    set_value("deadline_named_judge", ["8"])
    with storage.locked(storage.cache() / "judge"):
        assert named(spawn(AIR)) == ["air"]
    set_value("deadline_named_judge", ["60"])
    spawn(AIR, "next")
    waited, next_one = recorded()
    assert (waited.judge, waited.problem) == (None, "No judge ran: it was busy with another subagent.")
    assert "judge" in next_one.timings
    assert "busy" not in str(next_one.warnings)


def test_subagents_reads_count_for_their_session_and_each_task_is_a_case(memory, tmp_path):
    folder = Path.home() / ".claude/projects" / re.sub(r"\W|_", "-", str(Path.cwd()))
    ClaudeTranscript().say("Split up the work.").read(memory / "tabs.md").save(folder / "session-0.jsonl")
    for name, task, note in (("a", AIR, "air.md"), ("b", f"{SEA}\n\n{hint_for(memory / 'sea.md')}", "sea.md")):
        own = ClaudeTranscript(day=1).say(task).read(memory / note)
        own.entries = [
            entry | {"isSidechain": True, "agentId": name, "sessionId": "session-0"} for entry in own.entries
        ]
        own.save(folder / f"session-0/subagents/agent-{name}.jsonl")
    assert sorted((Path(read.note).name, read.session, read.was_hinted) for read in reads_of(Path.cwd(), Run())) == [
        ("air.md", "session-0", False),
        ("sea.md", "session-0", True),
        ("tabs.md", "session-0", False),
    ]
    assert "1 first message, 2 subagents and 0 compactions" in memhint("replay", "--export", tmp_path / "suite").stdout
    _, *tasks = load_suite(tmp_path / "suite")[0].cases
    assert [(case.state.request, case.labels, list(case.relevant)) for case in tasks] == [
        (AIR, "unhinted", ["air.md"]),
        (SEA, "hinted", ["sea.md"]),
    ]
    assert {(case.state.is_delegated, Path(*case.state.notes_read).name) for case in tasks} == {(True, "tabs.md")}
    set_value("subagents", ["false"])
    assert len(memhint_json("replay")["checkpoints"]) == 1


@pytest.mark.parametrize(("host", "event"), [("claude-code", "PreToolUse"), ("codex", "SubagentStart")])
def test_an_older_install_works_and_is_upgraded(memory, host, event):
    memhint("install", host)
    file = Path.home() / {"codex": ".codex/hooks.json", "claude-code": ".claude/settings.json"}[host]
    older = json.loads(newest := file.read_text())
    del older["hooks"][event]
    file.write_text(json.dumps(older, indent=2))
    assert f"without the newest hook. Run: memhint install {host}" in str(memhint_json("status")["hosts"])
    memhint("install", host)
    assert file.read_text() == newest
