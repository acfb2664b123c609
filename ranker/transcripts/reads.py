"""Which files a tool call reads, by a reading tool or through the shell."""

import glob
import os
import re
import shlex
from collections.abc import Iterator
from itertools import islice, pairwise

from memory_index.sources import is_note_name
from ranker.transcripts.events import Call, Output, script_in

_CD = {"cd", "set-location"}
_CAT = {"cat", "get-content", "gc", "type"}
_PRINTERS = {*_CAT, "head", "tail", "less", "more", "bat", "batcat", "nl", "tac", "sed", "awk"}
_IN_PLACE = re.compile(r"-\w*i|--in-p")
_IN_PART = re.compile(r"[|<>]|\s-(?:totalcount|head|first|tail|last)\b", re.IGNORECASE)
# A transcript seldom names the shell, so every line is split as sh would, once PowerShell's spellings are taken out:
# a backslash that has nothing to escape, and what stands before a value or between two.
_BACKSLASH = re.compile(r"\\(?=\\?[\w.*])")
_GLUE = re.compile(r"""\$\w+ *=|(?<=path):|(?<=\.md),|(?<=['"]),""", re.IGNORECASE)
_LEAD_INS = {"sudo", "command", "time", "do", "then", "else", "{"}
_HERE_DOCUMENT = re.compile(r"<<-?[ \t]*(['\"]?)(\w+)\1([^\n]*)\n.*?(?:^\s*\2$|\Z)", re.DOTALL | re.MULTILINE)
_OPERATORS = ";&|()<>\n"
_MAX_COMMAND = 20_000
_MAX_MATCHES = 200
# Splitting a command into words is slow, so only one that may name a note is split.
_MAY_NAME_A_NOTE = re.compile(r"\.m(?:d|arkdown)|\*", re.IGNORECASE)
# A shell line may fail after it has printed a note. Only its output tells that from one that printed nothing.
_NOT_PRINTED = re.compile("No such file|cannot find (?:path|the)|denied|rejected", re.IGNORECASE)


def notes_read(call: Call, cwd: str) -> list[str]:
    if call.action == "shell" and not _MAY_NAME_A_NOTE.search(call.command):
        return []
    return [path for path in files_read(call, cwd) if is_note_name(path.rpartition(os.sep)[2])]


def has_failed(read: Call, output: Output) -> bool:
    return output.is_error and (read.action != "shell" or bool(_NOT_PRINTED.search(output.text)))


def files_read(call: Call, cwd: str) -> list[str]:
    """List absolute paths. Searching a file, as grep does, is not reading it."""
    if call.action == "read":
        return [path_from(call.path.removeprefix("@"), cwd)]
    if call.tool.lower().endswith("read_memory"):  # Serena's
        name = str(call.arguments.get("memory_file_name") or call.arguments.get("memory_name"))
        return [path_from(f".serena/memories/{name.removesuffix('.md')}.md", cwd)]
    return list(_printed(call.command, cwd)) if call.action == "shell" else []


def reads_whole(call: Call) -> bool:
    """Tell whether the call shows the agent all of each file that it reads."""
    if call.action == "shell":
        programs = {program for program, _ in _programs(call.command)}
        return programs <= _CD | _CAT and not _IN_PART.search(call.command)
    return not call.arguments.get("limit") and call.arguments.get("offset") in (None, 0, 1)


def _printed(command: str, cwd: str) -> Iterator[str]:
    loops: dict[str, list[str]] = {}
    for program, words in _programs(command):
        if program in _CD and words:
            cwd = path_from(words[-1], cwd)
        elif program == "for" and words[1:2] == ["in"]:
            loops[f"${words[0]}"] = loops[f"${{{words[0]}}}"] = words[2:]
        elif program in _PRINTERS and not (program in ("sed", "awk") and any(map(_IN_PLACE.match, words))):
            for name in (value for word in words if not word.startswith("-") for value in loops.get(word, [word])):
                path, is_pattern = path_from(name, cwd), re.search(r"[*?].*\.m|\*$", name)
                yield from sorted(islice(glob.iglob(path), _MAX_MATCHES)) if is_pattern else [path]  # noqa: PTH207


def _programs(command: str) -> Iterator[tuple[str, list[str]]]:
    """Yield the name and the arguments of each, with a shell's script in the place of that shell."""
    for outer in _simple_commands(command):
        for program, *words in _simple_commands(script) if (script := script_in(outer)) else [outer]:
            yield program.rpartition("/")[2].lower(), words


def _simple_commands(command: str) -> Iterator[list[str]]:
    """Yield the words of each, without what it writes to."""
    line = _HERE_DOCUMENT.sub(r"\3\n", command[:_MAX_COMMAND]).replace("\\\n", " ")
    lexer = shlex.shlex(_GLUE.sub(" ", _BACKSLASH.sub("/", line)), posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        tokens = list(lexer)
    except ValueError:  # an open quote: the shell refused it too
        return
    words: list[str] = []
    for before, token in pairwise(["", *tokens, ";"]):
        if token and not token.strip(_OPERATORS):
            if not set(token) & set("<>") and words:
                yield words
                words = []
        elif not (">" in before and not before.strip(_OPERATORS)) and (words or not _leads_in(token)):
            words.append(token)


def _leads_in(word: str) -> bool:
    return word in _LEAD_INS or bool(re.match(r"\w+=", word))


def path_from(path: str, cwd: str) -> str:
    path = re.sub(r"\A\$(?:HOME\b|\{HOME\}|env:USERPROFILE\b)", "~", path).replace("\0", "")
    return os.path.normpath(os.path.join(cwd, os.path.expanduser(path)))  # noqa: PTH111, PTH118 - neither may raise
