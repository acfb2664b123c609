"""Gathers a project's past from the hosts' transcripts and from git. What it keeps is a cache of those."""

import os
from dataclasses import replace
from functools import cache
from pathlib import Path

from memory_index.base import Run, Share
from memory_index.database import delete_unused
from ranker import storage
from ranker.context.commits import recent_changes
from ranker.context.deleted import DeletedFiles
from ranker.context.read_log import logged_agents, past_reads
from ranker.settings.config import Config
from ranker.settings.project import find_checkout
from ranker.state.past import NO_PAST, Change, Past, PastRead


def gather(project: Path, config: Config, run: Run) -> Past:
    """Read what is new since the last run, as far as the deadline allows, and return all that is known."""
    if not config.uses_context:
        return NO_PAST
    with run.timing("context"):
        changes = commits_of(project, run.within(Share.COMMITS))
        past = Past(reads_of(project, run), changes)
        delete_unused(_folder())
    return past


def catch_up(project: Path, config: Config, run: Run) -> None:
    """Read all of the past that a hook might need, so that none has to."""
    gather(project, config, run)
    if config.uses_context:
        with deleted_files(project, run) as deleted:
            deleted.catch_up()


def reads_of(project: Path, run: Run) -> tuple[PastRead, ...]:
    """List them, oldest first. A worktree has the main checkout's too, as reads of its own copies."""
    checkout = find_checkout(project)
    reads = past_reads(project, _cache("reads", project), run)
    if checkout.main != project:
        reads += past_reads(checkout.main, _cache("reads", checkout.main), run)
    if not (others := checkout.other_worktrees()):
        return reads
    trees = sorted([project, *others], reverse=True)  # one may lie inside another

    @cache
    def own_copy(note: str) -> str:
        tree = next(filter(Path(note).is_relative_to, trees), None)
        return str(copy) if tree and os.path.lexists(copy := project / Path(note).relative_to(tree)) else note

    return tuple(
        sorted(dict.fromkeys(replace(read, note=own_copy(read.note)) for read in reads), key=lambda read: read.at)
    )


def agents_of(project: Path, run: Run) -> set[tuple[str, str]]:
    """List the sessions and subagents whose reads `reads_of` has just given, also those that read nothing."""
    return logged_agents(_cache("reads", project), run)


def commits_of(project: Path, run: Run) -> tuple[Change, ...]:
    return recent_changes(project, _cache("commits", project), run)


def deleted_files(project: Path, run: Run) -> DeletedFiles:
    return DeletedFiles(project, _cache("deleted", project), run)


def forget() -> None:
    storage.delete_folder(_folder())


def _cache(name: str, project: Path) -> Path:
    return _folder() / f"{name}-{storage.name_for(str(project))}.sqlite"


def _folder() -> Path:
    return storage.cache() / "context"
