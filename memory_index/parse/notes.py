"""One note's text to its blocks (what a hint points at), their descriptions, and passages (what search matches)."""

import math
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from pathlib import Path

from memory_index.base import MemhintError
from memory_index.base.text import one_line
from memory_index.note import Block, DescribedBy, Entry, Note, NoteContext, Parsed, Passage, block_digest
from memory_index.parse import descriptions
from memory_index.parse.descriptions import shorten
from memory_index.parse.forms import is_blank, searched_value, without_ids
from memory_index.parse.frontmatter import Fields, split_front_matter
from memory_index.parse.markdown import BLOCK_BYTES, Outline, Section, outline, pieces, plain_text
from memory_index.parse.prose import Heading, Prose, read_prose
from memory_index.parse.references import references_in
from memory_index.parse.retired import status_of, successions
from memory_index.parse.scope import folders_of, globs_in

PASSAGE_BYTES = 800
_CARD_FIELDS = ("title", "name", "description", "summary", *descriptions.OCCASION_FIELDS, "tags")

DescriptionLookup = Callable[[str], str | None]
_ABOUT_CHARACTERS = 800
_REMARK_CHARACTERS = 60
_LISTINGS_ON_A_CARD = 3
MAX_NOTE_HEADINGS = 50_000


@dataclass(frozen=True)
class _Aside:
    line: int
    text: str
    is_searched: bool = False  # as part of the card, or of a block's heading


def build_note(
    name: Path, lines: list[str], context: NoteContext, described: DescriptionLookup | None = None
) -> Parsed:
    """Parse a note, or raise an error that says why it is skipped. `name` is its path inside its folder."""
    # A listing line counts for the note that it lists, so a table of contents cannot crowd that note out.
    listing, last_line = set(context.listing_lines), len(lines) - (not lines[-1])
    written = lines
    lines = ["" if number in listing else line for number, line in enumerate(lines)]
    fields, body_start = split_front_matter(lines)
    prose = read_prose(lines, body_start, is_mdx=name.suffix.lower() == ".mdx")
    if len(prose.headings) > MAX_NOTE_HEADINGS:
        raise MemhintError(f"it has over {MAX_NOTE_HEADINGS:,} headings.")
    found = outline(prose)
    linking = [written[at] if at in listing or at < body_start else line for at, line in enumerate(prose.lines)]
    references = references_in(linking, prose.code)
    if not (sections := found.sections or ([] if listing else _without_text(lines, prose, body_start))):
        return Parsed(Note([], [], references=references))
    asides = _asides(fields, prose, found, has_text=bool(found.sections))
    fields = _page_properties(prose) | fields

    title = one_line(" ".join(fields.get("title", [])), 120) or next(iter(sections[0].headings), "")
    authored = descriptions.authored(fields, [entry.remark for entry in context.listed_as if entry.remark])
    by_user = next((text for heading, _, text in reversed(context.overrides) if heading is None), "")

    def describe(heading: str, part: int, text: str, extract: Callable[[], str]) -> tuple[str, DescribedBy]:
        edited = [said for at, own, said in context.overrides if at == heading and own in (None, part)]
        if edited or by_user:
            return edited[-1] if edited else by_user, "user"
        if authored:
            return authored, "author"
        by_model = described and described(block_digest(heading, text))
        return (by_model, "model") if by_model else (extract(), "extract")

    heading, text = _as_one(sections)
    extract = partial(descriptions.of_note, fields, sections, heading)
    source: DescribedBy
    said, source = (by_user, "user") if by_user else describe(heading, 1, text, extract)
    whole = Block(heading, 1, 1, last_line, shorten(said), source, text)
    if source == "author" and len(said) < _REMARK_CHARACTERS:  # a few words beside a link say too little for a judge
        said = f"{said.rstrip('.')}. {descriptions.of_note({}, sections, heading, is_for_card=True)}"
    elif source == "extract":
        said = extract(is_for_card=True)
    card, *rest = _card(name, title, fields, context.listed_as, said if source == "user" else "")
    status = status_of(fields, lines, body_start)._replace(successor=context.successor)
    note = Note(
        blocks=[],
        passages=[Passage(0, card)],
        whole=whole,
        about=one_line(said, _ABOUT_CHARACTERS),
        status=status,
        occasions=descriptions.occasions_in(fields),
        title=title,
        aliases=[name for key in ("aliases", "alias", "name") for name in fields.get(key, [])],
        references=references,
        has_prose=bool(descriptions.opening_prose(sections)),
        is_blank=is_blank(prose),
    )
    parts: Counter[str] = Counter()
    for number, section in enumerate(sections):
        heading = " > ".join(section.headings)
        parts[heading] += 1
        extract = partial(descriptions.of_block, fields, section.text, whole.description)
        said, source = describe(heading, parts[heading], section.text, extract)
        description = shorten(said)
        span = section.start_line, section.end_line
        note.blocks.append(Block(heading, parts[heading], *span, description, source, section.text))
        place = " > ".join(dict.fromkeys(filter(None, [title, *section.headings]))) or _words(name)
        texts = [text for _, _, text in pieces(without_ids(section.text).split("\n"), PASSAGE_BYTES)]
        texts += [description] if source in ("user", "model") and said != by_user else []
        note.passages.extend(Passage(number, f"{place}\n{text}") for text in texts)

    note.passages.extend(Passage(0, f"{title}\n{text}") for text in rest)
    _add_asides(note, title, asides)
    learnt_in = folders_of(fields, sections, prose.lines, prose.code)
    folders = {at: own for at, passage in enumerate(note.passages) if (own := learnt_in[passage.block])}
    folders[0] = sorted({folder for own in learnt_in for folder in own}) if all(learnt_in) else []
    succeeds = list(successions(fields, prose.lines, prose.code, bool(status.word)))
    return Parsed(note, succeeds, globs_in(fields), {at: own for at, own in folders.items() if own})


