"""One pass over a note's lines, which finds its headings and takes out what a reader would not see as text.

Headings and fences follow CommonMark. A whole CommonMark parser takes quadratic time on quotes, and knows nothing of
Obsidian's comments, Logseq's properties or git's conflict markers.
"""

import re
from dataclasses import dataclass, field

_LONGEST_HEADING = 480  # a longer one was meant as text
_MARKER = r"(?:[-*+]|\d{1,9}[.)])[ \t]+"
_ITEM = re.compile(rf"[ \t]*(?:{_MARKER})+|[ \t]*[-*+]$")
_FENCE = re.compile(rf"([ \t]*(?:{_MARKER})*)(`{{3,}}(?=[^`]*$)|~{{3,}})")
_HEADING = re.compile(r"(?: {0,3}|(?P<bullet>[ \t]*- ))(?P<level>#{1,6})(?:[ \t]+(?P<title>.*))?$")
_RULE = re.compile(r" {0,3}(?:(=+|-+)|([-*_])(?:[ \t]*\2){2,})$")
_CONFLICT = re.compile(r"(<{7}|\|{7}|>{7})(?: |$)|={7}$")
_COMMENTS = {"<!--": "-->", "%%": "%%", "{/*": "*/}", ":LOGBOOK:": ":END:", "#+BEGIN_COMMENT": "#+END_COMMENT"}
_COMMENT_OR_CODE = re.compile("|".join([r"`[^`]{1,500}`", r"(?<![\d%])%%", r"<!--|\{/\*|:LOGBOOK:|#\+BEGIN_COMMENT"]))
_PROPERTY = re.compile(r"[ \t]*(?:- )?([^\W\d][\w.-]{0,60})::(?:[ \t]+(.*))?$")
_BOOKKEEPING = ("id", "collapsed", "heading", "background-color")  # Logseq's own properties, as are `logseq.*`
_DATA = re.compile(r"data:[\w/+.;=-]{1,80},[\w+/=%.-]{40,}")
EMBED = re.compile(
    r"""!\[\[(?P<embedded>[^][]{1,300})\]\](?:\{[^{}]{0,80}\})?
      | (?P<linked>\[)?!\[(?P<alt>[^][]{0,500})\](?:\([^()]{0,2000}\)|\[[^][]{0,80}\])(?:\{[^{}]{0,80}\})?
        (?(linked)\]\([^()]{0,2000}\))
      | <img\b[^<>]{0,2000}> | \{\{embed\ [^{}]{0,300}\}\} | ^\[[^][]{1,80}\]:[ ]*(?:<>)?$""",
    re.VERBOSE,
)
_MAY_HIDE = re.compile(r"<[!i]|%%|\{[/{]|:[:L]|#\+|!\[|\]:")  # a quick test, which most lines fail
_MODULE = re.compile(r"""import (?:\{$|.*['"];?$)|export (?:const|default|function) """)


@dataclass(frozen=True)
class Heading:
    level: int
    source: str  # its inline Markdown
    start: int  # 0-based
    end: int  # the line after its last


@dataclass
class Prose:
    lines: list[str]  # numbered as in the file, and blank where nothing is left
    headings: list[Heading] = field(default_factory=list)
    properties: list[tuple[int, str, str]] = field(default_factory=list)  # line, key and value
    captions: list[tuple[int, str]] = field(default_factory=list)  # the words on a line of images or embeds
    code: set[int] = field(default_factory=set)  # the fenced lines


def read_prose(lines: list[str], first_line: int = 0, is_mdx: bool = False) -> Prose:
    return _Reader([""] * first_line + lines[first_line:], is_mdx).read()


