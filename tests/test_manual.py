"""The manual and the help say what the commands and settings really are."""

import os
import pty
import re
import shlex
import subprocess
import tomllib
from contextlib import suppress

import pytest
import typer
from agents import AIR
from helpers import COMMAND, ROOT, memhint

from ranker.cli.app import build_app
from ranker.hub.spec import read_data
from ranker.scoring.model import COSINES, IN_LOG_ODDS, KEYWORDS, RULES
from ranker.settings.config import KEYS, Config

PAGES = {path: path.read_text() for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md"))}
MANUAL = "\n".join(PAGES.values())


def commands_under(group, words=()):
    for name, command in group.commands.items():
        yield from (
            commands_under(command, (*words, name)) if hasattr(command, "commands") else [((*words, name), command)]
        )


COMMANDS = dict(commands_under(typer.main.get_command(build_app())))
GENERAL = {"--help", "--version", "--install-completion"}


def flags_of(command):
    return {flag for option in command.params for flag in option.opts + option.secondary_opts if flag.startswith("--")}


def lines_that_run_memhint(text):
    found = re.findall(r"`memhint ([^`\n]+)`", text) + re.findall(r"^ *(?:\$ )?[\w./~]*memhint ([^\n]+)", text, re.M)
    return [shlex.split(re.split(r" -- | \| | [<>] ", line)[0], comments=True) for line in found]


def test_every_command_line_in_the_manual_and_the_help_exists():
    code = "\n".join(
        [*re.findall(r"```(?:sh|console)\n(.*?)```", MANUAL, re.DOTALL), *re.findall(r"`memhint [^`\n]+`", MANUAL)]
    )
    lines = lines_that_run_memhint(code + "\n" + "\n".join(command.help for command in COMMANDS.values()))
    assert len(lines) > 60
    for words in lines:
        command = COMMANDS.get(tuple(words[:2])) or COMMANDS.get(tuple(words[:1]))
        assert command or words[0] in GENERAL, words
        assert {word for word in words if word.startswith("--")} <= GENERAL | (
            flags_of(command) if command else set()
        ), words
        if words[:2] == ["config", "set"] and (keys := [word for word in words[2:] if word != "--project"]):
            assert keys[0] in (*KEYS, "KEY"), words


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_every_command_and_flag_is_in_the_manual_and_has_an_example(words):
    assert f"memhint {' '.join(words)}" in MANUAL
    assert f"  memhint {' '.join(words)}" in COMMANDS[words].help or words == ("mcp",)
    assert {flag for flag in flags_of(COMMANDS[words]) if flag not in MANUAL} == set()


def test_every_setting_is_documented_with_its_default():
    rows = dict(re.findall(r"^\| `([a-z_]+)` \| ([^|]+) \|", PAGES[ROOT / "docs/configuration.md"], re.MULTILINE))
    assert rows.keys() == set(KEYS)
    for key, default in Config().values().items():
        assert isinstance(default, list) or rows[key].strip("`") == str(default).lower()


def test_the_models_table_has_every_column_and_no_other():
    table = PAGES[ROOT / "docs/model.md"].partition("## Columns")[2].partition("## Weights")[0]
    listed = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`[^|]+)", table, re.MULTILINE)))
    fitted = (name for kind in (COSINES, KEYWORDS) for name in read_data("fusion.toml")[kind]["weights"])
    assert sorted(listed) == sorted({*fitted, *RULES, *IN_LOG_ODDS, "judge", "judge_overall"})


def test_every_link_leads_to_a_page_and_a_heading():
    for page, text in PAGES.items():
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / name).resolve() if name else page
            headings = re.findall(r"^#+ (.*)", PAGES[target], re.MULTILINE)
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings
            ], anchor


def test_version_and_completion():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert memhint("--version").stdout == f"memhint {version}\n"
    asking = {"_MEMHINT_COMPLETE": "complete_bash", "COMP_WORDS": "memhint re", "COMP_CWORD": "1"}
    assert memhint(env=asking).stdout.split() == ["replay"]


@pytest.mark.parametrize(("setting", "has_colour"), [("", True), ("1", False)])
def test_no_color_is_obeyed_on_a_terminal(memory, setting, has_colour):
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm", "NO_COLOR": setting}
    with subprocess.Popen([*COMMAND, "rank", AIR], stdout=theirs, env=env):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert b"air.md" in shown
    assert bool(re.search(rb"\x1b\[[\d;]*3\dm", shown)) == has_colour
