"""A choice of judge to a running judge, with the profile that the catalogue or its family gives it."""

from memory_index.base import Run
from ranker.hub.fetch import fetch, on_disk
from ranker.hub.spec import Agent, Profile, Server, catalogue, local_model
from ranker.judges import Judge
from ranker.judges.local import LocalJudge, require_time
from ranker.judges.policy import Choice
from ranker.judges.remote import AgentJudge
from ranker.judges.servers.judge import ServerJudge
from ranker.llama.loading import open_model
from ranker.llama.model import Model


def open_judge(choice: Choice, device: str, run: Run) -> Judge:
    spec = choice.spec
    if isinstance(spec, Server):
        return ServerJudge(spec, run.deadline)
    if isinstance(spec, Agent) and choice.relay:
        return AgentJudge(spec, choice.relay)
    source = local_model(spec)
    path = fetch(source, choice.downloads, run.progress)
    require_time(source.name, path, run.deadline)
    model = open_model(path, device, run.deadline)
    try:
        return LocalJudge(source.name, model, _profile(model))
    except BaseException:
        model.close()
        raise


def _profile(model: Model) -> Profile:
    for name, source in catalogue().judges.items():
        if on_disk(source) == model.path:
            return catalogue().profiles[name]
    names = f"{model.metadata('general.name')} {model.path.name}".lower()
    is_reranker = model.has_rank_head or (model.architecture == "qwen3" and "rerank" in names)
    return catalogue().families[catalogue().family(model.parameters, is_reranker)]
