"""`memhint uninstall`."""

import os
from contextlib import suppress
from pathlib import Path

from rich.filesize import decimal

from memory_index.base import MemhintError
from ranker import storage
from ranker.cli.host_files import apply, plan_within, require_writable, titles
from ranker.cli.hosts import AnyHostName
from ranker.cli.options import DryRun, ForProject
from ranker.cli.streams import print_table, say, tell
from ranker.hook import background
from ranker.hosts import HOSTS
from ranker.hosts.opencode.installer import data_folder
from ranker.hub.fetch import is_download, on_disk
from ranker.hub.spec import catalogue
from ranker.settings.project import find_checkout


def uninstall(host: AnyHostName = None, project: ForProject = False, dry_run: DryRun = False) -> None:
    """Remove memhint from your agents. Your notes, settings and models stay.

    \b
      memhint uninstall pi --project
    """
    checkout = find_checkout(Path.cwd())
    failed = []
    for one in [HOSTS[host]] if host else HOSTS.values():
        try:
            changes = plan_within(one, checkout.root if project else None, None)
            if not dry_run:
                require_writable([changes])
            apply(changes, dry_run, is_removal=True)
        except (MemhintError, OSError) as error:
            say(f"error: {error}")
            failed.append(one)
        if file := one.installer.package_file(checkout):
            tell(f"{file} enables memhint's package. Remove that with {one.title}'s own command.")
    if not dry_run:
        background.stop_all()
    if failed:
        raise MemhintError(f"memhint may still be installed in {titles(failed)}.")
    if dry_run:
        return
    if others := [one for one in HOSTS.values() if one.installer.is_installed(checkout)]:
        tell(f"memhint is still installed in {titles(others)}.")
    _list_what_remains()


def _list_what_remains() -> None:
    # One of these may lie inside another, and then counts only for itself.
    places = {
        storage.models(): "models",
        storage.cache(): "indexes and other caches",
        storage.home(): "your settings, history and tuning",
        data_folder() / "memhint": "the hints of OpenCode's sessions",
    }
    for path in filter(None, map(on_disk, catalogue().judges.values())):
        if path.parent != storage.models() and is_download(path):
            places[path.parents[2]] = "a judge, in the Hugging Face cache"
    rows = [(decimal(size), f"{path} ({about})") for path, about in places.items() if (size := _size(path, places))]
    if rows:
        tell("Your notes were never changed. memhint's own files remain in these folders:")
        print_table([("", *row) for row in rows])
    tell("The program itself goes with its installer's command, such as: uv tool uninstall memhint")


def _size(folder: Path, others: dict[Path, str]) -> int:
    total = 0
    for parent, inner, files in os.walk(folder):
        inner[:] = [name for name in inner if Path(parent, name) not in others]
        for name in files:
            with suppress(OSError):
                total += Path(parent, name).lstat().st_size
    return total
