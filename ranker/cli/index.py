"""`memhint index` and `memhint watch`."""

import signal
from contextlib import suppress
from typing import Annotated, Any

import typer

from memory_index.base.deadline import NO_DEADLINE
from memory_index.base.errors import MemhintError
from memory_index.index import OpenIndex
from memory_index.overrides import VERSION, unmatched
from memory_index.sources import Sources
from ranker.cli.options import Json, Memory, durable_spec
from ranker.cli.output import ProgressDisplay, print_json, say, warn
from ranker.settings.config import load_settings
from ranker.settings.edit import set_value
from ranker.workspace import Workspace

_Describe = Annotated[
    str | None,
    typer.Option(
        metavar="SPEC",
        help="Have this model or server describe the blocks that nobody has. The choice is saved; none undoes it.",
    ),
]


def index(memory: Memory = None, describe: _Describe = None, as_json: Json = False) -> None:
    """Build or refresh the index. Queries do this too; running it first saves them the wait.

    \b
      memhint index --memory notes
      memhint index --describe http://127.0.0.1:8080
    """
    settings = load_settings().overridden(describer=describe and durable_spec(describe))
    sources = settings.sources(memory)
    with ProgressDisplay() as progress, Workspace(settings.config, progress) as workspace:
        if describe:
            workspace.try_describer()
            # Saved before the long part, so that a plain `memhint index` resumes an interrupted run.
            set_value("describer", [settings.config.describer], settings.project)
        report = build(workspace, sources)
    warn(report["warnings"])
    if as_json:
        print_json(report)
    else:
        print(summary(report))


def watch(memory: Memory = None) -> None:
    """Keep the index current while notes change, until Ctrl-C.

    \b
      memhint watch --memory notes
    """
    from memory_index.watch import watch as on_every_change

    settings = load_settings()
    sources = settings.sources(memory)
    told: list[str] | None = None

    def refresh() -> None:
        nonlocal told
        try:
            # Models are freed after each round: a watcher is idle nearly all of the time.
            with ProgressDisplay() as progress, Workspace(settings.config, progress) as workspace:
                report = build(workspace, sources)
            if told is None or report["changed"] or report["removed"]:
                say(summary(report))
            warnings = report["warnings"]
        except MemhintError as error:
            warnings = [str(error)]
        warn(warning for warning in warnings if warning not in (told or []))
        told = warnings

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a service manager's way of pressing Ctrl-C
    with suppress(KeyboardInterrupt):
        on_every_change(sources.folders, refresh, say)


def build(workspace: Workspace, sources: Sources) -> dict[str, Any]:
    """Complete the index, and return what `index --json` prints."""
    warnings: list[str] = []

    def complete(index: OpenIndex) -> dict[str, Any]:
        workspace.complete(index, workspace.embedder(NO_DEADLINE, warnings) if index.corpus.files else None)
        blocks = [(index.corpus.files[number].path, block) for number, block in index.blocks()]
        warnings.extend(unmatched(index.overrides, blocks))
        fields = ("heading", "part", "start_line", "end_line", "description", "described_by")
        return {
            "version": VERSION,
            "notes": len(index.corpus.files),
            "changed": len(index.changes.indexed),
            "removed": index.changes.removed,
            "embedded": index.changes.passages_embedded,
            "blocks": [{"path": path} | {name: getattr(block, name) for name in fields} for path, block in blocks],
        }

    report = workspace.index(sources, warnings).use(complete, warnings, progress=workspace.progress)
    return report | {"warnings": warnings}


def summary(report: dict[str, Any]) -> str:
    return (
        f"{report['notes']} notes in {len(report['blocks'])} blocks. This run: "
        f"{report['changed']} files indexed, {report['removed']} removed, {report['embedded']} passages embedded."
    )
