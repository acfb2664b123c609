"""`memhint doctor`: checks of everything that a hint depends on. Each problem names its fix."""

import shlex
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import asdict
from itertools import islice

import typer

from memory_index.base import NO_DEADLINE, Code, MemhintError, NoMemoryError, Run
from memory_index.sources import idle_patterns
from memory_index.vectors import Embedder, pack
from ranker.cli.folders import advice_on_memory, advice_on_permissions
from ranker.cli.options import Json
from ranker.cli.runs import outcome_of, run_cells
from ranker.cli.streams import print_json, print_table, terminal_width
from ranker.folders import Finder, find_sources
from ranker.hook import background
from ranker.hosts import HOSTS
from ranker.hosts.host import Finding, Outcome
from ranker.hosts.installed import check_hosts, is_installed
from ranker.hub.spec import Agent, Server
from ranker.judges import Judge, checks, trial
from ranker.judges.checks import CheckedJudge
from ranker.judges.local import LocalJudge
from ranker.judges.policy import Caller
from ranker.judges.remote import THROUGH_THE_AGENT
from ranker.judges.servers.judge import ServerJudge
from ranker.llama.devices import free_gpu_bytes, thread_count
from ranker.records import history
from ranker.records.tuning import stored_tuning
from ranker.settings.config import Config, Settings, load_settings
from ranker.tuning import Proof
from ranker.workspace import Workspace

_SHOWN_RUNS = 8
_RUN_FIELDS = ("time", "host", "kind", "cwd", "outcome", "judge", "problem", "warnings", "seconds")
_ANOTHER = "choose another: memhint config set judge SPEC"
_HOOK = Caller(is_waiting=True)


def doctor(as_json: Json = False) -> None:
    """Check the folders, index, models and hooks, and show the last hook runs. Exits 1 if there is a problem.

    \b
      memhint doctor --json
    """
    findings, last = _examine(), list(islice(history.runs(Run()), _SHOWN_RUNS))[::-1]
    if as_json:
        runs = [{name: getattr(run, name) for name in _RUN_FIELDS} for run in last]
        print_json({"findings": [asdict(finding) for finding in findings], "runs": runs})
    else:
        width = terminal_width()
        print_table([(one.status, one.topic, " ".join(one.message.split())) for one in findings], width=width)
        rows = [(*run_cells(run), f"{outcome_of(run)}. {run.problem or ''}") for run in last]
        print("\nLast hook runs:" if rows else "\nNo hook run is recorded.")
        print_table(rows, width=width)
    if any(finding.status == "problem" for finding in findings):
        raise typer.Exit(1)


def _examine() -> list[Finding]:
    try:
        settings = load_settings()
    except MemhintError as error:
        return [Finding("config", "problem", str(error))]
    with Workspace(settings.config) as workspace:
        return [
            *_models(workspace, settings),
            *_notes(workspace, settings),
            *check_hosts(settings),
            *_history(settings.config),
        ]


def _models(workspace: Workspace, settings: Settings) -> Iterator[Finding]:
    config, run = workspace.config, Run()
    embedder = workspace.embedder(_HOOK, run)
    name = embedder.name if embedder else "none"
    fault = run.problem or (_fault_in(embedder) if embedder else None)
    yield Finding("embedder", "problem", fault) if fault else Finding("embedder", "ok", name)

    judge = None
    if isinstance(config.judge_spec, Agent):
        yield from _agent(settings)
    else:
        yield from _judge(judge := workspace.judge(_HOOK, run := Run()), settings, run)

    model = judge.judge.model if judge and isinstance(judge.judge, LocalJudge) else None
    if model and model.on_gpu:
        yield Finding("device", "ok", "GPU")
    elif model and config.device == "auto" and free_gpu_bytes() is not None:
        yield Finding("device", "note", "CPU, because the model does not fit on the GPU. Free some of its memory.")
    elif model:
        why = "as configured" if config.device == "cpu" else "llama.cpp sees no GPU; docs/install.md has GPU builds"
        yield Finding("device", "ok", f"CPU, {thread_count()} threads ({why})")
    elif embedder:
        yield Finding("device", "ok", f"CPU, {thread_count()} threads (only a local judge would use a GPU)")


def _fault_in(embedder: Embedder) -> str | None:
    fix = "Fetch it again with `memhint models pull`, or choose another: memhint config set embedder SPEC"
    try:
        vectors = [pack(vector) for vector in embedder.embed([note for _, note, _ in checks.PAIRS], "passage")]
    except MemhintError as error:
        return f"{error} {fix}"
    return f"{embedder.name} gives every text the same vector. {fix}" if len(set(vectors)) == 1 else None


def _judge(judge: CheckedJudge | None, settings: Settings, run: Run) -> Iterator[Finding]:
    config, names = settings.config, [judge.judge.name] if judge else []
    if isinstance(config.judge_spec, Server):
        try:  # this evaluates no token, so it displaces nothing
            with closing(ServerJudge(config.judge_spec, NO_DEADLINE)) as served:
                names.append(served.name)
                yield _server(served, config.judge_shared)
        except MemhintError as error:
            yield Finding("server", "problem", f"{error} Start it, or {_ANOTHER}")
    if judge:
        yield _canaries(judge.judge)
        if not judge.is_named and (slow := trial.shortfall(config)):
            yield Finding("judge", "note", f"{slow[0]}. You may {_ANOTHER}")
    elif config.judge_is_shared:
        pass  # the hooks ask the server, so nobody needs the local judge that could stand in for it
    elif failure := next((notice for notice in run.notices if notice.code is not Code.OTHER), None):
        yield Finding("judge", "problem" if failure.tell_user else "note", failure.message)
    else:
        yield Finding("judge", "ok", "none")
    yield from (_proof(name, settings) for name in dict.fromkeys(names))


