"""Transcripts with huge lines, and recorded ones with any value changed or lost."""

import json
import random
from pathlib import Path

import pytest
from agents import AIR, SEA
from helpers import ROOT, hook_event, memhint
from transcripts import ClaudeTranscript, CodexTranscript, PiTranscript, keep

from memory_index.base import Run
from ranker.context import reads_of
from ranker.evaluate.checkpoints import checkpoints_of
from ranker.hosts import HOSTS
from ranker.hosts.discovery import read_transcript
from ranker.settings.config import Config
from ranker.state import Kind
from ranker.transcripts.conversation import Conversation


def compaction_in(path):
    return hook_event("SessionStart", source="compact", transcript_path=str(path))


def add_image(log, megabytes):
    data = "A" * (megabytes * 2**20)
    if isinstance(log, CodexTranscript):
        return log.item(type="function_call_output", call_id="c", output=[{"type": "input_image", "image_url": data}])
    return log.say([{"type": "tool_result", "tool_use_id": "c", "content": [{"type": "image", "data": data}]}])


@pytest.mark.parametrize(("host", "log"), [("claude-code", ClaudeTranscript), ("codex", CodexTranscript)])
@pytest.mark.parametrize(("sizes", "is_last"), [([9], True), ([9], False), ([3, 3, 3], True), ([33], True)])
def test_images_do_not_push_the_conversation_out_of_the_state(memory, tmp_path, host, log, sizes, is_last):
    log = log().say(SEA)
    for megabytes in sizes:
        add_image(log, megabytes)
    path = (log if is_last else log.say("I see.", "assistant")).save(tmp_path / "t.jsonl")
    assert "sea.md" in memhint("hook", host, stdin=compaction_in(path)).stdout
    path.unlink()


def test_a_hook_still_reads_only_the_end_of_a_long_transcript(tmp_path):
    log = ClaudeTranscript().say(AIR)
    for _ in range(300):
        log.run("ls", "x" * 30_000)
    steps = HOSTS["claude-code"].events.parse(json.loads(compaction_in(log.say(SEA).save(tmp_path / "t.jsonl")))).steps
    assert Conversation(list(steps)[:-1]).messages == 1


ODD = [None, True, -1, 10**400, 1e308, "", "\0", "\ud800", "0001-01-01T00:00:00", "a" * 300, [], {}, [None], [[]], [{}]]


def places_in(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places_in(value[key])


def mutate(entries, chance):
    places = [place for entry in entries for place in places_in(entry)]
    others = [holder[key] for holder, key in places if isinstance(holder[key], str)]
    for holder, key in chance.sample(places, len(places) // 12):
        if isinstance(holder, dict) and chance.random() < 0.2:
            del holder[key]
        else:
            holder[key] = chance.choice(chance.choice([ODD, ODD, others]))


@pytest.mark.parametrize(("host", "kind"), [("pi", PiTranscript), ("claude-code", ClaudeTranscript)])
def test_whatever_becomes_of_earlier_entries_every_reader_gets_to_the_last_request(memory, tmp_path, host, kind):
    recording = (ROOT / f"tests/data/transcripts/{host}.jsonl").read_text().replace("/srv", str(tmp_path))
    path = keep(kind())
    for seed in range(100):
        log = kind(seed).say("Begin.")
        first = len(log.entries)
        log.entries += map(json.loads, recording.splitlines())
        log.leaf = next(filter(None, (one.get("uuid") or one.get("id") for one in log.entries[::-1])))
        log.hint(memory / "air.md").run(f"cat {memory}/a*.md").compact("Work went on.")
        mutate(log.entries[first:], random.Random(seed))
        log.say(AIR).entries[-1]["cwd"] = log.cwd
        log.read(memory / "tabs.md")
        path = path.rename(path.with_stem(f"seed-{seed}"))
        path.write_text("".join(json.dumps(entry) + "\n" for entry in log.entries))

        event = {"cwd": log.cwd, "kind": "cold", "branch": log.entries} | json.loads(compaction_in(path))
        assert Conversation(HOSTS[host].events.parse(event).steps).state(Kind.COMPACTION).request == AIR, seed
        assert Conversation(read_transcript(path, Run())).state(Kind.COLD).request == AIR, seed
        checkpoints_of("", read_transcript(path, Run()), Config())
        assert str(memory / "tabs.md") in {read.note for read in reads_of(Path.cwd(), Run())}, seed
