"""What a hook imports, and how its threads wait."""

import re
import subprocess
import sys

import pytest
from agents import AIR, SEA
from helpers import EXAMPLES, hook_event, hook_prompt, memhint, write

from ranker import storage
from ranker.hook.marks import Mark

# Notes what each Python process imports from its start, since a worker is killed before its end.
SPY = """
import os, sys
log = open(os.path.join(os.path.dirname(__file__), "worker" if "ranker.hook.worker" in sys.orig_argv else "hook"), "w")
sys.addaudithook(lambda event, about: event == "import" and print(about[0], file=log, flush=True))
"""


def imported(tmp_path, prompt):
    spy = write(tmp_path / "spy", {"sitecustomize.py": SPY, "hook": "", "worker": ""})
    reply = hook_prompt(prompt, env={"PYTHONPATH": str(spy)})
    return reply, *(set((spy / name).read_text().split()) for name in ("hook", "worker"))


def test_a_prompt_that_needs_no_hint_imports_only_a_little_of_the_standard_library(memory, tmp_path):
    assert hook_prompt(AIR)
    reply, hook, worker = imported(tmp_path, SEA)
    assert (reply, worker) == ({}, set())
    own = {name for name in hook if name.partition(".")[0] not in (*sys.stdlib_module_names, "org")}
    assert own - {"ranker", "usercustomize"} == {
        *("ranker.cli", "ranker.stdin", "ranker.hook", "ranker.hook.entry", "ranker.hook.marks")
    }
    assert not hook & {"typing", "dataclasses", "subprocess", "tempfile", "sqlite3", "logging"}


def test_a_hint_imports_each_heavy_library_in_one_process_or_in_none(examples, tmp_path):
    memhint("index")
    hook_prompt("hi", session_id="earlier")  # which has checked the settings
    reply, hook, worker = imported(tmp_path, (EXAMPLES / "first-message.txt").read_text())
    assert "<memhint>" in str(reply)
    assert "numpy" in worker - hook
    unused = {"typer", "rich", "httpx2", "jinja2", "filelock", "yaml", "markdown_it", "watchdog", "numpy.ma"}
    assert not (hook | worker) & {*unused, "pydantic", "ranker.judges.local"}


@pytest.mark.parametrize("variables", [{}, {"XDG_CACHE_HOME": "/var/tmp/x"}, {"MEMHINT_HOME": "~/moved"}])
def test_marks_lie_in_the_cache(monkeypatch, variables):
    for name in ("MEMHINT_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert Mark("s")._path.parent.parent == storage.cache()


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
