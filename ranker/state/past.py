"""What the machine knows of a project's past: which notes were read, and what changed with them. No text."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PastRead:
    at: float  # seconds since the epoch
    session: str
    note: str  # every path here is absolute and without links
    was_hinted: bool = False  # earlier in that session


@dataclass(frozen=True)
class Change:
    """A commit that changed a note."""

    at: float
    notes: tuple[str, ...]
    files: tuple[str, ...] = ()  # the others


@dataclass(frozen=True)
class Past:
    reads: tuple[PastRead, ...] = ()
    changes: tuple[Change, ...] = ()

    def before(self, at: float, session: str | None) -> "Past":
        """Keep what was known at that time. The session's own reads are part of its state, and no habit."""
        reads = tuple(read for read in self.reads if read.at < at and read.session != session)
        return Past(reads, tuple(change for change in self.changes if change.at < at))


NO_PAST = Past()
