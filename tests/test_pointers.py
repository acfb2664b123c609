"""A hint that the agent can act on: its reasons, its ranges, and what may take its room."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import hinted_names, memhint_json, names, rank, write
from hypothesis import given
from hypothesis import strategies as st
from stand_ins import report_on

from memory_index.parse.descriptions import shorten
from ranker.hint import MAX_TOKENS
from ranker.llama.model import Model
from ranker.settings.edit import set_value
from ranker.state import Kind, State

OLD = "# Email provider\n\nWe send transactional email through Mailhawk. Use the Mailhawk client for every new email.\n"
NEW = "---\nstatus: accepted\n---\n# Outbound mail\n\nTransactional email now goes through Postbird.\n"
PROVIDER = "Which provider do we use to send transactional email?"
CUSTOMS = "Customs forms need a tariff code for each item, and the sender must sign all three pages of the forms.\n"


def pointers(hint):
    return hint.split("\n")[1:-1]


@pytest.mark.parametrize(
    "old",
    [
        *(f"---\nstatus: {word}\n---\n{OLD}" for word in ("superseded", "Deprecated", "obsolete", "archived")),
        f"---\nstatus: superseded by ADR-7\n---\n{OLD}",
        f"---\nsuperseded-by: outbound.md\n---\n{OLD}",
        f"+++\ndeprecated = true\n+++\n{OLD}",
        OLD.replace("\n\n", "\n\n## Status\n\nSuperseded by [ADR 7](7.md)\n\n## Decision\n\n"),
        OLD.replace("\n\n", "\n\n* **Status:** rejected\n\n"),
        OLD.replace("\n\n", "\n\n> **Outdated:** see the newer note.\n\n"),
        OLD.replace("provider", "provider (retired)"),
    ],
)
def test_a_retired_note_yields_to_its_successor_and_says_so_without_one(examples, old):
    write(examples, {"provider.md": old})
    assert "no longer holds" in pointers(rank(examples, PROVIDER).hint)[0]
    write(examples, {"outbound.md": NEW})
    assert hinted_names(rank(examples, PROVIDER)) == ["outbound.md"]


@pytest.mark.parametrize(
    "current",
    [
        f"---\nstatus: accepted\nsupersedes: 3.md\ndeprecated: false\nsuperseded_by:\n---\n{OLD}",
        f"---\nrejected: [Postbird, fax]\n---\n{OLD}\n**Rejected:** our own server.\n",
        OLD.replace("Email provider", "Deprecated email calls"),
        f"{OLD}The old client is deprecated.\n\n## Fax\n\nDeprecated: do not use it.\n",
        OLD.replace("\n\n", "\n\n- Replaced: the fax\n- Legacy clients still work.\n\n"),
    ],
)
def test_a_note_that_only_speaks_of_old_things_is_current(notes, current):
    assert "no longer holds" not in rank(write(notes, {"provider.md": current}), PROVIDER).hint


@pytest.mark.parametrize("copies", [6, 30])
def test_copies_get_one_pointer(examples, copies):
    write(
        examples, {f"copy{at}.md": f"# Memo {at}\n{CUSTOMS.replace(' ', ' ' * (1 + at % 2))}" for at in range(copies)}
    )
    write(examples, {"values.md": "# Customs values\nDeclare the price paid on customs forms, never zero.\n"})
    ranking = rank(examples, "How do I fill in customs forms?")
    assert sum(name.startswith("copy") for name in hinted_names(ranking)) == 1
    assert "values.md" in names(ranking)[:2]
    explained = memhint_json("rank", "--memory", examples, "--explain", "--top", "2", "How do I fill in customs forms?")
    assert not any("set_aside" in result["explanation"]["shares"] for result in explained["results"])


@pytest.mark.parametrize(
    ("request_", "note", "heading"),
    [
        ("migration hangs on lock", "postgres-migrations.md", "When it hangs"),
        ("postgres migration that adds an index", "postgres-migrations.md", "Indexes"),
    ],
)
def test_the_range_is_the_part_that_answers(examples, request_, note, heading):
    first = rank(examples, request_).results[0]
    assert (Path(first.path).name, first.heading) == (note, heading)


def test_a_description_that_matches_does_not_send_the_agent_to_the_introduction(notes):
    front = "---\ndescription: What to do when the kiln smokes or the glaze cracks\n---\n"
    sections = "Our kiln is old.\n\n## Smoking\nCut the gas.\n\n## Cracks\nCool it more slowly.\n"
    write(notes, {"kiln.md": front + sections})
    assert rank(notes, "the kiln smokes").results[0].heading == "Smoking"
    assert rank(notes, "kiln glaze cracks").results[0].heading == "Cracks"


def test_a_pointer_has_its_path_range_score_heading_description_and_reason(notes):
    write(notes, {"air.md": "# Mooring\nTie it up. The zeppelin mast sways in storms.\n"})
    (pointer,) = pointers(rank(notes, "Why do zeppelin masts sway?").hint)
    assert re.fullmatch(r"- \S+air.md:1-2 \(\d.\d\d\) Mooring: .+ \[matches: zeppelin, mast, sways\]", pointer)


def read_before(notes, summary, *read):
    return replace(State.from_text(summary, Kind.COMPACTION), notes_read=tuple(str(notes / name) for name in read))


@pytest.mark.parametrize(
    ("opening", "label"), [("# Plan", "Plan: Covers: Later"), ("## Sooner", "Covers: Sooner; Later")]
)
def test_a_note_that_the_context_chose_says_why_and_is_pointed_to_whole(notes, opening, label):
    write(notes, {"plan.md": f"{opening}\nFirst this.\n\n## Later\nThen that.\n"})
    (pointer,) = pointers(report_on(notes, read_before(notes, "Work went on.", "plan.md")).ranking.hint)
    assert re.fullmatch(rf"- \S+plan.md:1-5 \(\S+\) {label} \[read before the compaction\]", pointer)


@pytest.mark.parametrize("known", [1, 4, 9])
def test_there_is_room_for_a_note_that_the_agent_has_not_met(notes, known):
    read = {f"step{at}.md": f"# Step {at}\nPart {at} of the work.\n" for at in range(known)}
    write(notes, read | {"air.md": "# Mooring\nMoor the zeppelin at the mast before a storm.\n"})
    summary = (
        f"- Read: {', '.join(read)}\n{'We went over it. ' * 60}\n[user]\nMoor the zeppelin at the mast, a storm is near"
    )
    assert "air.md" in hinted_names(report_on(notes, read_before(notes, summary, *read)).ranking)


@pytest.mark.parametrize(
    "about", ["How the zeppelin is moored at its mast when a storm is near. ", "zeppelin 飞艇系留在桅杆上。"]
)
def test_a_full_hint_stays_near_250_tokens_without_its_paths(notes, downloaded, about):
    write(notes, {f"plans/2026-01-1{at}-zeppelin.md": f"# Zeppelin {at}\n{at} {about * 9}\n" for at in range(7)})
    ranking = rank(notes, f"zeppelin {about}")
    assert len(hinted_names(ranking)) > 1
    with Model(downloaded["smollm2-135m"]) as model:
        assert (
            len(model.tokenise(re.sub(r"(?m)^- \S+\.md", "", ranking.hint)))
            < (1.15 if about.isascii() else 1.6) * MAX_TOKENS
        )


@pytest.mark.parametrize("judge", ["none", "tiny"])
def test_top_changes_only_how_many_blocks_are_listed(examples, tiny, judge):
    set_value("min_score", ["0"])
    state = "A webhook is retried during the deploy, and the migration hangs"
    flags = ["--judge", tiny("qwen3", rank_head=True) if judge == "tiny" else judge]
    whole = memhint_json("rank", state, "--top", "200", *flags)
    assert len(pointers(whole["hint"])) > 1
    for command, top in (("rank", 1), ("hint", 3), ("rank", 25)):
        ranking = memhint_json(command, state, "--top", top, *flags)
        assert (ranking["hint"], ranking["results"]) == (whole["hint"], whole["results"][:top])


def pointer_to(notes, note, request):
    write(notes, {"kiln.md": note})
    return next(line for line in pointers(rank(notes, request).hint) if "kiln.md" in line)


SMOKES = "the kiln smokes and the glaze cracks"
ENTRY = "When the kiln smokes, the glaze cracks. Cut the gas."


@pytest.mark.parametrize("field", ["read_when", "applies_when", "when_to_use"])
@pytest.mark.parametrize("described", ["", "description: All about firing pots\n"])
def test_the_occasion_that_matched_says_why_to_read_it(notes, field, described):
    note = f"---\n{described}{field}:\n  - ordering clay\n  - the kiln smokes or a glaze cracks\n---\nCut the gas.\n"
    assert " Read when the kiln smokes or a glaze cracks [" in pointer_to(notes, note, SMOKES)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"- Clay comes on Mondays, by the back door.\n- {ENTRY}\n- Sweep up.\n", ENTRY),
        (f"1. Clay comes on Mondays.\n2. {ENTRY.replace('smokes, ', '**smokes**,' + chr(10) + '   ')}\n", ENTRY),
        (f"Clay comes on Mondays, by the back door. {ENTRY} Sweep up.\n", ENTRY.removesuffix(" Cut the gas.")),
        ("| Fault | Cure |\n|---|---|\n| Damp clay | Wait |\n| Glaze cracks | Cool it |\n", "Glaze cracks | Cool it"),
    ],
)
def test_the_entry_or_sentence_that_matched_takes_the_place_of_an_unrelated_first_line(notes, text, shown):
    assert f" Notes: {shown} [matches: " in pointer_to(notes, f"# Notes\n{text}", SMOKES)


def test_a_written_description_arrives_whole_however_long_the_paths(tmp_path):
    about = (
        "Zeppelin {}: " + "how it is moored at its mast when a storm is near, " * 2 + "and who must hold which rope."
    )
    texts = {f"{at}.md": f"---\ndescription: '{about.format(at)}'\n---\nRope {at}.\n" for at in range(5)}
    set_value("min_score", ["0"])
    near, far = (write(tmp_path / place, texts) for place in ("a", "/".join(["a-long-name-for-a-folder"] * 6)))
    hints = [rank(folder, "moor the zeppelin in a storm").hint.replace(str(folder), "") for folder in (near, far)]
    assert hints[0] == hints[1]
    assert 1 < len(pointers(hints[0])) < len(texts)
    assert all(about.format(line[3]) in line for line in pointers(hints[0]))


@given(
    st.lists(st.sampled_from(["kiln", "Glaze", "cracks.", "e.g.", "it;", "—", "(as", "said)", "a" * 70]), max_size=70)
)
def test_a_description_is_whole_up_to_160_characters_and_never_cut_inside_a_word(words):
    short = shorten(text := " ".join(words))
    assert short == text or len(short) <= 160 < len(text)
    kept = short.removesuffix("…").split()
    assert [word.rstrip(";") for word in kept] == [word.rstrip(";") for word in words[: len(kept)]]


@pytest.mark.parametrize(
    ("text", "asked", "matches"),
    [
        ("Glazes cracked in the kilns.", "the glaze cracks in the kiln", {"Glazes", "cracked", "kilns"}),
        ("The backend of git is a kiln.", "pr_backend non-git kiln", {"backend", "kiln"}),
        ("See src/kiln/glaze_mix.py first.", "why is glaze_mix.py slow", {"glaze_mix.py"}),
        ("Anything goes through https://x.io/ for the kiln.", "anything through https://y.org kiln 2", {"kiln"}),
        ("The colour of the glaze.", "glaze color", {"colour", "glaze"}),
    ],
)
def test_matches_are_in_both_texts_as_the_note_spells_them_and_carry_meaning(notes, text, asked, matches):
    set_value("min_score", ["0"])
    assert set(re.search(r"\[matches: (.*)\]", pointer_to(notes, text, asked))[1].split(", ")) == matches


@pytest.mark.parametrize(
    ("asked", "lines"),
    [("the kiln smokes", "4-5"), ("the kiln smokes and cracks", "1-8"), ("the old kiln", "1-2"), ("kiln", "1-8")],
)
def test_the_range_is_one_section_only_where_that_clearly_answers(notes, asked, lines):
    note = "# Kiln\nIt is old.\n\n## Smoking\nCut the gas.\n\n## Cracks\nCool it slowly.\n"
    assert f"kiln.md:{lines} " in pointer_to(notes, note, asked)
