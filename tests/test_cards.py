"""A note as a whole: its description, its card for a judge, and `--split notes`."""

import json
import unicodedata
from contextlib import closing
from pathlib import Path

import pytest
from helpers import EXAMPLES, best, blocks, index, memhint, memhint_json, rank, write
from hypothesis import given
from hypothesis import strategies as st
from stand_ins import StandInJudge, report_on

from memory_index.note import NoteContext
from memory_index.parse.notes import build_note
from ranker.llama.model import Model
from ranker.settings.edit import set_value
from ranker.state import Kind, State

GOAL = "Move the invoices to the new ledger without downtime."
BODY = "\n\n## Steps\nCopy the rows.\n\n## Rollback\nSwitch the flag back.\n"


def cards(folder, state="ledger", **options):
    report_on(folder, state, judge := StandInJudge(len), **options)
    return judge.asked[0][1]


def card(folder, name):
    return next(one for one in cards(folder) if one.startswith(name))


@pytest.mark.parametrize(
    "clutter",
    [
        "",
        "**Status:** draft\n**Date:** 2026-03-15\n\n---\n\n",
        "- Owner: the billing team\n- Status: agreed on by all\n\n",
        "> **For agents:** always follow this plan task by task,\n> and tick each box as you go along.\n\n",
        "> [!NOTE]\n> This page is being rewritten, so expect some gaps.\n\n",
        "[![Build status of the main branch](badge.svg)](https://ci.example/build)\n\n",
        "- [The steps that are to be taken](#steps)\n- [Rollback](#rollback)\n\n",
        "<!-- This file is generated, so do not edit it by hand. -->\n\n",
        "| Column with a long name | Another |\n|---|---|\n| one | two |\n\n",
        "```sh\nmake migrate LEDGER=new DOWNTIME=none\n```\n\n",
    ],
)
def test_a_card_has_the_title_the_first_prose_and_the_main_headings(notes, clutter):
    write(notes, {"plans/17.md": f"# Ledger migration\n\n{clutter}{GOAL} More follows.{BODY}"})
    assert card(notes, "plans/") == f"plans/17.md: Ledger migration. {GOAL} Covers: Steps; Rollback"


def test_a_card_says_nothing_twice_and_fills_out_a_short_remark(notes):
    write(notes, {"ledger-migration.md": f"# Ledger migration\n{GOAL}{BODY}"})
    assert card(notes, "ledger").startswith(f"ledger-migration.md: {GOAL}")
    write(notes, {"MEMORY.md": "- [Ledger](ledger-migration.md): in progress\n"})
    assert card(notes, "ledger").startswith(f"ledger-migration.md: in progress. {GOAL}")


def test_a_judge_is_shown_twenty_cards_of_about_forty_tokens(real_models):
    shown = cards(EXAMPLES / "memory", "the webhook fires twice")
    with closing(Model(real_models["smollm2-135m"])) as model:
        lengths = [len(model.tokenise(text)) for text in shown]
    assert len(shown) == len(set(shown)) == 20
    assert max(map(len, shown)) <= 200
    assert 25 <= sum(lengths) / len(lengths) <= 45


@given(
    st.lists(st.sampled_from(["", "# A", "## B", "---", "x: y", "> **a", "```", "<!--", "- [a](b)", GOAL]) | st.text())
)
def test_any_note_with_a_block_is_also_one_block_that_holds_them_all(lines):
    lines = "\n".join(lines).split("\n")
    note = build_note(Path("n.md"), lines, NoteContext()).note
    assert bool(note.whole) == bool(note.blocks)
    for block in note.blocks:
        assert 1 == note.whole.start_line <= block.start_line <= block.end_line <= note.whole.end_line <= len(lines)
        assert len(note.whole.description) <= 160


def test_split_notes_gives_one_block_one_question_and_the_whole_file(notes):
    write(notes, {"plan.md": f"---\nowner: billing\n---\n# Ledger\n{GOAL}{BODY}"})
    flags = ["--memory", notes, "--split", "notes"]
    assert memhint_json("index", *flags)["changed"] == 4
    assert len(blocks(notes)) == 6
    listed = memhint_json("index", *flags)
    assert (len(listed["blocks"]), listed["changed"]) == (4, 0)
    results = memhint_json("rank", "switch the rollback flag", "--judge", "none", *flags)["results"]
    assert [Path(one["path"]).name for one in results].count("plan.md") == 1
    assert [results[0][key] for key in ("heading", "start_line", "end_line")] == ["Ledger", 1, 11]
    assert "plan.md:1-11 " in memhint("hint", "switch the rollback flag", *flags).stdout
    set_value("split", ["notes"])
    assert sorted(text.partition(":")[0] for text in cards(notes, strategy="descriptions")) == sorted(
        path.name for path in notes.iterdir()
    )


