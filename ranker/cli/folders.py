"""The folders' part of `install` and `config`: offering them, and saving them."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

import typer

from memory_index.base.text import absolute, counted
from ranker.cli.streams import print_table, tell
from ranker.folders import Finder, matches
from ranker.folders.offers import Offer, offers
from ranker.hosts.host import Host
from ranker.settings.config import Settings, user_file
from ranker.settings.edit import saved_list, set_value, was_implied
from ranker.settings.project import Checkout

_SHOWN_OFFERS, _TABLE_ROWS = 20, 5
_TICK = " [x]"
Scoped = list[tuple[list[str], Checkout | None]]  # a setting's values, for a project or for all


def scoped(key: str, paths: list[Path], checkout: Checkout, for_project: bool, adding: bool = False) -> Scoped:
    """Spell folders for the config. One inside this project is saved for it alone, or it would be hinted in others."""
    paths = [absolute(path) for path in paths]
    inside = [path for path in paths if for_project or checkout.owns(path)]
    outside = [path for path in paths if path not in inside]
    # The project's `memory` replaces the user's, where the other lists add up.
    own = paths if inside and key == "memory" else inside
    found: Scoped = []
    for names, scope in (
        ([*map(str, outside)], None),
        ([_for_every_worktree(path, checkout) for path in own], checkout),
    ):
        if names:
            found.append((list(dict.fromkeys([*(saved_list(key, scope) if adding else []), *names])), scope))
    if not (for_project or adding or own) and was_implied(key, checkout):
        found = [*(found or [([], None)]), ([], checkout)]
    return found


def _for_every_worktree(path: Path, checkout: Checkout) -> str:
    is_own_copy = checkout.repository != checkout.root and path.is_relative_to(checkout.root)
    return str(path.relative_to(checkout.root) if is_own_copy else path)


def place_of(scope: Checkout | None) -> str:
    return f"{user_file()}{', for this project' if scope else ''}"


def missing(paths: list[Path]) -> Iterator[str]:
    return (f"{path} does not exist yet." for path in map(absolute, paths) if not matches(path) and not path.exists())


def offer_folders(host: Host, settings: Settings) -> None:
    """List the project's other documentation. On a terminal, save what the user ticks."""
    finder = Finder(settings)
    if settings.config.memory or not (found := offers(finder, finder.folders(), host)):
        return
    shown, rest = found[:_SHOWN_OFFERS], found[_SHOWN_OFFERS:]
    tell("This project has other Markdown. A folder that past sessions read from is ticked, and is in.")
    rows = [
        (f"{at:3} [{'x' if one.is_in else ' '}]", one.name, str(one.notes), str(one.sessions))
        for at, one in enumerate(shown[:_TABLE_ROWS], 1)
    ]
    print_table([("", "Folder", "Notes", "Sessions"), *rows], numbers_from=2)
    if smaller := list(enumerate(shown, 1))[_TABLE_ROWS:]:
        tell(f"Also: {'; '.join(f'{at}{_TICK * one.is_in} {one.name}' for at, one in smaller)}")
    if rest:
        notes = counted(sum(one.notes for one in rest), "note")
        tell(f"Not listed: {counted(len(rest), 'smaller folder')}, with {notes} in all.")
    if sys.stdin and sys.stdin.isatty():
        _save([shown[number - 1] for number in _ask(len(shown))], settings.checkout)
    elif others := [one.name for one in shown if not one.is_in]:
        checkout = settings.checkout
        paths = [*map(checkout.locate, saved_list("add_memory", checkout)), *(checkout.root / name for name in others)]
        words = shlex.join(re.sub("^(?=[-~])", "./", os.path.relpath(path)) for path in paths)
        tell(f"To add them, or some of them: memhint config set --project add_memory {words}")


def _ask(count: int) -> list[int]:
    numbers = {str(number): number for number in range(1, count + 1)}
    while True:
        said = typer.prompt("Numbers to tick or untick, or Enter to go on", default="", show_default=False)
        words = said.replace(",", " ").split()
        if not (wrong := [word for word in words if word not in numbers]):
            return [numbers[word] for word in dict.fromkeys(words)]
        tell(f"{wrong[0]} is not a number from 1 to {count}.")


def _save(toggled: list[Offer], checkout: Checkout) -> None:
    stop_skipping([checkout.root / one.name for one in toggled], checkout)
    for key, was_in in (("add_memory", False), ("skip_memory", True)):
        paths = [checkout.root / one.name for one in toggled if one.is_in is was_in]
        for names, scope in scoped(key, paths, checkout, for_project=True, adding=True):
            set_value(key, names, scope)
            tell(f"Saved {key} = {', '.join(names)} in {place_of(scope)}")


def stop_skipping(paths: list[Path], checkout: Checkout) -> None:
    before = saved_list("skip_memory", checkout)
    if (kept := [name for name in before if checkout.locate(name) not in map(absolute, paths)]) != before:
        set_value("skip_memory", kept, checkout)
