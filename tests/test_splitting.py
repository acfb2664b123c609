import pytest
from helpers import best, blocks, names, rank, write
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from memory_index.parse.markdown import BLOCK_BYTES, outline, pieces
from memory_index.parse.prose import read_prose
from ranker.search.retrieve import Search
from ranker.settings.edit import set_value


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# Setup\n```\n# install deps\n## Usage\n```\n", [("Setup", 1, 5)]),
        ("# Setup\n~~~\n# install deps\n## Usage\n~~~\n", [("Setup", 1, 5)]),
        ("# Setup\n\n    ```\n\n## Next\ntext\n", [("Setup", 1, 3), ("Setup > Next", 5, 6)]),
        ("# Notes\n## Database\ntext", [("Notes > Database", 2, 3)]),
        ("Release\n=======\none\n# Second\ntwo\n", [("Release", 1, 3), ("Second", 4, 5)]),
        (
            "intro\n\n# A\n## B\nb\n### C\nc\n## D\nd\n",
            [("", 1, 1), ("A > B", 4, 5), ("A > B > C", 6, 7), ("A > D", 8, 9)],
        ),
        ("# Plan [v2] & `more_x`\ntext\n", [("Plan [v2] & more_x", 1, 2)]),
        ("# A\none\x0ctwo\u2028three\n# B\nb\n", [("A", 1, 2), ("B", 3, 4)]),
        ("# A\n> # quoted\n- # listed\n", [("A", 1, 3)]),
        ("#\u00a0A\na\n##\u00a0B\nb\n", [("A", 1, 2), ("A > B", 3, 4)]),
        ("# Only a heading\n", [("", 1, 1)]),
        ("# Release\n" + "1. Tag the build, and wait for it.\n" * 8 + "\nThen tell support.\n", [("Release", 1, 11)]),
    ],
)
def test_blocks_follow_headings(notes, text, expected):
    write(notes, {"n.md": text})
    assert [(block["heading"], block["start_line"], block["end_line"]) for block in blocks(notes, "n.md")] == expected


@pytest.mark.slow
def test_two_megabytes_without_a_blank_line_give_bounded_blocks_with_true_ranges(notes):
    lines = [f"entry {number} of a very long log that never pauses for breath" for number in range(36_000)]
    lines[23_456] = "the zeppelin landed"
    found = blocks(write(notes, {"log.md": "\n".join(lines)}), "log.md")
    assert [block["start_line"] for block in found] == [1] + [block["end_line"] + 1 for block in found[:-1]]
    assert all(len("\n".join(lines[block["start_line"] - 1 : block["end_line"]])) <= BLOCK_BYTES for block in found)
    first = rank(notes, "zeppelin").results[0]
    assert first.start_line <= 23_457 <= first.end_line


@pytest.mark.parametrize("filler", ["word ", "x", "迁"])
def test_one_huge_line_gives_bounded_blocks(notes, filler):
    write(notes, {"n.md": f"# Dump\n\n{filler * 100_000} zeppelin\n"})
    found = blocks(notes, "n.md")
    assert len(found) >= 100_000 // BLOCK_BYTES
    assert {block["end_line"] for block in found} == {3}
    assert best(notes, "zeppelin") == "n.md"


def test_a_heading_without_text_is_still_found(notes):
    assert (
        best(write(notes, {"n.md": "# Rules\nSome.\n## Never fly a zeppelin\n## Other\nText.\n"}), "zeppelin") == "n.md"
    )


@pytest.mark.parametrize("line", [1, 238])
def test_any_line_of_an_index_file_is_findable(notes, line):
    entries = [
        f"- [Note {at}](n{at}.md) — {'zeppelin mooring' if at == line else f'topic{at}'}" for at in range(1, 301)
    ]
    write(notes, {"MEMORY.md": "\n".join(entries), f"n{line}.md": "Tie it down.\n"})
    first = rank(notes, "zeppelin mooring").results[0]
    assert first.path == str(notes / f"n{line}.md")
    assert first.description == "zeppelin mooring"


@pytest.mark.parametrize("style", ["- [Note]({}.md) — ", "* [[{}]] ", "| `{}.md` | ", "- {}.md: "])
@pytest.mark.parametrize("how", ["deleted", "excluded"])
def test_a_line_that_lists_a_note_which_is_gone_is_not_hinted(notes, style, how):
    listing = f"# Index\n{style.format('air')}mooring a zeppelin\n{style.format('tabs')}spaces\n"
    write(notes, {"MEMORY.md": listing, "air.md": "Tie it down.\n"})
    assert "air.md" in rank(notes, "mooring a zeppelin").hint
    (notes / "air.md").unlink() if how == "deleted" else set_value("exclude", ["air.md"])
    assert rank(notes, "mooring a zeppelin").hint is None


