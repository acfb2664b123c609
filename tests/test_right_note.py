"""The wrong kind of note must not lead: a wrapper's, a folder's, a form, a stale one, or another project's."""

import json
from datetime import date, timedelta
from pathlib import Path

import pytest
from helpers import hinted_names, hook_event, hook_prompt, memhint, names, rank, write
from stand_ins import StandInJudge, report_on

LABELS = "Labels come out blurry on the thermal printer"


def first_pointer(ranking):
    return ranking.hint.split("\n")[1]


def codex_prompt(text):
    return memhint("hook", "codex", stdin=hook_event("UserPromptSubmit", prompt=text)).stdout


@pytest.mark.parametrize(
    "wrapper",
    [
        "# Context from my IDE setup:\n\n## Active file: app/rates/cache.py\n\n## Open tabs:\n- rates/cache.py\n\n",
        "# Files mentioned by the user:\n\n## cache.py: /srv/app/rates/cache.py\n\n",
    ],
)
def test_the_words_after_an_editors_wrapper_decide(examples, wrapper):
    assert codex_prompt(f"{wrapper}## My request for Codex:\nhi") == ""
    said = codex_prompt(f"{wrapper}## My request for Codex:\nHow do I roll back a deploy?")
    assert ("deploys.md" in said, "rate-cache.md" in said) == (True, False)


@pytest.mark.parametrize(
    "notice",
    [
        "[SYSTEM NOTIFICATION - NOT USER INPUT]\nThe Postgres migration finished.",
        '<cross-session-message from="other">The Postgres migration finished.</cross-session-message>',
    ],
)
def test_a_hosts_notice_gets_no_hint_and_uses_up_no_try(examples, notice):
    assert [hook_prompt(notice) for _ in range(3)] == [{}] * 3
    assert "label-printing.md" in str(hook_prompt(LABELS))


def test_the_judge_is_shown_what_a_request_rules_out_and_the_note_that_it_wants(examples):
    asked = "Don't touch the webhooks or their signatures. Just fix the blurry labels."
    report_on(examples, asked, judge := StandInJudge(lambda card: 0))
    ((state, cards),) = judge.asked
    assert state == asked
    assert {"label-printing.md", "webhook-signatures.md"} <= {card.partition(":")[0] for card in cards}


@pytest.mark.parametrize(
    "opening", ["", "It has one tab for each month and a chart for each tab, in our colours. " * 4]
)
def test_the_judge_is_shown_what_a_note_says_it_is_not_for(examples, opening):
    about = f"Builds spreadsheet exports. {opening}Do not use for PDF invoices or slide decks."
    write(examples, {"skills/sheets/SKILL.md": f"---\nname: sheets\ndescription: {about}\n---\n# Sheets\n\nOne tab.\n"})
    report_on(examples, "Make a slide deck", judge := StandInJudge(lambda card: 0))
    (card,) = (card for card in judge.asked[0][1] if "SKILL.md" in card)
    assert "Do not use for PDF invoices or slide decks." in card


@pytest.mark.parametrize(
    ("folder", "note", "asked"),
    [
        (
            "sessions",
            "# Auth\n\nAfter login, a session is kept in Redis for twelve hours.",
            "Where are sessions stored?",
        ),
        (
            "work/plans",
            "# Billing\n\nCustomers choose one of three plans, and pay monthly.",
            "Which plans do we offer?",
        ),
    ],
)
def test_a_folders_name_is_not_the_topic_of_each_of_its_notes(examples, folder, note, asked):
    chores = {"a.md": "Renamed a CSS class.", "b.md": "Bumped the linter.", "c.md": "Fixed a typo in the footer."}
    write(examples / folder, chores)
    assert set(names(rank(examples, folder, top=15))) >= chores.keys()
    write(examples, {"right.md": note})
    ranking = rank(examples, asked)
    assert (names(ranking)[0], chores.keys() & hinted_names(ranking)) == ("right.md", set())


