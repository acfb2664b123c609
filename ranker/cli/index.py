"""`memhint index` and `memhint watch`."""

import signal
import time
from contextlib import suppress
from typing import Annotated

import typer

from memory_index.base import MemhintError, Run
from ranker.cli.options import Json, Memory, SplitName, durable_spec
from ranker.cli.streams import ProgressDisplay, print_result, say, warn
from ranker.cli.work import working
from ranker.context import catch_up
from ranker.folders import find_sources
from ranker.hook import background
from ranker.hub.spec import Keyword
from ranker.indexing import build_index, require_saved
from ranker.settings.config import load_settings
from ranker.settings.edit import set_value
from ranker.workspace import Workspace

_SETTLE_SECONDS = 0.3  # editors save in several steps
_Describe = Annotated[
    str | None,
    typer.Option(
        metavar="SPEC",
        help="Have this model or server describe the blocks that nobody has. The choice is saved; none undoes it.",
    ),
]


def index(memory: Memory = None, describe: _Describe = None, split: SplitName = None, as_json: Json = False) -> None:
    """Build or refresh the index. Queries do this too; running it first saves them the wait.

    \b
      memhint index --memory notes
      memhint index --describe http://127.0.0.1:9931
    """
    settings = load_settings().overridden(describer=describe and durable_spec(describe), split=split)
    sources = find_sources(settings, memory)
    background.stop(sources)
    with working(settings.config) as (workspace, run):
        if describe:
            if describe != Keyword.NONE:
                workspace.describe("Backups\nThe database is dumped every night.", run)  # or it is not saved
            # Saved before the long part, so that a plain `memhint index` resumes an interrupted run.
            set_value("describer", [settings.config.describer], settings.checkout)
        catch_up(settings.project, settings.config, run)
        report = build_index(workspace, sources, run)
        require_saved(run)
    print_result(vars(report), report.summary(), as_json)


def watch(memory: Memory = None) -> None:
    """Keep the index current while notes change, until Ctrl-C.

    \b
      memhint watch --memory notes
    """
    from memory_index.watch import CHECK_SECONDS, Watcher

    sources = find_sources(load_settings(), memory)
    told: list[str] | None = None

    def refresh() -> None:
        nonlocal told
        try:
            settings = load_settings()  # which may hide more by now
            # Models are freed after each round: a watcher is idle nearly all of the time.
            with ProgressDisplay() as progress, Workspace(settings.config) as workspace:
                report = build_index(workspace, find_sources(settings, memory), Run(progress=progress))
            if told is None or report.changed or report.removed:
                say(report.summary())
            warnings = report.warnings
        except MemhintError as error:
            warnings = [str(error)]
        warn(warning for warning in warnings if warning not in (told or []))
        told = warnings

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a service manager's way of pressing Ctrl-C
    with suppress(KeyboardInterrupt), Watcher(sources) as watcher:
        for folder, reason in watcher.unwatched.items():
            say(f"Cannot watch {folder} ({reason}); it is checked every {CHECK_SECONDS} s instead.")
        while True:
            watcher.forget()
            refresh()
            watcher.wait()
            time.sleep(_SETTLE_SECONDS)