class _Reader:
    def __init__(self, lines: list[str], is_mdx: bool) -> None:
        self._lines = [_DATA.sub("", line) if "data:" in line else line for line in lines]
        self._found, self._is_mdx = Prose(self._lines), is_mdx
        self._fence: tuple[str, int] | None = None  # its marker, and the indent of the list item that holds it
        self._item = 0  # the indent of the open list item's text
        self._paragraph: int | None = None  # its first line; -1 for one in a list or a quote
        self._in_conflict = False
        self._closers: dict[str, int] = {}  # the next line with each, so that no line is searched twice

    def read(self) -> Prose:
        for at in range(len(self._lines)):
            if self._lines[at] and self._is_conflict_marker(self._lines[at].rstrip()):
                self._lines[at] = ""
            if self._fence and self._is_fenced(self._lines[at].rstrip(), *self._fence):
                self._found.code.add(at)
                continue
            if self._lines[at] and not self._opens_fence(self._lines[at]) and self._may_hide(self._lines[at]):
                self._lines[at] = self._without_metadata(at, self._without_comments(at))
            if self._lines[at].strip() and not self._fence:
                self._read_structure(at, self._lines[at].rstrip())
            else:
                self._paragraph = None
        return self._found

    def _may_hide(self, line: str) -> bool:
        return self._is_mdx or bool(_MAY_HIDE.search(line))

    def _is_conflict_marker(self, line: str) -> bool:
        if not (marker := _CONFLICT.match(line)) or not (self._in_conflict or (line[0] == "<" and not self._fence)):
            return False
        self._in_conflict = marker[0][0] != ">"
        return True

    def _opens_fence(self, line: str) -> bool:
        if fence := _FENCE.match(line):
            lead = fence[1].expandtabs(4)
            self._item = len(lead) if lead.strip() else self._item if len(lead) >= self._item else 0
            self._fence = (fence[2], self._item) if len(lead) < self._item + 4 else None
        return bool(fence)

    def _is_fenced(self, line: str, marker: str, item: int) -> bool:
        indent = _indent(line)
        if line and indent < item:  # the list item has ended, and its fence with it
            self._fence = None
            return False
        if indent < item + 4 and line.lstrip().startswith(marker) and not line.strip().strip(marker[0]):
            self._fence = None
        return True

    def _without_comments(self, at: int) -> str:
        line, kept, start, position = self._lines[at], [], 0, 0
        unclosed = set()
        while opening := _COMMENT_OR_CODE.search(line, position):
            position = opening.end()
            if not (closer := _COMMENTS.get(opening[0])) or closer in unclosed:
                continue
            if (end := line.find(closer, position)) >= 0:
                kept.append(line[start : opening.start()])
                start = position = end + len(closer)
            elif self._blank_up_to(closer, at, opens_line=not line[start : opening.start()].strip(" \t-")):
                line = line[: opening.start()]
            else:
                unclosed.add(closer)
        rest = "".join([*kept, line[start:]])
        return rest if rest == self._lines[at] or rest.strip(" \t-*+>") else ""

    def _blank_up_to(self, closer: str, at: int, opens_line: bool) -> bool:
        """Take out the rest of a comment. One that opens inside a line must close in its paragraph, or it is text."""
        for sought in (closer, ""):
            if self._closers.get(sought, -1) <= at:
                later = range(at + 1, len(self._lines))
                holding = (one for one in later if (sought in self._lines[one] if sought else not self._lines[one]))
                self._closers[sought] = next(holding, len(self._lines))
        if (end := self._closers[closer]) == len(self._lines) or (not opens_line and end > self._closers[""]):
            return False
        self._lines[at + 1 : end + 1] = [*[""] * (end - at - 1), self._lines[end].partition(closer)[2]]
        return True

    def _without_metadata(self, at: int, line: str) -> str:
        if self._is_mdx and self._paragraph is None and _MODULE.match(line):
            for later in range(at + 1, len(self._lines)):  # it ends at a blank line
                if not self._lines[later].strip():
                    break
                self._lines[later] = ""
            return ""
        if "::" in line and (named := _PROPERTY.match(line.rstrip())):
            if named[1] not in _BOOKKEEPING and not named[1].startswith("logseq."):
                self._found.properties.append((at, named[1], named[2] or ""))
            return ""
        if (rest := EMBED.sub("", line)) != line and not rest.strip(" \t-*+>"):
            said = (one["alt"] or (one["embedded"] and f"[[{one['embedded']}]]") for one in EMBED.finditer(line))
            self._found.captions.append((at, " ".join(filter(None, said))))
            return ""
        return line

    def _read_structure(self, at: int, line: str) -> None:
        paragraph, self._paragraph = self._paragraph, None
        is_nested = 0 < self._item <= _indent(line)
        if (heading := _HEADING.match(line)) and (
            self._is_section(at, heading) if heading["bullet"] else not is_nested
        ):
            title = heading["title"] or ""
            is_closed = title.endswith("#") and title.rstrip("#")[-1:] in ("", " ", "\t")
            self._add_heading(len(heading["level"]), title.rstrip("#") if is_closed else title, at, at + 1)
            self._item = len(heading["bullet"].expandtabs(4)) if heading["bullet"] else 0
        elif rule := _RULE.match(line):
            self._read_rule(at, rule, paragraph, is_nested)
        elif item := _ITEM.match(line):
            self._item = self._item if is_nested else max(2, len(item[0].expandtabs(4)))
            self._paragraph = -1
        else:
            self._item = self._item if is_nested or paragraph == -1 else 0
            is_contained = is_nested or line.lstrip().startswith(">")
            is_code = paragraph is None and _indent(line) > 3 and not is_nested
            self._paragraph = -1 if is_contained else None if is_code else at if paragraph is None else paragraph

    def _is_section(self, at: int, heading: re.Match[str]) -> bool:
        """Tell Logseq's `- # Title`, which has children, from a list's `- # of retries`."""
        below = self._lines[at + 1] if at + 1 < len(self._lines) else ""
        return len(heading["level"]) > 1 or _indent(below) > _indent(heading.string)

    def _read_rule(self, at: int, rule: re.Match[str], paragraph: int | None, is_nested: bool) -> None:
        if rule[1] and paragraph is not None and paragraph >= 0:
            # To CommonMark any paragraph above a rule is a heading, but the author of a log meant the rule.
            if at - paragraph <= (2 if rule[1][0] == "=" else 1):
                self._add_heading(1 + (rule[1][0] == "-"), "\n".join(self._lines[paragraph:at]), paragraph, at + 1)
        elif rule[1] == "-":  # an empty list item
            self._item = self._item if is_nested else 2
        elif rule[1] and (rule[1][0] == "=" or len(rule[1]) < 3):
            self._paragraph = at if paragraph is None and not is_nested else -1
        elif not is_nested:
            self._item = 0

    def _add_heading(self, level: int, source: str, start: int, end: int) -> None:
        if len(source) <= _LONGEST_HEADING:
            self._found.headings.append(Heading(level, source.strip(), start, end))


def _indent(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip(" \t"))].expandtabs(4))
