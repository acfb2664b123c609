"""A judge spec to a running judge, with the profile that the catalogue or its family gives it."""

from dataclasses import replace
from pathlib import Path

from memory_index.base.deadline import Deadline
from memory_index.base.progress import Progress
from ranker.backends.http import is_url
from ranker.errors import ModelError
from ranker.hub.catalogue import ModelSource, Profile, catalogue
from ranker.hub.fetch import Downloads, cached_path, fetch, locate
from ranker.judges import Judge
from ranker.judges.local import LocalJudge
from ranker.llama.model import Model, open_model


def open_judge(
    spec: str, strategy: str, device: str, downloads: Downloads, deadline: Deadline, progress: Progress
) -> tuple[Judge, list[str]]:
    """The judge, and a warning for each default that it stands in for."""
    if is_url(spec):
        from ranker.judges.servers.judge import ServerJudge

        return ServerJudge(spec, strategy, deadline), []
    name, path, warnings = find_judge(spec, downloads, progress)
    return load_judge(name, path, strategy, device, deadline), warnings


def find_judge(spec: str, downloads: Downloads, progress: Progress) -> tuple[str, Path, list[str]]:
    """The judge's name and file, and a warning for each default that it stands in for."""
    if spec != "default":
        model = locate(spec)
        return model.name, fetch(model, downloads, progress), []
    failures: list[str] = []
    defaults = [catalogue().judges[name] for name in catalogue().default_judges]
    for source in defaults:
        try:
            path = fetch(source, downloads, progress)
        except ModelError as error:
            failures.append(str(error))
        else:
            return source.name, path, [_fallback_warning(source, failure) for failure in failures]
    raise ModelError(failures[0] if downloads == "never" else " ".join(failures))


def _fallback_warning(fallback: ModelSource, failure: str) -> str:
    return (
        f"The fallback judge {fallback.name} stands in for the default, and adds little. {failure.rstrip('.')}. "
        "Any GGUF of a Qwen3-Reranker, or of a chat model of 4B or more, is a better judge: --judge FILE"
    )


def load_judge(name: str, path: Path, strategy: str, device: str, deadline: Deadline) -> LocalJudge:
    model = open_model(path, device, deadline)
    try:
        return LocalJudge(name, model, _for_strategy(_profile(model), strategy))
    except BaseException:
        model.close()
        raise


def _profile(model: Model) -> Profile:
    for name, source in catalogue().judges.items():
        if cached_path(source) == model.path:
            return catalogue().profiles[name]
    names = f"{model.metadata('general.name')} {model.path.name}".lower()
    is_reranker = model.has_rank_head or (model.architecture == "qwen3" and "rerank" in names)
    return catalogue().families[catalogue().family(model.parameters, is_reranker)]


def _for_strategy(profile: Profile, strategy: str) -> Profile:
    if strategy == "cascade":
        return profile
    asked = catalogue().families["reranker" if profile.readout == "reranker" else "large"]
    return replace(asked, provenance="unmeasured")