@pytest.mark.parametrize(
    "head",
    ["# Session\n\nSession key: {}\n", "# Session\n\n- **Run ID**: `{}`\n", "---\nthread_id: {}\n---\n# Session\n"],
)
def test_the_words_in_an_id_are_no_topic_and_the_id_still_finds_its_log(examples, head):
    done = ("Picked a colour for the logo.", "Booked the team lunch.", "Drafted the newsletter.")
    write(examples, {f"{at}.md": f"{head.format(f'bot:main:cron:{at}f3a')}\n{text}" for at, text in enumerate(done)})
    assert names(rank(examples, "bot:main:cron:1f3a"))[0] == "1.md"
    write(
        examples, {"schedules.md": "# Schedules\n\nThe nightly export is started by cron at 02:00, from the ops host."}
    )
    hinted = hinted_names(rank(examples, "Why did cron not run?"))
    assert (hinted[0], {"0.md", "1.md", "2.md"} & set(hinted)) == ("schedules.md", set())


@pytest.mark.parametrize(
    "form",
    [
        "# Incident: {{title}}\n\nDate: {{date}}\n\n## Impact\n\n## Root cause\n\n## Follow-up\n\n- [ ] ",
        "# Incident\n\n## Impact\n\n## Root cause\n\n## Follow-up\n",
        "# Incident <% tp.date.now() %>\n\n**Root cause:**\n\n| When | What |\n|---|---|\n| | |\n",
        "---\ntags: [incident]\n---\n# <name>\n\n## Root cause\n<!-- Why did it happen? -->\n1.\n",
    ],
)
def test_a_blank_form_is_hinted_only_when_a_template_is_asked_for(examples, form):
    write(examples, {"Templates/Incident.md": form})
    ranking = rank(examples, "What was the root cause of the last incident?")
    assert (Path(ranking.results[0].path).parent.name, "Incident.md" in hinted_names(ranking)) == ("incidents", False)
    assert hinted_names(rank(examples, "Use the incident template"))[0] == "Incident.md"


@pytest.mark.parametrize(
    "note",
    [
        "# Mail\nThe greeting's {{surname}} is escaped.\n",
        "# Escape the surname in the greeting\n\n---\n",
        "# Rules\n## Escape the surname\n## Shorten the greeting\n",
    ],
)
def test_a_note_with_a_placeholder_or_only_a_heading_is_no_form(examples, note):
    assert (
        hinted_names(rank(write(examples, {"mail.md": note}), "Is the surname in the greeting escaped?"))[0]
        == "mail.md"
    )


FACTS = [
    "The office plants are watered on Mondays.",
    "Design reviews happen in the small room.",
    "The staging VPN certificate expires every 90 days.",
    "Invoices go out in euros.",
]


@pytest.mark.parametrize(
    "listed",
    [
        "\n§\n".join(FACTS),
        "\n".join(f"- {fact}" for fact in FACTS),
        "| Fact |\n|---|\n" + "\n".join(f"| {fact} |" for fact in FACTS),
    ],
)
def test_a_pointer_to_a_list_describes_the_entry_that_matched_or_names_its_line(examples, listed):
    asked = "When does the VPN certificate expire?"
    assert f") {FACTS[2]} [" in first_pointer(rank(write(examples, {"facts.md": listed}), asked))
    described = f"---\ndescription: Odds and ends\n---\n{listed}\n"
    line = next(at for at, text in enumerate(described.split("\n"), 1) if FACTS[2] in text)
    assert f"facts.md:{line}-{line} " in first_pointer(rank(write(examples, {"facts.md": described}), asked))


FREEZE, MAY_I_MERGE = (
    "# Merge freeze\n\nDo not merge to main: the freeze is on.",
    "Can I merge to main, or is there a freeze?",
)


@pytest.mark.parametrize("field", ["expires_at: {}", "valid_until: '{}'", "expires: {}T23:59:00Z", "Expiry-Date: {}"])
def test_a_note_is_retired_once_its_day_is_past_although_its_file_is_the_same(examples, field, monkeypatch):
    write(examples, {"freeze.md": f"---\n{field.format(today := date.today())}\n---\n{FREEZE}"})
    assert "no longer holds" not in rank(examples, MAY_I_MERGE).hint

    class Tomorrow(date):
        today = staticmethod(lambda: today + timedelta(1))

    monkeypatch.setattr("memory_index.note.date", Tomorrow)
    assert "expired, no longer holds" in first_pointer(rank(examples, MAY_I_MERGE))


