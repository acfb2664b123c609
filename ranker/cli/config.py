"""`memhint config`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from memory_index.base.text import absolute
from ranker import storage
from ranker.cli.options import Json, durable_spec
from ranker.cli.streams import print_json, print_table, say
from ranker.hub.spec import require_model
from ranker.settings.config import MODEL_KEYS, load_settings, project_root, user_file
from ranker.settings.edit import set_value

app = typer.Typer(help="Show or change settings.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def show(as_json: Json = False) -> None:
    """Show every setting as it holds here, and where it comes from.

    \b
      memhint config show --json
    """
    settings = load_settings()
    values = settings.config.model_dump()
    if as_json:
        print_json(values)
        return
    lines = {key: f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values.items()}
    print_table([(line, f"# {settings.origins.get(key, 'default')}") for key, line in lines.items()])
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
      memhint config set --project memory docs/notes ~/notes
      memhint config set judge ~/models/Qwen3.5-4B-Q4_K_M.gguf
      memhint config set min_score 0
    """
    words = values or []
    if key == "memory":
        words = [str(absolute(Path(word))) for word in words]
        for missing in (word for word in words if not Path(word).exists()):
            say(f"warning: {missing} does not exist yet.")
    elif key in MODEL_KEYS:
        words = [durable_spec(word) for word in words]
    if key == "judge":
        require_model(next(iter(words), None))
    value = set_value(key, words, project_root(Path.cwd()) if project else None)
    say(f"{key} = {json.dumps(value, ensure_ascii=False)} in {user_file()}" if words else f"{key} is no longer set.")
