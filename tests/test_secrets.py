"""Secrets in prompts, commands and notes are neither stored nor sent, and other text is left alone."""

import asyncio
import json
import os
import random
import subprocess
from dataclasses import asdict, replace
from pathlib import Path
from string import ascii_letters, digits, punctuation

import pytest
from agents import AIR
from helpers import (
    COMMAND,
    EXAMPLES,
    blocks,
    hinted_names,
    hook_prompt,
    loopback_server,
    memhint,
    memhint_json,
    rank,
    recorded,
    write,
)
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters
from planted import leaks, planted
from stand_ins import StandInJudge, digits_for, report_on
from transcripts import PiTranscript

from memory_index.base.text import one_line
from memory_index.redaction import MASK, redact
from ranker import storage
from ranker.backends.relay import AgentModel
from ranker.records import debug, history
from ranker.settings.edit import set_value
from ranker.state import Kind
from ranker.transcripts.conversation import Conversation
from ranker.transcripts.events import Call, Compacted, Said, Step

IN_PROMPTS, IN_COMMANDS, IN_NOTES, IN_OUTPUT = EVERYWHERE = [planted(seed) for seed in range(4)]
PROMPT = "\n".join([*(one.text for one in IN_PROMPTS.values()), AIR])
DEBUG = {"MEMHINT_DEBUG": "1"}


@pytest.mark.parametrize("kind", IN_PROMPTS)
def test_each_kind_goes_and_the_words_around_it_stay(kind):
    for seed in range(20):
        one = planted(seed)[kind]
        for text in (one.text, f"Before {one.text}\nAfter", f"Before ({one.text}). After"):
            for form in (text, json.dumps({"command": text})):
                safe = redact(form)
                assert not leaks(safe, {kind: one}), safe
                assert (MASK in safe, "Before" in safe, "After" in safe) == (True, *["After" in text] * 2)
                assert redact(safe) == safe


@pytest.mark.parametrize("kind", IN_PROMPTS)
def test_what_was_cut_from_a_text_leaves_no_piece(kind):
    text = (one := IN_PROMPTS[kind]).text
    for at in range(1, len(text)):
        for part in (one_line(text, at), text[at:]):
            assert not leaks(redact(part, text), {kind: one}), part


ORDINARY = """The password field is required, and the token is expired. Reset the password: it is too short.
Use a Bearer token in the Authorization header. Authorization: required. The secret is that nobody checks.
commit 3f786850e387550fdab836ed7e6dc881de23001b, run 123e4567-e89b-12d3-a456-426614174000
The call toolu_01A09q90qw90lq917835lq9X failed
src/auth/tokenStore/RefreshTokenRepositoryImpl2.ts:10-20 docs/ADR-0042-use-OAuth2-for-API-v3/README.md token.py:14
GitHubPlanStore/FakeGitHubIssues/IssueInfo hf_hub_download npm_config_registry_url sk-learn-pipeline-for-text-models
max_tokens=4096, token_count: 12, sort_key=created_at, key: value, cache_key = "user:42", PWD=/srv/shop, bypass=always
password = os.environ["DB_PASSWORD"]; token = get_token(); connect(password=password, api_key=settings.api_key)
password: string
token: Option<String>, API_KEY=$API_KEY, TOKEN=${{ secrets.NPM_TOKEN }}, API_KEY=your-key-here, PASSWORD=<password>
curl -H "Authorization: Bearer $TOKEN" http://localhost:8080/users/@me git@github.com:acme/shop.git
postgres://shop:${DB_PASSWORD}@db:5432/shop ssh://git@host:22/x docker run -u 1000:1000 -p 8080:80 mysql:8 mkdir -pv x
Pass it with the --password flag, or --token-file ~/.token. docker login --password-stdin, and mysql -u root -p shop
A key opens with -----BEGIN and a label. Das Passwort wird zurückgesetzt. 密码已经过期。
Password: argon2id
Password: bcrypt
Password: PBKDF2-HMAC-SHA256. The token is cl100k_base_v2, and the secret is base64url-encoded. Signing key: ed25519
token: o200k_base, password: scram-sha-256. A file is identified by sha1sum2, and a row is identified by order_id2.
fields = ["password", "username", "token", "user_id"]; t("auth.password", "Enter it"); os.getenv("DB_PASSWORD", "")
login(DB_PASSWORD=settings.DB_PASSWORD, SMTP_PASSWORD=read_secret("smtp")) DB_PASSWORD=${DB_PASSWORD} PASSWORD=$(pass x)
apiKey: llm.apiKey || "", password: z.string().min(8), token: this.ctx.idToken
The token is refresh_token_v2. Token: OAuth2.0. Password: 1Password
Use 1Password `op run`. Token 化：font-size→$font-size-2xl"""


