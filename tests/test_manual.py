"""The manual and the help say what the commands and settings really are."""

import json
import os
import pty
import re
import shlex
import shutil
import subprocess
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest
import typer
from agents import AIR, PATIENT
from helpers import COMMAND, EXAMPLES, ROOT, hook_prompt, loopback_server, memhint, write
from stand_ins import digits_for
from transcripts import TODAY, PiTranscript, keep

from ranker.cli.app import build_app
from ranker.hub.spec import read_data
from ranker.scoring.model import COSINES, IN_LOG_ODDS, KEYWORDS, RULES
from ranker.settings.config import KEYS, Config

PAGES = {path: path.read_text() for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md"))}
MANUAL = "\n".join(PAGES.values())
CODE = "\n".join([*re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL), *re.findall(r"`memhint [^`\n]+`", MANUAL)])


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
    lines = lines_that_run_memhint(CODE + "\n" + "\n".join(command.help for command in COMMANDS.values()))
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
    assert list(words) in [line[: len(words)] for line in lines_that_run_memhint(CODE)]
    assert f"  memhint {' '.join(words)}" in COMMANDS[words].help or words == ("mcp",)
    assert flags_of(COMMANDS[words]) <= set(re.findall(r"--[a-z-]+", MANUAL))


BLOCKS = {
    f"{page.stem}-{at}": block
    for page, text in PAGES.items()
    for at, block in enumerate(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    if re.search("^memhint ", block, re.MULTILINE)
}


@pytest.fixture
def reader(home, hub, tiny):
    """The project of someone who follows the manual. Gives what stands for each of its placeholders and servers."""
    project = Path.cwd()
    for place in (project / "notes", project / "docs", project / ".pi/memory", Path.home() / "notes"):
        shutil.copytree(EXAMPLES / "memory" / ("." if place.name != "docs" else "decisions"), place)
    shutil.copytree(EXAMPLES, project / "examples")
    write(home, {"config.toml": PATIENT})
    write(project, {"summary.md": (EXAMPLES / "compaction-state.md").read_text()})
    log = PiTranscript(TODAY - 1).say("the webhook fires twice").read(project / ".pi/memory/webhook-idempotency.md")
    shutil.copy(keep(log), "session.jsonl")
    hub.repositories["lab/tiny"] = {"tiny.gguf": tiny().read_bytes()}
    memhint("install", "pi")
    hook_prompt("the webhook fires twice", env={"MEMHINT_DEBUG": "1"})
    return {"BUNDLE": str(min((home / "debug").iterdir())), "smollm2-135m": "lab/tiny"}


def answer_as_a_chat_server(request):
    body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
    if request.path == "/v1/models":
        return request.reply({"data": [{"id": "big"}]})
    if request.path != "/v1/chat/completions":
        return request.reply({}, 404)
    prompt = json.loads(body)["messages"][-1]["content"]
    digits = digits_for(prompt, lambda card: len(card) % 10) if "NUMBER: DIGIT" in prompt else "About the shop."
    return request.reply({"choices": [{"message": {"content": digits}}]})


@pytest.mark.parametrize("name", BLOCKS)
def test_the_manuals_commands_run(name, reader):
    lines = [line for line in BLOCKS[name].splitlines() if line.startswith("memhint ")]
    with loopback_server(answer_as_a_chat_server) as url:
        for line in lines:
            command, _, source = re.sub(r"http://127\.0\.0\.1:\d+", url, line).partition(" < ")
            words = [reader.get(word, word) for word in shlex.split(command, comments=True)[1:]]
            done = memhint(*words, stdin=Path(source).read_bytes() if source else b"")
            assert done.stdout or done.stderr, line


def test_the_manuals_python_runs(reader, capsys):
    (code,) = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    exec(code)
    assert "notes/webhook-idempotency.md" in capsys.readouterr().out.replace(os.sep, "/")


def test_the_readmes_hint_is_a_real_one(real_models):
    message, shown = re.search(
        r'For "(.*?)", the agent gets:\s+```\n(.*?)```', PAGES[ROOT / "README.md"], re.DOTALL
    ).groups()
    real = memhint("hint", message, "--memory", EXAMPLES / "memory", "--judge", "none", "--deadline", "600").stdout
    shown, real = (re.sub(r"\(0\.\d\d\)", "", text) for text in (shown, real))  # which varies a little with the CPU
    assert real.replace(str(ROOT), "/…").replace(os.sep, "/") == shown


def test_the_manual_is_short_and_every_benchmark_has_a_part_in_it():
    assert sum(len(text.split()) for page, text in PAGES.items() if page.name != "CHANGELOG.md") <= 14_000
    scripts = {path.name for path in (ROOT / "benchmarks").glob("*.py") if "__main__" in path.read_text()}
    assert scripts == set(re.findall(r"benchmarks/(\w+\.py)", MANUAL))


def test_every_setting_is_documented_with_its_default():
    rows = dict(re.findall(r"^\| `([a-z_]+)` \| ([^|]+) \|", PAGES[ROOT / "docs/configuration.md"], re.MULTILINE))
    assert rows.keys() == set(KEYS)
    for key, default in Config().values().items():
        assert isinstance(default, list) or rows[key].strip("`") == str(default).lower()


def test_the_models_table_has_every_column_and_no_other():
    table = PAGES[ROOT / "docs/architecture.md"].partition("## Columns")[2].partition("## Weights")[0]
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
