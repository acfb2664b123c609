import json
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from helpers import best, blocks, hook_prompt, index, loopback_server, memhint, memhint_json, rank, write

from ranker.backends.describer import first_line
from ranker.settings.config import Config, load_settings
from ranker.settings.edit import set_value


@pytest.fixture
def server():
    """An OpenAI-compatible server that describes a section by its heading."""
    state = SimpleNamespace(headings=[], answers_left=99, keys=set())

    def handle(request):
        if request.path == "/v1/models":
            return request.reply({"data": [{"id": "writer"}]})
        body = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        assert request.path == "/v1/chat/completions"
        assert body["model"] == "writer"
        state.keys.add(request.headers.get("Authorization"))
        state.answers_left -= 1
        if state.answers_left < 0:
            return request.reply({}, 503)
        heading = body["messages"][-1]["content"].split("\n\n")[1].split("\n")[0]
        state.headings += [heading] * (heading != "Backups")
        answer = f'<think>hm</think>\n"All about {heading.lower()}ology."\nAnything else?'
        return request.reply({"choices": [{"message": {"content": answer}}]})

    with loopback_server(handle) as state.url:
        yield state


@pytest.mark.slow
def test_written_descriptions_are_searched_kept_current_and_outlive_the_index(notes, home, server):
    write(notes, {"own.md": "---\ndescription: Mine\n---\n# Own\nText.\n"})
    memhint("index", "--memory", notes, "--describe", server.url, env={"MEMHINT_API_KEY": "secret"})
    assert [(block["description"], block["described_by"]) for block in blocks(notes)[1:3]] == [
        ("All about lunchology.", "model"),
        ("Mine", "author"),
    ]
    assert server.keys == {"Bearer secret"}
    assert best(notes, "lunchology") == "lunch.md"

    write(notes, {"air.md": "# Air\nZeppelins.\n"})
    (notes / "lunch.md").rename(notes / "food.md")
    shutil.rmtree(home / "cache")
    assert blocks(notes, "air.md")[0]["description"] == "All about airology."
    assert server.headings == ["Fonts", "Lunch", "Tabs", "Air"]

    memhint("index", "--memory", notes, "--describe", "none")
    assert blocks(notes, "air.md")[0]["description"] == "Zeppelins."


@pytest.mark.slow
def test_an_interrupted_run_resumes_and_no_query_waits_for_it(notes, server):
    server.answers_left = 2
    assert "answered 503" in memhint("index", "--memory", notes, "--describe", server.url, status=1).stderr
    server.answers_left = 99
    assert rank(notes, "canteen").results
    assert memhint("hint", "canteen", "--memory", notes, "--judge", "none").returncode == 0
    assert server.headings == ["Fonts"]
    assert {block["described_by"] for block in blocks(notes)} == {"model"}
    assert server.headings == ["Fonts", "Lunch", "Tabs"]


@pytest.mark.slow
def test_a_describer_that_does_not_answer_is_not_saved(notes, server, tiny):
    server.answers_left = 0
    memhint("index", "--memory", notes, "--describe", server.url, status=1)
    reranker = tiny("qwen3", rank_head=True)
    assert "cannot write text" in memhint("index", "--memory", notes, "--describe", reranker, status=1).stderr
    assert load_settings().config.describer == "none"


def test_descriptions_from_a_newer_version_are_left_alone(notes, home, server):
    memhint("index", "--memory", notes, "--describe", server.url)
    with closing(sqlite3.connect(home / "written.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    before = (home / "written.sqlite").read_bytes()
    assert "newer memhint" in index(notes)["warnings"][0]
    assert (home / "written.sqlite").read_bytes() == before


def test_a_real_model_writes_one_line_for_each_block(real_models, notes):
    written = memhint_json("index", "--memory", notes, "--describe", "smollm2-135m")["blocks"]
    assert "model" in {block["described_by"] for block in written}
    assert all(10 < len(block["description"]) <= 160 and "\n" not in block["description"] for block in written)
    assert "canteen" in written[1]["description"].lower()


def test_an_echo_of_the_prompts_example_is_not_a_description():
    assert first_line("How long cached images live and how to flush them; needed after an edit.") == ""
    assert (
        first_line("How to flush the queue; needed when jobs hang.") == "How to flush the queue; needed when jobs hang."
    )


@pytest.mark.slow
@pytest.mark.parametrize("secret", ["me:hunter2@", "hunter2@", "me:hunter%32@"])
def test_a_login_in_its_url_is_sent_but_stored_only_in_the_config(notes, home, server, secret):
    memhint("index", "--memory", notes, "--describe", server.url.replace("//", f"//{secret}"))
    assert [key.split()[0] for key in server.keys] == ["Basic"]
    set_value("memory", [str(notes)])
    hook_prompt("canteen", env={"MEMHINT_DEBUG": "1"})
    assert memhint_json("compare", next(home.glob("debug/*")))["same"]
    assert [path.name for path in home.rglob("*") if path.is_file() and b"hunter" in path.read_bytes()] == [
        "config.toml"
    ]


@pytest.mark.parametrize(
    "url",
    ["https://me:hunter2@host/v1#big", "http://host?key=hunter2", "http://me:a#hunter2@host", "HTTP://me:hunter2@[bad"],
)
def test_no_form_of_a_secret_in_a_url_is_shareable(url):
    assert "hunter2" not in json.dumps(Config(judge=url, embedder=url, describer=url).shareable())


def test_descriptions_that_were_stored_under_a_login_are_kept_without_it(notes, home, server):
    memhint("index", "--memory", notes, "--describe", url := server.url.replace("//", "//me:hunter2@"))
    with closing(sqlite3.connect(home / "written.sqlite")) as db, db:
        db.execute("UPDATE descriptions SET describer = ?", (f"{url}/",))
        db.execute("PRAGMA user_version = 1")
    shutil.rmtree(home / "cache")
    assert {block["described_by"] for block in blocks(notes)} == {"model"}
    assert server.headings == ["Fonts", "Lunch", "Tabs"]
    assert b"hunter2" not in (home / "written.sqlite").read_bytes()
