"""`memhint install` and `memhint uninstall`."""

import difflib
import shlex
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from memory_index.base import MemhintError, NoMemoryError, Run, UsageError
from memory_index.base.text import absolute, printable
from memory_index.languages import languages_of
from memory_index.sources import read_note, scan
from ranker import storage
from ranker.cli.hosts import HostName
from ranker.cli.options import DryRun, JudgeSpec, Memory, durable_spec
from ranker.cli.streams import say, warn
from ranker.cli.work import working
from ranker.context import gather
from ranker.hook.supervisor import HintTask, Job, supervise
from ranker.hosts import HOSTS
from ranker.hosts.discovery import find_sources
from ranker.hosts.host import Change, Host, Outcome
from ranker.hub.spec import Keyword, Server, catalogue, parse_spec, require_model, same_server
from ranker.indexing import build_index
from ranker.judges.policy import AS_A_HOOK, PATIENT, choose_judge
from ranker.settings.config import Config, Settings, load_settings, project_root, user_file
from ranker.settings.edit import set_value
from ranker.state import Kind, State
from ranker.workspace import Workspace

_MULTILINGUAL_EMBEDDER = "multilingual-minilm-l12"
_FOREIGN_SHARE = 0.2
_SAMPLED_NOTES, _SAMPLED_CHARACTERS = 200, 4000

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
    if evidence is not None and not HOSTS[host].keeps_evidence:
        raise UsageError("--evidence works only in Pi. For another transcript, run: memhint evidence TRANSCRIPT")
    require_model(judge)
    settings = load_settings()
    scope = settings.project if project else None
    changes = HOSTS[host].plan(scope, settings.config)
    judge = judge or (None if dry_run else _offer_server(HOSTS[host], settings.config))
    spec = parse_spec(judge or settings.config.judge)
    if shared and not isinstance(spec, Server):
        raise UsageError("--shared is about a judge on a server. Name it: --judge URL")
    if shared is None and isinstance(spec, Server) and not same_server(spec, settings.config.judge_spec):
        shared = any(same_server(spec, server) for one in HOSTS.values() for server in one.servers())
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
    for change in changes:
        _apply(change, dry_run, "Already installed in")
    if dry_run:
        return

    _offer_embedder(load_settings(), scope)
    settings = load_settings()
    with working(settings.config) as (workspace, run):
        _fetch_models(workspace, run)
        sample = _index_notes(workspace, settings, run)
    if sample:
        _show_sample(host, settings, sample)
    print(f"Restart {host} to begin. `memhint doctor` checks the set-up at any time.")


def uninstall(host: HostName, project: _Project = False, dry_run: DryRun = False) -> None:
    """Remove memhint from an agent. Your notes, settings and models stay.

    \b
      memhint uninstall pi --project
    """
    for change in HOSTS[host].plan(project_root(Path.cwd()) if project else None, None):
        _apply(change, dry_run, "Not installed in")


def _offer_server(host: Host, config: Config) -> str | None:
    server = next((server.url for server in host.servers()), None)
    if not server or config.judge != Keyword.DEFAULT:
        return None
    print(
        printable(f"{host.transcript.title} uses the model server at {server}.")
        + " Its model can be the judge, so that no second one is loaded.\nIt would be sent the state and parts of your "
        "notes, only at a first message and right after a compaction."
    )
    if sys.stdin and sys.stdin.isatty():
        return server if typer.confirm("Use it as the judge?") else None
    print(printable(f"To use it: memhint install {host.name} --judge {shlex.quote(server)}"))
    return None


def _offer_embedder(settings: Settings, scope: Path | None) -> None:
    if settings.config.embedder != Keyword.DEFAULT or (share := _foreign_share(settings)) < _FOREIGN_SHARE:
        return
    print(
        f"About {share:.0%} of the notes are not in English, which is all that the default embedder knows.\n"
        f"A multilingual one is a download of {catalogue().embedders[_MULTILINGUAL_EMBEDDER].megabytes} MB, and takes "
        "twice as long."
    )
    if not (sys.stdin and sys.stdin.isatty()):
        flag = " --project" if scope else ""
        print(f"To use it: memhint config set{flag} embedder {_MULTILINGUAL_EMBEDDER} && memhint index")
    elif typer.confirm("Use the multilingual embedder?"):
        set_value("embedder", [_MULTILINGUAL_EMBEDDER], scope)
        print(printable(f"Saved embedder = {_MULTILINGUAL_EMBEDDER} in {user_file()}"))


def _foreign_share(settings: Settings) -> float:
    """Estimate the share of the notes that are not in English. Indexing, which follows, reports any fault."""
    files, is_foreign = [], []
    with suppress(MemhintError):
        files = scan(find_sources(settings, only_existing=True), Run())
    for file in files[:: len(files) // _SAMPLED_NOTES + 1]:
        with suppress(MemhintError):
            is_foreign.append(bool(languages_of(read_note(file)[:_SAMPLED_CHARACTERS])))
    return sum(is_foreign) / max(len(is_foreign), 1)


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


def _fetch_models(workspace: Workspace, run: Run) -> None:
    """Fetch all that a hook will use, and put its first run and its canaries behind it."""
    workspace.embedder(PATIENT, run)
    if not workspace.config.judge_is_shared:
        choice = choose_judge(workspace.config, AS_A_HOOK, on_disk=())
        workspace.load_judge(replace(choice, downloads=PATIENT.downloads), run)


def _index_notes(workspace: Workspace, settings: Settings, run: Run) -> str | None:
    """Build the index, and return a text to try the hook on if there are notes."""
    try:
        sources = find_sources(settings, only_existing=True)
        gather(settings.project, settings.config, run)
        report = build_index(workspace, sources, run)
    except MemhintError as error:
        waiting = "there are no notes yet; hints begin when there are. " if isinstance(error, NoMemoryError) else ""
        say(f"warning: {waiting}{error}")
        return None
    print(printable(f"Memory: {', '.join(map(str, sources.folders))}"))
    print(report.summary())
    return max((f"{block['description']}" for block in report.blocks), key=len, default=None)


def _show_sample(host: str, settings: Settings, text: str) -> None:
    began = time.perf_counter()
    job = Job(str(host), str(settings.project), "sample", HintTask(State.from_text(text, Kind.COLD), []))
    answer = supervise(job, began)
    seconds = time.perf_counter() - began
    warn([answer.advice] if answer.outcome is Outcome.FAILED and answer.advice else [])
    print(f'\nFor the message "{printable(text)}", the agent would get:\n{answer.text or "no hint"}\n')
    print(
        f"That took {seconds:.1f} s, with {printable(answer.record.get('judge') or 'no judge')}. The wait is never "
        f"over {settings.default_deadline(Kind.COLD):g} s at a first message, or "
        f"{settings.default_deadline(Kind.COMPACTION):g} s after a compaction."
    )
