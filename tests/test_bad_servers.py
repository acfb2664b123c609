"""Servers that answer too much, nothing at all, or at once with nothing of use."""

import gzip
import json
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from helpers import loopback_server, memhint, memhint_json, rank
from stand_ins import digits_for
from transcripts import sessions

from memory_index.base import NO_DEADLINE, Deadline
from ranker.backends import circuit_breaker
from ranker.backends.http import MAX_REPLY_BYTES
from ranker.backends.relay import AgentModel, Relay
from ranker.errors import ModelError, OutOfTimeError
from ranker.settings.edit import set_value

CANTEEN = "when does the canteen close on holidays"
PROTOCOLS = ["/v1#big", "/v1/systemone"]
TOO_MUCH = b" " * (MAX_REPLY_BYTES + 1)


@contextmanager
def serving(answer, also_get=False):
    def handle(request):
        if request.command == "GET" and not also_get:
            return request.reply({}, 404)
        return answer(request, json.loads(request.rfile.read(int(request.headers.get("Content-Length", 0))) or "{}"))

    with loopback_server(handle) as url:
        yield url


def endless(request, _):
    request.reply(b"", length=10**12)
    while True:
        request.wfile.write(TOO_MUCH)


def well(request, body):
    if "questions" in body:
        answers = {name: {"noul": 1 / (2 + at)} for at, name in enumerate(body["questions"])}
    else:
        answers = digits_for(body["messages"][0]["content"], lambda card: 5) if "messages" in body else ""
    reply = json.dumps({"answers": answers, "choices": [{"message": {"content": answers}}]}).encode()
    request.reply(gzip.compress(reply), headers={"Content-Encoding": "gzip"})


@pytest.mark.parametrize("path", PROTOCOLS)
@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (endless, "more than 8 MB"),
        (lambda request, _: request.reply(TOO_MUCH, 500), "more than 8 MB"),
        (lambda request, _: request.reply(gzip.compress(TOO_MUCH), 200, {"Content-Encoding": "gzip"}), "than 8 MB"),
        (lambda request, _: request.reply(b"", 200, {"Content-Encoding": "gzip, gzip"}), "not asked for"),
        (lambda request, _: request.reply(None), "does not answer as its protocol says"),
        (lambda request, _: request.reply({"answers": None, "choices": [None]}), "as its protocol says"),
    ],
)
def test_a_reply_that_is_too_large_or_null_is_named_as_that_and_the_search_stands(notes, path, answer, said):
    with serving(answer) as url:
        ranking = rank(notes, CANTEEN, judge=url + path, deadline=600)
    assert [said in warning for warning in ranking.warnings] == [True]
    assert ranking.results == rank(notes, CANTEEN).results


def test_a_describer_has_the_same_limit(notes):
    with serving(endless) as url:
        set_value("describer", [f"{url}/v1#big"])
        assert "more than 8 MB" in memhint("index", "--memory", notes, status=1).stderr


@pytest.mark.slow
@pytest.mark.parametrize(("path", "also_get"), [("/v1#big", True), ("/v1#big", False), ("/v1/systemone", False)])
def test_a_server_that_hung_is_given_little_time_until_it_answers_again(notes, monkeypatch, path, also_get):
    monkeypatch.setattr(circuit_breaker, "BRIEF_SECONDS", 0.2)
    mended = threading.Event()
    with serving(lambda *asked: mended.wait(120) and well(*asked), also_get) as url:
        try:
            first, second = (rank(notes, CANTEEN, judge=url + path, deadline=3) for _ in range(2))
        finally:
            mended.set()
        third = memhint_json("rank", CANTEEN, "--memory", notes, "--judge", url + path)
    assert "time" in first.warnings[-1]
    assert ["still does not answer" in warning for warning in second.warnings] == [True]
    assert first.results == second.results == rank(notes, CANTEEN).results
    assert third["judge"]["judged"] == 3


@pytest.mark.slow
@pytest.mark.parametrize("path", PROTOCOLS)
@pytest.mark.parametrize("command", ["install", "tune"])
def test_a_command_does_not_sit_out_a_server_that_hangs_after_its_probes(memory, tmp_path, path, command):
    set_value("deadline_named_judge", ["0.5"])
    logs = sessions(tmp_path, lambda log, *_: log.read(memory / "tabs.md"))
    arguments = ["pi"] if command == "install" else [logs, "--minutes", "0.01"]
    ended, sat_out = threading.Event(), []

    def hang(*asked):
        if not ended.wait(60):
            sat_out.append(True)
            ended.set()
        well(*asked)

    with serving(hang) as url:
        done = memhint(command, *arguments, "--judge", url + path)
        ended.set()
    assert not sat_out
    assert "did not answer" in done.stderr


def test_the_whole_wait_is_given_again_after_an_answer_a_pause_or_a_longer_deadline(monkeypatch):
    clock = SimpleNamespace(now=time.time())
    monkeypatch.setattr(
        circuit_breaker, "time", SimpleNamespace(time=lambda: clock.now, perf_counter=lambda: clock.now)
    )

    def waited(allowed=30, answers=False):
        with pytest.raises((ModelError, StopIteration)):
            with circuit_breaker.CircuitBreaker("server", "/judge").waiting(Deadline(allowed, lambda: 0)) as seconds:
                if not answers:
                    raise TimeoutError
            raise StopIteration
        return seconds

    assert [waited(), waited(), waited(40)] == [30, 2, 2]
    clock.now += 16 * 60
    assert [waited(), waited()] == [30, 2]
    clock.now += 16 * 60
    assert [waited(), waited(60), waited(answers=True)] == [2, 60, 2]
    assert [waited(), waited(), waited()] == [30, 30, 2]  # having worked, it is forgiven once
    assert waited(NO_DEADLINE.ends_at) == 300


def test_an_agents_provider_that_hung_is_given_little_time_too(monkeypatch):
    monkeypatch.setattr(circuit_breaker, "BRIEF_SECONDS", 0.01)
    model, questions = AgentModel("mock", "big", "https://provider.invalid"), []
    for error, said in ((OutOfTimeError, "in time"), (ModelError, "still does not answer")):
        with pytest.raises(error, match=said):
            Relay(model, questions.append).complete("big", "Rate these.", 9, Deadline(0.1, lambda: 0))
    assert [question["seconds"] for question in questions] == [0.1, 0.01]
