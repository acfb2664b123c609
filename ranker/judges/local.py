"""A judge that runs in this process, on the forked-prefix path."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from memory_index.base import Deadline, Share
from ranker import storage
from ranker.errors import ModelError
from ranker.hub.spec import Profile
from ranker.judges import (
    FEWEST_JUDGED,
    NOTES,
    PROMPT_VERSION,
    Prompts,
    Task,
    Verdict,
    label_tokens,
    pace,
    seam,
    too_slow,
)
from ranker.llama.fork import Forker, SavedState
from ranker.llama.model import SLOT, Model, render_chat
from ranker.llama.readouts import UNDECIDED, LabelOdds, Likelihood, RankHead, Readout

Tokens = list[int]

_LIKELIHOOD = f"Current task:\n{SLOT}\n\nThe project note that helps with this task:{SLOT}"
_BLANK_STATE = "N/A"
_MIN_NOTE_TOKENS = 48
_NOTES_WORTH_SHORTENING = 6
_CHARACTERS_PER_TOKEN = 16  # well above any real text, to bound the tokeniser's work
_PROBE_TOKENS = 64
_TOO_SLOW_HOLDS_SECONDS = 30 * 60  # the machine may have been busy


@dataclass(frozen=True)
class PromptTokens:
    head: Tokens
    question: Tokens
    tail: Tokens
    seam: tuple[str, int]  # the opening of the question, which goes with the state
    readout: Readout
    spacer: str = ""  # put before the state and each candidate, since a space belongs to the word after it
    needs_prior: bool = False  # whether a candidate's score for a blank state is subtracted


def prompt_tokens(model: Model, profile: Profile, task: Task = NOTES) -> PromptTokens:
    # The likelihood was made for notes.
    name = profile.readout if task == NOTES or profile.readout == "reranker" else "yes-no"
    if model.is_encoder:
        raise ModelError(f"{model.path.name} is an encoder. A judge must be a causal model, so that it can fork.")
    if name == "likelihood":
        return PromptTokens(*_tokenise(model, _LIKELIHOOD), Likelihood(), spacer="\n", needs_prior=True)
    if name == "reranker":
        return PromptTokens(*_tokenise(model, task.reranker), _reranker_readout(model, task), spacer=" ")
    prompt = render_chat(model, [task.yes_no])
    return PromptTokens(*_tokenise(model, prompt), _labels(model, prompt, is_reranker=False))


def _tokenise(model: Model, prompt: str) -> tuple[Tokens, Tokens, Tokens, tuple[str, int]]:
    texts = prompt.split(SLOT)
    head, question, tail = map(model.tokenise_markup, texts)
    return model.with_bos(head), question, tail, seam(model.tokenise, texts[1], question)


def _reranker_readout(model: Model, task: Task) -> Readout:
    if not model.has_rank_head:  # converted as a plain language model
        return _labels(model, task.reranker, is_reranker=True)
    if model.classifier_labels != ["yes", "no"] or not model.architecture.startswith("qwen3"):
        raise ModelError(f"{model.path.name} has a ranking head that is not Qwen3-Reranker's yes/no head.")
    return RankHead()


def _labels(model: Model, prompt: str, is_reranker: bool) -> LabelOdds:
    return LabelOdds(*label_tokens(model.path.name, model.tokenise_markup, prompt.rpartition(SLOT)[2], is_reranker))


def require_time(name: str, path: Path, deadline: Deadline) -> None:
    """Refuse to load a judge that has just shown that it needs more time than there is."""
    needed = storage.about_models("speeds").get((storage.fingerprint(path), "needs"), _TOO_SLOW_HOLDS_SECONDS)
    if needed and needed >= deadline.remaining:
        raise too_slow(name)


class LocalJudge:
    def __init__(self, name: str, model: Model, profile: Profile) -> None:
        self.name, self.model, self.profile = name, model, profile
        self._prompts: dict[Task, PromptTokens] = {}
        self._prepare(NOTES)
        self._model_id = storage.fingerprint(model.path)
        self.identity = f"{self._model_id} {profile.readout} {PROMPT_VERSION} {self._state_tokens} {self._note_tokens}"
        self._priors = storage.Memo(storage.cache(), "priors")
        self._speed_key = (self._model_id, profile.readout, model.on_gpu)
        self.forker = Forker(model)
        self.forker.tokens_per_second = storage.about_models("speeds").get(self._speed_key, pace.SPEED_HOLDS_SECONDS)

    def close(self) -> None:
        self.forker.close()
        self.model.close()

    def score(self, state: str, candidates: Sequence[str], deadline: Deadline, task: Task) -> Verdict:
        self._prepare(task)
        prompt, before = self.prompt, self.forker.decoded_tokens
        prefix, was_cut, branches = self._fit(state, candidates, deadline)
        if self._seconds_needed(prefix, branches) > deadline.remaining:
            # Measure again before giving up, or a stored speed that is too low would never be corrected.
            self.forker.run(prefix[:_PROBE_TOKENS], [branches[0][:2]], prompt.readout, deadline)
            prefix, was_cut, branches = self._fit(state, candidates, deadline)
        if (needed := self._seconds_needed(prefix, branches)) > deadline.remaining:
            storage.about_models("speeds").set((self._model_id, "needs"), needed)
            return Verdict([None] * len(branches), len(prefix), self._decoded_since(before), was_cut)

        priors = self._prior_scores(branches, deadline.share(Share.JUDGE_PRIORS))
        ready = [at for at, prior in enumerate(priors) if prior is not None]
        values = self._run(prefix, [branches[at] for at in ready], deadline)
        scores: list[float | None] = [None] * len(branches)
        for at, value in zip(ready, values, strict=True):
            scores[at] = None if value is None or value == UNDECIDED else value - (priors[at] or 0.0)

        def prompts() -> Prompts:
            state_tokens = prefix[len(prompt.head) : prompt.seam[1] - len(prompt.question)]
            fitted, shared, *own = map(self.model.detokenise_markup, [state_tokens, prefix, *branches])
            fitted = fitted.removesuffix(prompt.seam[0])
            read = {at: value for at, value in zip(ready, values, strict=True) if value != UNDECIDED}
            return Prompts(fitted, shared, own, [{"read": read.get(at), "prior": priors[at]} for at in range(len(own))])

        decoded = self._decoded_since(before)
        return Verdict(scores, len(prefix), decoded, was_cut, values.count(UNDECIDED), prompts=prompts)

    def _prepare(self, task: Task) -> None:
        if task not in self._prompts:
            self._prompts[task] = prompt_tokens(self.model, self.profile, task)
        self.prompt, sizes = self._prompts[task], task.limits(self.profile)
        room = self.model.context_length - sum(map(len, (self.prompt.head, self.prompt.question, self.prompt.tail)))
        self._note_tokens = min(sizes.note_tokens, room // 2)
        self._state_tokens = min(sizes.state_tokens, room - self._note_tokens)
        if self._state_tokens < pace.FEWEST_STATE_TOKENS:
            length = self.model.context_length
            raise ModelError(f"{self.name} has a context of {length} tokens, too few for a state and a note.")

    def _fit(self, state: str, candidates: Sequence[str], deadline: Deadline) -> tuple[Tokens, bool, list[Tokens]]:
        """Cut the state and the candidates to what this machine has shown that it can decode in the time."""
        frame = len(self.prompt.head) + len(self.prompt.question)
        affordable = pace.affordable_tokens(self.forker.tokens_per_second, deadline) + self._saved_tokens - frame
        passes = 2 if self.prompt.needs_prior else 1
        lengths = [passes * len(self.branch(candidate)) for candidate in candidates]
        prefix, was_cut = self.prefix(state, pace.state_tokens(self._state_tokens, lengths, affordable))
        # Short of time, several shortened notes tell more than one whole one.
        room = (affordable + frame - len(prefix)) / passes
        note_tokens = min(self._note_tokens, max(_MIN_NOTE_TOKENS, room / _NOTES_WORTH_SHORTENING))
        return prefix, was_cut, [self.branch(candidate, int(note_tokens)) for candidate in candidates]

    def _seconds_needed(self, prefix: Tokens, branches: list[Tokens]) -> float:
        tokens = len(prefix) + sum(map(len, branches[:FEWEST_JUDGED])) * (2 if self.prompt.needs_prior else 1)
        return (tokens - self._saved_tokens) / (self.forker.tokens_per_second or math.inf)

    @property
    def _saved_tokens(self) -> int:
        """Count those of the instruction, if its state is on disk."""
        return len(self.prompt.head) * SavedState(self.model, self.forker.layout, self.prompt.head).exists()

    def _decoded_since(self, before: int) -> int:
        """Count the tokens of this call, and store the speed if they have measured it anew."""
        if decoded := self.forker.decoded_tokens - before:
            storage.about_models("speeds").set(self._speed_key, self.forker.tokens_per_second)
        return decoded

    def prefix(self, state: str, budget: int) -> tuple[Tokens, bool]:
        """Make the shared tokens, and tell whether the state's middle was cut out."""
        reach, (breaks, moved) = budget * _CHARACTERS_PER_TOKEN, self.prompt.seam
        tokens = self.model.tokenise(self.prompt.spacer + state[-reach:] + breaks)
        was_cut = len(state) > reach or len(tokens) > budget + moved
        if was_cut:
            opening = self.model.tokenise(self.prompt.spacer + state[:reach])[: budget // 8]
            opening += self.model.tokenise("\n...\n")
            tokens = opening + tokens[len(opening) - budget - moved :]
        return self.prompt.head + tokens + self.prompt.question[moved:], was_cut

    def branch(self, candidate: str, limit: int | None = None) -> Tokens:
        text = self.prompt.spacer + (candidate[: self._note_tokens * _CHARACTERS_PER_TOKEN].strip() or "(empty)")
        return self.model.tokenise(text)[: limit or self._note_tokens] + self.prompt.tail

    def _run(self, prefix: Tokens, branches: list[Tokens], deadline: Deadline) -> list[float | None]:
        return self.forker.run(prefix, branches, self.prompt.readout, deadline, fixed=len(self.prompt.head))

    def _prior_scores(self, branches: list[Tokens], deadline: Deadline) -> list[float | None]:
        """Score each branch for a blank state. It does not depend on the query, so it is computed once."""
        if not self.prompt.needs_prior:
            return [0.0] * len(branches)
        priors: list[float | None] = [self._priors.get((self.identity, branch)) for branch in branches]
        missing = [at for at, prior in enumerate(priors) if prior is None]
        prefix, _ = self.prefix(_BLANK_STATE, pace.FEWEST_STATE_TOKENS)
        values = self._run(prefix, [branches[at] for at in missing], deadline)
        for at, value in zip(missing, values, strict=True):
            priors[at] = value
            if value is not None:
                self._priors.set((self.identity, branches[at]), value)
        return priors
