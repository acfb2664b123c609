"""The commands take what a person would type, and answer in a user's words."""

import re
from pathlib import Path

import pytest
from agents import AIR, SEA
from helpers import hook_prompt, loopback_server, memhint, memhint_json, on_a_terminal, write
from transcripts import PiTranscript, habit, sessions

from ranker.hub.fetch import cached_path
from ranker.hub.spec import catalogue
from ranker.settings.edit import set_value

BACKUPS = "# Backups\nThe database is copied every night.\n"


@pytest.fixture
def judge_url():
    with loopback_server(
        lambda get: get.reply({"data": [{"id": "big"}]}, 200 if get.path == "/v1/models" else 404)
    ) as url:
        yield url


@pytest.mark.parametrize("command", ["rank", "hint"])
def test_a_state_needs_no_quotes(memory, command):
    assert memhint_json(command, *AIR.split())["results"] == memhint_json(command, AIR)["results"]
    assert "not both" in memhint(command, "-", "mast", stdin=AIR, status=2).stderr
    assert "repeat --memory" in memhint(command, AIR, "--memory", memory, memory.parent).stderr


@pytest.mark.parametrize("name", ["backups.md", "backups", "backend/backups.md", "deep/backend/backups.md"])
def test_a_note_may_be_named_by_the_end_of_its_path(memory, name):
    write(memory, {"deep/backend/backups.md": BACKUPS, "old-backups.md": "Tapes.\n"})
    assert memhint_json("rank", "database copied at night", "--why-not", name)["why_not"]["stage"] == "hinted"
    hook_prompt(AIR)
    assert str(memory / "deep/backend/backups.md") in memhint("feedback", "--wanted", name).stdout


def test_a_name_that_fits_several_notes_lists_them(memory):
    write(memory, {"backend/backups.md": BACKUPS, "web/backups.md": "Snapshots.\n", "web/air.md": "Vents.\n"})
    hook_prompt(AIR)
    for words in (["rank", AIR, "--why-not"], ["feedback", "--wrong"]):
        listed = memhint(*words, "backups.md", status=2).stderr.split()[-2:]
        assert listed == [str(memory / folder / "backups.md") for folder in ("backend", "web")]
    assert memhint_json("rank", AIR, "--why-not", "air.md")["why_not"]["stage"] == "hinted"  # a whole name wins
    two = ["--memory", memory / "backend", "--memory", memory / "web"]
    assert "any of 2 notes" in memhint("rank", AIR, *two, "--why-not", "backups.md", status=2).stderr
    set_value("exclude", ["backend/"])
    assert "web/backups.md: It" in memhint("rank", AIR, "--why-not", "backups.md").stdout
    set_value("exclude", ["backups.md"])
    (memory / "web/backups.md").unlink()
    assert "`exclude`" in memhint("rank", AIR, "--why-not", "backups.md").stdout


@pytest.mark.parametrize("address", ["localhost:9931", "127.0.0.1:9931/v1", "[::1]:9931", "gpu-box:8080#qwen"])
def test_an_address_without_its_scheme_is_shown_as_a_url(memory, address):
    assert f"URL: http://{address}\n" in memhint("rank", AIR, "--judge", address, status=1).stderr


def test_any_unknown_judge_mentions_urls(memory):
    assert "server's URL" in memhint("config", "set", "judge", "qwen3:8b", status=1).stderr


def test_hint_tells_of_a_missing_model_once_and_again_if_that_comes_back(memory):
    set_value("judge", ["default"])
    told = ["not downloaded" in memhint("hint", text).stderr for text in (AIR, SEA, "hello", AIR)]
    assert told == [True, False, False, False]
    assert "not downloaded" in memhint_json("hint", AIR)["warnings"][0]
    path = cached_path(catalogue().judges[catalogue().default_judge])
    write(path.parent, {path.name: "Damaged."})
    assert "not a GGUF" in memhint("hint", AIR).stderr
    path.unlink()
    assert "not downloaded" in memhint("hint", AIR).stderr
    for _ in range(2):  # what one run asks for is answered in each
        assert "not downloaded" in memhint("hint", AIR, "--judge", "smollm2-135m").stderr