def describe(home, *entries):
    write(home, {"descriptions.json": json.dumps({"version": 1, "blocks": entries})})


@pytest.mark.parametrize("split", ["sections", "notes"])
@pytest.mark.parametrize(
    "spelling",
    [
        "{notes}/sub/café.md",
        "sub/café.md",
        "./sub/café.md",
        "sub\\café.md",
        " sub/cafe\u0301.md ",
        "~/link/sub/café.md",
    ],
)
def test_a_path_alone_describes_the_whole_note(notes, home, spelling, split):
    write(notes, {"sub/café.md": f"# Ledger\n{GOAL}{BODY}"})
    Path.home().mkdir(exist_ok=True)
    (link := Path.home() / "link").symlink_to(notes)
    describe(home, {"path": spelling.format(notes=notes), "description": "Zeppelin etiquette"})
    set_value("split", [split])
    assert {(one["description"], one["described_by"]) for one in blocks(link, "café.md")} == {
        ("Zeppelin etiquette", "user")
    }
    assert unicodedata.normalize("NFC", best(link, "zeppelin")) == "café.md"
    assert card(link, "sub/") == "sub/café.md: Ledger. Zeppelin etiquette"
    assert index(link)["warnings"] == []


def test_a_section_keeps_its_own_description_and_a_judge_alone_reads_a_long_one_whole(notes, home):
    write(notes, {"plan.md": f"# Ledger\n{GOAL}{BODY}"})
    long = "How the ledger is moved, " * 15 + "and why."
    section = {"path": "plan.md", "heading": "Ledger > Steps", "description": "Its own"}
    describe(home, section, {"path": "plan.md", "description": long})
    assert [one["description"][:7] for one in blocks(notes, "plan.md")] == ["How the", "Its own", "How the"]
    assert len(card(notes, "plan.md")) < 200
    set_value("split", ["notes"])
    assert f"plan.md: {long}" in cards(notes, strategy="descriptions")
    assert index(notes)["warnings"] == []


def test_what_index_prints_for_whole_notes_can_be_edited_too(notes, home):
    write(notes, {"plan.md": f"# Ledger{BODY}"})
    set_value("split", ["notes"])
    describe(home, blocks(notes, "plan.md")[0] | {"description": "Zeppelin etiquette"})
    assert blocks(notes, "plan.md")[0]["description"] == "Zeppelin etiquette"
    assert best(notes, "zeppelin") == "plan.md"
    assert "plan.md: Zeppelin etiquette" in cards(notes, strategy="descriptions")
    assert index(notes)["warnings"] == []


def test_a_path_that_fits_no_note_or_two_is_named(notes, home, tmp_path):
    paths = ["tabs.md", "tbas.md", str(notes / "gone.md"), str(tmp_path / "another/project.md")]
    describe(home, *({"path": path, "description": "Mine"} for path in paths))
    other = write(tmp_path / "other", {"tabs.md": "Other tabs.\n"})
    report = memhint_json("index", "--memory", notes, "--memory", other)
    ambiguous, lost = report["warnings"]
    assert "Give its full path" in ambiguous
    assert [Path(path).name in lost for path in paths] == [False, True, True, False]
    assert "Mine" not in json.dumps(report["blocks"])
    assert rank(notes, "indent").results[0].description == "Mine"


def test_only_a_judge_that_decides_alone_reads_the_summary_as_it_was_written(notes):
    summary = '[Outstanding Context]\n- The ledger hangs\n\n[Session Goal]\n- Move it\n\n---\n\n* Read "a.py" (#12)'
    asked = {}
    for strategy in ("cascade", "descriptions"):
        report_on(notes, State.from_text(summary, Kind.COMPACTION), judge := StandInJudge(len), strategy=strategy)
        asked[strategy] = judge.asked[0][0]
    assert asked["descriptions"] == summary != asked["cascade"]
