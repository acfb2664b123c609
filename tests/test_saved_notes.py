"""Notes as their tools save them: what is prose, what is a copy, and that no word is lost."""

import re
import shutil
from pathlib import Path

import pytest
from helpers import FILLER, best, blocks, index, names, rank, write
from hypothesis import given, settings
from hypothesis import strategies as st

SAID = "The sorter jams on soft envelopes when the belt is worn."
IMAGE = "data:image/png;base64," + "iVBORw0KGgoAAAANSUhEUg+/" * 12_000


@pytest.mark.parametrize(
    "opening",
    [
        "<!-- run:41\n\n# Hidden\nlog -->\n",
        "%%a private remark%%\n",
        "%%\n## Hidden\n\nremark\n%%\n",
        "![[diagram.png]]\n![[Other note#Part]]\n\n",
        "[![build](badge.svg)](https://example.org)\n\n",
        pytest.param(f"![photo]({IMAGE})\n\n", id="inline image"),
        pytest.param(f'<img src="{IMAGE}">\n\n', id="inline tag"),
        "alias:: Sorter\ntype:: [[Machine]]\n\n- ",
        "alias:: Sorter\ntype:: [[Machine]]\n---\n",
        "- id:: 64f1\n  :LOGBOOK:\n  CLOCK: [2026-01-02]\n  :END:\n- ",
        "Status: accepted\n\n",
        "**Status:** Done\nCreated: March 3, 2025 10:15 AM\nTags: belt, sorter, mail room\n\n",
        "- [ ] ",
        "\x1b[1;32m",
        "> [!warning]\n> ",
        "<<<<<<< HEAD\n",
    ],
)
def test_what_is_not_prose_is_neither_a_description_nor_a_heading(notes, opening):
    closing = "=======\nIt also jams on tubes.\n>>>>>>> feature\n" * opening.startswith("<<<")
    write(notes, {"n.md": f"# Sorter\n\n{opening}{SAID}\n{closing}"})
    assert [(block["heading"], block["description"]) for block in blocks(notes, "n.md")] == [("Sorter", SAID)]


@pytest.mark.parametrize("hidden", ["<!-- zeppelin -->", "%% zeppelin %%", "{/* zeppelin */}", "id:: zeppelin"])
def test_a_section_that_is_only_a_comment_is_no_block(notes, hidden):
    write(notes, {"n.mdx": f"# Monday\n\n## 09:10\n{hidden}\n\n## 10:20\n{SAID}\n"})
    assert [block["heading"] for block in blocks(notes, "n.mdx")] == ["Monday > 10:20"]
    assert rank(notes, "zeppelin").hint is None


def test_a_note_that_is_only_a_comment_is_named(notes):
    report = index(write(notes, {"n.md": "# Monday\n\n## 09:10\n<!-- transcript:/logs/41.jsonl -->"}))
    assert report["notes"] == len(FILLER)
    assert "n.md: it has no text outside its comments" in report["warnings"][0]


@pytest.mark.parametrize(
    "text", ["Use `<!-- zeppelin -->` there.", "```\n<!-- zeppelin -->\n```", "100%% zeppelin 5%%"]
)
def test_the_signs_of_a_comment_may_be_text(notes, text):
    assert best(write(notes, {"n.md": f"# Markup\n{text}\n"}), "zeppelin") == "n.md"


@pytest.mark.parametrize(
    "sentence",
    [
        "Carriers add several surcharges (incl. fuel and remote area) after the quote.",
        "Some carriers add their surcharges late, e.g. Tidewing, after the quote.",
        "The surcharge for remote areas is approx. 4 euros for each parcel.",
        "The surcharges for remote areas were agreed with Dr. Lee last spring.",
    ],
)
def test_an_abbreviation_ends_no_sentence(notes, sentence):
    assert blocks(write(notes, {"n.md": f"{sentence} Another follows."}), "n.md")[0]["description"] == sentence


def test_logseqs_headings_begin_blocks_and_its_properties_are_searched(notes):
    write(
        notes, {"n.md": "alias:: Zeppelin\n\n## Mobile\n- New icons.\n- ## Billing\n\t- Invoices need a PO number.\n"}
    )
    assert [block["heading"] for block in blocks(notes, "n.md")] == ["Mobile", "Billing"]
    assert best(notes, "zeppelin") == "n.md"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("n.mdc", f"---\ndescription:\nglobs: *.py,src/**\nalwaysApply: false\n---\n# Sorter\n{SAID}\n"),
        ("n.MDX", f"import Tabs from '@theme/Tabs';\nexport const a = 1\n\n# Sorter\n\n<Tabs>\n\n{SAID}\n</Tabs>\n"),
    ],
)
def test_cursor_rules_and_mdx_pages_are_notes(notes, name, text):
    assert [block["description"] for block in blocks(write(notes, {name: text}), name)] == [SAID]


@pytest.mark.parametrize(
    "copy",
    [
        "logseq/bak/pages/scanner/2026-01-02T10_00_00.000Z.Desktop.md",
        "logseq/version-files/local/pages/scanner/2026-01-02.md",
        "logseq/.recycle/pages_scanner.md",
        ".stversions/pages/scanner~20260102-100000.md",
        ".obsidian/plugins/scan/README.md",
        "pages/scanner.sync-conflict-20260102-100000-ABCDEFG.md",
        "pages/scanner (laptop's conflicted copy 2026-01-02).md",
        "pages/scanner (Conflicted copy laptop 202601021000).md",
        "pages/scanner.bak.md",
        "pages/scanner_LOCAL_4821.md",
        "pages/scanner - Copy.md",
    ],
)
def test_a_backup_or_a_sync_tools_copy_is_left_out(notes, copy):
    write(notes, {"pages/scanner.md": "The scanner needs firmware 4.\n", copy: "The scanner needs older firmware.\n"})
    assert index(notes)["notes"] == len(FILLER) + 1
    (notes / "pages/scanner.md").unlink()
    assert index(notes)["notes"] == len(FILLER) + copy.startswith("pages/")


