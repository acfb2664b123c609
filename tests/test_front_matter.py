import pytest
from helpers import best, blocks, write
from hypothesis import given
from hypothesis import strategies as st

from memory_index.parse.frontmatter import split_front_matter


@pytest.mark.parametrize(
    ("front", "description"),
    [
        ("title: Deploy: staging only", "Deploy: staging only: Body text."),
        ('description: "use "make" here"', 'use "make" here'),
        ("description: one: two\n  and three\ntags: [a", "one: two and three"),
        ("title: 2026-03-04", "2026-03-04: Body text."),
        ("description: no", "no"),
        ("tags: 7", "(7): Body text."),
        ("description: >\n  folded\n  lines", "folded lines"),
        ("title: Cache\nread_when:\n  - it is cold\n  - it is full", "Cache. Read when it is cold; it is full"),
        ("Description: capital key", "capital key"),
    ],
)
def test_front_matter_is_read_as_text(notes, front, description):
    write(notes, {"n.md": f"---\n{front}\n---\n# Heading\nBody text.\n"})
    assert [(block["heading"], block["description"]) for block in blocks(notes, "n.md")] == [("Heading", description)]


def test_toml_front_matter(notes):
    write(notes, {"n.md": '+++\ndescription = "From TOML"\ndate = 2026-03-04\n+++\nBody.\n'})
    assert [(block["description"], block["start_line"]) for block in blocks(notes, "n.md")] == [("From TOML", 5)]


@pytest.mark.parametrize("text", ["---\ntitle: zeppelin\n\nmore\n", "---\nA zeppelin between rules.\n\n---\nmore\n"])
def test_what_only_looks_like_front_matter_is_body_text(notes, text):
    write(notes, {"n.md": text})
    assert blocks(notes, "n.md")[0]["start_line"] == 2
    assert best(notes, "zeppelin") == "n.md"


def test_a_second_front_matter_block_is_no_heading_and_the_note_is_untouched(notes):
    text = "---\ndescription: first\n---\n---\ndescription: second\n---\nBody.\n"
    path = write(notes, {"n.md": text}) / "n.md"
    before = path.stat().st_mtime_ns, sorted(notes.iterdir())
    assert [(block["heading"], block["description"]) for block in blocks(notes, "n.md")] == [("", "first")]
    assert (path.stat().st_mtime_ns, sorted(notes.iterdir())) == before
    assert path.read_text() == text


@pytest.mark.parametrize("text", ["---\ndescription: zeppelin\n---\n", "---\nsymptoms: [zeppelin]\n---\nBody.\n"])
def test_any_front_matter_is_searchable(notes, text):
    assert best(write(notes, {"n.md": text}), "zeppelin") == "n.md"


def test_aliases_and_deep_nesting_are_bounded():
    laughs = ["a0: &a0 [x, x]", *(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]" for n in range(1, 60)), "title: *a59"]
    fields, _ = split_front_matter(["---", *laughs, "---"])
    assert 0 < len(fields["title"]) < 200
    assert split_front_matter(["---", "title: kept", "x: " + "[" * 5000, "---"])[0]["title"] == ["kept"]


@given(st.sampled_from(["---", "+++"]), st.lists(st.text(st.sampled_from([*"ab:=\"'[]{}&*!|>#- \t\\1é"]), max_size=14)))
def test_any_front_matter_gives_text_fields(fence, inside):
    lines = [fence, *inside, fence, "body"]
    fields, end = split_front_matter(lines)
    assert lines[end:][-1] == "body"
    assert all(isinstance(value, str) and value for values in fields.values() for value in values)