def test_prose_paths_hashes_identifiers_and_stand_ins_are_left_alone():
    for text in (*ORDINARY.split("\n"), *(path.read_text() for path in EXAMPLES.rglob("*.md"))):
        assert redact(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "password:\n  type: string\n  minLength: 12",
        "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n      key: db",
        "Reset the password:\n\nOpen the settings.",
        "Store the token:\n\n```sh\nvault kv put app\n```",
        "- name: DB_PASSWORD\n  value: ${DB_PASSWORD}",
    ],
)
def test_what_follows_a_name_on_later_lines_is_not_always_its_value(text):
    assert redact(text) == text


@pytest.mark.parametrize("form", ["DB_PASSWORD={}", "export DB_PASSWORD='{}' && make", "PGPASSWORD={} psql"])
def test_no_generated_password_stays_whole_whatever_signs_it_holds(form):
    chance = random.Random(0)
    signs = ascii_letters + digits + punctuation
    drawn = ("".join(chance.choices(signs, k=chance.randint(10, 24))) for _ in range(2000))
    assert [password for password in drawn if password in redact(form.format(password))] == []


def test_a_secret_that_is_repeated_without_its_name_goes_too_unless_it_is_a_mere_word():
    one = IN_PROMPTS["variable"]
    assert redact(f"{one.text}, so log in with {one.secret}.").endswith(f"log in with {MASK}.")
    assert redact("DB_PASSWORD=postgres starts postgres") == f"DB_PASSWORD={MASK} starts postgres"


@pytest.mark.parametrize("kind", ["variable", "flag", "bearer", "YAML", "GitHub", "JSON"])
def test_a_very_long_secret_goes_to_its_end(kind):
    one = IN_PROMPTS[kind]
    assert not leaks(redact(one.text.replace(one.secret, one.secret * 200)), {kind: one})


