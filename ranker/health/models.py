"""The checks of the embedder, the judge, its server and its device."""

import shlex
import time
from collections.abc import Iterator
from contextlib import closing

from memory_index.base import NO_DEADLINE, Code, MemhintError, Run
from memory_index.base.text import counted
from memory_index.vectors import pack
from ranker.errors import ModelError
from ranker.health.survey import Finding, Survey
from ranker.hosts import HOSTS
from ranker.hub.fetch import fetch, judges_on_disk
from ranker.hub.spec import Agent, Keyword, ModelSource, Server, catalogue, local_model
from ranker.judges import Judge, checks, trial
from ranker.judges.local import LocalJudge
from ranker.judges.policy import Caller, choose_judge
from ranker.judges.remote import THROUGH_THE_AGENT
from ranker.judges.servers.judge import ServerJudge
from ranker.llama.devices import free_gpu_bytes, thread_count
from ranker.settings.config import Config, Settings
from ranker.tuning import JudgeEvaluation

FIRST_MESSAGE = Caller(is_waiting=True, context_is_new=True)
_ANOTHER = "choose another: memhint config set judge SPEC"


def embedder(survey: Survey) -> Iterator[Finding]:
    run = Run()
    loaded = survey.workspace.embedder(FIRST_MESSAGE, run)
    fault = run.problem
    if loaded and survey.is_thorough:
        fix = "Fetch it again with `memhint models pull`, or choose another: memhint config set embedder SPEC"
        try:
            vectors = {pack(vector) for vector in loaded.embed([note for _, note, _ in checks.PAIRS], "passage")}
            fault = f"{loaded.name} gives every text the same vector. {fix}" if len(vectors) == 1 else None
        except MemhintError as error:
            fault = f"{error} {fix}"
    if fault:
        yield Finding("embedder", "problem", fault, "fix_model")
    else:
        yield Finding("embedder", "ok", loaded.name if loaded else "none")


def server(survey: Survey) -> Iterator[Finding]:
    """Say how the judge and the agent get along there. This evaluates no token, so it displaces nothing."""
    config = survey.settings.config
    if not survey.is_thorough or not isinstance(config.judge_spec, Server):
        return
    try:
        with closing(ServerJudge(config.judge_spec, NO_DEADLINE)) as served:
            name = survey.served_judge = served.name
            slots = served.llama.slots if served.llama else None
    except MemhintError as error:
        yield Finding("server", "problem", f"{error} Start it, or {_ANOTHER}", "fix_model")
        return
    share = "If the agent uses it too, run: memhint config set judge_shared true"
    if config.judge_shared:
        advice = "is shared with the agent, so it is asked only at a first message and right after a compaction. "
        advice += "Other runs use a local judge or none. A server of its own would lift that limit."
        yield Finding("server", "ok", f"{name} {advice}")
    elif slots == 1:
        yield Finding("server", "note", f"{name} has one slot, and each run replaces what is cached. {share}")
    elif slots:
        advice = f"has {slots} slots, and memhint keeps to one. The others stay cached if the server runs with "
        yield Finding("server", "note", f"{name} {advice}--no-kv-unified or --no-cache-idle-slots. {share}")
    else:
        yield Finding("server", "ok", f"{name} is sent the state and the shortlist at every run.")


def judge(survey: Survey) -> Iterator[Finding]:
    config, facts = survey.settings.config, survey.facts
    try:
        facts.judge, may_be_strong = _judge_of(config)
    except ModelError as error:
        facts.judge_in_words = f"none, as {config.shareable()['judge']} is not ready"
        yield Finding("judge", "problem", str(error), "fix_model")
        return
    if survey.is_thorough:
        yield from _try_judge(survey)

    evaluations = _evaluations(survey)
    tune = "memhint tune" + (f" --judge {shlex.quote(config.judge)}" if config.judge_is_named else "")
    for name, evaluation in evaluations.items():
        if evaluation.weights:
            yield Finding("proof", "ok", f"{name} is {evaluation.summary()}.")
        else:
            yield Finding("proof", "note", f"In hooks, {name} is {evaluation.summary()}. To measure it again: {tune}")
    if facts.judge and not evaluations:
        name = survey.served_judge or ("The agent's model" if isinstance(config.judge_spec, Agent) else facts.judge)
        yield Finding("proof", "note", f"{name} is not proven on your sessions. To measure it: {tune}")

    latest = next(reversed(evaluations.values()), None)
    survey.is_judge_evaluated = bool(latest)
    measured = f"{latest.outcome if latest else 'not measured'} on your sessions"
    facts.judge_in_words = f"{facts.judge}, {measured}" if facts.judge else "none, so search alone ranks the notes"
    is_good = latest.weights if latest else may_be_strong
    if facts.judge and config.judge_spec is Keyword.DEFAULT and (slow := trial.shortfall(config)):
        why, runs_at_all = slow
        facts.judge_in_words = f"{facts.judge}, too slow here{' for a first message' * runs_at_all}"
        facts.judge = facts.judge if runs_at_all else None
        yield Finding("judge", "note", f"{why}. {_recommendation(survey.settings, is_too_slow=True)}", "choose_judge")
    elif config.judge_spec is not Keyword.NONE and not is_good:  # `none` is the user's own choice
        yield Finding("judge", "note", _recommendation(survey.settings), "choose_judge")


