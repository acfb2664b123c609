"""How memhint stands in this project, and what would help most, as far as files alone can tell."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from memory_index.base import Code, Deadline, MemhintError, NoMemoryError, Run, Share
from memory_index.sources import Sources, scan
from ranker import storage
from ranker.check import check
from ranker.context import reads_of
from ranker.errors import ModelError
from ranker.evaluate.tune import FEWEST_CASES
from ranker.evaluate.uptake import notes_read_after
from ranker.folders import find_sources
from ranker.hook import background
from ranker.hook.policy import is_disabled
from ranker.hosts import HOSTS
from ranker.hosts.host import Finding, Outcome
from ranker.hosts.installed import check_hosts, is_installed
from ranker.hub.fetch import fetch, judges_on_disk
from ranker.hub.spec import Agent, Keyword, ModelSource, Server, catalogue, local_model
from ranker.judges import trial
from ranker.judges.policy import Caller, choose_judge
from ranker.judges.remote import THROUGH_THE_AGENT
from ranker.records import history
from ranker.records.history import HookRun
from ranker.records.tuning import stored_tuning
from ranker.search.retrieve import POOL_NOTES
from ranker.settings.config import Config, Settings, load_settings
from ranker.settings.project import project_root
from ranker.state.past import PastRead
from ranker.tuning import UNTUNED, Proof, Tuning
from ranker.workspace import Workspace

_SECONDS = 2  # for each step that catches up with the files
_TUNING_LASTS = 30 * 24 * 3600
_FIRST_MESSAGE = Caller(is_waiting=True, context_is_new=True)
_SILENT, _TROUBLED = "gives no hints here", "has a problem"
_DOCTOR = "memhint doctor"
# Every step, the most helpful first. JSON has these names.
_ORDER = (
    *("fix_config", "install", "fix_host", "add_notes", "fix_model", "fix_run", "unpause", "end_shadow"),
    *("index", "first_message", "choose_judge", "tune", "update_host"),
)


@dataclass(frozen=True)
class Step:
    name: str
    message: str
    command: str | None = None
    verdict: str = ""  # what is wrong until it is taken; none if it only improves things


@dataclass
class Standing:
    config: Config | None = None  # None: it cannot be read
    hosts: list[Finding] = field(default_factory=list)
    folders: tuple[Path, ...] = ()
    notes: int = 0
    index: str | None = None
    to_mend: int = 0  # what `check` found in the time that there was
    judge: str | None = None  # the one that a hook would ask
    judge_in_words: str = ""
    runs: list[HookRun] = field(default_factory=list)  # newest first
    read: dict[str, list[str]] = field(default_factory=dict)  # by a run's id, where it is known
    steps: list[Step] = field(default_factory=list)

    @property
    def step(self) -> Step | None:
        return min(self.steps, key=lambda step: _ORDER.index(step.name), default=None)


def survey() -> Standing:
    try:
        settings = load_settings()
    except MemhintError as error:
        runs = list(history.runs(Run(), project_root(Path.cwd().resolve())))
        return Standing(runs=runs, steps=[Step("fix_config", f"Fix the config. {error}", verdict=_SILENT)])
    found = Standing(settings.config, list(check_hosts(settings)))
    if settings.config.history:
        found.runs = list(history.runs(Run(), settings.project))
        found.read = notes_read_after(found.runs)
    reading = Run(Deadline.after(_SECONDS))
    reads = reads_of(settings.project, reading) if settings.config.uses_context else ()
    sources = _look_at_notes(settings, found, reading.noticed(Code.PAST_PENDING))
    tuning = stored_tuning(sources, Run()) if sources else UNTUNED
    proof = _look_at_judge(settings, tuning, found)
    found.steps += [*_host_steps(found.hosts), *_run_steps(settings.config, found.runs, tuning)]
    if sources and (tuning is UNTUNED or (found.judge and not proof)):
        found.steps += _tune_steps(settings.config, sources, reads)
    return found


def _told(name: str, message: str, verdict: str = "") -> Step:
    """Make a step of another check's message, which may end with its fix."""
    problem, has_fix, command = message.rpartition(" Run: ")
    return Step(name, problem, command, verdict) if has_fix else Step(name, message, _DOCTOR, verdict)


