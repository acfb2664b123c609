"""The project around a working directory, and the memory that may lie inside it."""

from pathlib import Path

PROJECT_FILE = ".memhint.toml"
_MEMORY_PLACES = (".pi/memory", ".serena/memories", "memory-bank", "MEMORY.md")


def project_root(start: Path) -> Path:
    """Find the enclosing repository; outside one, the nearest folder with a project config or a memory folder."""
    folders = [start, *start.parents]
    if repository := next((folder for folder in folders if (folder / ".git").exists()), None):
        return repository
    markers = (PROJECT_FILE, *_MEMORY_PLACES)
    below_home = folders[: folders.index(Path.home())] if Path.home() in folders else folders
    return next((folder for folder in below_home if any((folder / name).exists() for name in markers)), start)


def memory_places(root: Path) -> list[Path]:
    """List where a project may keep its notes, whether or not they exist."""
    # A folder called `memory` with no MEMORY.md is more often source code.
    has_folder = (root / "MEMORY.md").exists() or (root / "memory" / "MEMORY.md").exists()
    return [root / name for name in (*_MEMORY_PLACES, *["memory"] * has_folder)]
