"""What every command that loads an index or a model begins and ends with."""

from collections.abc import Iterator
from contextlib import contextmanager

from memory_index.base import NO_DEADLINE, Deadline, Run
from ranker.cli.streams import ProgressDisplay, warn
from ranker.settings.config import Config
from ranker.workspace import Workspace


@contextmanager
def working(config: Config, deadline: Deadline = NO_DEADLINE) -> Iterator[tuple[Workspace, Run]]:
    """Open a workspace and a run that shows its progress, and print the run's warnings at the end."""
    with ProgressDisplay() as progress, Workspace(config) as workspace:
        run = Run(deadline, progress)
        yield workspace, run
    warn(run.warnings)