@pytest.mark.parametrize("status", ["deprecated", "expired"])
def test_one_shared_word_makes_no_successor(examples, status):
    ranking = rank(write(examples, {"freeze.md": f"---\nstatus: {status}\n---\n{FREEZE}"}), MAY_I_MERGE)
    assert (hinted_names(ranking), "no longer holds" in ranking.hint) == (["freeze.md"], True)


OLD, PROVIDER = (
    "# Email provider\n\nWe send transactional email through Mailhawk.\n",
    "Which provider sends our transactional email?",
)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *(
            (OLD, said)
            for said in (
                "This replaces [the old note](0003-mailhawk.md).",
                "We moved on. This note supersedes [[0003-mailhawk]] and [[another]].",
                "This replaces the earlier decision in `adr/0003-mailhawk.md`.",
                "**Supersedes:** ADR-3",
                'This replaces "Email provider".',
                "This replaces the old email provider note.",
                "---\nsupersedes: [0003-mailhawk]\n---",
            )
        ),
        (f"---\nsuperseded_by: 0007-postbird.md\n---\n{OLD}", ""),
        (
            f"{OLD}\n## Status\n\nSuperseded by ADR 7\n".replace(
                "We send", "Status: superseded by ADR-0007\n\nWe send"
            ),
            "",
        ),
    ],
)
def test_a_replaced_note_gives_way_whichever_of_the_two_says_so(examples, old, new):
    write(examples / "adr", {"0003-mailhawk.md": old})
    assert hinted_names(rank(examples, PROVIDER)) == ["0003-mailhawk.md"]
    write(examples / "adr", {"0007-postbird.md": f"{new}\n\nUse Postbird from now on.\n"})
    assert hinted_names(rank(examples, PROVIDER)) == ["0007-postbird.md"]
    (examples / "adr/0007-postbird.md").unlink()
    assert hinted_names(rank(examples, PROVIDER)) == ["0003-mailhawk.md"]


@pytest.mark.parametrize(
    "said",
    [
        "This replaces [one step](mail.md#retries).",
        "This replaces the retry rule in [the note](mail.md).",
        "This partly supersedes [the note](mail.md).",
        "This replaces `mail.md`'s last paragraph.",
        "Nothing here replaces [the note](mail.md).",
        "```\nThis replaces mail.md\n```",
    ],
)
def test_a_note_that_is_replaced_only_in_part_still_holds(notes, said):
    write(notes, {"mail.md": OLD, "new.md": f"# Retries\n{said}\n"})
    assert "mail.md" in hinted_names(ranking := rank(notes, PROVIDER))
    assert "no longer holds" not in ranking.hint


@pytest.mark.parametrize(
    "head",
    [
        "# Mail\nStatus: accepted\nSupersedes: none\nSuperseded by: none\n",
        "# Mail\n**Superseded by**: N/A\n",
        "# Mail\n**Superseded by:** —\nOwner: ops\n",
        "# Mail\nSuperseded by:\n",
        "# Mail\n**Status**: Superseded in part by [the next](new.md)\n",
        "# Mail\n## Status\nDeprecated (partially)\n",
        "---\nstatus: superseded in part\nsuperseded_by: none\n---\n",
    ],
)
def test_a_label_that_is_unfilled_or_about_a_part_retires_no_note(notes, head):
    write(notes, {"mail.md": f"{head}\n{OLD.partition(chr(10))[2]}", "new.md": "# Retries\nTry twice.\n"})
    assert "mail.md" in hinted_names(ranking := rank(notes, PROVIDER))
    assert "no longer holds" not in ranking.hint


