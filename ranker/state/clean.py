"""The agent's state as memhint reads it: without old hints or hosts' boilerplate, and with the newest work last."""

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
            # OpenCode
            r"\AYou are a subagent spawned by another session\.",
            # Pi
            _sentence("The conversation history before this point was compacted into the following summary:"),
            r"^No prior history\.$",
            # pi-vcc
            _sentence("Use `vcc_recall` to search") + _REST,
            _sentence("Do not redo work already completed."),
            r"^Compaction at \d{4}-[^\n]*",
            r"^(?:\.\.\.|\* )\(\d+ earlier [\w -]{1,40} omitted\)",
            r"\.\.\.\((?:middle\s+)?truncated\)(?:\.\.\.)?",
        ]
    ),
    re.MULTILINE,
)
_ENTRY_NUMBERS = re.compile(r" \(#\d+(?:, #\d+)*\)(?: x\d+)?$", re.MULTILINE)  # with which pi-vcc ends a line
_NOTICE = re.compile(r"<(system-reminder|command-message|local-command-caveat|ide_\w{1,40})>")
_EDITORS_WRAPPER = re.compile(r"^## My request(?: for Codex)?:", re.MULTILINE)  # after the open files and the selection
_KINDS_OF_NOTICE = 20
_SKILL = re.compile(r"\A\s*<skill\s[^<>]*>\n?(?:References are relative to [^\n]*)?(.*)</skill>", re.DOTALL)
_SESSION_FILES = re.compile(r"<(?:read|modified)-files>[^<]*</(?:read|modified)-files>")
_SECTION = re.compile(r"^(?=\[[A-Z][\w ]+\]$|#{2,3} )", re.MULTILINE)
_TRANSCRIPT = re.compile(r"^(?:---|\[(?:user|assistant)\])$|\Z", re.MULTILINE)  # which follows the sections
_LISTED_TURN = re.compile(r"^- (?=\[(?:user|assistant)\] )", re.MULTILINE)
# The sections in which Pi and pi-vcc put the newest work. The others hold what has piled up over the whole session.
_NEWEST_SECTIONS = (
    "[Important Evidence]",
    "[Actions Taken]",
    "[Outstanding Context]",
    "[Current Status]",
    "[Key Conversation Turns]",
    "### In Progress",
    "## Next Steps",
)
_TITLE = re.compile(r"^(?:#{1,4} .*|\[[A-Z][\w ]+\]|(?:\d+\. )?\**[A-Z][\w /]{2,40}\**:\**)$", re.MULTILINE)
_FINISHED = re.compile(
    r"\b(?:done|completed?|finished|accomplished|(?:re)?solved|problem solving|fixes)\b", re.IGNORECASE
)
_OPEN = re.compile(
    r"\b(?:progress|next|pending|blocked|open|outstanding|remaining|current|active|not|to ?do)\b", re.IGNORECASE
)
_TICKED = re.compile(r"^ *[-*] \[[xX]\].*", re.MULTILINE)


def finished_spans(summary: str) -> list[tuple[int, int]]:
    """Find the sections and the ticked lines that tell of finished work, if the summary also has open work."""
    titles = list(_TITLE.finditer(summary))
    if "[ ]" not in summary and not any(_OPEN.search(title[0]) for title in titles):
        return []
    ends = [*(title.start() for title in titles[1:]), len(summary)]
    sections = zip(titles, ends, strict=False)
    finished = [
        (title.end(), end) for title, end in sections if _FINISHED.search(title[0]) and not _OPEN.search(title[0])
    ]
    return finished + [line.span() for line in _TICKED.finditer(summary)]


def within_limit(text: str) -> str:
    """Leave out the middle of a huge text: a request stands above what was pasted, or below it."""
    half = MAX_STATE_CHARACTERS // 2
    return text if len(text) <= MAX_STATE_CHARACTERS else f"{text[: half - 5]}\n...\n{text[-half:]}"


def clean(text: str, is_summary: bool = False) -> str:
    text = normalise(within_limit(text)).replace("\0", " ")
    for tag in list(dict.fromkeys(_NOTICE.findall(text)))[:_KINDS_OF_NOTICE]:
        text = _without_element(text, tag)
    text = strip_hints(text)
    if not is_summary and text.startswith("# "):
        text = _EDITORS_WRAPPER.split(text)[-1]
    if skill := _SKILL.match(text):  # its instructions stand in for a request only if the user added none
        from ranker.state.intent import has_topic  # which loads the stemmers, and most prompts need none

        text = ("" if has_topic(text[skill.end() :].strip()) else skill[1]) + text[skill.end() :]
    if is_summary:
        if "<summary>" in text:
            text = _without_element(text, "analysis")
        # Pi ends a summary with every file of the whole session, which would pass for the newest work.
        text = "\n".join([*_SESSION_FILES.findall(text), _newest_last(_SESSION_FILES.sub("", text))])
        text = _ENTRY_NUMBERS.sub("", text)
    lines = (line.rstrip() for line in _BOILERPLATE.sub("", text).split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line for line in lines if line != "---")).strip()


def _newest_last(summary: str) -> str:
    """Order a summary's sections as a query weighs them, and make turns of the messages that one of them lists."""
    end = next(_TRANSCRIPT.finditer(summary)).start()
    places = {title: at for at, title in enumerate(_NEWEST_SECTIONS)}
    sections = sorted(_SECTION.split(summary[:end] + "\n"), key=lambda one: places.get(one.partition("\n")[0], -1))
    return _LISTED_TURN.sub("", "".join(sections)) + summary[end:]


def _without_element(text: str, tag: str) -> str:
    before, *elements = text.split(f"<{tag}>")
    return before + "".join(element.split(f"</{tag}>", 1)[-1] for element in elements)
