"""The agent's state as memhint reads it: without old hints, host boilerplate or lists of notes already read."""

import re

from memory_index.base.text import normalise
from memory_index.parse.hint_text import strip_hints

MAX_STATE_CHARACTERS = 400_000
_REST = r"[^.:]{0,200}[.:]"  # of a sentence


def _sentence(words: str) -> str:
    """Make a pattern that survives the line wrapping of summarisers."""
    return r"\s+".join(map(re.escape, words.split()))


_BOILERPLATE = re.compile(
    "|".join(
        [
            # Claude Code
            _sentence("This session is being continued from a previous conversation") + _REST,
            r"The\s+(?:summary\s+below\s+covers|conversation\s+is\s+summarized)" + _REST,
            _sentence("If you need specific details from before compaction") + r"[^:]{0,200}:\s+\S+",
            _sentence("The messages after this summary are the most recent") + _REST,
            _sentence("The summary was written without seeing them") + _REST,
            r"(?:Please c|C)ontinue the conversation from where [^\n]*",
            r"</?(?:summary|command-name|command-args|read-files|modified-files)>",
            r"^Summary:$",
            # Pi
            _sentence("The conversation history before this point was compacted into the following summary:"),
            r"^No prior history\.$",
            # pi-vcc
            _sentence("Use `vcc_recall` to search") + _REST,
            _sentence("Do not redo work already completed."),
            r"^Compaction at \d{4}-[^\n]*",
            r"^(?:\.\.\.|\* )\(\d+ earlier [\w -]{1,40} omitted\)",
        ]
    ),
    re.MULTILINE,
)
_ENTRY_NUMBERS = re.compile(r" \(#\d+(?:, #\d+)*\)(?: x\d+)?$", re.MULTILINE)  # with which pi-vcc ends a line
_HOST_TAGS = ("system-reminder", "command-message", "local-command-caveat")
_NOTE_PATH = re.compile(r"""(?<![^\s"'`,])[^\s"'`,]{1,400}\.(?:md|markdown)\b""", re.IGNORECASE)
_SESSION_FILES = re.compile(r"<(?:read|modified)-files>[^<]*</(?:read|modified)-files>")
_READ_LISTS = re.compile(
    r"<read-files>[^<]*</read-files>"
    r"|^(?:- )?Read:[^\n]*(?:\n[ \t]+[^\n]*)*"
    r"|^(?:- )?\* read [^\n]*",
    re.MULTILINE,
)


def clean(text: str, is_summary: bool = False) -> str:
    text = normalise(text[-MAX_STATE_CHARACTERS:]).replace("\0", " ")
    for tag in _HOST_TAGS:
        text = _without_element(text, tag)
    text = strip_hints(text)
    if is_summary:
        if "<summary>" in text:
            text = _without_element(text, "analysis")
        # That a note was read says what mattered before, and would keep old winners winning.
        text = _READ_LISTS.sub(lambda listed: _NOTE_PATH.sub("", listed[0]), text)
        # Pi ends a summary with every file of the whole session, which would pass for the newest work.
        text = "\n".join([*_SESSION_FILES.findall(text), _SESSION_FILES.sub("", text)])
        text = _ENTRY_NUMBERS.sub("", text)
    lines = (line.rstrip() for line in _BOILERPLATE.sub("", text).split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line for line in lines if line != "---")).strip()


def _without_element(text: str, tag: str) -> str:
    before, *elements = text.split(f"<{tag}>")
    return before + "".join(element.split(f"</{tag}>", 1)[-1] for element in elements)
