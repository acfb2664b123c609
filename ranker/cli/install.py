"""`memhint install` and `memhint uninstall`."""

import difflib
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from memory_index.base import Code, MemhintError, NoMemoryError, Run, UsageError
from memory_index.base.text import printable
from memory_index.languages import languages_of
from memory_index.sources import read_note, scan
from ranker import storage
from ranker.cli.folders import advice_on_memory, advice_on_permissions, offer_folders, place_of, scoped, stop_skipping
from ranker.cli.hosts import HostName
from ranker.cli.offer_judge import offer_judge, try_judge, what_goes_where
from ranker.cli.options import DryRun, JudgeSpec, Memory, SplitName, StrategyName, durable_spec
from ranker.cli.streams import print_table, say, warn
from ranker.cli.work import working
from ranker.context import gather
from ranker.folders import Finder, find_sources
from ranker.hook import background
from ranker.hook.child import Child
from ranker.hook.supervisor import HintTask, Job, supervise
from ranker.hosts import HOSTS
from ranker.hosts.host import Change, Host, Outcome
from ranker.hub.spec import Agent, Keyword, ModelSpec, Server, catalogue, parse_spec, require_model, same_server
from ranker.indexing import build_index
from ranker.judges.policy import PATIENT
from ranker.settings.config import Config, Settings, load_settings, user_file
from ranker.settings.edit import set_value
from ranker.settings.project import Checkout, project_root
from ranker.state import Kind, State
from ranker.workspace import Workspace

_MULTILINGUAL_EMBEDDER = "multilingual-minilm-l12"
_FOREIGN_SHARE = 0.2
_EMBEDDING_SECONDS = 2
_SAMPLED_NOTES, _SAMPLED_CHARACTERS = 200, 4000

_Project = Annotated[bool, typer.Option("--project", help="For this project only, not for every project.")]
_AddMemory = Annotated[
    list[Path] | None,
    typer.Option(metavar="DIR", help="A folder or a glob to read beside the found ones, which --memory replaces."),
]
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
    add_memory: _AddMemory = None,
    judge: JudgeSpec = None,
    shared: _Shared = None,
    strategy: StrategyName = None,
    split: SplitName = None,
    evidence: _Evidence = None,
    project: _Project = False,
    dry_run: DryRun = False,
) -> None:
    """Add memhint to an agent, fetch the models and build the index. Safe to run again.

    \b
      memhint install claude-code
      memhint install pi --project --add-memory docs
      memhint install pi --judge agent
      memhint install pi --strategy descriptions --split notes --judge http://127.0.0.1:8080 --shared
    """
    if evidence is not None and not HOSTS[host].keeps_evidence:
        raise UsageError("--evidence works only in Pi. For another transcript, run: memhint evidence TRANSCRIPT")
    require_model(judge)
    if judge and isinstance(parse_spec(judge), Agent) and not HOSTS[host].borrow_model:
        raise UsageError(f"--judge agent works only in Pi. For {host}, name a server or a model instead.")
    settings = load_settings().overridden(strategy=strategy)
    checkout = settings.checkout
    scope = checkout if project else None
    changes = HOSTS[host].plan(checkout.root if project else None, settings.config)
    offered = None if judge or dry_run else offer_judge(HOSTS[host], settings)
    judge = judge or offered
    shared = _is_shared(shared, parse_spec(judge or settings.config.judge), settings.config)
    given: dict[str, list[str]] = {
        "judge_shared": [] if shared is None else [str(shared).lower()],  # first, so that it is never unmarked
        "evidence": [] if evidence is None else [str(evidence).lower()],
        "judge": [durable_spec(judge)] if judge else [],
        "strategy": [strategy] if strategy else [],
        "split": [split] if split else [],
    }
    saved = [
        *(("memory", *one) for one in (scoped("memory", memory, checkout, project) if memory else [])),
        *(("add_memory", *one) for one in scoped("add_memory", add_memory or [], checkout, project, adding=True)),
        *((key, words, scope) for key, words in given.items() if words),
    ]
    for key, words, own in saved:
        if not dry_run:
            set_value(key, words, own, is_implied=not project)
        print(
            printable(
                f"{'Would save' if dry_run else 'Saved'} {key} = {', '.join(words) or 'the default'} in {place_of(own)}"
            )
        )
    for change in changes:
        _apply(change, dry_run, "Already installed in")
    if dry_run:
        return

    stop_skipping(add_memory or [], checkout)
    offer_folders(HOSTS[host], load_settings())
    _offer_embedder(load_settings(), scope)
    settings = load_settings()
    # Installing again for another reason must not displace the agent's conversation, or spend the user's tokens.
    is_elsewhere = isinstance(settings.config.judge_spec, Server | Agent)
    if not offered and (judge or not is_elsewhere):
        if settings.config.judge_is_named:
            print(printable(what_goes_where(settings)))
        try_judge(settings)
    with working(settings.config) as (workspace, run):
        workspace.embedder(PATIENT, run)
        sample = _index_notes(HOSTS[host], workspace, settings, run)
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
    if not dry_run:
        background.stop_all()


