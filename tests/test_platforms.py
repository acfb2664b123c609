"""What memhint decides on Windows, on a Mac and beside CUDA. The platform's answers are stood in."""

import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import closing
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest
from agents import AIR, Claude, Codex, hinted
from helpers import COMMAND, ROOT, hook_event, hook_prompt, memhint, memhint_json, recorded, worker_id, write
from stand_ins import digits_for
from transcripts import TODAY, CodexTranscript, keep

from memory_index.base import Code, Deadline, Run
from ranker.context import reads_of
from ranker.hook.child import Child
from ranker.hosts.discovery import read_transcript
from ranker.judges.policy import Caller
from ranker.llama import devices, loading, runtime
from ranker.llama.context import Layout, choose_layout
from ranker.llama.model import Model
from ranker.settings.config import Config
from ranker.state import Kind
from ranker.transcripts.conversation import Conversation
from ranker.workspace import Workspace

GB = 2**30
# On Windows, loading a library can wait behind a thread that reads the pipe at descriptor 0. This notes each import
# and child that meets both such a thread and such a pipe.
WINDOWS = """
import os, stat, sys, threading
def check(event, about):
    if event in ("import", "ctypes.dlopen", "subprocess.Popen"):
        if any(thread.name.endswith(("(read)", "(_listen)")) for thread in threading.enumerate()):
            with open(os.path.join(os.path.dirname(__file__), "seen"), "a") as seen:
                print("hangs" if stat.S_ISFIFO(os.fstat(0).st_mode) else "passes", file=seen)
sys.addaudithook(check)
"""


@pytest.fixture
def windows(tmp_path):
    folder = write(tmp_path / "windows", {"sitecustomize.py": WINDOWS, "seen": ""})
    return {"PYTHONPATH": str(folder)}, lambda: set((folder / "seen").read_text().split())


def test_the_worker_listens_during_its_imports_but_not_on_standard_input(memory, windows):
    env, seen = windows
    assert "air.md" in str(hook_prompt(AIR, env=env))
    assert seen() == {"passes"}


def test_the_hosts_replies_still_reach_that_worker(memory, windows):
    env, seen = windows
    model = {"provider": "hosted", "id": "big", "url": "https://provider.invalid"}  # which only the host would contact
    event = {"cwd": str(Path.cwd()), "kind": "cold", "text": AIR, "model": model}
    command, pipe = [*COMMAND, "hook", "pi", "--judge", "agent"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=os.environ | env, text=True) as hook:
        print(json.dumps(event), file=hook.stdin, flush=True)
        for line in map(json.loads, hook.stdout):
            if question := line.get("question"):
                digits = digits_for(question["prompt"], lambda card: 9 * card.startswith("air.md"))
                print(json.dumps({"id": question["id"], "text": digits}), file=hook.stdin, flush=True)
    assert "air.md" in line["hint"]
    assert "big" in recorded()[0].judge
    assert seen() == {"passes"}


