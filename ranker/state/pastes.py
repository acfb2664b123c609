"""Which lines of a user's message were pasted, such as a log, a stack trace or code, and how much each counts."""

import re
from collections.abc import Iterator
from itertools import accumulate

from ranker.state.intent import is_routine

# Beside a request, or a line that states an error.
_OUTPUT_SHARE = 0.3
_FRAME_SHARE = 0.02
_PASTE_FOR_EACH_WORD = 0.3  # all that was pasted weighs at most this part of a request that has a topic of its own
_FEWEST_LINES = 3
_LONGEST_GAP = 2  # of lines that read like prose, inside a paste
_PROSE_WORDS = 0.6

_FRAME = re.compile(
    r"""\s*(?: at\ \S+\ ?\(.*\) | at\ .*:\d+ | File\ ".*",\ line\ \d | from\ \S+:\d+:in | \#\d+\ +\S | \d+:\ \S+::
             | \S+:\d+(?::in\ |\ \+0x|:\ in\ ) | \S+\(.*0x[\da-f]+ | goroutine\ \d | Traceback\ \(
             | \.\.\.\ \d+\ more)""",
    re.VERBOSE,
)
_OUTPUT = re.compile(
    r""".{0,40}\d\d:\d\d:\d\d | \s*(?:\[[^]]{1,40}\](?!\()|[$>❯+@│|]|[A-Z]{3,8}\b[:\s[]) | \S+\ (?:ERR!|WARN|error\b)
      | \s*[\w.:$\[\]-]{2,80}:\ (?![A-Za-z ,']+[.?!]$)""",
    re.VERBOSE,
)
# A log without times has line after line that is neither a sentence, nor a part of one, nor an item of a list.
_TERSE, _TERSE_LINES = re.compile(r"[A-Z].*(?:[^.?!:,]|\.\.\.)"), 6
_ERROR = re.compile(r"error|exception|fatal|panic|fail|denied|refused|cannot|could not|\berr\b", re.IGNORECASE)
_PLAIN_WORD = re.compile(r"""[("'*`]*[^\W\d_]+(?:['’-][^\W\d_]+)*[)"'*`.,;:!?]*|[-*]|#+|\d+[.)]""")
_OPENER = re.compile(r"\s*(?:(?P<fence>```|~~~)(?!.*```)|<(?P<tag>[a-z][\w-]{2,40})(?:\s[^<>]{0,500})?>)")
_LOOKED_AT = 300  # characters of a line


def pasted_spans(message: str) -> Iterator[tuple[int, int, float]]:
    """Yield the start, the end and the share of a request's weight of each pasted line."""
    lines = message.split("\n")
    pasted = _enclosed(lines) | _machine_made([line[:_LOOKED_AT] for line in lines])
    shares = {at: _share(lines[at][:_LOOKED_AT], lines[at - 1][:_LOOKED_AT] if at else "") for at in pasted}
    asked = "\n".join(line for at, line in enumerate(lines) if at not in pasted)
    if not shares:
        return
    if is_routine(asked):  # then the paste is the request
        scale = 1 / max(*shares.values(), _FRAME_SHARE)
    else:
        weight = sum(share * _word_count(lines[at]) for at, share in shares.items())
        scale = min(1, _PASTE_FOR_EACH_WORD * _word_count(asked) / max(weight, 1))
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    yield from ((starts[at], starts[at + 1], share * scale) for at, share in shares.items())


def is_frame(line: str) -> bool:
    return bool(_FRAME.match(line[:_LOOKED_AT]))


def _share(line: str, before: str) -> float:
    is_source = before.lstrip().startswith('File "') and line.startswith("    ")  # which Python prints under a frame
    return _FRAME_SHARE if is_frame(line) or is_source else 1 if _ERROR.search(line) else _OUTPUT_SHARE


def _word_count(text: str) -> int:
    return len(re.findall(r"\w{1,12}", text))  # so that a script without spaces counts too


def _enclosed(lines: list[str]) -> set[int]:
    """Find code fences, and the elements in which hosts and editors wrap a file or a selection."""
    found: set[int] = set()
    start, closer = 0, ""
    closers = set(re.findall(r"</[\w-]+>", "\n".join(lines)))
    for at, line in enumerate(lines):
        if not closer and (opener := _OPENER.match(line)) and (opener["fence"] or f"</{opener['tag']}>" in closers):
            start, closer, line = at, opener["fence"] or f"</{opener['tag']}>", line[opener.end() :]
        if closer and closer in line:
            found.update(range(start, at + line.rstrip().endswith(closer)))  # words after it are the user's
            closer = ""
    return found | set(range(start, len(lines))) if closer else found


def _machine_made(lines: list[str]) -> set[int]:
    """Find the runs of lines that no person would type."""
    runs: list[list[int]] = []
    kinds = "".join("-+"[bool(_TERSE.fullmatch(line))] for line in lines)
    listed = {at for streak in re.finditer(rf"\+{{{_TERSE_LINES},}}", kinds) for at in range(*streak.span())}
    for at, line in enumerate(lines):
        words = line.split()
        is_odd = sum(map(bool, map(_PLAIN_WORD.fullmatch, words))) < _PROSE_WORDS * len(words) and line.isascii()
        is_inside = 0 < at < len(lines) - 1  # a terse request, such as "fix src/app.py", comes first or last
        if _FRAME.match(line) or _OUTPUT.match(line) or (is_inside and is_odd) or at in listed:
            if not runs or at - runs[-1][-1] > _LONGEST_GAP + 1 or _has_paragraph(lines[runs[-1][-1] + 1 : at]):
                runs.append([])
            runs[-1].append(at)
    return {at for run in runs if len(run) >= _FEWEST_LINES for at in range(run[0], run[-1] + 1)}


def _has_paragraph(gap: list[str]) -> bool:
    """Tell a remark between two pastes from a line of one."""
    return "" in gap and any(line[:1].strip() for line in gap)
