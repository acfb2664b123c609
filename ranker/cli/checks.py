"""Checks of everything that a hint depends on. Each problem names its fix."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Literal

from memory_index.base.deadline import NO_DEADLINE, Deadline
from memory_index.base.errors import MemhintError, NoMemoryError, Shortfall
from memory_index.index import OpenIndex
from ranker.backends.http import is_url
from ranker.hosts.claude_code import install as claude_install
from ranker.hosts.pi import install as pi_install
from ranker.judges import Judge, canaries
from ranker.judges.local import LocalJudge
from ranker.llama.devices import free_gpu_bytes, thread_count
from ranker.records import history
from ranker.settings.config import Config, Settings, load_settings
from ranker.workspace import Workspace

INSTALLERS = {"pi": pi_install, "claude-code": claude_install}
_PATIENCE_SECONDS = 600  # a deadline, so that nothing is downloaded


@dataclass(frozen=True)
class Finding:
    topic: str
    status: Literal["ok", "note", "problem"]
    message: str


def examine() -> list[Finding]:
    try:
        settings = load_settings()
    except MemhintError as error:
        return [Finding("config", "problem", str(error))]
    with Workspace(settings.config) as workspace:
        return [
            *_models(workspace, settings),
            *_notes(workspace, settings),
            *_hooks(settings),
            *_history(settings.config),
        ]


def _models(workspace: Workspace, settings: Settings) -> Iterator[Finding]:
    config, deadline = settings.config, Deadline.after(_PATIENCE_SECONDS)
    warnings: list[str] = []
    embedder = workspace.embedder(deadline, warnings)
    yield (
        Finding("embedder", "problem", warnings.pop())
        if warnings
        else Finding("embedder", "ok", config.embedder if not embedder else embedder.name)
    )

    spec = workspace.judge_spec([])
    seat = workspace.judge(spec, config.strategy, deadline, warnings, only_if_it_pays=True)
    if is_url(config.judge):
        yield _server(config)
    if seat:
        yield _canaries(seat.judge)
    elif warnings:
        yield Finding("judge", "problem" if isinstance(warnings[-1], Shortfall) else "note", warnings[-1])
    elif not config.judge_is_shared:
        yield Finding("judge", "ok", "none")

    model = seat.judge.model if seat and isinstance(seat.judge, LocalJudge) else embedder and embedder.encoder.model
    if model and model.on_gpu:
        yield Finding("device", "ok", "GPU")
    elif model and config.device == "auto" and free_gpu_bytes() is not None:
        yield Finding("device", "note", "CPU, because the model does not fit on the GPU. Free some of its memory.")
    elif model:
        why = "as configured" if config.device == "cpu" else "llama.cpp sees no GPU; docs/install.md has GPU builds"
        yield Finding("device", "ok", f"CPU, {thread_count()} threads ({why})")


def _canaries(judge: Judge) -> Finding:
    began = time.perf_counter()
    try:
        report = canaries.check(judge, again=True)
    except MemhintError as error:
        return Finding(
            "judge", "problem", f"{error} Check the server, or choose another: memhint config set judge SPEC"
        )
    message = f"{judge.name} passed {report.passed} of 6 canary pairs in {time.perf_counter() - began:.1f} s"
    advice = "" if report.is_sound else ", so it only advises. Choose another: memhint config set judge SPEC"
    return Finding("judge", "ok" if report.is_sound else "problem", message + advice)


def _server(config: Config) -> Finding:
    """How the judge and the agent get along there. This evaluates no token, so it displaces nothing."""
    from ranker.judges.servers.judge import ServerJudge

    try:
        with closing(ServerJudge(config.judge, config.strategy, NO_DEADLINE)) as judge:
            slots = judge.llama.slots if judge.llama else None
    except MemhintError as error:
        return Finding("server", "problem", f"{error} Start it, or choose another: memhint config set judge SPEC")
    if config.judge_shared:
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
        sources = settings.sources()
    except MemhintError as error:
        advice = "" if isinstance(error, NoMemoryError) else " Create it, or run: memhint config set memory DIR"
        yield Finding("folders", "problem", f"{error}{advice}")
        return
    yield Finding("folders", "ok", ", ".join(map(str, sources.folders)))
    embedder = workspace.embedder(Deadline.after(_PATIENCE_SECONDS), [])

    def inspect(index: OpenIndex) -> Finding:
        missing = int((~index.mean_vectors(embedder).any(axis=1)).sum()) if embedder else 0
        stale = len(index.changes.indexed) + index.changes.removed
        message = f"{len(index.corpus.files)} notes" + (
            f"; {stale} files had changed and are now indexed" if stale else ""
        )
        if missing:
            return Finding("index", "note", f"{message}; {missing} passages are not embedded. Run: memhint index")
        return Finding("index", "ok", message)

    warnings: list[str] = []
    yield workspace.index(sources, warnings).use(inspect, warnings)
    yield from (Finding("index", "note", warning) for warning in warnings)


def _hooks(settings: Settings) -> Iterator[Finding]:
    found = []
    for host, installer in INSTALLERS.items():
        for project, flag in ((None, ""), (settings.project, " --project")):
            try:
                removal, update = installer.plan(project, None), installer.plan(project, settings.config)
            except MemhintError as error:
                found.append(Finding(host, "problem", str(error)))
                continue
            if removal.before != removal.after and update.before == update.after:
                found.append(Finding(host, "ok", f"installed in {update.path}"))
            elif removal.before != removal.after:
                fix = f"memhint install {host}{flag}"
                found.append(Finding(host, "problem", f"{update.path} is for another install or deadline. Run: {fix}"))
    yield from found or [Finding("hooks", "problem", "None is installed. Run: memhint install pi|claude-code")]


def _history(config: Config) -> Iterator[Finding]:
    warnings: list[str] = []
    runs = list(history.runs(warnings))
    yield from (Finding("history", "note", warning) for warning in warnings[:1])
    if config.shadow:
        yield Finding("shadow", "note", "Hooks rank, but deliver nothing. To end that: memhint config set shadow false")
    if judged := [run.judge_changed_hint for run in runs if run.judge_changed_hint is not None]:
        yield Finding("history", "ok", f"The judge changed the hint in {sum(judged)} of the {len(judged)} runs it had.")
    for run in runs[:1]:
        if run.outcome == "failed" and run.problem:
            fix = "If it ran out of time, run `memhint index`, or raise the deadlines with `memhint config set`."
            cause = " ".join([run.problem.removesuffix(" Run: memhint doctor"), *run.warnings])
            yield Finding("last run", "problem", f"{cause} {fix} If it crashed, `memhint rank TEXT` shows where.")
