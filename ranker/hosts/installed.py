"""Which hosts are on this machine, where memhint is installed in them, and whether they will run it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from memory_index.base import MemhintError
from ranker.hosts import HOSTS
from ranker.hosts.host import Finding, Host
from ranker.settings.config import Settings


def present_hosts() -> list[Host]:
    return [host for host in HOSTS.values() if shutil.which(host.program) or os.path.isdir(host.home())]  # noqa: PTH112


def has_own_files(host: Host, project: Path | None) -> bool:
    """Tell whether `memhint install` has written to this host, for the project or else for the user."""
    return any(change.before != change.after for change in host.plan(project, None))


def is_installed(host: Host, settings: Settings) -> bool:
    with suppress(MemhintError):  # the check of the hooks says why
        return bool(host.package_file(settings.checkout)) or any(
            has_own_files(host, own) for own in (None, settings.project)
        )
    return False


def is_on_the_path() -> bool:
    """Tell whether a native package would find memhint, wherever it came from. `plugin/memhint.sh` looks likewise."""
    path = os.pathsep.join([*os.get_exec_path(), str(Path.home() / ".local/bin")])
    return bool(shutil.which("sh") and shutil.which("memhint", path=path))


def check_hosts(settings: Settings) -> Iterator[Finding]:
    found = [finding for host in HOSTS.values() for finding in _check(host, settings)]
    yield from found or [Finding("hooks", "problem", f"None is installed. Run: memhint install {'|'.join(HOSTS)}")]


def _check(host: Host, settings: Settings) -> Iterator[Finding]:
    for project, flag in ((None, ""), (settings.project, " --project")):
        try:
            updates = host.plan(project, settings.config) if has_own_files(host, project) else []
        except MemhintError as error:
            yield Finding(host.name, "problem", str(error))
            continue
        stale, fix = [one for one in updates if one.before != one.after], f"Run: memhint install {host.name}{flag}"
        if broken := next((change for change in stale if change.is_needed), None):
            yield Finding(host.name, "problem", f"{broken.path} is for another install or deadline. {fix}")
        elif stale:
            yield Finding(host.name, "note", f"installed in {updates[0].path}, without the newest hook. {fix}")
        elif updates:
            yield Finding(host.name, "ok", f"installed in {updates[0].path}")
    if file := host.package_file(settings.checkout):
        yield Finding(host.name, "ok", f"installed as a package, in {file}")
    if is_installed(host, settings) and (missing := host.approval(settings.checkout)):
        yield Finding(host.name, "problem", missing)
