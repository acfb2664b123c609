"""The hosts that `install` and `uninstall` act on, and the changes to their files."""

import difflib
import os
import shutil
from collections.abc import Iterable
from itertools import chain, groupby
from pathlib import Path

from memory_index.base import MemhintError, UsageError
from memory_index.base.text import printable
from ranker import storage
from ranker.cli.streams import tell
from ranker.hosts import HOSTS
from ranker.hosts.host import Host
from ranker.hosts.installer import Change
from ranker.hub.spec import Agent, parse_spec, require_model
from ranker.settings.config import Config, Settings


def chosen_hosts(name: str | None, judge: str | None, evidence: bool | None) -> list[Host]:
    hosts = [HOSTS[name]] if name else [host for host in HOSTS.values() if host.installer.is_present()]
    if not hosts:
        raise MemhintError(f"No agent was found here. Install one, or name it: memhint install {'|'.join(HOSTS)}")
    if evidence is not None and not any(host.events.keeps_evidence for host in hosts):
        raise UsageError("--evidence works only in Pi. For another transcript, run: memhint evidence TRANSCRIPT")
    require_model(judge)
    if judge and isinstance(parse_spec(judge), Agent) and not any(host.events.lends_model for host in hosts):
        raise UsageError(f"{titles(hosts)} lets no hook ask its model. Name a server or a model as the judge instead.")
    if not name:
        tell(f"Found {titles(hosts)}.")
    return hosts


def titles(hosts: list[Host]) -> str:
    *others, last = (host.title for host in hosts)
    return f"{', '.join(others)} and {last}" if others else last


def plan_for(host: Host, project: Path | None, settings: Settings) -> list[Change]:
    """Add nothing beside a native package that will find this memhint."""
    path = os.pathsep.join([*os.get_exec_path(), str(Path.home() / ".local/bin")])  # as in `plugin/memhint.sh`
    is_found = shutil.which("sh") and shutil.which("memhint", path=path)
    if host.installer.package_file(settings.checkout) and is_found and not host.installer.has_own_files(project):
        return []
    return plan_within(host, project, settings.config)


def plan_within(host: Host, project: Path | None, config: Config | None) -> list[Change]:
    """Refuse to change what lies outside the project. Its links may have come with a clone, unlike the user's own."""
    changes = host.installer.plan(project, config)
    paths = (change.path for change in changes if change.is_due)
    for link in (part for path in paths for part in (*reversed(path.parents), path)):
        target = Path(os.path.realpath(link))
        if project and link.is_relative_to(project) and not target.is_relative_to(project):
            raise MemhintError(f"{link} is a link to {target}, outside the project, so it was left as it is.")
    return changes


def require_writable(plans: Iterable[list[Change]]) -> None:
    """Check every file first, so that a refusal leaves nothing half done."""
    for change in chain.from_iterable(plans):
        if change.is_due:
            try:
                storage.require_writable(change.path)
            except MemhintError as error:
                raise MemhintError(f"{error} Make it writable, or make the change that --dry-run shows.") from None


def apply(changes: list[Change], dry_run: bool, is_removal: bool = False) -> None:
    """Make the changes, and tell of each file, or of each folder that is memhint's own."""
    for path, group in groupby(changes, lambda change: change.folder or change.path):
        place, needed = printable(str(path)), [change for change in group if change.is_due]
        if not needed:
            print("Not installed in" if is_removal else "Already installed in", place)
        elif dry_run:
            print("Would change", place)
            before, after = ((text or "").splitlines() for text in (needed[0].before, needed[0].after))
            for line in () if needed[0].folder else list(difflib.unified_diff(before, after, lineterm="", n=0))[2:]:
                print(printable(line))
        else:
            for change in needed:
                change.make()
            if needed[0].after is None:
                print("Removed", place)
            else:
                print("Removed memhint's hooks from" if is_removal else "Wrote", place)
    for remark in filter(None, (change.remark for change in changes)):
        print(printable(remark))
