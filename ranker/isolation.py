"""Work that is done in a child process, where a crash costs nothing and the deadline can end it."""

import os
import subprocess
import sys
from pathlib import Path

from memory_index.base import Deadline
from ranker.errors import SlowStartError


def run_on_model(module: str, model: Path, *arguments: str, deadline: Deadline) -> tuple[int, str]:
    """Run a module on a model's file. Give its exit code, and its refusal or else the last line of its errors."""
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", module, str(model), *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=deadline.remaining if deadline.is_set else None,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "PYTHONUTF8": "1"},
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise SlowStartError(f"the first load of {model.name} did not fit the deadline") from None
    message = child.stdout.strip() or child.stderr.strip().rpartition(b"\n")[2]
    return child.returncode, message.decode(errors="replace")
