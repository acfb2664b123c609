"""What a hook imports, and how its threads wait."""

import re
import subprocess
import sys

import pytest
import typer.main
from agents import AIR, SEA
from helpers import EXAMPLES, hook_event, hook_prompt, memhint, write

from ranker import storage
from ranker.cli import _hook_arguments
from ranker.cli.app import build_app
from ranker.folders import find_sources
from ranker.hook.child import MAY_FORK
from ranker.hook.session_state import SessionState
from ranker.records.tuning import adopt
from ranker.settings.config import load_settings
from ranker.tuning import JudgeEvaluation, JudgeWeights, Tuning

# Notes what each Python process imports from its start, since a worker is killed before its end.
SPY = """
import os, sys
first = os.environ.setdefault("FIRST_PROCESS", str(os.getpid()))
logs = {name: open(os.path.join(os.path.dirname(__file__), name), "a") for name in ("hook", "worker")}
def note(event, about):
    if event == "import":
        print(about[0], file=logs["hook" if str(os.getpid()) == first else "worker"], flush=True)
sys.addaudithook(note)
"""


def imported(tmp_path, prompt, *flags, session="s"):
    spy = write(tmp_path / "spy", {"sitecustomize.py": SPY, "hook": "", "worker": ""})
    event = hook_event("UserPromptSubmit", prompt=prompt, session_id=session)
    reply = memhint("hook", "claude-code", *flags, stdin=event, env={"PYTHONPATH": str(spy)}).stdout
    return reply, *(set((spy / name).read_text().split()) for name in ("hook", "worker"))


@pytest.mark.parametrize("flags", [(), ("--memory", "notes", "--judge=none")])
def test_a_prompt_that_needs_no_hint_imports_only_a_little_of_the_standard_library(memory, tmp_path, flags):
    assert hook_prompt(AIR, session_id="s")
    reply, hook, worker = imported(tmp_path, SEA, *flags)
    assert (reply, worker) == ("", set())
    own = {name for name in hook if name.partition(".")[0] not in (*sys.stdlib_module_names, "org")}
    assert own - {"ranker", "usercustomize"} == {
        *("ranker.cli", "ranker.stdin", "ranker.hook", "ranker.hook.entry", "ranker.hook.session_state")
    }
    assert not hook & {"typing", "dataclasses", "subprocess", "tempfile", "sqlite3", "logging"}


@pytest.mark.parametrize("has_flags", [False, True])
def test_a_hint_imports_only_what_it_needs_whatever_the_user_has_stored(examples, home, tmp_path, has_flags):
    prompt = (EXAMPLES / "first-message.txt").read_text()
    flags = ("--memory", examples, "--judge", "none") * has_flags
    write(home, {"descriptions.json": '[{"path": "deploys.md", "description": "How to ship"}]'})
    adopt(
        find_sources(load_settings()),
        Tuning(often=1, proofs={"big": JudgeEvaluation(JudgeWeights(1, 1, 1, 1), 0, 0, 0, 9)}),
    )
    memhint("index")
    hook_prompt(prompt, session_id="first")
    memhint("feedback", "--wrong", "deploys.md")
    imported(tmp_path, prompt, *flags, session="earlier")  # which has checked all that
    reply, hook, worker = imported(tmp_path, prompt, *flags)
    assert "<memhint>" in reply
    assert "numpy" in worker - hook
    assert ("ranker.hosts" in worker) is not MAY_FORK
    unused = {"typer", "rich", "httpx2", "jinja2", "filelock", "yaml", "markdown_it", "watchdog", "numpy.ma", "gzip"}
    unused |= {"pydantic", "llama_cpp", "onnx", "ranker.judges.local", "memory_index.parse.notes"}
    assert not (hook | worker) & unused


@pytest.mark.parametrize(
    "words",
    [
        ["pi"],
        ["pi", "--memory", "a b", "--memory=c=d", "--judge", "none"],
        ["--judge=a", "--judge", "http://127.0.0.1:9#b", "pi"],
        ["pi", "--memory", "--judge"],
    ],
)
def test_a_hooks_flags_are_read_as_typer_reads_them(words):
    command = typer.main.get_command(build_app("hook")).commands["hook"]
    read = command.make_context("hook", [*words]).params
    assert _hook_arguments(words) == (read["host"], list(map(str, read["memory"] or [])), read["judge"])


@pytest.mark.parametrize("words", [[], ["pi", "codex"], ["pi", "--memory"], ["pi", "--jduge", "none"], ["pi", "-h"]])
def test_any_other_line_is_left_to_typer(words):
    assert _hook_arguments(words) is None


KEEPING = """
import dataclasses, re, sys
from ranker.hook.compiled import kept
translated = []
parse = re._parser.parse
re._parser.parse = lambda text, *more: translated.append(text) or parse(text, *more)
sys.addaudithook(lambda event, about: event == "compile" and translated.append(about[0]))
with kept("test"):
    pattern = re.compile(r"(?P<word>[a-zé]+) (\\d)", re.IGNORECASE)
    @dataclasses.dataclass(frozen=True)
    class Point:
        "Of a plane."
        x: int
        y: int = int(sys.argv[1])
    work = len(translated)
assert pattern.match("CAFÉ 1")["word"] == "CAFÉ" and re.compile("private").match("private")
print(bool(work), Point(1), Point(1) == Point(1, 2))
"""


def test_what_imports_compile_is_kept_and_made_again_if_that_is_damaged(home):
    def run(default):
        return subprocess.check_output([sys.executable, "-c", KEEPING, default], text=True).strip()

    assert [run("2"), run("3")] == ["True Point(x=1, y=2) True", "False Point(x=1, y=3) False"]
    (file,) = (home / "cache/compiled").iterdir()
    whole = file.read_bytes()
    assert b"private" not in whole
    for damaged in (b"", whole[:50], whole.replace(b"word", b"ward")):
        file.write_bytes(damaged)
        assert run("2") == "True Point(x=1, y=2) True"


@pytest.mark.parametrize("variables", [{}, {"XDG_CACHE_HOME": "/var/tmp/x"}, {"MEMHINT_HOME": "~/moved"}])
def test_marks_lie_in_the_cache(monkeypatch, variables):
    for name in ("MEMHINT_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert SessionState("s")._path.parent.parent == storage.cache()


def test_an_unknown_host_is_named_and_blocks_nothing():
    assert "no host 'emacs'" in memhint("hook", "emacs", stdin=hook_event("SessionStart")).stderr


@pytest.mark.parametrize(("chosen", "policy"), [(None, "PASSIVE"), ("active", "ACTIVE")])
def test_the_threads_of_llama_cpp_sleep_while_they_wait_unless_the_user_says_otherwise(monkeypatch, chosen, policy):
    for name in ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT"):
        monkeypatch.delenv(name, raising=False)
    for name, value in {"OMP_DISPLAY_ENV": "verbose", **({"OMP_WAIT_POLICY": chosen} if chosen else {})}.items():
        monkeypatch.setenv(name, value)
    load = [sys.executable, "-c", "from ranker.llama.runtime import library; library()"]
    shown = subprocess.run(load, capture_output=True, text=True, check=True).stderr
    if not (spins := re.search(r"GOMP_SPINCOUNT = '(\d+)'", shown)):
        pytest.skip("this llama.cpp was built without GNU OpenMP")
    assert f"OMP_WAIT_POLICY = '{policy}'" in shown
    assert (int(spins[1]) < 10_000) is not bool(chosen)
