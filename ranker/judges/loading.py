"""A choice of judge to a running judge, with the profile that the catalogue or its family gives it."""

from collections.abc import Sequence
from pathlib import Path

from memory_index.base import Run
from ranker.errors import ModelError
from ranker.hub import BusyHubError
from ranker.hub.fetch import Downloads, fetch, on_disk
from ranker.hub.spec import Agent, ModelSpec, Profile, Server, catalogue, local_model
from ranker.judges import Judge
from ranker.judges.local import LocalJudge, require_time
from ranker.judges.policy import Choice
from ranker.judges.remote import AgentJudge
from ranker.judges.servers.judge import ServerJudge
from ranker.llama.loading import open_model
from ranker.llama.model import Model


def open_judge(choice: Choice, device: str, run: Run) -> Judge:
    if isinstance(spec := choice.specs[0], Server):
        return ServerJudge(spec, run.deadline)
    if isinstance(spec, Agent) and choice.relay:
        return AgentJudge(spec, choice.relay)
    name, path = find_model(choice.specs, choice.downloads, run)
    require_time(name, path, run.deadline)
    model = open_model(path, device, run.deadline)
    try:
        return LocalJudge(name, model, _profile(model))
    except BaseException:
        model.close()
        raise


def find_model(specs: Sequence[ModelSpec], downloads: Downloads, run: Run) -> tuple[str, Path]:
    """Find the name and file of the first model that is on disk or can be downloaded."""
    failures: list[str] = []
    for source in map(local_model, specs):
        try:
            path = fetch(source, downloads, run.progress)
        except ModelError as error:
            failures.append(str(error))
            if isinstance(error, BusyHubError):  # a few minutes without the default are not worth a fallback's download
                downloads = "never"
            continue
        for failure in failures:
            run.notify(
                f"The fallback judge {source.name} stands in for the default, and adds little. {failure.rstrip('.')}. "
                "A chat model of 4B or more is a better judge, such as your agent's own: --judge agent, URL or FILE"
            )
        return source.name, path
    raise ModelError(failures[0] if downloads == "never" else " ".join(failures))


def _profile(model: Model) -> Profile:
    for name, source in catalogue().judges.items():
        if on_disk(source) == model.path:
            return catalogue().profiles[name]
    names = f"{model.metadata('general.name')} {model.path.name}".lower()
    is_reranker = model.has_rank_head or (model.architecture == "qwen3" and "rerank" in names)
    return catalogue().families[catalogue().family(model.parameters, is_reranker)]
