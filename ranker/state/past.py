"""What the machine knows of a project's past: which notes were read, changed, or praised by the user. No text."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PastRead:
    at: float  # seconds since the epoch
    session: str
    note: str  # every path here is absolute and without links
    was_hinted: bool = False  # earlier in that session
    subagent: str = ""  # the id of the one that read it, for that session


@dataclass(frozen=True)
class Change:
    """A commit that changed a note."""

    at: float
    notes: tuple[str, ...]
    files: tuple[str, ...] = ()  # the others


@dataclass(frozen=True)
class Remark:
    """What the user said of a hint, with `memhint feedback`."""

    at: float
    terms: tuple[int, ...]  # of the state, hashed
    wanted: tuple[str, ...] = ()
    wrong: tuple[str, ...] = ()


@dataclass(frozen=True)
class Past:
    reads: tuple[PastRead, ...] = ()
    changes: tuple[Change, ...] = ()
    remarks: tuple[Remark, ...] = ()

    def before(self, at: float, session: str | None) -> "Past":
        """Keep what was known at that time. The session's own reads are part of its state, and no habit."""
        reads = tuple(read for read in self.reads if read.at < at and read.session != session)
        changes = tuple(change for change in self.changes if change.at < at)
        return Past(reads, changes, tuple(remark for remark in self.remarks if remark.at < at))


NO_PAST = Past()
