"""The project's documentation that is not in its memory, for the user to choose from."""

from collections import defaultdict
from dataclasses import dataclass
from glob import escape

from memory_index.sources import SHALLOW
from ranker.folders import Finder, Folder, holders
from ranker.folders.documentation import by_folder, notes_in
from ranker.hosts.host import Host

_FEWEST_ALIKE = 3  # folders that are offered as one pattern


@dataclass(frozen=True)
class Offer:
    name: str  # a folder or a pattern, from the project's root
    notes: int
    sessions: int  # that read from it
    is_in: bool = False  # because of those


def offers(finder: Finder, folders: list[Folder], host: Host) -> list[Offer]:
    """List them, the likeliest first."""
    checkout = finder.settings.checkout
    if checkout.is_home:
        return []
    root, readers = checkout.root, finder.readers()
    taken, by_reads = ({one.path for one in folders if bool(one.sessions) is is_read} for is_read in (False, True))
    names = [
        name
        for name in notes_in(root, ["."], finder.deadline)["."]
        if taken.isdisjoint(holders(note := root / name)) and not host.events.describes(note) and note.is_file()
    ]
    groups = by_folder(names)
    are_in = {name: groups.pop(name) for name in list(groups) if root / name in by_reads}
    left_out = {name: groups.pop(name) for name in list(groups) if finder.is_skipped(root / name)}
    found = [
        Offer(name, len(own), len(set().union(*(readers.get(note, ()) for note in own))), name in are_in)
        for name, own in (are_in | left_out | _as_patterns(groups)).items()
    ]
    return sorted(
        found,
        key=lambda one: (not one.is_in, -one.sessions, one.name != SHALLOW and one.notes == 1, -one.notes, one.name),
    )


def _as_patterns(groups: dict[str, list[str]]) -> dict[str, list[str]]:
    """Join the folders that differ in one part below the top, as those of a monorepo's packages do."""
    alike = defaultdict(list)
    for name in groups:
        parts = [part if part == SHALLOW else escape(part) for part in name.split("/")]
        for at in range(1, len(parts) - 1):
            alike["/".join([*parts[:at], "*", *parts[at + 1 :]])].append(name)
    joined = dict(groups)
    for pattern, names in sorted(alike.items(), key=lambda entry: -len(entry[1])):
        left = [name for name in names if name in joined]
        if len(left) >= _FEWEST_ALIKE:
            joined[pattern] = [note for name in left for note in joined.pop(name)]
    return joined
