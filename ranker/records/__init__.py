"""What is kept for the user: the history, tunings and debug bundles."""

import os


def wants_bundles() -> bool:
    return os.environ.get("MEMHINT_DEBUG", "0") not in ("", "0")
