"""Errors whose message is written for the user."""


class MemhintError(Exception):
    """Something that the user can act on. The message names the cause."""


class UsageError(MemhintError, ValueError):
    """The request itself is wrong: an empty state, an unknown option value."""


class EmptyStateError(UsageError):
    """There is no text to rank the notes against."""


class Shortfall(str):
    """A warning that a model which the user counts on did not run. A hook tells these, and keeps others to its log."""


class NoMemoryError(MemhintError):
    """There is no memory folder yet."""
