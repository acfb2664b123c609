"""How long jobs report their progress."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with a label, the units done and the units in all."""


def no_progress(label: str, done: int, total: int) -> None:
    """For callers that show nothing."""
