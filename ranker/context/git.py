"""Asking git about a repository that may have come from anywhere."""

import os
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from memory_index.base import Deadline

# A repository's config must not start a program, nor a partial clone fetch.
_GIT = ("git", "--literal-pathspecs", "-c", "core.fsmonitor=false", "-c", "protocol.allow=never")


def ask_git(
    project: Path, arguments: Iterable[str], deadline: Deadline, given: str = "", with_index: bool = True
) -> str | None:
    """Return None without git, outside a repository's root, or past the deadline."""
    if not (project / ".git" / "HEAD").exists() and not (project / ".git").is_file():
        return None
    # Inside a git hook, these would name another repository.
    another = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    environment = {name: value for name, value in os.environ.items() if name not in another}
    if not with_index:
        environment["GIT_INDEX_FILE"] = os.urandom(16).hex()  # git takes a missing index for an empty one
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(
            [*_GIT, *arguments],
            input=os.fsencode(given),
            cwd=project,
            env=environment,
            capture_output=True,
            timeout=deadline.remaining if deadline.is_set else None,
            check=True,
        )
        return os.fsdecode(done.stdout)
    return None
