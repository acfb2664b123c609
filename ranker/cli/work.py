"""What every command that loads an index or a model begins and ends with."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from memory_index.base import NO_DEADLINE, Deadline, Run
from ranker.backends.relay import Relay
from ranker.cli.streams import ProgressDisplay, warn
from ranker.errors import ModelError
from ranker.hosts import HOSTS
from ranker.hub.spec import Agent
from ranker.settings.config import Config, Settings
from ranker.workspace import Workspace


@contextmanager
def working(config: Config, deadline: Deadline = NO_DEADLINE) -> Iterator[tuple[Workspace, Run]]:
    """Open a workspace and a run that shows its progress, and print the run's warnings at the end."""
    with ProgressDisplay() as progress, Workspace(config) as workspace:
        run = Run(deadline, progress)
        yield workspace, run
    warn(run.warnings)


@contextmanager
def relay_for(settings: Settings, run: Run) -> Iterator[Relay | None]:
    """Open a way to the agent's model if that is the judge, or say why not."""
    with ExitStack() as stack:
        relay = None
        for host in HOSTS.values() if isinstance(settings.config.judge_spec, Agent) else ():
            try:
                relay = relay or (
                    stack.enter_context(host.borrow_model(settings.project)) if host.borrow_model else None
                )
            except ModelError as error:
                run.notify(str(error))
        yield relay
