"""A judge that runs in this process, on the forked-prefix path."""

import math
from collections.abc import Sequence

from memory_index.base.deadline import NO_DEADLINE, Deadline
from ranker import storage
from ranker.errors import ModelError
from ranker.hub.catalogue import Profile
from ranker.judges import FEWEST_JUDGED, Prompts, Verdict
from ranker.judges.prompt_tokens import prompt_tokens
from ranker.judges.wording import NOTES, PROMPT_VERSION, Task
from ranker.llama.fork import Forker
from ranker.llama.model import Model
from ranker.storage import fingerprint
from ranker.storage.memo import Memo, about_models

_BLANK_STATE = "N/A"
_MIN_STATE_TOKENS = 32
_MIN_NOTE_TOKENS = 48
_NOTES_WORTH_SHORTENING = 6
_STATE_SHARE_OF_TIME = 0.35
_CHARACTERS_PER_TOKEN = 16  # well above any real text, to bound the tokeniser's work


class LocalJudge:
    def __init__(self, name: str, model: Model, profile: Profile) -> None:
        self.name = name
        self.profile = profile
        self.model = model
        self.prompt = prompt_tokens(model, profile)
        self._prompts = {NOTES: self.prompt}
        self._note_tokens = min(profile.note_tokens, self._room() // 2)
        self._state_tokens = min(profile.state_tokens, self._room() - self._note_tokens)
        if self._state_tokens < _MIN_STATE_TOKENS:
            raise ModelError(f"{name} has a context of {model.context_length} tokens, too few for a state and a note.")
        model_id = fingerprint(model.path)
        self.identity = f"{model_id} {profile.readout} {PROMPT_VERSION} {self._state_tokens} {self._note_tokens}"
        self._priors = Memo(storage.cache(), "priors")
        self._speeds = about_models("speeds")
        self._speed_key = f"{model_id} {profile.readout} gpu={model.on_gpu}"
        self.forker = Forker(model)
        self.forker.tokens_per_second = self._speeds.get(self._speed_key)

    def close(self) -> None:
        self.forker.close()
        self.model.close()

    def score(
        self, state: str, candidates: Sequence[str], deadline: Deadline = NO_DEADLINE, task: Task = NOTES
    ) -> Verdict:
        if task not in self._prompts:
            self._prompts[task] = prompt_tokens(self.model, self.profile, task)
        self.prompt = prompt = self._prompts[task]
        before = self.forker.decoded_tokens
        affordable = self._affordable_tokens(deadline)
        state_tokens = min(self._state_tokens, max(_MIN_STATE_TOKENS, affordable * _STATE_SHARE_OF_TIME))
        prefix, was_cut = self.prefix(state, int(min(state_tokens, self._room() - self._note_tokens)))
        # Short of time, several shortened notes tell more than one whole one.
        room = (affordable - len(prefix)) / (2 if self.prompt.needs_prior else 1)
        note_tokens = min(self._note_tokens, max(_MIN_NOTE_TOKENS, room / _NOTES_WORTH_SHORTENING))
        branches = [self.branch(candidate, int(note_tokens)) for candidate in candidates]
        if sum(map(len, branches[:FEWEST_JUDGED])) > room:
            return Verdict([None] * len(branches), len(prefix), 0, was_cut)

        priors = self._prior_scores(branches, deadline.share(0.45))
        ready = [at for at, prior in enumerate(priors) if prior is not None]
        values = self._run(prefix, [branches[at] for at in ready], deadline)
        scores: list[float | None] = [None] * len(branches)
        for at, value in zip(ready, values, strict=True):
            scores[at] = None if value is None else value - (priors[at] or 0.0)
        self._speeds.set(self._speed_key, self.forker.tokens_per_second)

        def prompts() -> Prompts:
            fitted, shared, *own = map(
                self.model.detokenise_markup, [prefix[len(prompt.head) : -len(prompt.question)], prefix, *branches]
            )
            read = dict(zip(ready, values, strict=True))
            return Prompts(fitted, shared, own, [{"read": read.get(at), "prior": priors[at]} for at in range(len(own))])

        return Verdict(scores, len(prefix), self.forker.decoded_tokens - before, was_cut, prompts)

    def prefix(self, state: str, budget: int) -> tuple[list[int], bool]:
        """The shared tokens, and whether the state was cut. A long state keeps its opening and, mostly, its end."""
        reach = budget * _CHARACTERS_PER_TOKEN
        tokens = self.model.tokenise(self.prompt.spacer + state[-reach:])
        was_cut = len(state) > reach or len(tokens) > budget
        if was_cut:
            opening = self.model.tokenise(self.prompt.spacer + state[:reach])[: budget // 8]
            opening += self.model.tokenise("\n...\n")
            tokens = opening + tokens[len(opening) - budget :]
        return self.prompt.head + tokens + self.prompt.question, was_cut

    def branch(self, candidate: str, limit: int | None = None) -> list[int]:
        text = self.prompt.spacer + (candidate[: self._note_tokens * _CHARACTERS_PER_TOKEN].strip() or "(empty)")
        return self.model.tokenise(text)[: limit or self._note_tokens] + self.prompt.tail

    def _room(self) -> int:
        return self.model.context_length - sum(map(len, (self.prompt.head, self.prompt.question, self.prompt.tail)))

    def _run(self, prefix: list[int], branches: list[list[int]], deadline: Deadline) -> list[float | None]:
        return self.forker.run(prefix, branches, self.prompt.readout, deadline, fixed=len(self.prompt.head))

    def _affordable_tokens(self, deadline: Deadline) -> float:
        """By the speed that this machine has shown with this model, in this run or an earlier one."""
        speed = self.forker.tokens_per_second
        return speed * deadline.remaining if speed else math.inf

    def _prior_scores(self, branches: list[list[int]], deadline: Deadline) -> list[float | None]:
        """Each branch's score for a blank state. It does not depend on the query, so it is computed once."""
        if not self.prompt.needs_prior:
            return [0.0] * len(branches)
        priors: list[float | None] = [self._priors.get((self.identity, branch)) for branch in branches]
        missing = [at for at, prior in enumerate(priors) if prior is None]
        prefix, _ = self.prefix(_BLANK_STATE, _MIN_STATE_TOKENS)
        values = self._run(prefix, [branches[at] for at in missing], deadline)
        for at, value in zip(missing, values, strict=True):
            priors[at] = value
            if value is not None:
                self._priors.set((self.identity, branches[at]), value)
        return priors
