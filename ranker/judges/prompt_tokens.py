"""A task's wording as a local model's tokens, and where its answer is read."""

from dataclasses import dataclass

from ranker.errors import ModelError
from ranker.hub.catalogue import Profile
from ranker.judges.wording import LIKELIHOOD, NOTES, Task, label_tokens
from ranker.llama.model import Model
from ranker.llama.readouts import LabelOdds, Likelihood, RankHead, Readout
from ranker.llama.template import SLOT, render_chat


@dataclass(frozen=True)
class PromptTokens:
    head: list[int]
    question: list[int]
    tail: list[int]
    readout: Readout
    spacer: str = ""  # put before the state and each candidate, since a space belongs to the word after it
    needs_prior: bool = False  # whether a candidate's score for a blank state is subtracted


def prompt_tokens(model: Model, profile: Profile, task: Task = NOTES) -> PromptTokens:
    # The likelihood was made for notes.
    name = profile.readout if task == NOTES or profile.readout == "reranker" else "yes-no"
    if model.is_encoder:
        raise ModelError(f"{model.path.name} is an encoder. A judge must be a causal model, so that it can fork.")
    if name == "likelihood":
        return PromptTokens(*_tokenise(model, LIKELIHOOD), Likelihood(), spacer="\n", needs_prior=True)
    if name == "reranker":
        return PromptTokens(*_tokenise(model, task.reranker), _reranker_readout(model, task), spacer=" ")
    prompt = render_chat(model, [task.yes_no])
    return PromptTokens(*_tokenise(model, prompt), _labels(model, prompt, is_reranker=False))


def _tokenise(model: Model, prompt: str) -> tuple[list[int], list[int], list[int]]:
    head, question, tail = map(model.tokenise_markup, prompt.split(SLOT))
    return model.with_bos(head), question, tail


def _reranker_readout(model: Model, task: Task) -> Readout:
    if not model.has_rank_head:  # converted as a plain language model
        return _labels(model, task.reranker, is_reranker=True)
    if model.classifier_labels != ["yes", "no"] or not model.architecture.startswith("qwen3"):
        raise ModelError(f"{model.path.name} has a ranking head that is not Qwen3-Reranker's yes/no head.")
    return RankHead()


def _labels(model: Model, prompt: str, is_reranker: bool) -> LabelOdds:
    return LabelOdds(*label_tokens(model.path.name, model.tokenise_markup, prompt.rpartition(SLOT)[2], is_reranker))
