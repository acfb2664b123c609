"""`memhint install` and `memhint uninstall`."""

import difflib
import shlex
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from memory_index.base.deadline import NO_DEADLINE
from memory_index.base.errors import MemhintError, NoMemoryError, Shortfall, UsageError
from memory_index.base.paths import absolute
from memory_index.base.text import printable
from ranker import storage
from ranker.backends.http import is_url, same_server
from ranker.cli.checks import INSTALLERS
from ranker.cli.hosts import HostName
from ranker.cli.index import build, summary
from ranker.cli.options import DryRun, JudgeSpec, Memory, durable_spec
from ranker.cli.output import ProgressDisplay, say, warn
from ranker.hook.job import Job
from ranker.hook.supervisor import supervise
from ranker.hosts import Change
from ranker.hosts.pi.server import configured_servers
from ranker.hub.catalogue import catalogue
from ranker.settings.config import Settings, load_settings, user_file
from ranker.settings.edit import set_value
from ranker.settings.folders import project_root
from ranker.workspace import Workspace, require_model

_Project = Annotated[bool, typer.Option("--project", help="For this project only, not for every project.")]
_Evidence = Annotated[
    bool | None, typer.Option("--evidence/--no-evidence", help="In Pi, keep exact tool results through compactions.")
]
_Shared = Annotated[
    bool | None,
    typer.Option("--shared/--not-shared", help="Whether the agent uses the judge's server. Default: if Pi names it."),
]


def install(
    host: HostName,
    memory: Memory = None,
    judge: JudgeSpec = None,
    shared: _Shared = None,
    evidence: _Evidence = None,
    project: _Project = False,
    dry_run: DryRun = False,
) -> None:
    """Add memhint to an agent, fetch the models and build the index. Safe to run again.

    \b
      memhint install claude-code
      memhint install pi --project --memory docs/notes
      memhint install pi --judge http://127.0.0.1:8080 --shared --evidence
    """
    if evidence is not None and host != "pi":
        raise UsageError("--evidence works only in Pi. For another transcript, run: memhint evidence TRANSCRIPT")
    require_model(judge)
    settings = load_settings()
    scope = settings.project if project else None
    change = INSTALLERS[host].plan(scope, settings.config)
    if host == "pi" and not judge and not dry_run:
        judge = _offer_pis_server(settings)
    if shared and not is_url(judge or settings.config.judge):
        raise UsageError("--shared is about a judge on a server. Name it: --judge URL")
    if shared is None and judge and is_url(judge) and not same_server(judge, settings.config.judge):
        shared = any(same_server(judge, server) for server in configured_servers())
    given = {
        "memory": [str(absolute(folder)) for folder in memory or []],
        "judge_shared": [] if shared is None else [str(shared).lower()],  # first, so that it is never unmarked
        "evidence": [] if evidence is None else [str(evidence).lower()],
        "judge": [durable_spec(judge)] if judge else [],
    }
    for key, words in given.items():
        if words:
            if not dry_run:
                set_value(key, words, scope)
            print(printable(f"{'Would save' if dry_run else 'Saved'} {key} = {', '.join(words)} in {user_file()}"))
    _apply(change, dry_run, "Already installed in")
    if dry_run:
        return

    settings = load_settings()
    with ProgressDisplay() as progress, Workspace(settings.config, progress) as workspace:
        _fetch_models(workspace)
        sample = _index_notes(workspace, settings)
    if sample:
        _show_sample(host, settings, sample)
    print(f"Restart {host} to begin. `memhint doctor` checks the set-up at any time.")


def uninstall(host: HostName, project: _Project = False, dry_run: DryRun = False) -> None:
    """Remove memhint from an agent. Your notes, settings and models stay.

    \b
      memhint uninstall pi --project
    """
    _apply(INSTALLERS[host].plan(project_root(Path.cwd()) if project else None, None), dry_run, "Not installed in")


def _offer_pis_server(settings: Settings) -> str | None:
    server = next(iter(configured_servers()), None)
    if not server or settings.config.judge != "default":
        return None
    print(
        printable(f"Pi uses the model server at {server}.")
        + " Its model can be the judge, so that no second one is loaded.\nIt would be sent the state and parts of your "
        "notes, only at a first message and right after a compaction."
    )
    if sys.stdin and sys.stdin.isatty():
        return server if typer.confirm("Use it as the judge?") else None
    print(printable(f"To use it: memhint install pi --judge {shlex.quote(server)}"))
    return None


def _apply(change: Change, dry_run: bool, unchanged: str) -> None:
    place = printable(str(change.path))
    if change.before == change.after:
        print(unchanged, place)
    elif dry_run:
        print("Would change", place)
        before, after = ((text or "").splitlines() for text in (change.before, change.after))
        print("\n".join(map(printable, list(difflib.unified_diff(before, after, lineterm="", n=0))[2:])))
    elif change.after is None:
        change.path.unlink()
        print("Removed", place)
    else:
        storage.write_atomically(change.path, change.after)
        print("Wrote", place)


def _fetch_models(workspace: Workspace) -> None:
    """Everything that a hook will use, with its first run and its canaries behind it."""
    config = workspace.config
    warnings: list[str] = []
    workspace.embedder(NO_DEADLINE, warnings)
    # No hook waits for the fallback judge, so that one is not fetched.
    judge = catalogue().default_judges[0] if config.judge == "default" else config.judge
    if not config.judge_is_shared:
        workspace.judge(judge, config.strategy, NO_DEADLINE, warnings)
    warn(warnings)


def _index_notes(workspace: Workspace, settings: Settings) -> str | None:
    """Returns a text to try the hook on, if there are notes."""
    try:
        sources = settings.sources(only_existing=True)
        report = build(workspace, sources)
    except NoMemoryError as error:
        say(f"warning: there are no notes yet; hints begin when there are. {error}")
        return None
    except MemhintError as error:
        warn([str(error)])
        return None
    warn(warning for warning in report["warnings"] if not isinstance(warning, Shortfall))
    print(printable(f"Memory: {', '.join(map(str, sources.folders))}"))
    print(summary(report))
    return max((f"{block['description']}" for block in report["blocks"]), key=len, default=None)


def _show_sample(host: str, settings: Settings, text: str) -> None:
    began = time.monotonic()
    answer = supervise(Job(host, str(settings.project), text, "cold", cause="sample"), began)
    seconds = time.monotonic() - began
    warn([answer.problem] if answer.outcome == "failed" and answer.problem else [])
    print(f'\nFor the message "{printable(text)}", the agent would get:\n{answer.hint or "no hint"}\n')
    print(
        f"That took {seconds:.1f} s, with {printable(answer.judge or 'no judge')}. The wait is never over "
        f"{settings.default_deadline('cold'):g} s at a first message, or "
        f"{settings.default_deadline('compaction'):g} s after a compaction."
    )
