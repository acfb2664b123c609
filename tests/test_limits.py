"""Past a limit there is a clear refusal or skip, and below it awkward input works, under a cap on memory and CPU."""

import json
import re
import subprocess
import sys

import pytest
from agents import AIR
from helpers import rank, write

from memory_index import sources
from ranker import MemhintError

pytestmark = pytest.mark.slow

ALIASES = "".join(f"a{at}: &a{at} [{', '.join([f'*a{at - 1}'] * 9)}]\n" for at in range(1, 30))
# Each takes a count, and gives about ten times as many bytes.
NOTES = {
    "ordinary prose": lambda count: "".join(f"Word{at} is. " + "\n\n" * (at % 30 == 0) for at in range(count)),
    "one huge line": lambda count: "".join(f"word{at} " for at in range(count)),
    "one huge word": lambda count: "abcdefghij" * count,
    "headings": lambda count: "".join(
        f"## Part {at}\nSome text of part {at}, in a sentence.\n" for at in range(count // 5)
    ),
    "short sections": lambda count: "## Part\nSome text.\n" * (count // 5),
    "quoted fences": lambda count: "> ```\n> a\n> ```\nanswer\n" * (count // 4),
    "quoted headings": lambda count: "> ## Q\nanswer\n" * (count // 2),
    "open comments": lambda count: "a <!-- b %% c {/* d\n" * (count // 2),
    "deep lists": lambda count: "".join("  " * (at % 200) + "- item\n" for at in range(count // 20)),
    "deep quotes": lambda count: "".join(">" * (at % 200) + " said\n" for at in range(count // 10)),
    "brackets": lambda count: "".join("[[a](<*_`" * 9 + "\n" for _ in range(count // 8)),
    "YAML aliases": lambda count: f"---\na0: &a0 [x]\n{ALIASES}---\n" * (count // 200),
    "links to notes": lambda count: "".join(f"- [Note {at}](n{at}.md) — about it\n" for at in range(count // 4)),
    "open hints": lambda count: "<memhint> Automatic " * (count // 2),
}
STATES = {
    "prose": NOTES["ordinary prose"],
    "one huge word": NOTES["one huge word"],
    "open tags": lambda count: "<system-reminder><read-files>[user] " * (count // 4),
    "open hints": NOTES["open hints"],
    "spaces": lambda count: "a" + " " * 10 * count + "b",
}
CAPPED = """
import resource, ranker.cli
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
ranker.cli.main()
"""


def capped(*arguments, stdin=b""):
    source = {"input": stdin} if isinstance(stdin, bytes) else {"stdin": stdin}
    return subprocess.run([sys.executable, "-c", CAPPED, *arguments], capture_output=True, **source)


def test_notes_past_a_limit_are_skipped_by_name_and_awkward_ones_below_it_are_read(memory):
    write(memory, {"lines.md": "a\n" * 7_000_000, "heads.md": "# a\nb\n" * 60_000})
    write(memory, {"lined.md": "a\n===\n" * 60_000, "script.md": "```\n" + "# a comment\n" * 60_000})
    with (memory / "size.md").open("wb") as sparse:
        sparse.truncate(2**36)
    write(memory, {f"{shape}.md": note(5000) for shape, note in NOTES.items()})
    write(memory, {"d/" * 300 + "deep.md": "---\n" + "a: [" * 5000 + "\n---\nText.\n"})
    ranking = json.loads(capped("rank", AIR, "--json").stdout)
    assert "air.md" in ranking["hint"]
    assert sorted(warning.split(":")[0].rpartition("/")[2] for warning in ranking["warnings"]) == [
        "heads.md",
        "lined.md",
        "lines.md",
        "size.md",
    ]


@pytest.mark.parametrize("shape", STATES)
def test_of_a_state_past_its_limit_the_end_is_read(memory, shape):
    state = f"{STATES[shape](50_000)}\n\n{AIR}".encode()
    ranking = json.loads(capped("rank", "--kind", "compaction", "--json", stdin=state).stdout)
    assert ranking["results"][0]["path"].endswith("air.md")
    assert "first and last 200,000 characters" in ranking["warnings"][0]


@pytest.mark.parametrize(("command", "status"), [(["rank"], 2), (["hook", "claude-code"], 0)])
def test_endless_input_is_refused(memory, command, status):
    with open("/dev/zero", "rb") as endless:  # noqa: PTH123
        done = capped(*command, stdin=endless)
    assert done.returncode == status
    assert b"over 64 MB" in done.stderr


def test_too_many_notes_are_refused(memory, monkeypatch):
    monkeypatch.setattr(sources, "MAX_NOTES", 4)
    with pytest.raises(MemhintError, match=r"over 4 notes.*`exclude`"):
        rank(memory, AIR)


@pytest.mark.parametrize(
    ("name", "status", "said"), [("config.toml", 1, "not valid TOML"), ("descriptions.json", 0, "")]
)
def test_endless_nesting_in_a_setting_file_is_named(memory, home, name, status, said):
    write(home, {name: "a = " * name.endswith("toml") + "[" * 100_000})
    done = capped("rank", AIR)
    assert done.returncode == status
    assert re.search(rf"{name}.*{said}.*recursion", done.stderr.decode())
    assert b"Traceback" not in done.stderr
