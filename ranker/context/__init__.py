"""Gathers a project's past from the hosts' transcripts and from git. What it keeps is a cache of those."""

import hashlib
import shutil
from pathlib import Path

from memory_index.base import Run, Share
from memory_index.database import delete_unused
from ranker import storage
from ranker.context.commits import recent_changes
from ranker.context.read_log import past_reads
from ranker.settings.config import Config
from ranker.state.past import NO_PAST, Change, Past


def gather(project: Path, config: Config, run: Run) -> Past:
    """Read what is new since the last run, as far as the deadline allows, and return all that is known."""
    if not config.uses_context:
        return NO_PAST
    with run.timing("context"):
        changes = commits_of(project, run.within(Share.COMMITS))
        past = Past(past_reads(project, _cache("reads", project), run), changes)
        delete_unused(_folder())
    return past


def commits_of(project: Path, run: Run) -> tuple[Change, ...]:
    return recent_changes(project, _cache("commits", project), run)


def forget() -> None:
    shutil.rmtree(_folder(), ignore_errors=True)


def _cache(name: str, project: Path) -> Path:
    return _folder() / f"{name}-{hashlib.sha256(ascii(str(project)).encode()).hexdigest()[:16]}.sqlite"


def _folder() -> Path:
    return storage.cache() / "context"
