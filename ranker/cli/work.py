"""What every command that loads an index or a model begins and ends with."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from memory_index.base import NO_DEADLINE, Deadline, Run
from ranker.backends.relay import Relay
from ranker.cli.streams import ProgressDisplay, warn
from ranker.errors import ModelError
from ranker.hosts import HOSTS
from ranker.hosts.host import Host
from ranker.hub.spec import Agent, Server
from ranker.records import history
from ranker.settings.config import Config, Settings
from ranker.workspace import Workspace

_DEADLINES_TO_OPEN = 4  # the canaries get half of that, and a server may have to load its model for them


@contextmanager
def working(config: Config, deadline: Deadline = NO_DEADLINE) -> Iterator[tuple[Workspace, Run]]:
    """Open a workspace and a run that shows its progress, and print the run's warnings at the end."""
    with ProgressDisplay() as progress, Workspace(config) as workspace:
        run = Run(deadline, progress)
        yield workspace, run
    warn(run.warnings)


def for_opening(config: Config, run: Run) -> Run:
    """Limit the opening of a judge on a server, where one that hangs would hold a command up for minutes."""
    seconds = _DEADLINES_TO_OPEN * config.deadline_named_judge
    return replace(run, deadline=Deadline.after(seconds)) if isinstance(config.judge_spec, Server) else run


@contextmanager
def relay_for(settings: Settings, run: Run, host: Host | None = None) -> Iterator[Relay | None]:
    """Open a way to the agent's model if that is the judge, or say why not. The default host is the last used."""
    with ExitStack() as stack:
        relay, reasons = None, []
        for one in ([host] if host else _likeliest(settings)) if isinstance(settings.config.judge_spec, Agent) else ():
            try:
                if not one.installer.borrow_model:
                    raise ModelError(f"{one.title} does not lend its model outside a session.")
                relay = relay or stack.enter_context(one.installer.borrow_model(settings.project))
            except ModelError as error:
                reasons.append(str(error))
        for reason in () if relay else reasons:
            run.notify(reason)
        yield relay


def _likeliest(settings: Settings) -> list[Host]:
    """List the hosts that memhint is installed in, or else all. No other agent's account is to pay."""
    last = next((one.host for one in history.runs(Run(), settings.project)), None)
    hosts = [host for host in HOSTS.values() if host.installer.is_installed(settings.checkout)] or HOSTS.values()
    return sorted(hosts, key=lambda host: host.name != last)