def test_that_worker_ends_with_its_supervisor_even_inside_an_import(sabotage, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", sabotage("time.sleep(600)")["PYTHONPATH"])
    with closing(child := Child()):
        worker = child.process()
        worker_id(tmp_path)  # it has begun its imports, without a job
        worker.stdin.close()
        assert worker.wait(60) == 1


def test_input_that_never_ends_leaves_no_read_pending_on_standard_input(memory, windows):
    env, seen = windows
    code = "from ranker.stdin import read_stdin; print(read_stdin(1)); import numpy"
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", code], stdin=pipe, stdout=pipe, env=os.environ | env) as process:
        os.write(process.stdin.fileno(), b"so far")
        assert process.stdout.read().strip() == b"b'so far'"
    assert seen() == {"passes"}


WRITES_FOR_WINDOWS = """
from types import SimpleNamespace
from ranker.hosts import codex, command_hooks
codex.installer.sys = command_hooks.sys = SimpleNamespace(platform="win32")
"""


@pytest.fixture
def for_windows(memory, tmp_path):
    """An environment in which memhint writes and checks the hooks for Windows."""
    return {"PYTHONPATH": str(write(tmp_path / "for-windows", {"sitecustomize.py": WRITES_FOR_WINDOWS}))}


def hooks_in(file):
    return [
        hook for groups in json.loads(file.read_text())["hooks"].values() for one in groups for hook in one["hooks"]
    ]


@pytest.mark.slow
@pytest.mark.parametrize("is_old", [False, True])
def test_claude_code_runs_the_hooks_for_windows_without_a_shell(server, for_windows, tmp_path, is_old):
    memhint("install", "claude-code")
    memhint("install", "claude-code", env=for_windows)
    file = Path.home() / ".claude/settings.json"
    assert [hook["command"] for hook in hooks_in(file)] == [Path(sys.executable).as_posix()] * 4
    assert [one["status"] for one in memhint_json("status", env=for_windows)["hosts"]] == ["ok"]
    shutil.rmtree(file.parent / "skills")
    write(Path.cwd(), {"ranker/__init__.py": "raise SystemExit(2)"})  # a project's own, which must not be taken
    for python in (sys.executable, "/gone/python"):
        file.write_text(file.read_text().replace(sys.executable, python))
        with Claude(server, is_old=is_old) as claude:
            claude.say(AIR)
    assert [hinted(request) for request in server.requests] == [["air.md"], []]
    assert "/gone" not in json.dumps(server.requests)
    memhint("uninstall", "claude-code", cwd=tmp_path)
    assert file.read_text() == "{}\n"


@pytest.mark.slow
def test_codex_takes_a_command_for_windows_and_approves_the_one_that_it_runs(server, for_windows):
    def problems(env=None):
        return [one["message"] for one in memhint_json("status", env=env)["hosts"] if one["status"] == "problem"]

    memhint("install", "codex")
    with Codex(server):
        assert ["Run: memhint install codex" in one for one in problems(for_windows)] == [True]
    memhint("install", "codex", env=for_windows)
    with Codex(server, approves=False) as codex:
        assert [hook["trustStatus"] for hook in codex.hooks()] == ["trusted"] * 4
    assert (problems(), ["until you approve" in one for one in problems(for_windows)]) == ([], [True])
    # On Windows, Codex puts the one in the place of the other before it does anything else.
    written = (file := Path.home() / ".codex/hooks.json").read_text()
    file.write_text(written.replace('"command":', '"unused":').replace('"commandWindows":', '"command":'))
    with Codex(server):
        file.write_text(written)
    assert problems(for_windows) == []


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32" or not shutil.which("pwsh"), reason="needs PowerShell, and sh for a stub")
def test_powershell_runs_codexs_commands_for_windows_and_never_fails(for_windows, tmp_path):
    def replies(file):
        events = hook_event("SessionStart", source="startup"), hook_event("UserPromptSubmit", prompt=f"{AIR} \u00e9")
        for hook, event in zip(hooks_in(file), events, strict=False):
            command = [shutil.which("pwsh"), "-NoProfile", "-Command", hook["commandWindows"]]
            env = os.environ | {"PATH": os.defpath}
            yield json.loads(subprocess.check_output(command, input=event.encode(), env=env) or "{}")

    (folder := tmp_path / "Ann's \u2019 $x (1)").symlink_to(Path(sys.executable).parent.parent)
    subprocess.run([folder / "bin/python", *COMMAND[1:], "install", "codex"], env=os.environ | for_windows, check=True)
    (on_the_path := Path.home() / ".local").symlink_to(folder)
    files = Path.home() / ".codex/hooks.json", ROOT / "ranker/hosts/plugin/codex.json"
    for file in files:
        assert ["air.md" in str(reply) for reply in replies(file)] == [False, True]
    for link in (folder, on_the_path):
        link.unlink()
    for file in files:
        assert [list(reply) for reply in replies(file)] == [["systemMessage"], []]
    (write(folder, {"bin/python": "#!/bin/sh\necho 'Unknown option' >&2; exit 2"}) / "bin/python").chmod(0o755)
    assert [list(reply) for reply in replies(files[0])] == [["systemMessage"], []]


def test_a_package_that_lacks_sh_does_not_keep_install_from_adding_hooks(memory):
    write(Path.home(), {".claude/settings.json": '{"enabledPlugins": {"memhint@memhint": true}}'})
    without_sh = str(Path(sys.executable).parent)
    for path, adds in ((f"{without_sh}{os.pathsep}{os.environ['PATH']}", False), (without_sh, True)):
        assert ("Would change" in memhint("install", "claude-code", "--dry-run", env={"PATH": path}).stdout) == adds


# Each reads the notes that stand for its braces: whole, in part or not at all.
POWERSHELL = {
    "whole": [
        r"Get-Content .\docs\{}",
        r"Get-Content -Raw -Encoding utf8 -LiteralPath 'docs\my notes\..\{}'",
        r'gc -Path:"docs\{}"',
        r"type docs\{}, docs\{},docs\{}",
        r"Get-Content -Path 'docs\{}','docs\{}'",
        r"Set-Location docs; GET-CONTENT {}",
        r"cat $env:USERPROFILE\..\project\docs\{}",
        r'powershell.exe -NoProfile -Command "Get-Content docs\{}"',
        r"cmd /c type docs\{}",
        (r"C:\Program Files\PowerShell\7\pwsh.exe", "-NoProfile", "-Command", r"Get-Content -LiteralPath .\docs\{}"),
    ],
    "part": [
        r"Get-Content docs\{} -TotalCount 40",
        r"cat -Tail 5 docs\{}",
        r"gc docs\{} -First 5",
        r"Get-Content docs\{} | Select-Object -Skip 9",
        r"(Get-Content docs\{})[0..9]",
        r"$lines = Get-Content docs\{}; $lines[0..9]",
        ("head", "-c", "90", "docs/{}"),
    ],
    "none": [r"Select-String mast docs\{}", r"Set-Content docs\{} 'gc docs\{}'", r"Get-Content docs\{} # absent"],
}


def test_reads_through_powershell_count_as_those_through_any_shell(memory):
    log, notes = CodexTranscript(TODAY - 1).say(AIR), {how: [] for how in POWERSHELL}
    for how, line in ((how, line) for how, lines in POWERSHELL.items() for line in lines):
        *words, last = line if isinstance(line, tuple) else [line]
        names = [f"{how}-{len(notes[how]) + at}.md" for at in range(last.count("{}"))]
        notes[how] += names
        said = "Cannot find path 'it.md' because it does not exist." if "absent" in last else ""
        log.run([*words, last.format(*names)] if words else last.format(*names), said, is_error=bool(said))
    docs, path = write(Path.cwd() / "docs", {name: name for names in notes.values() for name in names}), keep(log)
    whole, part = ([str(docs / name) for name in notes[how]] for how in ("whole", "part"))
    assert memhint_json("replay", "--memory", docs)["checkpoints"][0]["read"] == whole + part
    assert [read.note for read in reads_of(Path.cwd(), Run())] == whole + part
    assert Conversation(read_transcript(path, Run())).state(Kind.COLD).visible == set(whole)


# On a Mac, poll tells nothing of a descriptor for which no event was asked, not even that it has hung up.
MAC = """
import select
poll = select.poll
class Poll:
    def __init__(self):
        self.real = poll()
        self.poll = self.real.poll
    def register(self, descriptor, events):
        if events:
            self.real.register(descriptor, events)
select.poll = Poll
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs poll")
def test_on_a_mac_too_ranking_ends_with_the_host(memory, sabotage, tmp_path):
    env = sabotage("time.sleep(600)")
    write(Path(env["PYTHONPATH"]), {"sitecustomize.py": MAC})
    pipe = subprocess.PIPE
    with subprocess.Popen([*COMMAND, "hook", "codex"], stdin=pipe, stdout=pipe, env=os.environ | env) as hook:
        hook.stdin.write(hook_event("UserPromptSubmit", prompt=AIR).encode())
        hook.stdin.close()
        worker_id(tmp_path)
        hook.stdout.close()
    assert recorded()[0].warnings == ["The host stopped waiting."]


def model_of(size):
    return SimpleNamespace(stat=lambda: SimpleNamespace(st_size=size))


@pytest.fixture
def gpu(monkeypatch):
    """A GPU on which llama.cpp reports 48 GB. Lists the times that it was asked."""
    asked = []
    monkeypatch.setattr(devices, "library", lambda: SimpleNamespace(llama_supports_gpu_offload=lambda: True))
    monkeypatch.setattr(devices, "free_bytes_by_kind", lambda: asked.append(1) or {1: 48 * GB})
    monkeypatch.setattr(devices, "sys", SimpleNamespace(platform="linux"))
    return asked


@pytest.fixture
def mac(gpu, monkeypatch):
    memory = SimpleNamespace(available=60 * GB)
    monkeypatch.setattr(devices, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setitem(sys.modules, "psutil", SimpleNamespace(virtual_memory=lambda: memory))
    return memory


@pytest.mark.parametrize(
    ("available", "fits", "layout"),
    [(60, [True, True], Layout(25, 2048)), (6, [True, False], Layout(8)), (1, [False, False], Layout(2))],
)
def test_a_mac_counts_what_other_programs_hold(mac, available, fits, layout):
    mac.available = available * GB
    assert [devices.takes_gpu(model_of(size), "auto") for size in (0.6 * GB, 16 * GB)] == fits
    assert [devices.has_room_to_repack(model_of(size)) for size in (0.6 * GB, 16 * GB)] == fits
    shape = {"ssm.conv_kernel": 4, "ssm.inner_size": 6144, "ssm.state_size": 128, "ssm.group_count": 16}
    hybrid = SimpleNamespace(is_recurrent=True, on_gpu=True, setting=(shape | {"block_count": 64}).get)
    assert choose_layout(hybrid) == layout


def test_a_mac_that_is_short_of_memory_still_loads_a_model_on_the_cpu(mac, tiny):
    mac.available = 0
    with Model(tiny(), devices.takes_gpu(tiny(), "auto")) as model:
        assert not model.on_gpu


@pytest.mark.parametrize(("cards", "is_asked"), [([GB], False), ([GB, 30 * GB], True), ([None], True)])
def test_cuda_is_not_asked_when_the_driver_says_that_the_cards_are_full(gpu, monkeypatch, cards, is_asked):
    def memory(free):
        if free is None:
            raise LookupError("not supported")
        return SimpleNamespace(free=free)

    assert devices._has_backend("CPU")  # by the same call as CUDA
    assert not devices._has_backend("none such")
    driver = SimpleNamespace(NVMLError=LookupError, nvmlInit=lambda: None, nvmlDeviceGetCount=cards.__len__)
    driver.nvmlDeviceGetHandleByIndex, driver.nvmlDeviceGetMemoryInfo = cards.__getitem__, memory
    monkeypatch.setitem(sys.modules, "pynvml", driver)
    monkeypatch.setattr(devices, "_has_backend", lambda name: name == "CUDA")
    assert devices.takes_gpu(model_of(16 * GB), "auto") is bool(gpu) is is_asked


@pytest.fixture
def metal(monkeypatch):
    """A library that compiles shaders as it starts, unless it has no device, until `compiled` is set."""
    state = SimpleNamespace(compiled=threading.Event(), devices=[])

    def library():
        state.devices.append(os.environ.get("GGML_METAL_DEVICES", "1"))
        return state.devices[-1] == "0" or state.compiled.wait(600)

    monkeypatch.delenv("GGML_METAL_DEVICES", raising=False)
    monkeypatch.setattr(runtime, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(runtime, "library", cache(library))
    yield state
    state.compiled.set()


def test_metal_is_not_started_for_the_cpu(metal, tiny):
    loading.open_model(tiny(), "cpu").close()
    assert metal.devices == ["0"]
    assert "GGML_METAL_DEVICES" not in os.environ


def test_cold_shaders_cost_the_judge_and_are_left_to_the_background(metal, tiny, monkeypatch):
    monkeypatch.setattr(loading, "_require_smoke_test", lambda *_: None)
    run = Run(Deadline(0.01, lambda: 0))
    with Workspace(Config(judge=str(tiny()))) as workspace:
        assert not workspace.judge(Caller(is_waiting=True), run)
    assert "start of llama" in run.problem
    assert run.noticed(Code.JUDGE_PENDING)


@pytest.mark.parametrize(("library", "advice"), [("libggml-cuda.so", "cuBLAS"), ("libggml-cpu.so", "prebuilt wheels")])
def test_the_advice_fits_the_build_that_does_not_load(notes, tiny, tmp_path, library, advice):
    write(tmp_path / "broken/llama_cpp", {"__init__.py": "raise OSError('not found')", f"lib/{library}": ""})
    env = {"PYTHONPATH": str(tmp_path / "broken")}
    assert advice in memhint_json("rank", "canteen", "--memory", notes, "--judge", tiny(), env=env)["warnings"][0]


def test_a_ranker_that_is_never_closed_frees_its_models_before_the_process_ends(notes, tiny):
    code = f"""
import atexit, ranker
from ranker.llama.model import Model
loaded, load = [], Model.__init__
Model.__init__ = lambda model, *arguments: (loaded.append(model), load(model, *arguments))[1]
atexit.register(lambda: print([model.handle for model in loaded]))  # the first handler runs last
ranker.Ranker({str(notes)!r}, {str(tiny())!r}).rank("canteen")
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[None]"