@pytest.mark.timeout(120)  # in quadratic time this would take hours
def test_the_opening_of_a_secret_may_fill_a_whole_state():
    rule = "-" * 5
    openings = ["a", "aB3", " ", "password", 'password="', "token=", "key:", "://a:", "://a:b@", "sk-", "eyJ.", "\nA"]
    more = ["PASSWORD=", "password:\n", "token>", 'key", "', "password: sha-1-", "A_KEY=a.", "identified by "]
    for opening in (*openings, f"{rule}BEGIN PRIVATE KEY{rule}", "mysql ", " -u a", "Cookie: a=b; ", "Bearer ", *more):
        secret = "ghp_" + "aB3x9Qz7" * 5
        masked = redact(opening * (200_000 // len(opening)) + f"\n\nThe end holds {secret} too.")
        assert masked.endswith(f"The end holds {MASK} too."), opening


@given(st.lists(st.sampled_from([*ORDINARY.split(), *PROMPT.split(), *" \n\"'\\=:…"]) | st.text(max_size=3)))
def test_any_text_keeps_all_that_is_not_masked_in_its_order(parts):
    text, at = "".join(parts), 0
    for kept in redact(text).split(MASK):
        at = text.index(kept, at) + len(kept)


@pytest.fixture
def leaky(memory):
    """A note for each kind, which has it in its heading, its front matter or across the end of its description."""
    forms = (
        "# Mast\nMoor the zeppelin with {}\n",
        "# Mast\nMoor the zeppelin in a storm" + " and on" * 15 + " with {}\n",
        "# Zeppelin {}\nMoor it at the mast.\n",
        "---\ndescription: >\n  Moor the zeppelin with {}\n---\nAt the mast.\n",
    )
    for at, one in enumerate(IN_NOTES.values()):
        write(memory, {f"mast-{at}.md": forms[0 if "\n" in one.text else at % len(forms)].format(one.text)})
    return memory


@pytest.fixture
def service():
    """A judge of either protocol, and a describer. It keeps what it is sent."""
    bodies = []

    def handle(request):
        if request.command == "GET":
            return request.reply({"data": [{"id": "big"}]}, 200 if request.path == "/v1/models" else 404)
        bodies.append(body := json.loads(request.rfile.read(int(request.headers["Content-Length"]))))
        if "questions" in body:
            nouls = {name: {"noul": 1 / (2 + at)} for at, name in enumerate(body["questions"])}
            return request.reply({"answers": nouls})
        answer = digits_for(body["messages"][-1]["content"], lambda card: len(card) % 10)
        return request.reply({"choices": [{"message": {"content": answer or "About a mast."}}]})

    with loopback_server(handle) as url:
        yield url, bodies


def session():
    log = PiTranscript().say(PROMPT)
    for command, output in zip(IN_COMMANDS.values(), IN_OUTPUT.values(), strict=True):
        log.run(command.text, f"{'so ' * 70}{output.text}")
    return log.call("login", {"user": "me", "password": IN_COMMANDS["YAML"].secret}).say(AIR, "assistant")


def text_in(*folders):
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    assert files
    return "\n".join(path.read_text() for path in files)


def shown_by_commands():
    lists = [memhint(*command, *flags) for command in (["log"], ["log", "1"], ["status"]) for flags in ([], ["--json"])]
    doctor = [
        subprocess.run([*COMMAND, "doctor", *flags], capture_output=True, text=True) for flags in ([], ["--json"])
    ]
    return "\n".join(done.stdout + done.stderr for done in (*lists, *doctor, memhint("feedback", "--wrong", "air.md")))


@pytest.mark.slow
@pytest.mark.parametrize(("path", "strategy"), [("/v1", "cascade"), ("/v1/systemone", "descriptions")])
def test_a_hook_stores_none_and_sends_none_to_a_server(leaky, home, service, path, strategy):
    url, bodies = service
    set_value("strategy", [strategy])
    set_value("min_score", ["0"])
    reply = hook_prompt(PROMPT, "--judge", url + path, env=DEBUG)
    assert recorded()[0].judge
    sent, stored = json.dumps(bodies), text_in(home / "history", home / "debug")
    assert all(AIR in text and MASK in text and "mast-" in text for text in (sent, stored))
    assert "<memhint>" in str(reply)
    assert not leaks(sent + stored + str(reply), *EVERYWHERE)
    assert "bundle" in memhint_json("compare", next(debug.folder().iterdir()), "--judge", "none")


@pytest.mark.parametrize("kind", IN_PROMPTS)
def test_no_cut_of_a_long_turn_or_command_leaves_half_of_one(kind):
    text = (one := IN_PROMPTS[kind]).text
    for at in range(1, min(len(text), 190), 9):
        turns = [
            f"{'go ' * 1000}{text} {'go ' * 400}"[: 3000 + at + 1000],
            f"{('go ' * 400)[at + 200 :]}{text} {'go ' * 900}",
        ]
        command = Call("1", "bash", {}, "shell", command=f"{('go ' * 67)[at:]}{text}")
        events = [*(Said("assistant", turn) for turn in turns), command, Compacted("", is_late=True)]
        state = Conversation([Step(events, "/")]).state(Kind.COMPACTION)
        assert not leaks(redact(state.source), {kind: one})


@pytest.mark.slow
def test_the_agents_model_is_asked_about_none_of_its_own_commands(leaky, home):
    log = session()
    first_kept = log.entries[1]["id"]
    log.add(type="compaction", summary=f"## Goal\n{PROMPT}", firstKeptEntryId=first_kept)
    model = asdict(AgentModel("mock", "big", "https://provider.invalid"))
    event = {"cwd": log.cwd, "kind": "compaction", "branch": log.entries[1:], "context_is_new": True, "model": model}
    set_value("judge", ["agent"])
    questions = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MEMHINT_DEBUG", "1")
        hook = subprocess.Popen([*COMMAND, "hook", "pi"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with hook:
        print(json.dumps(event), file=hook.stdin, flush=True)
        for line in hook.stdout:
            if question := json.loads(line).get("question"):
                questions.append(question["prompt"])
                answer = digits_for(question["prompt"], lambda card: len(card) % 10)
                print(json.dumps({"id": question["id"], "text": answer}), file=hook.stdin, flush=True)
    (asked,) = questions
    assert "* bash curl -u admin:" in asked
    assert not leaks(asked + text_in(home / "history", home / "debug") + shown_by_commands(), *EVERYWHERE)
    assert not leaks(text_in(home / "history/feedback"), *EVERYWHERE)


@pytest.mark.slow
def test_evidence_stays_exact_for_the_agent_but_not_for_its_judge_or_its_bundle(home, service, tmp_path):
    url, bodies = service
    path = session().save(tmp_path / "t.jsonl")
    found = memhint_json("evidence", path, "--judge", f"{url}/v1/systemone", "--budget", "30000", env=DEBUG)
    assert found["judge"]["judged"] >= 12
    assert all(one.text in found["section"] for one in IN_OUTPUT.values())
    assert not leaks(json.dumps(bodies) + text_in(home / "debug"), *EVERYWHERE)


@pytest.mark.slow
def test_a_describer_is_sent_none_even_of_a_key_that_fills_several_blocks(leaky, service):
    url, bodies = service
    one = IN_NOTES["RSA key"]
    write(leaky, {"long.md": one.text.replace(one.secret, (one.secret.rpartition("\n")[0] + "\n") * 40 + one.secret)})
    set_value("describer", [f"{url}/v1"])
    memhint("index")
    assert len(bodies) > len(IN_NOTES) // 2
    assert not leaks(json.dumps(bodies), IN_NOTES)


@pytest.mark.slow
def test_replay_exports_none(leaky, tmp_path):
    path = session().read(leaky / "air.md").compact(PROMPT).say("On it.", "assistant").save(tmp_path / "t.jsonl")
    out = tmp_path / "out"
    said = memhint("replay", path, "--judge", "none", "--export", out / "suite", "--html", out / "page.html", "--json")
    assert not leaks(text_in(out) + said.stdout, *EVERYWHERE)
    assert AIR in (out / "page.html").read_text()
    assert (out / "suite/memory/air.md").read_bytes() == (leaky / "air.md").read_bytes()
    assert leaks(text_in(leaky), IN_NOTES) == list(IN_NOTES)


@pytest.mark.slow
def test_no_output_holds_one_of_a_note_or_of_the_state(leaky, home):
    repeated = IN_PROMPTS["variable"].secret  # which only the state names as one
    write(leaky, {"bare.md": f"# Mooring {repeated}\nMoor the zeppelin at the mast in a storm, {repeated}.\n"})
    write(leaky, {"MEMORY.md": f"- [Mast](mast-0.md): log in with {IN_OUTPUT['URL'].text}\n"})
    write(home, {"descriptions.json": json.dumps([{"path": "air.md", "description": IN_OUTPUT["flag"].text}])})
    set_value("min_score", ["0"])
    state = "\n".join([PROMPT, *(one.secret for one in IN_NOTES.values())])  # so that each is what matches best
    event = json.dumps({"cwd": str(Path.cwd()), "kind": "cold", "text": PROMPT})

    async def over_mcp():
        server = StdioServerParameters(command=COMMAND[0], args=[*COMMAND[1:], "mcp"], env=dict(os.environ))
        async with Client(server) as client:
            return await client.call_tool("rank_memory", {"text": PROMPT, "top": 200})

    explain = ["rank", "-", "--top", "200", "--explain", "--why-not", "bare.md"]
    outputs = [
        memhint(*explain, stdin=PROMPT).stdout,
        str([one["explanation"] for one in memhint_json(*explain, stdin=state)["results"]]),
        memhint("hook", "pi", stdin=event).stdout,
        str(asyncio.run(over_mcp())),
        str(rank(leaky, PROMPT, top=200)),
    ]
    assert all(MASK in text for text in outputs)
    assert "passage: " in outputs[2]
    assert [leaks(text, *EVERYWHERE) for text in outputs] == [[]] * len(outputs)
    listed = memhint("index", "--json").stdout + memhint("install", "pi").stdout
    index = b"".join(path.read_bytes() for path in storage.indexes().iterdir()).decode(errors="replace")
    assert all("zeppelin" in text and not leaks(text, IN_NOTES, IN_OUTPUT) for text in (listed, index))


def test_a_note_keeps_its_line_numbers_and_its_edited_descriptions(notes, home):
    heading, key = IN_NOTES["variable"].text, IN_NOTES["RSA key"].text
    write(notes, {"keys.md": f"# {heading}\n{key}\n\n# Renewal\nEvery spring.\n"})
    write(home, {"descriptions.json": json.dumps([{"path": "keys.md", "heading": heading, "description": "Mine"}])})
    first, second = blocks(notes, "keys.md")
    assert (first["description"], second["start_line"]) == ("Mine", key.count("\n") + 4)


@pytest.mark.parametrize("kind", ["RSA key", "URL", "variable", "bearer"])
def test_no_cut_for_a_judge_or_the_history_leaves_half_of_one(memory, kind, monkeypatch):
    one, judge = IN_PROMPTS[kind], StandInJudge(len)
    judge.profile = replace(judge.profile, state_tokens=100)
    monkeypatch.setattr(history, "_STATE_BYTES", 100)
    fields = dict.fromkeys(("project", "kind", "host", "trigger", "cwd", "outcome"), "x")
    for filler in range(0, 80, 5):
        text = f"[user]\n{AIR * 9} {one.text} {'.' * filler}"
        report_on(memory, f"{text}\n[assistant]\nYes", judge)
        history.record(history.HookRun(id=str(filler), at=1, seconds=1, state=text, **fields))
    assert len(judge.asked) == len(recorded()) == 16
    assert not leaks(str([judge.asked, recorded()]), IN_PROMPTS)


@pytest.mark.parametrize("kind", ["variable", "variable of letters", "URL", "mysql", "GitLab"])
def test_search_still_finds_a_note_by_one_but_the_hint_does_not_repeat_it(notes, kind):
    one = IN_PROMPTS[kind]
    write(notes, {"access.md": f"# Access\nHow to get into the database.\n\n{one.text}\n"})
    set_value("min_score", ["0"])
    for message in (one.text, one.text if kind in ("mysql", "GitLab") else one.secret):
        ranking = rank(notes, message)
        assert Path(ranking.results[0].path).name == "access.md"
        assert ranking.results[0].score > ranking.results[1].score
        assert "access.md" in ranking.hint
        assert not leaks(str(ranking), IN_PROMPTS)


def test_a_note_is_found_by_its_new_secret_and_no_longer_by_its_old_one(notes):
    old, new = (planted(seed)["no name"].secret for seed in (0, 1))
    for secret, other in ((old, new), (new, old)):
        write(notes, {"sheet.md": f"# Budget\nThe sheet's id is {secret}\n"})
        assert (hinted_names(rank(notes, secret)), hinted_names(rank(notes, other))) == (["sheet.md"], [])


def test_a_servers_refusal_does_not_bring_one_back(notes):
    with loopback_server(lambda request: request.reply({"error": IN_OUTPUT["URL"].text}, 400)) as url:
        (warning,) = rank(notes, "when does the canteen close", judge=url).warnings
    assert f"shop:{MASK}@" in warning
