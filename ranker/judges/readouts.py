"""How a judge is asked, and where its answer is read.

Every prompt has the form `head, state, question | candidate, tail`. All that is left of the bar is shared by the
branches, so the question comes before the candidate.
"""

import json
from dataclasses import dataclass

import numpy as np

from ranker.catalogue import Profile, data_path
from ranker.llama import ModelError
from ranker.llama.model import Model
from ranker.llama.readings import FittedHead, LabelOdds, Likelihood, RankHead, Reading
from ranker.llama.template import SLOT, render_chat

# Raise this when a prompt or a fitted head changes, so that cached scores are not reused.
PROMPT_VERSION = 1

_YES_NO = (
    "A coding agent keeps notes in its memory. This is the agent's current state, with the newest work last:\n\n"
    f"{SLOT}\n\n"
    "Would reading the following note help the agent with what it is doing now? Answer only Yes or No.\n\n"
    f"Note:\n{SLOT}"
)
# The wording around the instruction is what Qwen3-Reranker was trained on.
_RERANKER = (
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct "
    'provided. Note that the answer can only be "yes" or "no".<|im_end|>\n<|im_start|>user\n'
    "<Instruct>: Given the current state of a coding agent, retrieve the notes that help with its current task\n"
    f"<Query>:{SLOT}\n<Document>:{SLOT}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"
)
_QUESTION = "Task:\n{}\n\nWould the following note help with this task? Answer Yes or No.\n\nNote:\n{}"
FEW_SHOT = [
    _QUESTION.format("The upload fails for large files", "Proxy limits\nnginx rejects bodies over 1 MB by default."),
    "Yes",
    _QUESTION.format("The upload fails for large files", "File names\nTest files end in _test and sit by the code."),
    "No",
    _QUESTION.format("Add a column to the orders table", "Order emails\nThe receipt template is in mail/order.html."),
    "No",
    _QUESTION.format("Add a column to the orders table", "Schema changes\nEach needs a migration with a rollback."),
    "Yes",
    _QUESTION.format(SLOT, SLOT),
]
LIKELIHOOD = f"Current task:\n{SLOT}\n\nThe project note that helps with this task:{SLOT}"


@dataclass(frozen=True)
class Readout:
    head: list[int]
    question: list[int]
    tail: list[int]
    reading: Reading
    lead: str = ""  # put before the state and each candidate, since a space belongs to the word after it
    needs_prior: bool = False  # whether a candidate's score for a blank state is subtracted


def build_readout(model: Model, profile: Profile) -> Readout:
    name = profile.readout
    if model.is_encoder:
        raise ModelError(f"{model.path.name} is an encoder. A judge must be a causal model, so that it can fork.")
    if name == "likelihood":
        return Readout(*_tokenise(model, LIKELIHOOD), Likelihood(), lead="\n", needs_prior=True)
    if name == "reranker":
        return Readout(*_tokenise(model, _RERANKER), _reranker_reading(model), lead=" ")
    prompt = render_chat(model, FEW_SHOT if name == "few-shot" else [_YES_NO])
    if profile.head:
        fitted = json.loads(data_path(profile.head).read_bytes())
        return Readout(*_tokenise(model, prompt), FittedHead(tuple(fitted["layers"]), np.array(fitted["weights"])))
    return Readout(*_tokenise(model, prompt), _labels(model, prompt, ("Yes", "yes"), ("No", "no")))


def _tokenise(model: Model, prompt: str) -> tuple[list[int], list[int], list[int]]:
    head, question, tail = map(model.tokenise_markup, prompt.split(SLOT))
    return model.with_bos(head), question, tail


def _reranker_reading(model: Model) -> Reading:
    if not model.has_rank_head:  # converted as a plain language model
        return _labels(model, _RERANKER, ("yes",), ("no",))
    if model.classifier_labels != ["yes", "no"] or not model.architecture.startswith("qwen3"):
        raise ModelError(f"{model.path.name} has a ranking head that is not Qwen3-Reranker's yes/no head.")
    return RankHead()


def _labels(model: Model, prompt: str, yes: tuple[str, ...], no: tuple[str, ...]) -> LabelOdds:
    """Each label's first token as it is spelled at the answer's position."""
    tail = prompt.rpartition(SLOT)[2]
    before = model.tokenise_markup(tail)

    def first_tokens(words: tuple[str, ...]) -> set[int]:
        answered = (model.tokenise_markup(tail + word) for word in words)
        return {tokens[len(before)] for tokens in answered if tokens[: len(before)] == before != tokens}

    for_yes, for_no = first_tokens(yes), first_tokens(no)
    if not for_yes or not for_no or for_yes & for_no:
        raise ModelError(f"{model.path.name} has no distinct tokens for yes and no after its chat template.")
    return LabelOdds(sorted(for_yes), sorted(for_no))
