"""`memhint config`."""

import json
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from memory_index.base import MemhintError
from memory_index.base.text import absolute
from memory_index.database import delete_outdated
from memory_index.hiding import Hiding
from memory_index.sources import idle_patterns
from ranker import storage
from ranker.cli.folders import Scoped, missing, place_of, scoped, stop_skipping
from ranker.cli.options import Json, durable_spec
from ranker.cli.streams import print_json, print_table, say, warn
from ranker.folders import find_sources
from ranker.folders.advice import advice_on_memory
from ranker.hook import background
from ranker.hub.spec import require_model
from ranker.settings.config import (
    FOLDER_KEYS,
    HIDING_KEYS,
    MODEL_KEYS,
    VERSION,
    Settings,
    is_first_format,
    load_settings,
    read_text,
    user_file,
)
from ranker.settings.edit import saved_list, set_value
from ranker.settings.project import find_checkout

app = typer.Typer(help="Show or change settings.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def show(as_json: Json = False) -> None:
    """Show every setting as it holds here, and where it comes from.

    \b
      memhint config show --json
    """
    settings = load_settings()
    warn(settings.ignored)
    values = settings.config.values()
    if as_json:
        print_json(values)
        return
    lines = {key: f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values.items()}
    origins = dict(settings.origins)
    file = origins.get("min_score", "").partition(" (for ")[0]
    if file and is_first_format(tomllib.loads(read_text(Path(file), "replace"))):
        origins["min_score"] += f", converted, since that lacks `version = {VERSION}`"
    print_table([(line, f"# {origins.get(key, 'default')}") for key, line in lines.items()])
    print()
    places = {
        "Project": settings.project,
        "Your settings": user_file(),
        "Your descriptions": storage.overrides_file(),
        "Cache": storage.cache(),
        "Models": storage.models(),
    }
    print_table([(f"# {name}:", str(path)) for name, path in places.items()])


@app.command("set")
def set_(
    key: str,
    values: Annotated[list[str] | None, typer.Argument(help="Leave out to restore the default.")] = None,
    project: Annotated[bool, typer.Option("--project", help="For this project only.")] = False,
) -> None:
    """Change a setting.

    \b
      memhint config set add_memory docs 'packages/*/docs' ~/notes
      memhint config set judge ~/models/Qwen3.5-4B-Q4_K_M.gguf
      memhint config set min_score 0
    """
    words, checkout = values or [], find_checkout(Path.cwd())
    changes: Scoped = []
    if key in FOLDER_KEYS:
        paths = [Path(word) for word in words]
        warn(missing(paths))
        changes = scoped(key, paths, checkout, project)
    elif key in HIDING_KEYS:
        words = [str(absolute(word)) if word.startswith("../") else word for word in words]
    elif key in MODEL_KEYS:
        words = [durable_spec(word) for word in words]
    if key == "judge":
        require_model(next(iter(words), None))
    for own, scope in changes or [(words, checkout if project else None)]:
        value = json.dumps(set_value(key, own, scope, is_implied=not project), ensure_ascii=False)
        say(f"{key} = {value} in {place_of(scope)}" if own else f"{key} is no longer set in {place_of(scope)}")
    if key == "background" or key in HIDING_KEYS:
        background.stop_all()  # where it stays on, the next hook starts it again
    if key == "add_memory":
        stop_skipping(paths, checkout)
    with suppress(MemhintError):  # another setting may be the next to be mended
        _follow_up(key, load_settings(), is_for_project=bool(scope))


def _follow_up(key: str, settings: Settings, is_for_project: bool) -> None:
    if key in HIDING_KEYS:
        delete_outdated(storage.indexes(), Hiding(settings.hidden).digests)
    if key == "exclude":
        warn(idle_patterns(find_sources(settings, only_existing=True)))
    if key == "memory":
        if not is_for_project and saved_list(key, settings.checkout):
            warn(["This project's own `memory` holds here. To end that: memhint config set --project memory"])
        warn(advice_on_memory(settings))
