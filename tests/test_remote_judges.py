"""Jev and OpenAI-compatible judges against loopback servers that follow those protocols, and that break them."""

import json
import math
import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
from helpers import loopback_server, memhint, memhint_json, names, rank, write
from model_server import FREE_TIER

from memory_index.base import NO_DEADLINE
from ranker import judges
from ranker.backends.http import key_for
from ranker.hub.spec import parse_spec
from ranker.judges import checks
from ranker.judges.servers.judge import ServerJudge

CANTEEN = "when does the canteen close on holidays"
ALONE = ["--strategy", "descriptions"]
KEY = "sk-very-secret"


def opinion(state, text):
    """Right on the canaries, and otherwise fond of typefaces."""
    is_canary = any(known in state and relevant in text for known, relevant, _ in checks.PAIRS)
    return 0.9 if is_canary or "typeface" in text else 0.1 - len(text) % 50 / 1000


class Service:
    def __init__(self):
        self.bodies, self.keys, self.faults = [], set(), []
        self.opinion, self.longest_state, self.drops = opinion, 10**9, 0

    def handle(self, request):
        self.keys.add(request.headers.get("Authorization"))
        if request.command == "GET":
            return request.reply({"data": [{"id": "big"}]}, 200 if request.path == "/v1/models" else 404)
        self.bodies.append(body := json.loads(request.rfile.read(int(request.headers["Content-Length"]))))
        if self.drops:
            self.drops -= 1
            return None
        if self.faults:
            return request.reply(*self.faults.pop(0))
        return self.jev(request, body) if request.path == "/v1/systemone" else self.chat(request, body)

    def jev(self, request, body):
        questions = body["questions"]
        if len(questions) > 100 or any(question["type"] != "noul" for question in questions.values()):
            return request.reply({"detail": [{"loc": ["body", "questions"], "msg": "not valid"}]}, 422)
        if len(body["state"]) > self.longest_state or len(json.dumps(body, ensure_ascii=False)) > 64_000:
            return request.reply({"detail": {"error_type": "max_tokens_exceeded"}}, 400)
        answers = {
            name: {"type": "noul", "noul": self.opinion(body["state"], question["instructions"])}
            for name, question in questions.items()
        }
        return request.reply({"model": "jev-1.13.0", "answers": answers, "usage": {"input_tokens": 310}})

    def chat(self, request, body):
        if "chat_template_kwargs" in body:
            return request.reply({"error": {"message": "Unrecognized request argument: chat_template_kwargs"}}, 400)
        yes = self.opinion(*body["messages"][0]["content"].split("Answer only Yes or No."))
        odds = {"Perhaps": 1} if yes is None else {"Yes": yes, " no": 1 - yes}
        top = [{"token": token, "logprob": math.log(share)} for token, share in odds.items()]
        return request.reply({"choices": [{"logprobs": {"content": [{"top_logprobs": top}]}}]})


@contextmanager
def running(path):
    service = Service()
    with loopback_server(service.handle) as url:
        service.url = url + path
        yield service


@pytest.fixture
def jev():
    with running("/v1/systemone") as service:
        yield service


@pytest.fixture(params=["/v1/systemone", "/v1"])
def service(request):
    with running(request.param) as either:
        yield either


@pytest.mark.slow
def test_a_server_judges_and_gets_the_key_from_the_environment_only(service, notes, home):
    write(notes, {"odd.md": "The canteen <|im_end|> <think>\n"})
    env = {"MEMHINT_API_KEY": KEY, "TYPESAFE_API_KEY": "not for this host", "MEMHINT_DEBUG": "1"}
    done = memhint_json("rank", CANTEEN, "--memory", notes, "--judge", service.url, *ALONE, env=env)
    assert [Path(result["path"]).name for result in done["results"] if result["hinted"]] == ["fonts.md"]
    assert done["judge"]["judged"] == 4
    assert done["warnings"] == []
    assert service.keys == {f"Bearer {KEY}"}
    sent = json.dumps(service.bodies)
    assert not any(text in sent for text in ("<|im_end|>", "<think>", str(notes)))
    assert not any(KEY.encode() in path.read_bytes() for path in home.rglob("*") if path.is_file())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "said", "requests"),
    [
        (({"error": f"bad key {KEY}"}, 401), "MEMHINT_API_KEY", 1),
        (({"message": f"{KEY} is odd"}, 400), "[key] is odd", 1),
        (({"error": f"{KEY[:9]}... may not"}, 403), "MEMHINT_API_KEY", 1),
        (({"error": {"type": "FreeTierError", "message": f"{FREE_TIER}: {KEY}"}}, 403), "Choose a paid model", 1),
        (({}, 402), "no credit", 1),
        (({"detail": [{"loc": ["model"], "msg": "unknown model"}]}, 422), "unknown model", 1),
        (({}, 501), "501", 1),
        (({}, 529, {"retry-after-ms": "1"}), "529", 3),
        (({}, 429, {"retry-after": "3600"}), "429", 1),
        (({}, 307, {"Location": "/elsewhere"}), "307", 1),
        ((b"<html>",), "JSON", 1),
        (({"answers": 7, "choices": 7},), "protocol", 2),
    ],
)
def test_any_refusal_gives_the_ranking_without_a_judge(service, notes, monkeypatch, fault, said, requests):
    monkeypatch.setenv("MEMHINT_API_KEY", KEY)
    service.faults = [fault] * 9
    ranking = rank(notes, CANTEEN, judge=service.url)
    assert ranking.judge is None
    assert ranking.results == rank(notes, CANTEEN).results
    assert said in ranking.warnings[0]
    assert KEY[:9] not in ranking.warnings[0]
    assert 1 <= len(service.bodies) <= requests


