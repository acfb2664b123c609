"""Paths as people type them."""

import os
from pathlib import Path

from memory_index.base.text import normalise


def expand_home(path: str | Path) -> Path:
    """Expand `~`. The name of an unknown user stays as it is, where Path.expanduser would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def absolute(path: str | Path) -> Path:
    """Make a path absolute. A linked folder keeps the user's spelling, unless `..` makes that unsafe."""
    path = expand_home(path).absolute()
    return path.resolve() if ".." in path.parts else path


def path_key(path: str | Path) -> str:
    """Spell a path in one way, whether its accents are composed or not."""
    return normalise(os.path.normpath(path))