def _agent(settings: Settings) -> Iterator[Finding]:
    yield Finding("judge", "ok", "the agent's own model, asked through the agent. To try it: memhint models check")
    # Which model that is, only a session knows.
    names = [name for name in _proofs(settings) if name.endswith(THROUGH_THE_AGENT)]
    yield from (_proof(name, settings) for name in names or ["The agent's model"])


def _proofs(settings: Settings) -> dict[str, Proof]:
    with suppress(MemhintError):  # the check of the folders says why
        return stored_tuning(find_sources(settings, only_existing=True), Run()).proofs
    return {}


def _proof(name: str, settings: Settings) -> Finding:
    config = settings.config
    tune = "memhint tune" + (f" --judge {shlex.quote(config.judge)}" if config.judge_is_named else "")
    if not (proof := _proofs(settings).get(name)):
        return Finding("proof", "note", f"{name} is not proven on your sessions. To measure it: {tune}")
    if proof.weights:
        return Finding("proof", "ok", f"{name} is {proof.summary()}.")
    return Finding("proof", "note", f"In hooks, {name} is {proof.summary()}. To measure it again: {tune}")


def _canaries(judge: Judge) -> Finding:
    began = time.perf_counter()
    try:
        report = checks.try_canaries(judge, again=True)
    except MemhintError as error:
        return Finding("judge", "problem", f"{error} Check the server, or {_ANOTHER}")
    message = f"{judge.name} passed {report.passed} of 6 canary pairs in {time.perf_counter() - began:.1f} s"
    advice = "" if report.is_sound else f", so it has little weight. You may {_ANOTHER}"
    return Finding("judge", "ok" if report.is_sound else "problem", message + advice)


def _server(judge: ServerJudge, is_shared: bool) -> Finding:
    """Say how the judge and the agent get along there."""
    slots = judge.llama.slots if judge.llama else None
    if is_shared:
        advice = "is shared with the agent, so it is asked only at a first message and right after a compaction. "
        advice += "Other runs use a local judge or none. A server of its own would lift that limit."
        return Finding("server", "ok", f"{judge.name} {advice}")
    mark = "If the agent uses it too, run: memhint config set judge_shared true"
    if slots == 1:
        return Finding("server", "note", f"{judge.name} has one slot, and each run replaces what is cached. {mark}")
    if slots:
        advice = f"has {slots} slots, and memhint keeps to one. The others stay cached if the server runs with "
        return Finding("server", "note", f"{judge.name} {advice}--no-kv-unified or --no-cache-idle-slots. {mark}")
    return Finding("server", "ok", f"{judge.name} is sent the state and the shortlist at every run.")


def _notes(workspace: Workspace, settings: Settings) -> Iterator[Finding]:
    try:
        sources = (finder := Finder(settings)).sources(folders := finder.folders())
    except MemhintError as error:
        fix = "" if isinstance(error, NoMemoryError) else " Create it, or run: memhint config set memory DIR"
        yield Finding("folders", "problem", f"{error}{fix}")
        return
    yield from (Finding("folders", "ok", f"{folder.path} ({folder.reason})") for folder in folders)
    installed = (host for host in HOSTS.values() if is_installed(host, settings))
    permissions = (advice_on_permissions(host, settings, folders) for host in installed)
    advice = [*advice_on_memory(settings), *idle_patterns(sources), *permissions]
    yield from (Finding("folders", "note", one) for one in advice if one)
    embedder, run = workspace.embedder(_HOOK, Run()), Run()
    with workspace.snapshot(sources, run) as snapshot:
        missing = snapshot.vectors(embedder).missing if embedder else 0
    message = f"{len(snapshot.corpus.files)} notes"
    if stale := len(snapshot.changes.indexed) + snapshot.changes.removed:
        message += f"; {stale} files had changed and are now indexed"
    if missing:
        fix = "That goes on in the background." if background.is_running(sources) else "Run: memhint index"
        message += f"; {missing} passages are not embedded. {fix}"
    yield Finding("index", "note" if missing else "ok", message)
    for message, code in {notice.message: notice.code for notice in run.notices}.items():
        yield Finding("index", "problem" if code is Code.NOT_SAVED else "note", message)


def _history(config: Config) -> Iterator[Finding]:
    runs = list(history.runs(reading := Run()))
    yield from (Finding("history", "note", warning) for warning in reading.warnings[:1])
    if config.paused:
        yield Finding("paused", "note", "Hooks do nothing. To end that: memhint config set paused false")
    if config.shadow:
        yield Finding("shadow", "note", "Hooks rank, but deliver nothing. To end that: memhint config set shadow false")
    if judged := [run.judge_changed_hint for run in runs if run.judge_changed_hint is not None]:
        yield Finding("history", "ok", f"The judge changed the hint in {sum(judged)} of the {len(judged)} runs it had.")
    for run in runs[:1]:
        if run.outcome == Outcome.FAILED and run.problem:
            fix = "If it ran out of time, run `memhint index`, or raise the deadlines with `memhint config set`."
            cause = " ".join([run.problem, *run.warnings])
            yield Finding("last run", "problem", f"{cause} {fix} If it crashed, `memhint rank TEXT` shows where.")