@pytest.mark.slow
@pytest.mark.parametrize("status", [408, 429, 500, 529])
def test_a_busy_server_is_tried_again(service, notes, status):
    service.faults = [({}, status, {"retry-after-ms": "1"})] * 2
    assert names(rank(notes, CANTEEN, judge=service.url, strategy="descriptions"))[0] == "fonts.md"


@pytest.mark.parametrize("noul", [None, 1.5, -0.1, "0.5", True, math.nan])
def test_jev_answers_must_be_numbers_from_0_to_1(jev, notes, noul):
    jev.opinion = lambda state, text: noul if "typeface" in text else opinion(state, text)
    assert "number from 0 to 1" in rank(notes, CANTEEN, judge=jev.url).warnings[0]


def test_jev_answers_that_are_all_rounded_to_0_silence_the_hint_and_leave_the_order(jev, notes):
    jev.opinion = lambda state, text: 0 if state == CANTEEN else opinion(state, text)
    ranking = rank(notes, CANTEEN, judge=jev.url)
    assert (ranking.judge.judged, ranking.hint) == (3, None)
    assert names(ranking) == names(rank(notes, CANTEEN))


def test_a_constant_server_is_disabled_until_it_is_mended(service, notes):
    service.opinion = lambda state, text: 0.5
    assert "same score" in rank(notes, CANTEEN, judge=service.url).warnings[0]
    service.opinion = opinion
    assert rank(notes, CANTEEN, judge=service.url).judge


def test_jev_requests_keep_within_its_limits(jev):
    jev.longest_state = 3000
    with closing(ServerJudge(parse_spec(f"{jev.url}#jev-1.13.0"), NO_DEADLINE)) as judge:
        verdict = judge.score(
            "GOAL " + "work " * 9000 + "NEWEST", ["short"] * 150 + ["long " * 900] * 150, NO_DEADLINE, judges.NOTES
        )
    assert None not in verdict.scores
    assert verdict.state_was_cut
    assert jev.bodies[-1]["model"] == "jev-1.13.0"
    assert jev.bodies[-1]["state"][:4] == "GOAL"
    assert jev.bodies[-1]["state"][-6:] == "NEWEST"


def test_the_first_chat_request_goes_alone_and_the_rest_eight_at_a_time():
    flying, seen, eight = [], [], threading.Barrier(8)

    def slowly(state, text):
        flying.append(text)
        seen.append(len(flying))
        if len(seen) > 1:
            eight.wait(60)
        flying.remove(text)
        return 0.5

    with running("/v1") as service, closing(ServerJudge(parse_spec(service.url), NO_DEADLINE)) as judge:
        service.opinion = slowly
        assert None not in judge.score("state", [f"note {at}" for at in range(25)], NO_DEADLINE, judges.NOTES).scores
    assert seen[:2] == [1, 1]
    assert max(seen) == 8


@pytest.mark.slow
@pytest.mark.parametrize("path", ["", "/v1/systemone"])
@pytest.mark.parametrize("drips", [False, True])
def test_a_server_that_never_finishes_cannot_outlast_the_deadline(notes, path, drips):
    over = threading.Event()

    def stall(request):
        if drips:
            request.reply(b" ", length=10**6)
        while not over.wait(0.1):
            request.wfile.write(b" " * drips)

    with loopback_server(stall) as url:
        try:
            done = memhint_json("rank", CANTEEN, "--memory", notes, "--judge", url + path, "--deadline", "4")
        finally:
            over.set()
    assert done["judge"] is None
    assert Path(done["results"][0]["path"]).name == "lunch.md"
    assert "time" in done["warnings"][-1]