def _is_shared(given: bool | None, spec: ModelSpec, before: Config) -> bool | None:
    """Decide what to save as `judge_shared`, if anything."""
    if given and not isinstance(spec, Server | Agent):
        raise UsageError("--shared is about a judge on a server. Name it: --judge URL")
    if given is not None or spec == before.judge_spec or same_server(spec, before.judge_spec):
        return given
    if isinstance(spec, Server):
        return any(same_server(spec, server) for one in HOSTS.values() for server in one.servers())
    return False if before.judge_shared and isinstance(spec, Agent) else None


def _offer_embedder(settings: Settings, scope: Checkout | None) -> None:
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


def _index_notes(host: Host, workspace: Workspace, settings: Settings, run: Run) -> str | None:
    """Build the index, and return a text to try the hook on if there are notes."""
    try:
        gather(settings.project, settings.config, run)
        sources = (finder := Finder(settings)).sources(folders := finder.folders(), only_existing=True)
        background.stop(sources)
        report = build_index(workspace, sources, run, _EMBEDDING_SECONDS if settings.config.background else None)
    except MemhintError as error:
        waiting = "there are no notes yet; hints begin when there are. " if isinstance(error, NoMemoryError) else ""
        say(f"warning: {waiting}{error}")
        return None
    print("Memory:")
    print_table([("", str(folder.path), folder.reason) for folder in folders if folder.path in sources.folders])
    print(report.summary())
    if run.noticed(Code.VECTORS_PENDING) and background.start(settings, sources):
        print(
            f"Hints work now. The other passages are embedded in the background, for up to {background.MOST_MINUTES} "
            "minutes. To wait for that instead: memhint index"
        )
    for advice in filter(None, [*advice_on_memory(settings), advice_on_permissions(host, settings, folders)]):
        print(printable(advice))
    return max((f"{block['description']}" for block in report.blocks), key=len, default=None)


def _show_sample(host: str, settings: Settings, text: str) -> None:
    began = time.perf_counter()
    # Its judge has been tried already, and one that runs elsewhere is sent no note before the agent's first message.
    judge = Keyword.NONE if isinstance(settings.config.judge_spec, Server | Agent) else None
    job = Job(str(host), str(settings.project), "sample", HintTask(State.from_text(text, Kind.COLD), []), judge)
    with closing(worker := Child()):
        answer = supervise(job, began, worker)
    seconds = time.perf_counter() - began
    warn([answer.advice] if answer.outcome is Outcome.FAILED and answer.advice else [])
    print(f'\nFor the message "{printable(text)}", the agent would get:\n{answer.text or "no hint"}\n')
    print(
        f"That took {seconds:.1f} s, with {printable(answer.record.get('judge') or 'search alone')}. The wait is never "
        f"over {settings.default_deadline(Kind.COLD):g} s at a first message, or "
        f"{settings.default_deadline(Kind.COMPACTION):g} s after a compaction."
    )
