"""Errors whose message is written for the user."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class MemhintError(Exception):
    """Something that the user can act on. The message names the cause."""


class UsageError(MemhintError, ValueError):
    """The request itself is wrong: an empty state, an unknown option value."""


class NoStateError(UsageError):
    """There is no text to rank the notes against."""


class NoMemoryError(MemhintError):
    """There is no memory folder yet."""


def first_fault(error: "ValidationError") -> str:
    """Say where the first thing that pydantic refused is, and why."""
    fault = error.errors()[0]
    return ": ".join(filter(None, [" ".join(map(str, fault["loc"])), fault["msg"]]))