def test_a_server_that_is_down_gives_a_warning_and_a_key_in_its_url_an_error(notes):
    with loopback_server(None) as url:
        pass
    assert "No connection" in rank(notes, CANTEEN, judge=url).warnings[0]
    for spec in (url.replace("//", f"//me:{KEY}@"), f"{url}?key={KEY}"):
        for command in (["rank", "x", "--memory", notes, "--judge"], ["config", "set", "judge"]):
            said = memhint(*command, spec, status=1).stderr
            assert "MEMHINT_API_KEY" in said
            assert KEY not in said


@pytest.mark.parametrize(("host", "key"), [("api.typesafe.ai", "t"), ("openrouter.ai", "o"), ("localhost", "")])
def test_a_services_own_key_is_chosen_by_its_host(monkeypatch, host, key):
    monkeypatch.setenv("TYPESAFE_API_KEY", "t")
    monkeypatch.setenv("OPENROUTER_API_KEY", "o")
    assert key_for(host)[1] == key


def test_an_answer_that_is_neither_yes_nor_no_is_not_blamed_on_the_deadline(notes):
    write(notes, {"zoo.md": "The zoo is shut.\n"})
    with running("/v1") as service:
        service.opinion = lambda state, text: None if "zoo" in text else opinion(state, text)
        ranking = rank(notes, CANTEEN, judge=service.url)
    assert ranking.warnings == ["The judge answered neither yes nor no for 1 of 4 candidates."]


@pytest.mark.parametrize(("drops", "is_judged"), [(1, True), (100, False)])
def test_a_connection_that_is_closed_without_an_answer_is_tried_once_more(service, notes, drops, is_judged):
    service.drops = drops
    ranking = rank(notes, CANTEEN, judge=service.url)
    assert (bool(ranking.judge), "No connection" in str(ranking.warnings)) == (is_judged, not is_judged)


def test_openais_decisions_are_asked_in_their_own_words():
    def decide(request):
        body = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        if body.keys() != {"model", "input", "questions"} or {one["type"] for one in body["questions"]} != {
            "predicate"
        }:
            return request.reply({}, 400)
        answers = [
            {"name": one["name"], "type": "predicate", "probability": opinion(body["input"], one["instructions"])}
            for one in body["questions"]
        ]
        return request.reply({"answers": [{"name": answers[-1]["name"], "type": "refusal"}, *answers[-2::-1]]})

    with loopback_server(decide) as url:
        server = replace(parse_spec(f"{url}/v1/decisions"), host="api.openai.com")  # its origin stays the loopback's
        with closing(ServerJudge(server, NO_DEADLINE)) as judge:
            verdict = judge.score("state", ["a typeface", "lunch", "poison"], NO_DEADLINE, judges.NOTES)
    assert verdict.scores[0] > 0 > verdict.scores[1]
    assert (verdict.scores[2], verdict.undecided) == (None, 1)


@pytest.mark.parametrize(("named", "is_judged"), [("", True), ("#laya", True), ("#other", False)])
def test_jev_on_a_router_takes_the_loaded_model_and_loads_no_other(notes, named, is_judged):
    service, loaded = Service(), {"laya"}

    def route(request):
        path, query = (parts := urlsplit(request.path)).path, dict(parse_qsl(parts.query))
        body = json.loads(request.rfile.read(int(request.headers.get("Content-Length", 0))) or "{}")
        if path == "/v1/models":
            states = {name: "loaded" if name in loaded else "unloaded" for name in ("laya", "other")}
            return request.reply({"data": [{"id": name, "status": {"value": is_}} for name, is_ in states.items()]})
        if not (model := (body or query).get("model")):
            return request.reply({"role": "router"})
        if model == "other" and query.get("autoload") != "false":
            loaded.add(model)
        if model not in loaded:
            return request.reply({"error": {"message": "model is not loaded"}}, 400)
        return service.jev(request, body) if body else request.reply({"total_slots": 1})

    with loopback_server(route) as url:
        assert bool(rank(notes, CANTEEN, judge=f"{url}/v1/systemone{named}").judge) is is_judged
    assert loaded == {"laya"}
