"""Changes to the user's config file, which keep its comments and everything else in it."""

from typing import Any

import tomlkit

from memory_index.base import MemhintError, UsageError
from ranker import storage
from ranker.settings import config
from ranker.settings.project import Checkout
from ranker.storage.migrations import config_in_chances

# Marks a project's value that was set without --project, so that the same command can replace it again.
_IMPLIED = "# set without --project"


def set_value(key: str, words: list[str], project: Checkout | None = None, is_implied: bool = False) -> Any:
    """Save a setting for the user, or for one project. No words restores its default. Returns what now holds."""
    try:
        config.require_key(key)
        takes_many = isinstance(getattr(config.Config(), key), list)
        if len(words) > 1 and not takes_many:
            raise UsageError(f"'{key}' takes one value.")
        given = {key: words if takes_many else words[0]} if words else {}
        value = config.validate(given, "Cannot set").values()[key]
    except MemhintError as error:
        raise UsageError(str(error)) from None

    path = config.user_file()
    try:
        with storage.locked(path):
            config.read_table(path)  # refuses a broken or newer file
            storage.require_writable(path)
            document = tomlkit.parse(config.read_text(path))
            if config.is_first_format(document):
                config_in_chances(document)
                document["version"] = config.VERSION
            table = document
            if project:
                tables = document.setdefault("projects", tomlkit.table(True))
                table = tables.setdefault(_table_name(tables, key, project), tomlkit.table())
            if words:
                table[key] = value
                if project and key in config.FOLDER_KEYS:
                    _mark(table[key], is_implied)
            else:
                table.pop(key, None)
            storage.write_atomically(path, tomlkit.dumps(document))
    except OSError as error:
        raise MemhintError(f"Cannot write {path}: {error.strerror}.") from error
    return value


def saved_list(key: str, project: Checkout | None) -> list[str]:
    """Give the folders that `set_value` would replace."""
    table = config.read_table(config.user_file())
    tables = table.pop("projects", {})
    table = tables.get(_table_name(tables, key, project), {}) if project else table
    return list(getattr(config.validate(table, str(config.user_file())), key))


def was_implied(key: str, project: Checkout) -> bool:
    if not saved_list(key, project):
        return False
    tables = tomlkit.parse(config.read_text(config.user_file(), "replace")).get("projects", {})
    return bool(tables[_table_name(tables, key, project)][key].trivia.comment == _IMPLIED)


def _mark(item: Any, is_implied: bool) -> None:
    if item.trivia.comment in ("", _IMPLIED):  # the user's own comment stays
        item.trivia.comment_ws, item.trivia.comment = ("  ", _IMPLIED) if is_implied else ("", "")


def _table_name(tables: dict[str, Any], key: str, project: Checkout) -> str:
    """Choose the table that all worktrees share, unless this one has a value of its own."""
    names = config.table_names(project)
    return next((name for name in reversed(names) if key in tables.get(name, {})), names[0])
