"""Where Pi keeps its settings and its sessions."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from memory_index.base.paths import expand_home


def pi_home() -> Path:
    return expand_home(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent")


def session_folders(project: Path) -> Iterator[Path]:
    """Find those of the project and its subfolders, and of others whose paths begin alike."""
    prefix = "--" + re.sub(r"[/\\:]", "-", str(project).lstrip("/\\")) + "-"
    return (folder for folder in (pi_home() / "sessions").glob("*") if folder.name.startswith(prefix))