def _without_text(lines: list[str], prose: Prose, body_start: int) -> list[Section]:
    """Make sections of a note that says all that it has to say in its headings, its fields or its captions."""
    spans = pairwise([*prose.headings, Heading(0, "", len(lines), len(lines))])
    said = [""] * len(lines)
    for heading, following in spans:
        hidden = (own.strip(" \t-*_=") for own in lines[heading.end : following.start])
        # A heading over others, or over a comment, only labels them.
        if following.level <= heading.level and not any(hidden):
            said[heading.start] = one_line(plain_text(heading.source), BLOCK_BYTES)
    if any(said):
        return [Section((), first + 1, last + 1, text) for first, last, text in pieces(said, BLOCK_BYTES)]
    if body_start or prose.properties or any(caption for _, caption in prose.captions):
        titles = tuple(one_line(plain_text(heading.source), 120) for heading in prose.headings[:1])
        return [Section(titles, 1, max(at for at, line in enumerate(lines, 1) if line.strip()), "")]
    if any(map(str.isalnum, "".join(lines))):
        raise MemhintError("it has no text outside its comments and images.")
    return []


def _page_properties(prose: Prose) -> Fields:
    """Read Logseq's `key:: value` lines above a page's first text."""
    opens_at = next((at for at, line in enumerate(prose.lines) if line.strip(" -") and line[0] != "#"), math.inf)
    own = (found for found in prose.properties if found[0] < opens_at)
    return {key.lower().replace("-", "_"): [re.sub(r"\[\[|\]\]", "", value)] for _, key, value in own if value}


def _asides(fields: Fields, prose: Prose, found: Outline, has_text: bool) -> list[_Aside]:
    shown = {heading for section in found.sections for heading in section.headings}
    asides = [
        _Aside(1, searched_value(key, value) if has_text else f"{key} {value}", is_searched=key in _CARD_FIELDS)
        for key, values in fields.items()
        for value in values
    ]
    asides += [_Aside(at + 1, f"{key} {value}") for at, key, value in prose.properties]
    asides += [_Aside(at + 1, caption) for at, caption in prose.captions if caption]
    asides += [_Aside(line, text, is_searched=text in shown) for line, text in found.loose_headings]
    # The first heading stands in for a title, which every passage repeats.
    title = [(section.start_line, own) for section in found.sections[:1] for own in section.headings[-1:]]
    return asides + [_Aside(line, text, is_searched=True) for line, text in [*found.outer_headings, *title]]


def _add_asides(note: Note, title: str, asides: list[_Aside]) -> None:
    """Keep the words outside the blocks findable, each by way of the block that is nearest to its line."""
    ends = [block.end_line for block in note.blocks]
    unsearched: dict[int, list[str]] = defaultdict(list)
    for aside in asides:
        number = min(bisect_left(ends, aside.line), len(ends) - 1)
        if (
            number
            and not aside.is_searched
            and aside.line - ends[number - 1] < note.blocks[number].start_line - aside.line
        ):
            number -= 1
        note.asides.append((number, aside.line, aside.text))
        if not aside.is_searched:
            unsearched[number] += aside.text.split("\n")
    for number, texts in unsearched.items():
        note.passages.extend(Passage(number, f"{title}\n{text}") for _, _, text in pieces(texts, PASSAGE_BYTES))


def _as_one(sections: list[Section]) -> tuple[str, str]:
    """Find the heading that holds all the sections, if one does, and the opening of their text."""
    if len(sections) == 1:
        return " > ".join(sections[0].headings), sections[0].text
    outermost = {section.headings[0] for section in sections if section.headings}
    text = "\n".join(line for section in sections for line in (*section.headings[-1:], section.text))
    return outermost.pop() if len(outermost) == 1 else "", text[:BLOCK_BYTES]


def _card(name: Path, title: str, fields: Fields, listed_as: list[Entry], by_user: str) -> list[str]:
    """Give the card, and then as passages what it has no room for."""
    said = [_words(name), title, by_user, *(value for key in _CARD_FIELDS for value in fields.get(key, []))]
    # Generated tables of contents repeat the front matter.
    known = {name.name, ", ".join(fields.get("read_when", []))}
    listings = [[text for text in (entry.label, entry.remark) if text not in known] for entry in listed_as]
    said += chain(*listings[:_LISTINGS_ON_A_CARD])
    card = "\n".join(dict.fromkeys(filter(None, said)))[: 2 * PASSAGE_BYTES]
    rest = [text for text in dict.fromkeys(chain(said, *listings)) if text not in card]
    return [card, *(text for _, _, text in pieces("\n".join(rest).split("\n"), PASSAGE_BYTES))]


def _words(name: Path) -> str:
    return re.sub(r"[-_/\\]+", " ", str(name.with_suffix("")))
