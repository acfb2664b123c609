#!/usr/bin/env python3
"""Set memhint up in .venv, then do one thing with it.

python3 run.py demo     rank the notes in examples/ against a first message and a compaction summary
python3 run.py test     run the tests; further arguments go to pytest
python3 run.py setup    only install
"""

import hashlib
import os
import platform
import re
import subprocess
import sys
import tempfile
import venv
from collections import deque
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(PROGRAMS / "python")
PIP = [PYTHON, "-m", "pip", "--disable-pip-version-check"]
STAMP = ENVIRONMENT / "installed"
BINDING = "llama-cpp-python"
WHEELS = "https://abetlen.github.io/llama-cpp-python/whl"
INDEX_SECONDS = 10
# The calls run native code, which is where a build for another CPU dies.
LOAD = "import llama_cpp; llama_cpp.llama_backend_init(); llama_cpp.llama_print_system_info()"
# pip would unpack half of a damaged wheel, and leave that half behind.
UNZIP = "import sys, zipfile; sys.exit(zipfile.ZipFile(sys.argv[1]).testzip())"
BUILD_STEP = re.compile(r"\s*\[ *(\d+)(?:/([1-9]\d*)|%)\]")  # Ninja prints [12/86], and Make [ 14%]
# The multimodal and `common` libraries are over half of the compile time, and memhint loads neither.
LEAN_BUILD = f"LLAVA_BUILD=OFF;CMAKE_PROJECT_llama.cpp_INCLUDE={(ROOT / 'scripts' / 'lean-llama.cmake').as_posix()}"


def announce(message: str) -> None:
    print(f"\n==> {message}", file=sys.stderr, flush=True)


def succeeds(*command: str, seconds: float = 3600) -> bool:
    try:
        return not subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds).returncode
    except subprocess.TimeoutExpired:
        return False


def wheel_index() -> str:
    """Say where to look for a prebuilt binding. Empty means compile."""
    if os.environ.get("CMAKE_ARGS"):
        return ""
    default = f"{WHEELS}/cpu"
    if platform.system() == "Darwin":
        default = f"{WHEELS}/metal" if platform.machine() == "arm64" else ""
    return os.environ.get("MEMHINT_WHEEL_INDEX", default)


def install_prebuilt(index: str, pin: str) -> str:
    """Install the binding from a wheel, and return what went wrong, if anything."""
    source = ["--no-index", "--find-links", f"{index.rstrip('/')}/{BINDING}/", "--only-binary", ":all:", "--retries=1"]
    # pip's own timeout starts again for each address of a host, and a large download cannot be given a deadline.
    if not succeeds(*PIP, "index", "versions", *source, BINDING, seconds=INDEX_SECONDS):
        return "The index did not answer, or has no wheel for this machine"
    with tempfile.TemporaryDirectory() as folder:
        if not succeeds(*PIP, "download", *source, "--timeout=10", "--no-deps", "--dest", folder, pin):
            return f"The index gave no usable wheel of {pin}"
        wheel = str(next(Path(folder).glob("*.whl")))
        if not succeeds(PYTHON, "-I", "-c", UNZIP, wheel):
            return "The wheel is corrupt"
        # Its dependencies, which the import needs, come from pip's usual index.
        if not succeeds(*PIP, "install", "--prefer-binary", wheel):
            return "The wheel did not install"
    return "" if succeeds(PYTHON, "-I", "-c", LOAD, seconds=120) else "The wheel does not load on this machine"


def install_project() -> None:
    """Install all that is still missing, and show how far a compile has come."""
    command = [*PIP, "install", "--verbose", "--prefer-binary", "--editable", ".[dev]"]
    if os.environ.get("CMAKE_ARGS"):  # pip's cache would hand back a build with other flags
        command += ["--no-cache-dir", "--no-binary", BINDING]
    tail: deque[str] = deque(maxlen=60)
    on_terminal, shown = sys.stderr.isatty(), -1
    with subprocess.Popen(
        command,
        cwd=ROOT,
        env={"SKBUILD_CMAKE_DEFINE": LEAN_BUILD, **os.environ},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as pip:
        for line in pip.stdout or ():
            tail.append(line)
            if step := BUILD_STEP.match(line):
                percent = 100 * int(step[1]) // int(step[2] or 100)
                if on_terminal or percent // 10 != shown:
                    text = f"    Compiling llama.cpp: {percent:3}%"
                    print(f"\r{text}" if on_terminal else f"{text}\n", end="", file=sys.stderr, flush=True)
                shown = percent // 10
    if on_terminal and shown >= 0:
        print(file=sys.stderr)
    if pip.returncode:
        sys.exit(
            f"{''.join(tail)}\n"
            "The install failed. If llama.cpp did not compile, docs/install.md names the compiler or wheel to get."
        )


def set_up() -> None:
    project = (ROOT / "pyproject.toml").read_bytes()
    wanted = hashlib.sha256(bytes(ROOT) + project).hexdigest()
    if STAMP.exists() and STAMP.read_text() == wanted:
        return
    announce("Installing into .venv. For a GPU build, see docs/install.md.")
    venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    version = re.findall(rf'"{BINDING}==([^"]+)"', project.decode())[0]
    # A build that is already here may be the user's own, for a GPU.
    ready = succeeds(PYTHON, "-I", "-c", f"{LOAD}; assert llama_cpp.__version__ == {version!r}", seconds=120)
    if not ready and (index := wheel_index()):
        announce(f"Trying a prebuilt llama.cpp from {index}")
        problem = install_prebuilt(index, f"{BINDING}=={version}")
        print(f"    {problem or 'It loads, so llama.cpp needs no compile'}.", file=sys.stderr)
        ready = not problem
    if not ready:
        succeeds(*PIP, "uninstall", "--yes", BINDING)  # pip would be content with one that does not load
        announce("Unless pip has kept an earlier build, llama.cpp is compiled: about 4 minutes on two cores.")
    install_project()
    STAMP.write_text(wanted)


def demo(arguments: list[str]) -> int:
    if not any(word.startswith("--judge") for word in arguments):
        announce("The first run downloads an embedder (90 MB), and a small judge (270 MB) to show the forked cache.")
        arguments = ["--judge", "smollm2-135m", *arguments]
    for kind, name in (("cold", "first-message.txt"), ("compaction", "compaction-state.md")):
        command = ["rank", "-", "--memory", "examples/memory", "--kind", kind, "--top", "5", *arguments]
        announce(f"memhint {' '.join(command)} < examples/{name}")
        with (ROOT / "examples" / name).open("rb") as state:
            if status := subprocess.call([str(PROGRAMS / "memhint"), *command], stdin=state, cwd=ROOT):
                return status
    return 0


def main() -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 - this script is what an older Python meets first
        sys.exit("memhint needs Python 3.11 or newer.")
    action, *arguments = sys.argv[1:] or [""]
    if action not in ("demo", "test", "setup"):
        print(__doc__, file=sys.stderr)
        return 0 if action in ("-h", "--help") else 2
    set_up()
    if action == "demo":
        return demo(arguments)
    if action == "setup":
        return 0
    workers = min(os.cpu_count() or 1, 7) + 1  # one more than the cores, since tests often wait
    return subprocess.call([PYTHON, "-m", "pytest", f"-n{workers}", "--dist=worksteal", *arguments], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main())