def test_with_a_shared_judge_nothing_keeps_advising_a_download(memory, judge_url):
    set_value("judge", [judge_url])
    set_value("judge_shared", ["true"])
    shown = memhint("doctor", status=1).stdout
    assert "is shared with the agent" in shown
    assert "models pull" not in shown
    assert ["shared" in memhint("hint", AIR).stderr for _ in range(2)] == [True, False]


def test_explanations_name_no_signal_by_its_key(examples):
    habit(examples / "webhook-idempotency.md")
    words = ["rank", "the webhook fires twice", "--explain", "--why-not", "ci-flakes.md", "--top", "30"]
    keys = {key for result in memhint_json(*words)["results"] for key in result["explanation"]["shares"]}
    assert {"passage_keywords", "read_often"} < keys
    said = re.findall(r"(?:helped by|held back by|weakest point is): .*", memhint(*words).stdout)
    assert {line[:4] for line in said} == {"help", "held", "weak"}
    assert not re.search(r"_|neighbours|keywords", "".join(said))


def test_help_groups_every_command_with_the_everyday_ones_first():
    lines = on_a_terminal("--help")
    listed = [line.split()[0] for line in lines[lines.index("Every day:") :] if line]
    assert listed[1:6] == ["install", "status", "rank", "log", "Better"]
    assert max(map(len, lines)) <= 80
    assert not any(line.endswith("...") for line in lines[1:])


@pytest.mark.parametrize(
    ("count", "wanted", "opening"),
    [
        (0, "the topic", "No verdict"),
        (1, "the topic", "Too few cases to tell: 1,"),
        (9, "the topic", "Too few cases to tell: 9,"),
        (12, "the topic", "memhint beats simple rules"),
        (12, "a favourite", "A simple rule beats memhint"),
        (12, "both", "No clear winner"),
    ],
)
def test_replay_opens_with_an_honest_verdict(memory, tmp_path, count, wanted, opening):
    def act(log, topic, day):
        write(memory, {f"{topic}-{at}.md": f"How to repair {topic} number {at}.\n" for at in range(3)})
        for name in {"the topic": [f"{topic}-0"], "a favourite": ["tabs"], "both": [f"{topic}-0", "tabs"]}[wanted]:
            log.read(memory / f"{name}.md")
        return log

    set_value("context", ["false"])
    (logs := sessions(tmp_path, act, count)).mkdir(exist_ok=True)
    shown = memhint("replay", logs, "--html", tmp_path / "page.html").stdout
    page = (tmp_path / "page.html").read_text().partition("</h1>")[2]
    assert shown.startswith(opening)
    assert page.startswith(f'\n<p class="verdict">{opening}')
    assert max(map(len, shown.splitlines())) <= 80
    for text in (shown, page):
        assert "cascade" not in text
        assert "[1.00, 1.00]" not in text
        assert bool(re.search(r"\[\d\.\d\d, \d\.\d\d\]", text)) == (count >= 10)


def test_replay_calls_only_a_delivered_hint_unread_and_shows_no_empty_table(memory, tmp_path):
    for day in range(5):
        log = PiTranscript(day).say(AIR)
        log = log.hint(memory / "air.md", memory / "sea.md").read(memory / "sea.md") if day < 2 else log
        log.say("Done.", "assistant").save(tmp_path / f"logs/{day}.jsonl")
    report = memhint_json("replay", tmp_path / "logs", "--html", "page.html")
    assert report["hinted_but_ignored"] == [{"path": str(memory / "air.md"), "times": 2, "of": 2}]
    assert report["verdict"].startswith("No verdict")
    assert re.search("<h2>(.{12})", Path("page.html").read_text())[1] == "After a hint"
