"""The detached process that finishes an index: what it does, and every way in which it ends."""

import os
import shutil

import pytest
from agents import AIR
from helpers import eventually, hook_event, hook_prompt, is_gone, is_indexed, memhint, recorded, worker_id, write

from ranker.folders import find_sources
from ranker.hook import background
from ranker.settings.config import load_settings
from ranker.settings.edit import set_value

MANY = {f"n{at}.md": f"Remark number {at}.\n" for at in range(60)}


@pytest.fixture
def start_hanging(memory, sabotage, tmp_path, monkeypatch):
    """Starts one that hangs in the middle of its work, and gives its id."""

    def start(**options):
        (tmp_path / "worker.pid").unlink(missing_ok=True)
        with monkeypatch.context() as changed:
            changed.setenv("PYTHONPATH", sabotage("time.sleep(600)")["PYTHONPATH"])
            assert background.start(load_settings(), find_sources(load_settings()), **options)
        return worker_id(tmp_path)

    return start


@pytest.fixture
def unembedded(real_models, memory):
    set_value("embedder", [])
    return write(memory, MANY)


def is_complete():
    return "not embedded" not in memhint("doctor").stdout


def test_a_hook_embeds_the_likeliest_passages_and_leaves_the_rest_to_it(unembedded):
    assert "air.md" in str(hook_prompt(AIR))
    assert "Only 48 of 130 passages" in recorded()[0].warnings[0]
    eventually(lambda: "not embedded" not in memhint("doctor", status=1).stdout)
    eventually(lambda: not background.is_running(find_sources(load_settings())))


def test_install_leaves_it_what_takes_over_a_few_seconds(unembedded):
    write(unembedded, {f"long{at}.md": " ".join(f"Part {at}.{step}." for step in range(1000)) for at in range(24)})
    said = memhint("install", "claude-code").stdout
    assert "embedded in the background" in said
    assert "<memhint>" in said
    eventually(is_complete, 300)


def test_turned_off_it_never_starts_and_the_hook_does_the_work(unembedded, home):
    set_value("background", ["false"])
    assert "air.md" in str(hook_prompt(AIR))
    memhint("hook", "claude-code", stdin=hook_event("PreCompact"))
    assert recorded()[0].warnings == []
    assert not (home / "cache/background").exists()


def test_before_a_compaction_it_refreshes_the_index_and_readies_a_local_judge(memory, home, tiny):
    memhint("index")
    write(memory, {"new.md": "Written during the session.\n"})
    set_value("judge", [str(tiny())])
    assert memhint("hook", "claude-code", stdin=hook_event("PreCompact")).stdout == ""
    eventually(lambda: is_indexed("new.md") and list(home.glob("cache/instructions/*")))
    assert recorded() == []


def test_it_has_low_priority_and_a_session_of_its_own(start_hanging):
    process = start_hanging()
    assert os.getpriority(os.PRIO_PROCESS, process) >= 10
    assert os.getsid(process) == process
    assert background.is_running(find_sources(load_settings()))


def test_it_ends_by_itself_even_if_it_hangs(start_hanging):
    process = start_hanging(seconds=5)
    eventually(lambda: is_gone(process))


def test_a_newer_one_takes_its_place(start_hanging):
    *older, newest = (start_hanging() for _ in range(3))
    eventually(lambda: all(map(is_gone, older)))
    assert not is_gone(newest)


@pytest.mark.parametrize("command", ["uninstall pi", "config set background false"])
def test_it_is_over_when_the_user_has_said_so(start_hanging, command):
    process = start_hanging()
    memhint(*command.split())
    assert not background.is_running(find_sources(load_settings()))
    eventually(lambda: is_gone(process), 5)


@pytest.mark.parametrize("cause", ["index", "hook", "a deleted cache"])
def test_it_gives_way(start_hanging, home, cause):
    process = start_hanging()
    if cause == "index":
        memhint("index")
    elif cause == "hook":
        assert "air.md" in str(hook_prompt(AIR))
    else:
        shutil.rmtree(home / "cache")
    eventually(lambda: is_gone(process))
