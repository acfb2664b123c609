"""Messages as people send them: with pastes, wrappers, commands, days and numbers."""

import json
from datetime import date, timedelta
from pathlib import Path

import pytest
from helpers import hinted_names, hook_event, hook_prompt, memhint, names, rank, write
from hypothesis import given
from hypothesis import strategies as st

from ranker.state import Kind, State
from ranker.state.clean import MAX_STATE_CHARACTERS
from ranker.state.days import days_in
from ranker.state.query import Query

BLURRY = "Labels come out blurry on the thermal printer."
SYSTEM_LOG = "\n".join(
    f"Mar 18 09:14:{at:02} depot {line}"
    for at, line in enumerate(
        [
            "systemd[1]: Started Daily apt upgrade and clean activities.",
            "kernel: usb 1-2: new high-speed USB device number 7 using xhci_hcd",
            "postgres[812]: checkpoint complete: wrote 91 buffers, 0 WAL files added",
            "redis-server[640]: Background saving terminated with success",
            "celery[977]: worker heartbeat missed, restarting the queue consumer",
            "dockerd[701]: container health check failed, connection timeout",
        ]
        * 2
    )
)
FRAMES = [
    ("app/jobs/worker.py", "run_job", "result = job.handler(payload)"),
    ("app/webhooks/dispatch.py", "dispatch", "session.commit()"),
    ("site-packages/sqlalchemy/engine/base.py", "execute", "return connection.execute(query)"),
    ("site-packages/celery/app/trace.py", "trace_task", "retval = retry(*args, queue=queue)"),
    ("tests/fixtures/conftest.py", "fixture", "yield factory.create()"),
    ("site-packages/pytest/runner.py", "call_runtest", "item.runtest()"),
    ("app/billing/ledger.py", "post_entry", "ledger.append(invoice)"),
] * 2


def traceback(error):
    frames = (
        f'  File "/srv/{path}", line 4{at}, in {name}\n    {line}' for at, (path, name, line) in enumerate(FRAMES)
    )
    return "\n".join(["Traceback (most recent call last):", *frames, error])


def java_trace(error):
    return "\n".join([error, *(f"\tat {path[:-3].replace('/', '.')}.{name}(Job.java:41)" for path, name, _ in FRAMES)])


def node_trace(error):
    return "\n".join([error, *(f"    at {name} (/srv/{path[:-3]}.js:41:7)" for path, name, _ in FRAMES)])


PASTES = {
    "system log": SYSTEM_LOG,
    "traceback": traceback("OSError: [Errno 5] Input/output error"),
    "node": node_trace("TypeError: Cannot read properties of undefined"),
    "json": json.dumps(
        {"webhook": {"retries": 3, "signature": "hmac"}, "cache": ["redis", "ttl"], "queue": 1}, indent=1
    ),
    "bare log": "Connected to redis\nRetrying webhook delivery\nMigration head is current\nRate cache warmed\n" * 3,
    "build": "\n".join(f"[{at}/9] RUN pip install postgres-migrations webhook-{at} --no-cache" for at in range(9)),
}
LAYOUTS = {
    "after": "{request}\n{paste}",
    "before": "{paste}\n\n{request}",
    "fenced": "{request}\n\n```\n{paste}\n```",
    "fenced before": "~~~text\n{paste}\n~~~\n{request}",
    "attached": '<file name="/tmp/out.log">\n{paste}\n</file>\n{request}',
}
ERROR = "ManifestSealedError: pallet already closed for pickup"
SEALED = f"# Late parcels\nWhen the dock says `{ERROR}`, open a second pallet.\n"


def first_hinted(folder, text, **options):
    return hinted_names(rank(folder, text, **options))[:1]


@pytest.mark.parametrize("paste", PASTES)
def test_a_request_leads_whatever_is_pasted_around_it(examples, paste):
    found = {
        name: first_hinted(examples, one.format(request=BLURRY, paste=PASTES[paste])) for name, one in LAYOUTS.items()
    }
    assert found == {name: ["label-printing.md"] for name in LAYOUTS}


@pytest.mark.parametrize("request_", ["", "Why does this happen?", "The night shift reported this again, any ideas?"])
def test_a_paste_finds_the_note_that_quotes_its_error(examples, request_):
    write(examples, {"dock.md": SEALED})
    log = SYSTEM_LOG.replace("Background saving terminated with success", ERROR, 1)
    for paste in (traceback(ERROR), java_trace(ERROR), node_trace(ERROR), log):
        assert first_hinted(examples, f"{request_}\n{paste}") == ["dock.md"], paste


