"""`memhint install`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from memory_index.base import Code, MemhintError, NoMemoryError, Run, UsageError
from memory_index.base.text import printable
from memory_index.languages import languages_of
from memory_index.sources import read_note, scan
from ranker.cli.folders import offer_folders, place_of, scoped, stop_skipping
from ranker.cli.host_files import apply, chosen_hosts, plan_for, require_writable, titles
from ranker.cli.hosts import AnyHostName
from ranker.cli.offer_judge import offer_judge, try_judge, what_goes_where
from ranker.cli.options import DryRun, ForProject, JudgeSpec, Memory, SplitName, StrategyName, durable_spec
from ranker.cli.sample import show_sample
from ranker.cli.streams import print_table, say, tell
from ranker.cli.work import working
from ranker.context import catch_up
from ranker.folders import Finder, find_sources
from ranker.folders.advice import advice_on_memory, advice_on_permissions
from ranker.hook import background
from ranker.hosts import HOSTS
from ranker.hosts.host import Host
from ranker.hub.spec import Agent, Keyword, ModelSpec, Server, catalogue, parse_spec, same_server
from ranker.indexing import build_index, require_saved
from ranker.judges.policy import PATIENT
from ranker.settings.config import Config, Settings, load_settings, user_file
from ranker.settings.edit import set_value
from ranker.settings.project import Checkout
from ranker.workspace import Workspace

_MULTILINGUAL_EMBEDDER = "multilingual-minilm-l12"
_FOREIGN_SHARE = 0.2
_EMBEDDING_SECONDS = 2
_SAMPLED_NOTES, _SAMPLED_CHARACTERS = 200, 4000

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
    host: AnyHostName = None,
    memory: Memory = None,
    add_memory: _AddMemory = None,
    judge: JudgeSpec = None,
    shared: _Shared = None,
    strategy: StrategyName = None,
    split: SplitName = None,
    evidence: _Evidence = None,
    project: ForProject = False,
    dry_run: DryRun = False,
) -> None:
    """Add memhint to your agents, fetch the models and build the index. Safe to run again.

    \b
      memhint install
      memhint install claude-code --judge agent
      memhint install pi --project --add-memory docs
      memhint install pi --judge http://127.0.0.1:9931 --shared
    """
    hosts = chosen_hosts(host, judge, evidence)
    judge_host = min(hosts, key=lambda one: (not one.installer.borrow_model, not one.events.lends_model))
    settings = load_settings().overridden(strategy=strategy)
    checkout = settings.checkout
    scope = checkout if project else None
    changes = {one.name: plan_for(one, checkout.root if project else None, settings) for one in hosts}
    if not dry_run:
        require_writable(changes.values())
    offered = None if judge or dry_run else offer_judge(judge_host, settings)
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
        tell(f"{'Would save' if dry_run else 'Saved'} {key} = {', '.join(words) or 'the default'} in {place_of(own)}")
    for name, planned in changes.items():
        apply(planned, dry_run)
        if not planned:
            tell(f"{HOSTS[name].title} has memhint's package, and needs nothing else.")
    if dry_run:
        return

    stop_skipping(add_memory or [], checkout)
    offer_folders(min(hosts, key=lambda one: len(one.events.skill_folders)), load_settings())
    _offer_embedder(load_settings(), scope)
    settings = load_settings()
    about_the_judge = None if offered else _check_judge(settings, judge_host, is_new=bool(judge))
    with working(settings.config) as (workspace, run):
        workspace.embedder(PATIENT, run)
        description = _index_notes(hosts, workspace, settings, run)
    for one in hosts:
        tell(f"To let {one.title} also search the notes in mid-task:")
        print(" ", printable(one.installer.search_tool))
    tell(f"Restart {titles(hosts)} to begin. `memhint status` shows how it goes.")
    if description:
        show_sample(hosts[0].name, settings, description)
    # What still stands in the way comes last.
    for advice in filter(None, [*(one.installer.approval(checkout) for one in hosts), about_the_judge]):
        tell(advice)


def _check_judge(settings: Settings, judge_host: Host, is_new: bool) -> str | None:
    """Try the judge, and return what to say at the end if the user's own is not known to work."""
    # Installing again for another reason must not displace the agent's conversation, or spend the user's tokens.
    if not is_new and isinstance(settings.config.judge_spec, Server | Agent):
        return "Your judge was not contacted. To check it: memhint doctor"
    if settings.config.judge_is_named:
        tell(what_goes_where(settings))
    if try_judge(settings, judge_host) or not settings.config.judge_is_named:
        return None
    return "Your judge did not work, and until it does, hints come from search alone. To check it: memhint doctor"


