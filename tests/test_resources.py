"""What is kept between runs, what is freed, and how much of the machine is taken."""

import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest
from helpers import eventually, loopback_server, names, rank, write
from tiny_models import LAYERS

from memory_index.base import NO_DEADLINE, Deadline, Run
from memory_index.index import Index
from memory_index.sources import Sources
from ranker import Ranker, judges
from ranker.hub.spec import Profile
from ranker.judges.local import LocalJudge
from ranker.llama import devices
from ranker.llama.context import Layout, choose_layout
from ranker.llama.model import Model
from ranker.settings.edit import set_value

GB = 2**30


def judged(path, state):
    with closing(LocalJudge("tiny", Model(path), Profile("yes-no", 5))) as judge:
        return judge.score(state, ["one note", "another"], NO_DEADLINE, judges.NOTES), len(judge.prompt.head)


@pytest.mark.parametrize("family", LAYERS)
def test_the_instruction_is_decoded_once_for_all_runs_and_a_damaged_copy_is_not_used(tiny, home, family):
    first, instruction = judged(tiny(family), "a state")
    second, _ = judged(tiny(family), "a state")
    assert second.scores == first.scores
    assert second.decoded_tokens == first.decoded_tokens - instruction
    (saved,) = (home / "cache/instructions").iterdir()
    saved.write_bytes(saved.read_bytes()[:-100] + bytes(100))
    assert judged(tiny(family), "a state")[0] == first
    assert judged(tiny(family, name="other"), "a state")[0].decoded_tokens == first.decoded_tokens


def test_a_ranker_keeps_its_models_and_prefix_until_it_is_idle(notes, tiny, monkeypatch):
    closed = []
    close = LocalJudge.close
    monkeypatch.setattr(LocalJudge, "close", lambda judge: (closed.append(judge), close(judge)))
    state = "when does the canteen close? " * 20
    with Ranker(notes, tiny("qwen3", rank_head=True)) as ranker:
        first = ranker.rank(state).judge
        monkeypatch.setattr("ranker.resident.IDLE_SECONDS", 0.01)
        assert not closed
        assert ranker.rank(f"{state} and why?").judge.decoded_tokens < first.decoded_tokens - 500
        eventually(lambda: closed)
        assert ranker.rank(state).judge == first


def test_a_deadline_holds_while_another_thread_has_the_models(notes):
    asked, released = threading.Event(), threading.Event()

    def stall(request):
        if request.command == "GET":
            return request.reply({}, 404)
        asked.set()
        released.wait(600)
        return request.reply({}, 404)

    with loopback_server(stall) as url, Ranker(notes, f"{url}/v1/systemone") as ranker, ThreadPoolExecutor() as threads:
        slow = threads.submit(ranker.rank, "typeface")
        try:
            assert asked.wait(60)
            ranking = threads.submit(ranker.rank, "when does the canteen close", deadline=2).result(120)
            assert not slow.done()
        finally:
            released.set()
    assert names(ranking)[0] == "lunch.md"
    assert "by keywords alone" in ranking.warnings[0]


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({"cpu.max": "max 100000"}, 16),
        ({"cpu.max": "250000 100000"}, 2),
        ({"cpu.max": "50000 100000"}, 1),
        ({"jobs/cpu.max": "300000 100000", "jobs/mine/cpu.max": "max 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_threads_respect_the_containers_limit(tmp_path, monkeypatch, files, threads):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(devices, "_CGROUPS", write(tmp_path, files | {"own": "0::/jobs/mine\n"}))
    monkeypatch.setattr(devices, "_OWN_CGROUP", tmp_path / "own")
    assert devices.thread_count() == threads


def test_the_gpu_is_taken_only_when_the_judge_fits_or_the_user_says_so(tiny, monkeypatch):
    assert devices.free_bytes_by_kind()[0] > 0  # the CPU, by the same calls as a GPU
    for free, wanted in ((GB, [False, True, False]), (8 * GB, [True, True, False])):
        monkeypatch.setattr(devices, "free_gpu_bytes", lambda free=free: free)
        assert [devices.takes_gpu(tiny(), device) for device in ("auto", "gpu", "cpu")] == wanted


def test_asking_for_a_gpu_that_is_not_there_gives_a_stated_fallback(notes, tiny):
    if devices.free_gpu_bytes() is not None:
        pytest.skip("this machine has a GPU")
    set_value("device", ["gpu"])
    assert "sees none" in rank(notes, "canteen", judge=tiny()).warnings[0]


@pytest.mark.parametrize(("free", "layout"), [(60 * GB, Layout(25, 2048)), (6 * GB, Layout(8)), (GB, Layout(2))])
def test_a_large_hybrids_wave_follows_the_free_memory(monkeypatch, free, layout):
    shape = {"ssm.conv_kernel": 4, "ssm.inner_size": 6144, "ssm.state_size": 128, "ssm.group_count": 16}
    monkeypatch.setattr(devices, "free_gpu_bytes", lambda: free)
    assert (
        choose_layout(SimpleNamespace(is_recurrent=True, on_gpu=True, setting=(shape | {"block_count": 64}).get))
        == layout
    )


def test_short_of_time_the_notes_that_match_are_indexed_first(tmp_path, home):
    folder = write(tmp_path / "many", {"old.md": "Moor the ZEPPELIN.\n"})
    os.utime(folder / "old.md", (0, 0))
    write(folder, {f"{at}.md": f"Moor boat {at}.\n" for at in range(1500)})
    ticks = itertools.count()  # each look at the clock takes a little, so the time runs out among the notes
    run = Run(Deadline(1, lambda: next(ticks) / 4000))
    with Index(Sources((folder,)), home / "indexes").snapshot(run, {"moor": 1, "zeppelin": 1}) as snapshot:
        indexed = [file.name for file in snapshot.corpus.files]
    assert "old.md" in indexed
    assert f"Only {len(indexed)} of 1501 notes" in run.warnings[0]


@pytest.mark.slow
def test_a_note_planted_among_ten_thousand_is_hinted(tmp_path):
    from scale import STATE, write_notes

    ranking = rank(write_notes(tmp_path / "many", 10_000), STATE)
    assert names(ranking)[0] == "planted.md"
    assert sum(result.hinted for result in ranking.results) == 1