def test_the_frames_of_a_stack_trace_do_not_outweigh_its_error(examples):
    error = "psycopg.errors.LockNotAvailable: the alembic migration hangs on a lock timeout"
    for trace in (traceback, java_trace, node_trace):
        assert first_hinted(examples, trace(error)) == ["postgres-migrations.md"]


@pytest.mark.parametrize(
    "prose",
    [
        "Three things:\n- labels are blurry\n- the printer jams\n- nobody can scan them\nPlease look.",
        "1. Fix src/labels.py\n2. Reprint the batch\n3. Tell support",
        "Context: we changed printers.\nProblem: the labels are blurry.\nGoal: sharp barcodes.",
        "Les étiquettes sont floues.\nL'imprimante est neuve.\nQue faire ?\nMerci.",
    ],
)
def test_what_a_person_types_is_no_paste(prose):
    assert Query(State.from_text(prose, Kind.COLD)).asked == prose


SKILL = '<skill name="care" location="/s/care/SKILL.md">\nReferences are relative to /s/care.\n\n{}\n</skill>\n\n{}'
CAREFUL = "Write small commits, name the branch, run the tests, and open a pull request with a clear description. "


@pytest.mark.parametrize("repeats", [1, 40])
def test_the_words_after_a_skill_decide_and_without_any_the_skill_does(examples, repeats):
    assert rank(examples, SKILL.format(CAREFUL * repeats, BLURRY)).results == rank(examples, BLURRY).results
    assert names(rank(examples, SKILL.format(CAREFUL * repeats, "blurry labels")))[0] == "label-printing.md"
    assert names(rank(examples, SKILL.format(CAREFUL * repeats, "")))[0] == "commits-and-prs.md"


@pytest.mark.parametrize("tag", ["ide_opened_file", "ide_selection", "ide_diagnostics", "system-reminder"])
def test_an_editors_notice_is_no_request(examples, tag):
    notice = f"<{tag}>Open in the editor: /srv/parcelpost/app/rates/cache.py</{tag}>\n"
    assert rank(examples, f"{notice}hi").hint is None
    assert rank(examples, f"{notice}How do I roll back?").results == rank(examples, "How do I roll back?").results


def hints_for(*prompts):
    memhint("hook", "claude-code", stdin=hook_event("SessionStart", source="startup"))
    return [hook_prompt(text).get("hookSpecificOutput", {}).get("additionalContext", "") for text in prompts]


@pytest.mark.slow
@pytest.mark.parametrize("chore", ["commit and push", "run the tests", "open a pull request for this branch"])
def test_a_chore_does_not_use_up_the_hint(examples, chore):
    _, repeated, task = hints_for(chore, chore, BLURRY)
    assert not repeated
    assert "label-printing.md" in task


@pytest.mark.slow
def test_a_task_does(examples):
    assert [bool(hint) for hint in hints_for(BLURRY, "The webhook signature check fails")] == [True, False]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "typed"),
    [
        (".claude/commands/unstick.md", "/unstick"),
        (".claude/commands/ops/unstick.md", "/ops:unstick 12"),
        ("~/.claude/skills/unstick/SKILL.md", "/unstick"),
    ],
)
def test_a_custom_command_is_ranked_by_what_its_file_says(examples, file, typed):
    text = "---\nallowed-tools: Bash\n---\nThe Alembic migration hangs on a lock. Find the blocker. $ARGUMENTS\n"
    write(Path(), {Path(file).expanduser(): text})
    assert "postgres-migrations.md" in hints_for(typed)[0]
    assert "postgres-migrations.md" not in (hint := hints_for(f"{typed} {BLURRY}")[0])
    assert "label-printing.md" in hint


@pytest.mark.slow
def test_a_repositorys_command_cannot_link_to_a_file_outside_it(examples, tmp_path):
    write(tmp_path, {"private.md": "The Alembic migration hangs on a lock.\n", "project/.claude/commands/x": ""})
    Path(".claude/commands/unstick.md").symlink_to(tmp_path / "private.md")
    assert hints_for("/unstick") == [""]


