"""What `install`, `config` and `doctor` point out about the chosen folders."""

from collections.abc import Iterator

from memory_index.sources import base_of
from ranker.folders import Finder, Folder
from ranker.folders.places import has_notes
from ranker.hosts.host import Host
from ranker.settings.config import Settings, user_file
from ranker.settings.project import find_checkout


def advice_on_memory(settings: Settings) -> Iterator[str]:
    """Say what the setting `memory` costs here."""
    if not settings.config.memory:
        return
    finder = Finder(settings)
    named = [folder.path for folder in finder.folders()]
    found = (folder.path for folder in finder.agents_own() if has_notes(folder.path))
    if dropped := [str(path) for path in found if not any(map(path.is_relative_to, named))]:
        yield (
            f"`memory` replaces the folders that are found, so these are not read: {', '.join(dropped)}. "
            "To keep them, name your folders in `add_memory` instead, as `memhint install --add-memory` does."
        )
    if settings.origins.get("memory") == str(user_file()):
        for path in named:
            other = find_checkout(path)
            if other.owns(path) and other.repository != settings.checkout.repository:
                yield f"{path} lies in another project. If it is that one's alone, save it there with --project."


def advice_on_permissions(host: Host, settings: Settings, folders: list[Folder]) -> str | None:
    paths = [base_of(folder.path) for folder in folders]
    return host.installer.permission_advice(
        settings.checkout, [path if path.is_dir() else path.parent for path in paths if path.exists()]
    )
