"""The command tree. Commands import what they need when they run, so that each starts quickly."""

from typing import Annotated

import typer

from ranker.cli import compare, config, evaluate, evidence, history, hosts, index, install, models, rank, replay

app = typer.Typer(
    name="memhint",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"memhint {version('memhint')}")
        raise typer.Exit


@app.callback()
def _memhint(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Rank a coding agent's Markdown notes against its state, and say where to look.

    \b
      memhint install pi
      memhint rank "the webhook fires twice" --memory notes
    """


app.command()(install.install)
app.command()(install.uninstall)
app.command()(hosts.doctor)
app.command()(rank.rank)
app.command()(rank.hint)
app.command()(index.index)
app.command()(index.watch)
app.command()(history.log)
app.command()(history.feedback)
app.command()(replay.replay)
app.command()(replay.tune)
app.command()(compare.compare)
app.command()(evidence.evidence)
app.command("eval")(evaluate.evaluate)
app.command()(hosts.hook)
app.command()(hosts.mcp)
app.add_typer(models.app, name="models")
app.add_typer(config.app, name="config")
