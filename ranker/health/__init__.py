"""The one list of checks behind `status` and `doctor`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from memory_index.base import Code, Deadline, MemhintError, NoMemoryError, Run, Share
from memory_index.base.text import counted
from memory_index.sources import Sources, idle_patterns, scan
from ranker import storage
from ranker.check import check
from ranker.context import reads_of
from ranker.evaluate.tune import FEWEST_CASES
from ranker.evaluate.uptake import notes_read_after
from ranker.folders import Finder
from ranker.folders.advice import advice_on_memory, advice_on_permissions
from ranker.health import models
from ranker.health.survey import Facts, Finding, Survey
from ranker.hook import background
from ranker.hook.policy import is_disabled
from ranker.hosts import HOSTS
from ranker.hosts.events import Outcome
from ranker.hosts.host import Host
from ranker.records import history
from ranker.records.tuning import stored_tuning
from ranker.search.retrieve import POOL_NOTES
from ranker.settings.config import Config, Settings, load_settings
from ranker.settings.project import project_root
from ranker.tuning import UNTUNED
from ranker.workspace import Workspace

MUCH_TO_MEND = 5
_SECONDS = 2  # for each step that catches up with the files
_TUNING_LASTS = 30 * 24 * 3600
_ENOUGH_RUNS = 10  # to tell that hints are never given, or never read
_ADD_NOTES = "Run: memhint config set --project add_memory DIR"


def examine(is_thorough: bool) -> Facts:
    """Run every check. Unless it is thorough, that loads no judge and contacts no server."""
    try:
        settings = load_settings()
    except MemhintError as error:
        runs = list(history.runs(Run(), project_root(Path.cwd().resolve())))
        return Facts(findings=[Finding("config", "problem", str(error), "fix_config")], runs=runs)
    with Workspace(settings.config) as workspace:
        survey = Survey(settings, workspace, is_thorough, Facts(settings.config))
        for run_check in _CHECKS:
            survey.facts.findings += run_check(survey)
    return survey.facts


def _hosts(survey: Survey) -> Iterator[Finding]:
    found = [finding for host in HOSTS.values() for finding in _host(host, survey.settings)]
    yield from found or [Finding("hooks", "problem", "None is installed. Run: memhint install", "install")]


def _host(host: Host, settings: Settings) -> Iterator[Finding]:
    name, installer = host.name, host.installer
    for project, flag in ((None, ""), (settings.project, " --project")):
        try:
            changes = installer.plan(project, settings.config) if installer.has_own_files(project) else []
        except MemhintError as error:
            yield Finding(name, "problem", str(error), "fix_host")
            continue
        due = [change for change in changes if change.is_due]
        fix = f"Run: memhint install {name}{flag}"
        if broken := next((change for change in due if change.is_needed), None):
            yield Finding(name, "problem", f"{broken.path} is for another install or deadline. {fix}", "fix_host")
        elif due:
            yield Finding(
                name, "note", f"installed in {changes[0].path}, without the newest hook. {fix}", "update_host"
            )
        elif changes:
            yield Finding(name, "ok", f"installed in {changes[0].path}")
    if file := installer.package_file(settings.checkout):
        yield Finding(name, "ok", f"installed as a package, in {file}")
    if installer.is_installed(settings.checkout) and (missing := installer.approval(settings.checkout)):
        yield Finding(name, "problem", missing, "fix_host")


def _folders(survey: Survey) -> Iterator[Finding]:
    settings = survey.settings
    finder = Finder(settings, _deadline(survey, _SECONDS / Share.LIST_FOLDERS))
    create = "Create it, or name another. Run: memhint config set memory DIR"
    try:
        folders = finder.folders()
        sources = finder.sources(folders, only_existing=True)
    except MemhintError as error:
        message = f"{error} {create}"
        if isinstance(error, NoMemoryError) and not settings.config.memory:
            message = f"{error if survey.is_thorough else 'There is no folder of Markdown notes.'} {_ADD_NOTES}"
        yield Finding("folders", "problem", message, "add_notes")
        return
    survey.facts.sources = sources
    survey.tuning = stored_tuning(sources, Run())
    for folder in folders:
        if folder.path in sources.folders:
            yield Finding("folders", "ok", f"{folder.path} ({folder.reason})")
        else:
            yield Finding(
                "folders", "problem", f"The memory folder {folder.path} does not exist. {create}", "fix_notes"
            )
    installed = (host for host in HOSTS.values() if host.installer.is_installed(settings.checkout))
    permissions = (advice_on_permissions(host, settings, folders) for host in installed)
    for advice in filter(None, [*advice_on_memory(settings), *idle_patterns(sources), *permissions]):
        yield Finding("folders", "note", advice)


def _index(survey: Survey) -> Iterator[Finding]:
    settings, facts = survey.settings, survey.facts
    if not facts.sources:
        return
    reading = Run(Deadline.after(_SECONDS))
    if settings.config.uses_context:
        survey.reads = reads_of(settings.project, reading)
    embedder = survey.workspace.embedder(models.FIRST_MESSAGE, Run())
    run = Run(_deadline(survey, _SECONDS))
    to_mend = []
    try:
        with survey.workspace.snapshot(facts.sources, run) as snapshot:
            missing = snapshot.vectors(embedder).missing if embedder else 0
            if settings.config.uses_context:  # or git is not to be read unasked
                to_mend = check(snapshot, settings, Run(Deadline.after(_SECONDS))).findings
    except MemhintError as error:
        yield Finding("index", "problem", str(error), "add_notes")
        return
    is_pending = run.noticed(Code.NOTES_PENDING)
    facts.notes = len(snapshot.files if is_pending else snapshot.corpus.files)
    if not facts.notes:
        message = f"The folders have no notes. Put Markdown files there, or name another folder. {_ADD_NOTES}"
        yield Finding("index", "note", message, "add_notes")

    message = counted(facts.notes, "note")
    if stale := len(snapshot.changes.indexed) + snapshot.changes.removed:
        message += f"; {counted(stale, 'changed file')} now indexed"
    if missing:
        message += f"; {counted(missing, 'passage')} not embedded"
    # A hook embeds a pool's worth of passages by itself.
    is_ready = not (is_pending or reading.noticed(Code.PAST_PENDING) or missing > POOL_NOTES)
    if (missing or not is_ready) and background.is_running(facts.sources):
        facts.index = "ready" if is_ready else "being built"
        yield Finding("index", "note", f"{message}. That goes on in the background.")
    elif is_ready:
        facts.index = "ready"
        yield Finding("index", "note", f"{message}. Run: memhint index") if missing else Finding("index", "ok", message)
    else:
        facts.index = "unfinished"
        yield Finding("index", "note", f"The index is unfinished: {message}. Run: memhint index", "index")

    for notice in {notice.message: notice for notice in run.notices}.values():
        status: Literal["note", "problem"] = "problem" if notice.code is Code.NOT_SAVED else "note"
        is_for_the_user = notice.path or notice.code in (Code.TO_MEND, Code.NOT_SAVED)
        yield Finding("index", status, notice.message, "fix_notes" if is_for_the_user else None)
    facts.to_mend = len(to_mend)
    if facts.to_mend >= MUCH_TO_MEND:
        misleading = sum(one.kind != "no_description" for one in to_mend)
        message = f"The notes have {facts.to_mend:,} things to mend. Run: memhint check"
        yield Finding("notes", "note", message, "mend_notes" if misleading >= MUCH_TO_MEND else None)


def _switches(survey: Survey) -> Iterator[Finding]:
    config = survey.settings.config
    if config.paused:
        yield Finding("paused", "note", "Hooks are paused. Run: memhint config set paused false", "unpause")
    if is_disabled():
        yield Finding(
            "paused", "note", "Unset MEMHINT_DISABLE: it pauses the hooks of an agent started here.", "unpause"
        )
    if config.shadow:
        message = "In shadow mode, hints are recorded but never delivered. Run: memhint config set shadow false"
        yield Finding("shadow", "note", message, "end_shadow")


def _runs(survey: Survey) -> Iterator[Finding]:
    if not survey.settings.config.history:
        return
    facts, reading = survey.facts, Run()
    # The fault that brings someone to `doctor` may have come up in any project.
    runs = facts.runs = list(history.runs(reading, None if survey.is_thorough else survey.settings.project))
    facts.read = notes_read_after(runs)
    yield from (Finding("history", "note", warning) for warning in reading.warnings[:1])
    if not runs:
        yield Finding("history", "ok", "Restart your agent in this project, and give it a task.", "first_message")
        return
    if judged := [run.judge_changed_hint for run in runs if run.judge_changed_hint is not None]:
        yield Finding("history", "ok", f"The judge changed the hint in {sum(judged)} of {counted(len(judged), 'run')}.")

    last = runs[0]
    if last.outcome == Outcome.FAILED:
        fix = "If it ran out of time, run `memhint index`, or raise the deadlines with `memhint config set`. "
        fix += "If it crashed, `memhint rank TEXT` shows where."
        cause = " ".join([last.problem or "The last run failed.", *last.warnings])
        yield Finding("last run", "problem" if last.problem else "note", f"{cause} {fix}", "fix_run")
    elif last.problem and not any(
        name in last.problem for name in survey.tuning.switched_off
    ):  # which has its own step
        yield Finding("last run", "note", f"The last run had a problem: {last.problem}", "fix_run")

    if len(facts.read) >= _ENOUGH_RUNS and not any(facts.read.values()):
        message = f"The agent followed none of {len(facts.read)} hints. See if they fit. Run: memhint log"
        yield Finding("hints", "note", message, "review_hints")
    elif len(runs) >= _ENOUGH_RUNS and not any(run.hinted for run in runs):
        message = f"None of {len(runs)} runs gave a hint. See why the last one did not. Run: memhint log 1 --explain"
        yield Finding("hints", "note", message, "review_hints")


def _tuning(survey: Survey) -> Iterator[Finding]:
    sources = survey.facts.sources
    is_complete = survey.tuning is not UNTUNED and (survey.is_judge_evaluated or not survey.facts.judge)
    if not sources or not survey.reads or is_complete:
        return
    if storage.Memo(storage.cache(), "tuned").get([sources.identity, survey.settings.config.judge], _TUNING_LASTS):
        return
    # Each of these sessions has at least one checkpoint that `tune` can use.
    notes = {file.real for file in scan(sources, Run())}
    sessions = {read.session for read in survey.reads if read.note in notes and not read.was_hinted}
    if len(sessions) >= FEWEST_CASES:
        message = f"Fit the ranking to the {len(sessions)} past sessions in which the agent chose a note by itself."
        yield Finding("tuning", "note", f"{message} Run: memhint tune", "tune")


def note_tuning(sources: Sources, config: Config) -> None:
    """Remember that `tune` ran. It may rightly adopt nothing, and is then not worth asking for again at once."""
    storage.Memo(storage.cache(), "tuned").set([sources.identity, config.judge], True)


def _deadline(survey: Survey, seconds: float) -> Deadline:
    return Deadline.after(None if survey.is_thorough else seconds)


_CHECKS = (_hosts, _folders, _index, models.embedder, models.server, models.judge, _switches, _runs, _tuning)