@pytest.mark.parametrize(
    "line",
    [
        "- [Guide](../docs/guide.md) — zeppelin",
        "- [Guide](https://example.org/guide.md) — zeppelin",
        "- `AGENTS.md` must name the zeppelin",
        "- [[elsewhere]] zeppelin",
    ],
)
def test_a_line_about_a_file_that_lies_elsewhere_stays_searchable(notes, line):
    write(notes, {"MEMORY.md": f"- [Tabs](tabs.md) — spaces\n{line}\n", "deep/elsewhere.md": "Text.\n"})
    assert best(notes, "zeppelin") == "MEMORY.md"


@pytest.mark.parametrize(
    "entry",
    [
        "- [Air](air%20ship.md) — zeppelin",
        "1. **[Air](<./air ship.md>)**: zeppelin",
        "| `air ship.md` | zeppelin |",
        "* [[air ship]] zeppelin",
    ],
)
def test_a_table_of_contents_describes_its_notes_and_does_not_compete(notes, entry):
    write(notes, {"MEMORY.md": f"# Index\n\n{entry}\n", "air ship.md": "Tie it down.\n"})
    ranking = rank(notes, "zeppelin")
    assert names(ranking)[0] == "air ship.md"
    assert ranking.results[0].description == "zeppelin"
    assert "MEMORY.md" not in names(ranking)


def test_facts_in_a_table_of_contents_stay_searchable(notes):
    assert (
        best(write(notes, {"MEMORY.md": "- [Tabs](tabs.md) — spaces\n- Moor the zeppelin.\n"}), "zeppelin")
        == "MEMORY.md"
    )


LINES = st.lists(
    st.sampled_from(["", "# h", "## h", "```", "~~~", "    code", "===", "---", "> q", "- item", "迁移 " * 600])
    | st.text(st.characters(codec="utf-8", exclude_characters="\n\r\0"), max_size=30),
    max_size=30,
)


@given(LINES)
def test_sections_are_ordered_bounded_and_lie_in_their_line_range(lines):
    previous_end = 1
    for section in outline(prose := read_prose(lines)).sections:
        assert previous_end <= section.start_line <= section.end_line <= len(lines)
        assert len(section.text.encode()) <= BLOCK_BYTES
        assert "".join(section.text.split()) in "".join(
            "".join(prose.lines[section.start_line - 1 : section.end_line]).split()
        )
        previous_end = section.end_line


@given(LINES, st.integers(8, 900))
def test_pieces_lose_no_letter(lines, limit):
    kept = "".join(text for _, _, text in pieces(lines, limit))
    assert list(filter(str.isalnum, kept)) == list(filter(str.isalnum, "".join(lines)))


@given(LINES)
def test_lines_that_fit_a_block_are_never_cut(lines):
    assert len(list(pieces(lines, len("\n".join(lines).encode()) + 2))) <= 1


BLOCKS = ["# a", "  ## b ##", "#c", "text", "d\n===", "e\n---", "***", "    # code", "> # quoted", "- item\n  # inside"]
FENCES = [
    "```\n# f\n```",
    "````\n```\n# f\n````",
    "~~~\n# f\n```",
    "1. step\n   ```\n   # f\n   ```",
    "``` not `a` fence",
]


@given(st.lists(st.sampled_from(BLOCKS + FENCES), max_size=8))
def test_headings_are_those_of_commonmark(parts):
    tokens = MarkdownIt("commonmark").parse(text := "\n\n".join(parts))
    expected = [(int(one.tag[1]), *one.map) for one in tokens if one.type == "heading_open" and not one.level]
    assert [(one.level, one.start, one.end) for one in read_prose(text.split("\n")).headings] == expected


def test_the_work_of_a_query_does_not_grow_with_a_huge_note(notes, monkeypatch):
    write(
        notes,
        {
            "log.md": "".join(
                f"## Day {day}\nThe {'zeppelin' if day == 2345 else 'boat'} left.\n" for day in range(4000)
            )
        },
    )
    asked, own = [], Search.terms_held
    monkeypatch.setattr(Search, "terms_held", lambda self, passages: asked.extend(passages) or own(self, passages))
    assert rank(notes, "zeppelin left").results[0].heading == "Day 2345"
    assert 0 < len(asked) < 1100