def _is_shared(given: bool | None, spec: ModelSpec, before: Config) -> bool | None:
    """Decide what to save as `judge_shared`, if anything."""
    if given and not isinstance(spec, Server | Agent):
        raise UsageError("--shared is about a judge on a server. Name it: --judge URL")
    if given is not None or spec == before.judge_spec or same_server(spec, before.judge_spec):
        return given
    if isinstance(spec, Server):
        return any(same_server(spec, server) for one in HOSTS.values() for server in one.installer.servers())
    return False if before.judge_shared and isinstance(spec, Agent) else None


def _offer_embedder(settings: Settings, scope: Checkout | None) -> None:
    if settings.config.embedder != Keyword.DEFAULT or (share := _foreign_share(settings)) < _FOREIGN_SHARE:
        return
    tell(
        f"About {share:.0%} of the notes are not in English, which is all that the default embedder knows. "
        f"A multilingual one is a download of {catalogue().embedders[_MULTILINGUAL_EMBEDDER].megabytes} MB, and takes "
        "twice as long."
    )
    if not (sys.stdin and sys.stdin.isatty()):
        flag = " --project" if scope else ""
        tell(f"To use it: memhint config set{flag} embedder {_MULTILINGUAL_EMBEDDER} && memhint index")
    elif typer.confirm("Use the multilingual embedder?"):
        set_value("embedder", [_MULTILINGUAL_EMBEDDER], scope)
        tell(f"Saved embedder = {_MULTILINGUAL_EMBEDDER} in {user_file()}")


def _foreign_share(settings: Settings) -> float:
    """Estimate the share of the notes that are not in English. Indexing, which follows, reports any fault."""
    files, is_foreign = [], []
    with suppress(MemhintError):
        files = scan(find_sources(settings, only_existing=True), Run())
    for file in files[:: len(files) // _SAMPLED_NOTES + 1]:
        with suppress(MemhintError):
            is_foreign.append(bool(languages_of(read_note(file)[:_SAMPLED_CHARACTERS])))
    return sum(is_foreign) / max(len(is_foreign), 1)


def _index_notes(hosts: list[Host], workspace: Workspace, settings: Settings, run: Run) -> str | None:
    """Build the index, and return the longest description in it."""
    try:
        catch_up(settings.project, settings.config, run)
        finder = Finder(settings)
        folders = finder.folders()
        sources = finder.sources(folders, only_existing=True)
        background.stop(sources)
        report = build_index(workspace, sources, run, _EMBEDDING_SECONDS if settings.config.background else None)
        require_saved(run)
    except MemhintError as error:
        waiting = "there are no notes yet; hints begin when there are. " if isinstance(error, NoMemoryError) else ""
        say(f"warning: {waiting}{error}")
        return None
    tell("Memory:")
    print_table([("", str(folder.path), folder.reason) for folder in folders if folder.path in sources.folders])
    tell(report.summary())
    if run.noticed(Code.VECTORS_PENDING) and background.start(settings, sources):
        tell(
            f"Hints work now. The other passages are embedded in the background, for up to {background.MOST_MINUTES} "
            "minutes. To wait for that instead: memhint index"
        )
    permissions = (advice_on_permissions(host, settings, folders) for host in hosts)
    for advice in filter(None, [*advice_on_memory(settings), *permissions]):
        tell(advice)
    return max((f"{block['description']}" for block in report.blocks), key=len, default=None)