def _host_steps(findings: list[Finding]) -> Iterator[Step]:
    for one in findings:
        if one.topic == "hooks":
            yield Step("install", "Install memhint in your agents.", "memhint install", _SILENT)
        elif one.status == "problem":
            yield _told("fix_host", f"Fix {one.topic}: {one.message}", _TROUBLED)
        elif one.status == "note":
            yield _told("update_host", f"Look at {one.topic}: {one.message}")


def _look_at_notes(settings: Settings, found: Standing, past_is_pending: bool) -> Sources | None:
    add, loading = "memhint config set --project add_memory DIR", Run()
    try:
        sources = find_sources(settings, only_existing=True, deadline=Deadline.after(_SECONDS / Share.LIST_FOLDERS))
        run = Run(Deadline.after(_SECONDS))
        with Workspace(settings.config) as workspace, workspace.snapshot(sources, run) as snapshot:
            embedder = workspace.embedder(_FIRST_MESSAGE, loading)
            missing = snapshot.vectors(embedder).missing if embedder else 0
            if settings.config.uses_context:  # or git is not to be read unasked
                found.to_mend = len(check(snapshot, settings, Run(Deadline.after(_SECONDS))).findings)
    except MemhintError as error:
        is_none = isinstance(error, NoMemoryError) and not settings.config.memory
        message = "Add notes: name a folder of Markdown files for memhint to rank." if is_none else str(error)
        found.steps.append(Step("add_notes", message, add if isinstance(error, NoMemoryError) else _DOCTOR, _SILENT))
        return None
    is_pending = run.noticed(Code.NOTES_PENDING)
    found.folders, found.notes = sources.folders, len(snapshot.files if is_pending else snapshot.corpus.files)
    if not found.notes:
        message = "Add notes: the folders have none. Put Markdown files there, or name another folder."
        found.steps.append(Step("add_notes", message, add, _SILENT))
    if loading.problem:
        found.steps.append(_told("fix_model", loading.problem, _TROUBLED))
    if not (is_pending or past_is_pending or missing > POOL_NOTES):  # a hook embeds that many by itself
        found.index = "ready"
    elif background.is_running(sources):
        found.index = "being built"
    else:
        found.index = "unfinished"
        found.steps.append(Step("index", "Finish the index. Until then, search may miss some notes.", "memhint index"))
    return sources


def _look_at_judge(settings: Settings, tuning: Tuning, found: Standing) -> Proof | None:
    config, spec = settings.config, settings.config.judge_spec
    try:
        found.judge, is_capable = _judge_of(config)
    except ModelError as error:
        found.judge_in_words = f"none, as {config.shareable()['judge']} is not ready"
        found.steps.append(_told("fix_model", str(error), _TROUBLED))
        return None
    # Only the server or the session knows the model's name, with which a proof's name begins.
    end = f" at {spec.origin}" if isinstance(spec, Server) else THROUGH_THE_AGENT if isinstance(spec, Agent) else None
    model = spec.model if isinstance(spec, Server | Agent) else ""
    fitting = [name for name in tuning.proofs if (name.endswith(model + end) if end else name == found.judge)]
    proof = tuning.proofs[fitting[-1]] if fitting else None
    measured = f"{proof.outcome} on your sessions" if proof else "not measured on your sessions"
    found.judge_in_words = f"{found.judge}, {measured}" if found.judge else "none, so search alone ranks the notes"
    if found.judge and spec is Keyword.DEFAULT and (slow := trial.shortfall(config)):
        why, runs_at_all = slow
        found.judge_in_words = f"{found.judge}, too slow here{' for a first message' * runs_at_all}"
        found.judge = found.judge if runs_at_all else None
        faster = _judge_step(settings, is_too_slow=True)
        found.steps.append(replace(faster, message=f"{why}. {faster.message}"))
    elif spec is not Keyword.NONE and not (proof.weights if proof else is_capable):  # `none` is the user's own choice
        found.steps.append(_judge_step(settings))
    return proof


