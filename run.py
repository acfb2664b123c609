#!/usr/bin/env python3
"""Set memhint up in .venv, then do one thing with it.

python3 run.py demo     rank the notes in examples/ against a first message and a compaction summary
python3 run.py test     run the tests; further arguments go to pytest
python3 run.py setup    only install
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(PROGRAMS / "python")
STAMP = ENVIRONMENT / "installed"
# The multimodal and `common` libraries are over half of the compile time, and memhint loads neither.
LEAN_BUILD = f"LLAVA_BUILD=OFF;CMAKE_PROJECT_llama.cpp_INCLUDE={(ROOT / 'scripts' / 'lean-llama.cmake').as_posix()}"


def announce(message: str) -> None:
    print(f"\n==> {message}", file=sys.stderr, flush=True)


def set_up() -> None:
    wanted = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if STAMP.exists() and STAMP.read_text() == wanted:
        return
    announce(
        "Installing into .venv. The first time, this compiles llama.cpp: about 4 minutes on two cores, with no output."
        "\n    For a prebuilt wheel or a GPU build, see docs/install.md."
    )
    venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    install = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--prefer-binary"]
    if subprocess.call(
        [*install, "--editable", ".[dev]"], cwd=ROOT, env={"SKBUILD_CMAKE_DEFINE": LEAN_BUILD, **os.environ}
    ):
        sys.exit(
            "The install failed. If llama.cpp did not compile, docs/install.md names the compiler or wheel to get."
        )
    STAMP.write_text(wanted)


def demo(arguments: list[str]) -> int:
    announce("The first run downloads an embedder (90 MB) and a judge (about 700 MB).")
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
    return subprocess.call([PYTHON, "-m", "pytest", *arguments], cwd=ROOT) if action == "test" else 0


if __name__ == "__main__":
    sys.exit(main())
