"""Where memhint is installed, and whether each host will run it."""

from collections.abc import Iterator
from contextlib import suppress

from memory_index.base import MemhintError
from ranker.hosts import HOSTS
from ranker.hosts.host import Finding, Host
from ranker.settings.config import Settings


def is_installed(host: Host, settings: Settings) -> bool:
    with suppress(MemhintError):  # the check of the hooks says why
        return any(change.before != change.after for own in (None, settings.project) for change in host.plan(own, None))
    return False


def check_hosts(settings: Settings) -> Iterator[Finding]:
    found = []
    for host, installer in HOSTS.items():
        for project, flag in ((None, ""), (settings.project, " --project")):
            try:
                removals, updates = installer.plan(project, None), installer.plan(project, settings.config)
            except MemhintError as error:
                found.append(Finding(host, "problem", str(error)))
                continue
            if all(change.before == change.after for change in removals):
                continue
            stale = next((change for change in updates if change.before != change.after), None)
            fix = f"memhint install {host}{flag}"
            if stale and stale.is_optional:
                found.append(Finding(host, "note", f"installed in {stale.path}, without the newest hook. Run: {fix}"))
            elif stale:
                found.append(Finding(host, "problem", f"{stale.path} is for another install or deadline. Run: {fix}"))
            else:
                found.append(Finding(host, "ok", f"installed in {updates[0].path}"))
    yield from found or [Finding("hooks", "problem", f"None is installed. Run: memhint install {'|'.join(HOSTS)}")]