@pytest.mark.parametrize("name", ["tabs (conflict resolution).md", "tabs copy.md", "backup/tabs.md", "tabs-old.md"])
def test_a_name_that_only_looks_like_a_copys_is_a_note(notes, name):
    assert best(write(notes, {name: "Moor the zeppelin.\n"}), "zeppelin") == Path(name).name


@pytest.mark.parametrize(
    "text",
    [
        "# Always moor the zeppelin",
        "# Rules\n## Moor the zeppelin\n## Pay on time\n",
        "2025-03-01\nMoored the zeppelin.\n---\n",
        "Moored the zeppelin\n---\nPaid on time\n---\n",
        "---\nMonday: moored the zeppelin\nMonday: upgraded webpack\n---",
        "---\ntitle: Log\nseen: a zeppelin\nseen: a boat\n---\nText.\n",
        "![a zeppelin at the mast](photo.png)\n",
    ],
)
def test_a_note_without_ordinary_text_is_found_by_its_words(notes, text):
    assert "n.md" in rank(write(notes, {"n.md": text}), "zeppelin").hint


def test_every_line_that_lists_a_note_counts_for_it(notes):
    remarks = ["spaces", "editors", "width", "linters", "zeppelin"]
    assert (
        best(write(notes, {"MEMORY.md": "".join(f"- [Tabs](tabs.md) — {one}\n" for one in remarks)}), "zeppelin")
        == "tabs.md"
    )


@pytest.mark.parametrize(
    ("name", "heading"), [("log.md", "# 2025-03-05"), ("2025-03-05.md", ""), ("todo.md", "# To do")]
)
def test_a_log_that_names_notes_is_no_table_of_contents(notes, name, heading):
    before = blocks(notes)
    write(
        notes,
        {name: f"{heading}\n- tabs.md was wrong about the zeppelin\n- [[lunch]] ask Lee\n- fonts.md needs work\n"},
    )
    assert names(rank(notes, "zeppelin"))[0] == name
    assert [block for block in blocks(notes) if not block["path"].endswith(name)] == before


# What a reader sees of a note, with a slot for each word. Each piece is whole, and they may stand in any order.
VISIBLE = [
    *("# _", "## _ _", "### _ ###", "_\n===", "_\n---", "_\n_\n---", "- ## _\n\t- _", "# " + "long " * 40 + "_"),
    *("_ _.", "_: _", "**_**: _", "_ <!-- hidden --> _", "_ %%hidden%% _", "<b>_</b>", "[_](https://example.org)"),
    *("- _\n  - _", "1. _", "- [ ] _", "> _\n> # _", "> [!note] _\n> _", "| _ | _ |\n|---|---|\n| _ | _ |", "[[_]]"),
    *("```\n# _\n<!-- _ -->\n```", "~~~sh\n_\n~~~", "    _", "<details>\n<summary>_</summary>\n\n_\n</details>"),
    *("type:: _", "- _\n  owner:: _", "![_](a.png)", "![[a.png]] _", "<<<<<<< HEAD\n_\n=======\n_\n>>>>>>> other"),
    *("word " * 700 + "_", "A line of a log.\n" * 220 + "_"),
]
HIDDEN = ["", "---", "<!-- hidden -->", "<!--\n# Hidden\n\nhidden\n-->", "%%\nhidden\n%%", "id:: 64f1"]
FRONT_MATTER = [
    "",
    "",
    "---\ntitle: _\ntags: [_, _]\n---\n",
    "---\nowner: _\ndescription: _\n---\n",
    "---\nday: _\nday: _\n---\n",
]


@settings(max_examples=400)
@given(
    front=st.sampled_from(FRONT_MATTER),
    pieces=st.lists(st.sampled_from(VISIBLE + HIDDEN), max_size=8),
    last=st.sampled_from(VISIBLE),
    suffix=st.sampled_from([".md", ".mdx", ".mdc"]),
    data=st.data(),
)
def test_a_rare_word_anywhere_in_the_visible_text_is_found_and_lies_in_the_range(
    tmp_path, front, pieces, last, suffix, data
):
    parts = (front + "\n\n".join(data.draw(st.permutations([*pieces, last])))).split("_")
    at = data.draw(st.integers(1, len(parts) - 1))
    text = "zeppelin".join(["plain".join(parts[:at]), "plain".join(parts[at:])])
    shutil.rmtree(folder := tmp_path / "planted", ignore_errors=True)
    ranking = rank(write(folder, FILLER | {f"n{suffix}": text}), "zeppelin")
    if ranking.warnings:  # headings that only label comments are no note, and the user is told
        assert f"n{suffix}: it has no text outside" in ranking.warnings[0]
        assert all(piece in HIDDEN or re.search("^#|^- #|^===|^---$", piece, re.M) for piece in [*pieces, last])
        return
    first = ranking.results[0]
    assert (Path(first.path).stem, first.hinted) == ("n", True)
    assert "zeppelin" in "\n".join(text.split("\n")[first.start_line - 1 : first.end_line])