def _judge_of(config: Config) -> tuple[str | None, bool]:
    """Name the hooks' judge, and say if it may be a strong one. Raise ModelError if it is not there."""
    if isinstance(config.judge_spec, Server | Agent):
        return config.judge, True
    on_disk = judges_on_disk()
    choice = choose_judge(config, _FIRST_MESSAGE, on_disk)
    if choice.spec is Keyword.NONE or not (choice.is_named or catalogue().default_judge in on_disk):
        return None, False
    fetch(source := local_model(choice.spec), "never")
    profile = catalogue().profiles.get(source.name) if isinstance(source, ModelSource) else None
    return source.name, profile.is_capable if profile else True


def _judge_step(settings: Settings, is_too_slow: bool = False) -> Step:
    message, spec = "Choose a strong judge, which weeds out notes that only look relevant.", settings.config.judge_spec
    default = catalogue().default_judge
    lend = all(host.lends_model for host in HOSTS.values() if is_installed(host, settings))
    if lend and not isinstance(spec, Agent):
        cost = "Your agent's own model is usually the best. Each hint then costs a request to it."
        return Step("choose_judge", f"{message} {cost}", "memhint config set judge agent")
    if spec is Keyword.DEFAULT and default not in judges_on_disk():
        size = f"The default is a download of {catalogue().judges[default].megabytes} MB, and runs on this machine."
        return Step("choose_judge", f"{message} {size}", f"memhint models pull {default}")
    advice = f"Try a chat model of 4B or more{', on a server with a GPU' * is_too_slow}."
    return Step("choose_judge", f"{message} {advice}", "memhint config set judge URL_OR_FILE")


def _run_steps(config: Config, runs: list[HookRun], tuning: Tuning) -> Iterator[Step]:
    if config.paused:
        yield Step("unpause", "Let the hooks run again.", "memhint config set paused false", _SILENT)
    if is_disabled():
        yield Step("unpause", "Unset MEMHINT_DISABLE: it pauses the hooks of an agent started here.", verdict=_SILENT)
    if config.shadow:
        message = "End shadow mode, in which hints are recorded but never shown to the agent."
        yield Step("end_shadow", message, "memhint config set shadow false", _SILENT)
    if config.history and not runs:
        yield Step("first_message", "Restart your agent in this project, and give it a task.")
    for last in runs[:1]:
        # A judge that `tune` switched off is told as a problem too, and has a step of its own.
        if last.outcome == Outcome.FAILED or (last.problem and not any(map(last.problem.count, tuning.switched_off))):
            yield Step("fix_run", f"Check the last run's problem: {last.problem or 'it failed.'}", _DOCTOR, _TROUBLED)


def note_tuning(sources: Sources, config: Config) -> None:
    """Remember that `tune` ran. It may rightly adopt nothing, and is then not worth asking for again at once."""
    storage.Memo(storage.cache(), "tuned").set([sources.identity, config.judge], True)


def _tune_steps(config: Config, sources: Sources, reads: tuple[PastRead, ...]) -> Iterator[Step]:
    if not reads or storage.Memo(storage.cache(), "tuned").get([sources.identity, config.judge], _TUNING_LASTS):
        return
    # Each of these sessions has at least one checkpoint that `tune` can use.
    notes = {file.real for file in scan(sources, Run())}
    if (count := len({read.session for read in reads if read.note in notes and not read.was_hinted})) >= FEWEST_CASES:
        message = f"Fit the ranking to the {count} past sessions in which the agent chose a note by itself."
        yield Step("tune", message, "memhint tune")