def _judge_of(config: Config) -> tuple[str | None, bool]:
    """Name the hooks' judge, and say if it may be a strong one. Raise ModelError if it is not there."""
    if isinstance(config.judge_spec, Server | Agent):
        return config.judge, True
    on_disk = judges_on_disk()
    choice = choose_judge(config, FIRST_MESSAGE, on_disk)
    if choice.spec is Keyword.NONE or not (choice.is_named or catalogue().default_judge in on_disk):
        return None, False
    source = local_model(choice.spec)
    fetch(source, "never")
    profile = catalogue().profiles.get(source.name) if isinstance(source, ModelSource) else None
    return source.name, profile.is_capable if profile else True


def _evaluations(survey: Survey) -> dict[str, JudgeEvaluation]:
    """Find what `tune` measured of the judge. A name there begins with the model's, which only its server knows."""
    spec, known = survey.settings.config.judge_spec, survey.tuning.proofs
    if survey.served_judge or not isinstance(spec, Server | Agent):
        return {name: known[name] for name in known if name == (survey.served_judge or survey.facts.judge)}
    end = spec.model + (f" at {spec.origin}" if isinstance(spec, Server) else THROUGH_THE_AGENT)
    return {name: known[name] for name in known if name.endswith(end)}


def _recommendation(settings: Settings, is_too_slow: bool = False) -> str:
    message = "Choose a strong judge, which weeds out notes that only look relevant."
    spec, default = settings.config.judge_spec, catalogue().default_judge
    installed = (host for host in HOSTS.values() if host.installer.is_installed(settings.checkout))
    if all(host.events.lends_model for host in installed) and not isinstance(spec, Agent):
        cost = "Your agent's own model is usually the best. Each hint then costs a request to it."
        return f"{message} {cost} Run: memhint config set judge agent"
    if spec is Keyword.DEFAULT and default not in judges_on_disk():
        size = f"The default is a download of {catalogue().judges[default].megabytes} MB, and runs on this machine."
        return f"{message} {size} Run: memhint models pull {default}"
    advice = f"Try a chat model of 4B or more{', on a server with a GPU' * is_too_slow}."
    return f"{message} {advice} Run: memhint config set judge URL_OR_FILE"


def _try_judge(survey: Survey) -> Iterator[Finding]:
    config, run = survey.settings.config, Run()
    checked = None if isinstance(config.judge_spec, Agent) else survey.workspace.judge(Caller(is_waiting=True), run)
    failure = next((notice for notice in run.notices if notice.code is not Code.OTHER), None)
    if checked:
        yield _canaries(checked.judge)
    elif isinstance(config.judge_spec, Agent):
        yield Finding("judge", "ok", "the agent's own model, asked through the agent. To try it: memhint models check")
    elif config.judge_is_shared:
        pass  # the hooks ask the server, so nobody needs the local judge that could stand in for it
    elif failure:
        yield Finding("judge", "problem" if failure.tell_user else "note", failure.message)
    else:
        yield Finding("judge", "ok", "none")

    cpu = f"CPU, {counted(thread_count(), 'thread')}"
    if not (checked and isinstance(checked.judge, LocalJudge)):
        yield Finding("device", "ok", f"{cpu} (only a local judge would use a GPU)")
    elif checked.judge.model.on_gpu:
        yield Finding("device", "ok", "GPU")
    elif config.device == "cpu":
        yield Finding("device", "ok", f"{cpu} (as configured)")
    elif free_gpu_bytes() is None:
        yield Finding("device", "ok", f"{cpu} (llama.cpp sees no GPU; docs/install.md has GPU builds)")
    else:
        yield Finding("device", "note", "CPU, because the model does not fit on the GPU. Free some of its memory.")


def _canaries(judge: Judge) -> Finding:
    began = time.perf_counter()
    try:
        report = checks.try_canaries(judge, again=True)
    except MemhintError as error:
        return Finding("judge", "problem", f"{error} Check the server, or {_ANOTHER}")
    message = f"{judge.name} passed {report.passed} of 6 canary pairs in {time.perf_counter() - began:.1f} s"
    if report.is_sound:
        return Finding("judge", "ok", message)
    return Finding("judge", "problem", f"{message}, so it has little weight. You may {_ANOTHER}")
