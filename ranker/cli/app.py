"""The command tree. Only the module of the named command is imported, so that each starts quickly."""

from importlib import import_module
from typing import Annotated

import typer

# Each command's module under ranker.cli, and its name there: a function, or a group of commands.
_COMMANDS = {
    "install": "install.install",
    "uninstall": "install.uninstall",
    "doctor": "doctor.doctor",
    "rank": "rank.rank",
    "hint": "rank.hint",
    "index": "index.index",
    "watch": "index.watch",
    "log": "history.log",
    "feedback": "history.feedback",
    "replay": "replay.replay",
    "tune": "tune.tune",
    "compare": "compare.compare",
    "evidence": "evidence.evidence",
    "eval": "evaluate.evaluate",
    "hook": "hosts.hook",
    "mcp": "hosts.mcp",
    "models": "models.app",
    "config": "config.app",
}


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"memhint {version('memhint')}")
        raise typer.Exit


def _memhint(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Rank a coding agent's Markdown notes against its state, and say where to look.

    \b
      memhint install pi
      memhint rank "the webhook fires twice" --memory notes
    """


def build_app(first_word: str = "") -> typer.Typer:
    """Build the app with the one command that is named, if any: setting up all of them would slow every hint."""
    app = typer.Typer(
        name="memhint",
        callback=_memhint,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name in [first_word] if first_word in _COMMANDS else _COMMANDS:
        module, _, attribute = _COMMANDS[name].partition(".")
        command = getattr(import_module(f"ranker.cli.{module}"), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app
