"""The command tree. Only the module of the named command is imported, so that each starts quickly."""

from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

# Each command's module under ranker.cli with its name there (a function or a group), and its line in --help.
_GROUPS = {
    "Every day": {
        "install": ("install.install", "Add memhint to your agents."),
        "status": ("status.status", "See whether it works and helps, and what to do next."),
        "rank": ("rank.rank", "See which notes a message would be given, and why."),
        "log": ("history.log", "List the last hints, and whether the agent read them."),
    },
    "Better hints": {
        "check": ("check.check_notes", "List the notes that have gone stale, or find one on a topic."),
        "feedback": ("history.feedback", "Say which notes a hint should have named."),
        "replay": ("replay.replay", "Test the ranking on your past sessions."),
        "tune": ("tune.tune", "Fit the ranking to your sessions, and measure your judge."),
    },
    "Setup and repair": {
        "doctor": ("status.doctor", "Try everything that a hint needs, and name each fix."),
        "config": ("config.app", "Show or change settings."),
        "models": ("models.app", "List, download and check models."),
        "index": ("index.index", "Build or refresh the index."),
        "watch": ("index.watch", "Keep the index current while notes change."),
        "uninstall": ("uninstall.uninstall", "Remove memhint from your agents."),
    },
    "For agents and scripts": {
        "hint": ("rank.hint", "Print the hint for a message or a summary, or nothing."),
        "hook": ("hosts.hook", "Answer an agent's event. `install` sets this up."),
        "mcp": ("hosts.mcp", "Serve the ranking as an MCP tool."),
        "evidence": ("evidence.evidence", "Print the tool results to keep through a compaction."),
    },
    "Experiments": {
        "eval": ("evaluate.evaluate", "Compare rankers on labelled cases."),
        "compare": ("compare.compare", "Run a debug bundle again with other settings."),
    },
}
_COMMANDS = {name: entry for group in _GROUPS.values() for name, entry in group.items()}


class _Grouped(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:  # their types move between versions of typer
        width = max(map(len, _COMMANDS))
        for heading, group in _GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), summary) for name, (_, summary) in group.items()])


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
      memhint install
      memhint status
      memhint rank "the webhook fires twice" --memory notes
    """


def build_app(first_word: str = "") -> typer.Typer:
    """Build the app with the one command that is named, if any: setting up all of them would slow every hint."""
    app = typer.Typer(
        name="memhint",
        cls=_Grouped,
        callback=_memhint,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name in [first_word] if first_word in _COMMANDS else _COMMANDS:
        module, _, attribute = _COMMANDS[name][0].partition(".")
        command = getattr(import_module(f"ranker.cli.{module}"), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app
