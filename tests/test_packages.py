"""This repository as each host's native package, installed with the host's own commands."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from agents import (
    AIR,
    BUILDS,
    SEA,
    claude_command,
    claude_environment,
    codex_command,
    hinted,
    hints,
    host_environment,
    only_loopback,
    pi_command,
    pi_environment,
    start,
)
from helpers import ROOT, memhint, memhint_json, recorded

pytestmark = [
    pytest.mark.slow,
    pytest.mark.parametrize("build", ["pi", "claude-code", "claude-code-without-mods", "codex"]),
]


@pytest.fixture(autouse=True)
def clone(build, server, memory, tmp_path):
    """It has no environment of its own in which memhint could be found."""
    clone = tmp_path / "a user's clone"
    for name in (".claude-plugin", ".agents", "ranker/hosts"):
        shutil.copytree(ROOT / name, clone / name)
    shutil.copy(ROOT / "package.json", clone)
    env = host_environment() | only_loopback(server) | claude_environment(server) | pi_environment(server)
    if build == "pi":
        commands = [[*pi_command(), "install", clone]]
    else:
        program = codex_command() if build == "codex" else claude_command(is_old=build != "claude-code")
        add = "add" if build == "codex" else "install"
        commands = [[*program, "plugin", "marketplace", "add", clone], [*program, "plugin", add, "memhint@memhint"]]
        Path.home().joinpath(".codex").mkdir()
    for command in commands:
        subprocess.run(command, env=env, check=True, capture_output=True, timeout=120)
    return clone


def put_memhint_in(folder):
    folder.mkdir(parents=True)
    (folder / "memhint").symlink_to(Path(sys.executable).with_name("memhint"))


def converse(build, server):
    server.script = [{"text": "Nothing to add. " * 120}] * 3
    with start(build, server) as agent:
        for text in (AIR, "ok", SEA):
            agent.say(text)
        agent.compact()
        agent.say("go on")
    assert [hinted(request) for request in server.requests] == [["air.md"]] * 3 + [["sea.md"]]
    assert [len(hints(request)) for request in server.requests] == [1] * 4
    assert [run.kind for run in recorded()] == ["cold", "compaction"]


def test_it_finds_memhint_and_hints_and_install_then_adds_nothing_to_the_host(build, server):
    put_memhint_in(Path.home() / ".local/bin")
    converse(build, server)
    assert "needs nothing else" in memhint("install", BUILDS[build].host).stdout
    assert [one["status"] for one in memhint_json("status")["hosts"]] == ["ok"]
    assert "own command" in memhint("uninstall").stdout


def test_beside_an_install_by_memhint_only_one_of_them_hints(build, server, clone):
    put_memhint_in(clone / ".venv/bin")
    assert "Wrote" in memhint("install", BUILDS[build].host, env={"PATH": os.defpath}).stdout
    converse(build, server)


def test_without_memhint_it_names_the_command_that_sets_it_up_and_runs_nothing(build, server, clone):
    with start(build, server) as agent:
        agent.say(AIR)
    (advice,) = {
        line
        for text in [*agent.notices, *(event.get("stdout", "") for event in agent.events)]
        for line in [json.loads(text)["systemMessage"] if text.startswith("{") else text]
        if line
    }
    command = shlex.split(advice.partition("Run: ")[2])
    assert command[-5:] == [str(clone), "&&", "~/.local/bin/memhint", "install", BUILDS[build].host]
    assert "not set up" not in json.dumps(server.requests)
    assert not (Path.home() / ".local/bin").exists()