@pytest.mark.parametrize("name", ["log/{:%Y-%m-%d}.md", "journals/{:%Y_%m_%d}.md", "diary/{:%Y/%m/%d}.md"])
def test_a_day_finds_its_log(examples, name):
    days = [date.today() - timedelta(ago) for ago in range(45)]
    write(examples, {name.format(day): f"Swept aisle {at}.\n" for at, day in enumerate(days)})
    write(examples, {"rota.md": "Monday, Tuesday, Wednesday, Thursday, Friday, Saturday, Sunday: late shift.\n"})
    for request, ago in {
        "Pick up where we left off yesterday": 1,
        "what did we do the day before yesterday?": 2,
        "What happened 3 days ago?": 3,
        f"What did we do on {days[5]:%A}?": 5,
        f"What did we do on {days[40]:%B} {days[40].day}?": 40,
        f"notes from {days[41].day} {days[41]:%b %Y}": 41,
        f"{days[20]}": 20,
    }.items():
        hinted = [result.path for result in rank(examples, request).results if result.hinted]
        assert hinted[:1] == [str(examples / name.format(days[ago]))], request
    assert len(hinted_names(rank(examples, "Pick up where we left off yesterday"))) == 1


@pytest.mark.parametrize("text", ["Pick up where we left off yesterday", "let us get going", "What should we work on?"])
def test_a_vague_message_matches_no_note_by_its_words(examples, text):
    assert rank(examples, text).hint is None


def test_a_day_beside_a_topic_costs_that_topic_nothing(examples):
    write(examples, {f"log/{date.today() - timedelta(1)}.md": "Swept the aisle.\n"})
    assert "label-printing.md" in hinted_names(rank(examples, f"Since yesterday: {BLURRY}"))
    assert rank(examples, "thanks for yesterday").hint is None


def test_an_exact_rare_number_finds_its_note(examples):
    notes = {
        "ticket.md": "# Ticket #5310\nThe scale drifts.\n",
        "release.md": "# Releases\nv2026.4.10 renamed the scales.\n",
        "tasks/042-scales.md": "Calibrate them.\n",
        "other.md": "# Ticket #53100\nVersion 2026.4.100 and step 2.\n",
    }
    write(examples, notes)
    for request, found in {
        "#5310": ["ticket.md"],
        "5310": ["ticket.md"],
        "/fix-issue 5310": ["ticket.md"],
        "2026.4.10": ["release.md"],
        "start task 042": ["042-scales.md"],
        "#5311": [],
        "2": [],
        "42": [],
    }.items():
        assert hinted_names(rank(examples, request)) == found, request


WORDS = ["March", "may", "31", "2025-02-30", "0000", "of", "9th", "sept.", "99 days ago", "Friday", ",", "\n", "```"]
WORDS += ["<a-b>", "</a-b>", "  at x (y:1)", "12:00:00", "ﬃ", "İ", "[user]", "#123", "a.md", "[[b]]", "Error:"]


@given(st.lists(st.sampled_from(WORDS)).map(" ".join), st.sampled_from(Kind))
def test_any_message_can_be_weighed(text, kind):
    query = Query(State.from_text(text, kind))
    assert all(0 < weight <= 1 for weight in query.term_weights.values())
    assert all(window.text and window.weight > 0 for window in query.windows)
    assert set(query.asked.split("\n")) <= {"", *query.state.request.split("\n")}
    assert all(isinstance(day, date) for meanings in days_in(text, date(2026, 3, 1)) for day in meanings)


@pytest.mark.parametrize(
    ("message", "note"),
    [
        ("Morning report cron fails", "cron.md"),
        ("evening cron is late", "cron.md"),
        ("Fix the hello endpoint timeout", "hello.md"),
        ("hello endpoint times out", "hello.md"),
        ("The thanks page is blank", "page.md"),
        ("hi, cron fails", "cron.md"),
        ("Thanks for that. Now the cron.", "cron.md"),
        ("good work, but the page is blank", "page.md"),
    ],
)
def test_a_request_with_a_word_of_greeting_is_no_small_talk(notes, message, note):
    write(notes, {"cron.md": "# Cron\nThe cron job mails the report, and fails or is late if the disk is full.\n"})
    write(notes, {"hello.md": "# Endpoint\nThe /hello endpoint times out after 2 s. Raise its timeout.\n"})
    write(notes, {"page.md": "# Page\nThe page after checkout is blank without a receipt.\n"})
    assert memhint("hint", message, "--memory", notes, "--judge", "none").stdout.count(note) == 1


@pytest.mark.parametrize("form", ["{ask}\n\n{log}", "{ask}\n```\n{log}\n```", "{log}\n\n{ask}"])
def test_a_request_is_read_above_or_below_a_paste_of_any_size(examples, form):
    message = form.format(ask=BLURRY, log="\n".join([SYSTEM_LOG] * 600))
    assert len(message) > MAX_STATE_CHARACTERS
    assert "label-printing.md" in hook_prompt(message)["hookSpecificOutput"]["additionalContext"].split("\n")[1]