def test_a_chain_of_successors_is_followed_out_of_the_pool_and_a_circle_ends(notes):
    write(notes, {f"filler{at}.md": f"The provider {at}.\n" for at in range(60)})
    write(notes, {"a.md": OLD, "b.md": "This replaces [[a]].\n", "c.md": "This replaces [[b]]. Use Postbird.\n"})
    assert hinted_names(rank(notes, PROVIDER)) == ["c.md"]
    write(notes, {"a.md": f"{OLD}This replaces [[c]].\n"})
    assert "no longer holds" in first_pointer(rank(notes, PROVIDER))


@pytest.mark.parametrize(
    "field",
    [
        "globs: **/*.tf\nalwaysApply: false",
        "globs: *.hcl, cloud/*.{tf,tfvars}",
        'paths:\n  - "cloud/**"',
        "applyTo: '**/*.tf'",
    ],
)
def test_a_rule_is_hinted_for_a_file_that_its_globs_match_and_for_no_other(examples, field):
    rule = "Pin every provider, and tag each resource with its owner."
    write(
        examples, {"rules/infra.mdc": f"---\n{field}\n---\n{rule}", "rules/all.mdc": "---\nglobs: **/*\n---\nBe brief."}
    )
    for file in ("cloud/storage.tf", "@/srv/shop/cloud/storage.tf"):
        ranking = rank(examples, f"Add a bucket for exports in {file}")
        assert (hinted_names(ranking), "[applies to cloud/storage.tf]" in ranking.hint) == (["infra.mdc"], True)
    assert not {"infra.mdc", "all.mdc"} & set(
        hinted_names(rank(examples, "Add a bucket for exports in app/storage.py"))
    )


@pytest.mark.parametrize("filters", [["Archive/"], ["/^arch.*ers/", "/(/"], ["", "Archive/printers.md"]])
def test_what_an_obsidian_vault_excludes_is_left_out_unless_it_is_named(examples, filters):
    write(examples, {"Archive/printers.md": "# Blurry labels\n\nBlurry labels on the thermal printer: clean the head."})
    assert names(rank(examples, LABELS))[0] == "printers.md"
    write(examples, {".obsidian/app.json": json.dumps({"userIgnoreFilters": filters})})
    listed = names(rank(examples, LABELS, top=100))
    assert (listed[0], "printers.md" in listed) == ("label-printing.md", False)
    assert names(rank(examples / "Archive/printers.md", LABELS)) == ["printers.md"]


BLOG = "# Running the tests\n\n{}\n\nRun the tests with npm test.\n"
OURS = "# Checks\n\n{}\n\nThe tests run through make check, which starts Postgres first.\n"


@pytest.mark.parametrize(
    "files",
    [
        lambda blog, ours: {"a.md": f"cwd: {blog}\n\n{BLOG.format('')}", "b.md": f"cwd: {ours}\n\n{OURS.format('')}"},
        lambda blog, ours: {"a.md": f"---\ncwd: {blog}\n---\n{BLOG.format('')}", "b.md": OURS.format("")},
        lambda blog, ours: {
            "b.md": BLOG.format(f"applies_to: cwd={blog}; reuse_rule=any\n\n## How")
            + OURS.format(f"applies_to: cwd={blog}2 and {ours}/api")
        },
    ],
)
def test_what_was_learnt_in_another_project_counts_only_if_that_is_named(notes, files):
    write(notes, files("/home/u/blog", Path.cwd()))
    hint = rank(notes, "How do I run the tests?").hint
    assert ("make check" in hint, "npm" in hint, "Running" in hint) == (True, False, False)
    assert "npm test" in rank(notes, "How do I run the tests of the blog with npm?").hint


@pytest.mark.parametrize(("is_on", "tips", "is_hinted"), [("true", 1, False), ("false", 1, True), ("true", 400, True)])
def test_the_summary_that_codex_has_loaded_whole_is_left_out(notes, is_on, tips, is_hinted):
    summary = (
        "## Tips\n\n- Thumbnails are resized with vips.\n\n## More\n"
        + "- Say what was done, and keep it short.\n" * tips
    )
    write(
        Path.home() / ".codex",
        {"config.toml": f"[features]\nmemories = {is_on}\n", "memories/memory_summary.md": summary},
    )
    assert ("memory_summary.md" in codex_prompt("Resize the thumbnails")) == is_hinted
