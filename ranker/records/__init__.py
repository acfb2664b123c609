"""What is kept for the user: the history, tunings and debug bundles."""

import os
import shutil
from pathlib import Path

from memory_index.base import MemhintError


def wants_bundles() -> bool:
    return os.environ.get("MEMHINT_DEBUG", "0") not in ("", "0")


def delete_folder(folder: Path) -> None:
    """Delete all of it that can be deleted, and then raise if anything is left."""
    shutil.rmtree(folder, ignore_errors=True)
    try:
        if os.path.lexists(folder):
            shutil.rmtree(folder)
    except OSError as error:
        raise MemhintError(f"Cannot delete all of {folder}: {error.strerror or 'it is a link'}.") from error
