"""An OpenAI-compatible chat endpoint, such as that of vLLM, SGLang, Ollama or LM Studio."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from memory_index.base import Deadline
from ranker.backends.http import ChatClient, Connection, RefusedError, run_parallel
from ranker.backends.replies import Completion
from ranker.errors import ModelError
from ranker.judges import Prompts, Task, Verdict
from ranker.judges.servers import log_odds
from ranker.judges.servers.llama_server import LlamaServer
from ranker.llama.model import SLOT
from ranker.llama.readouts import LEAST_LABEL_PROBABILITY

_AT_ONCE = 8
_ALTERNATIVES = 20  # the most that such servers give


class NoProbabilitiesError(ModelError):
    """The server tells none for yes and no, so the model has to be asked for text."""


class Chat:
    answers_all_at_once = False

    def __init__(self, connection: Connection, llama: LlamaServer | None, deadline: Deadline) -> None:
        self._llama, self._routing = llama, llama.routing if llama else None
        self._client = ChatClient(connection, deadline, llama.model if llama else "")
        self.model = self._client.model

    def ask(self, task: Task, state: str, candidates: Sequence[str], deadline: Deadline) -> Verdict:
        head, question, tail = task.yes_no.split(SLOT)
        shared = head + state + question
        fields = {"max_tokens": 1, "logprobs": True, "top_logprobs": _ALTERNATIVES} | self._pinned(deadline)
        jobs = [partial(self._first_token, shared + text + tail, fields, deadline) for text in candidates]
        # The first goes alone, and fills the server's prefix cache for the rest.
        replies = run_parallel(jobs[:1], 1) + run_parallel(jobs[1:], 1 if self._llama else _AT_ONCE)
        answers = [reply and reply[0] for reply in replies]
        scores = [_score(answer) if answer else None for answer in answers]
        if any(answers) and all(score is None for score in scores):
            raise NoProbabilitiesError(f"{self.model} answers neither yes nor no.")
        usage = [_usage(reply[1]) for reply in replies if reply]
        prefix_tokens = min((cached for _, cached in usage[1:]), default=0)
        prompts = Prompts(state, shared, [text + tail for text in candidates], list(answers))
        decoded = sum(sent - cached for sent, cached in usage)
        undecided = scores.count(None) - answers.count(None)
        return Verdict(scores, prefix_tokens, decoded, undecided=undecided, prompts=lambda: prompts)

    def complete(self, prompt: str, max_tokens: int, deadline: Deadline) -> Completion:
        reply = self._client.complete([prompt], deadline, self._routing, max_tokens, **self._pinned(deadline))
        sent, cached = _usage(reply)
        written = int((reply.get("usage") or {}).get("completion_tokens") or 0)
        choice = reply["choices"][0]
        text = str(choice["message"].get("content") or "")
        return Completion(text, sent - cached + written, choice.get("finish_reason") == "length")

    def _pinned(self, deadline: Deadline) -> dict[str, int]:
        # llama-server caches by slot, so requests side by side would each evaluate the prefix, and evict the others'.
        return {"id_slot": self._llama.choose_slot(deadline)} if self._llama and self._llama.slots > 1 else {}

    def _first_token(self, prompt: str, fields: dict[str, int], deadline: Deadline) -> tuple[list[dict[str, Any]], Any]:
        """Ask, and return the likeliest first tokens with the whole reply."""
        try:
            reply = self._client.complete([prompt], deadline, self._routing, **fields)
        except RefusedError as error:
            if error.status in (400, 403, 422) and "logprob" in error.body.lower():
                raise NoProbabilitiesError(str(error)) from None
            raise
        choice = reply["choices"][0]
        content = (choice.get("logprobs") or {}).get("content")
        said = choice.get("message") or {}
        if not content or not content[0].get("top_logprobs") or said.get("reasoning") or said.get("reasoning_content"):
            raise NoProbabilitiesError(f"{self.model} gives no log-probabilities for its answer.")
        return [{"token": one["token"], "logprob": one["logprob"]} for one in content[0]["top_logprobs"]], reply


def _score(alternatives: list[dict[str, Any]]) -> float | None:
    """Return None if it says neither. A label that is missing is at most as likely as the last one listed."""
    probabilities = [(str(one["token"]).strip().lower(), math.exp(min(one["logprob"], 0))) for one in alternatives]
    yes, no = ([probability for token, probability in probabilities if token == label] for label in ("yes", "no"))
    least = [min(probability for _, probability in probabilities)]
    return log_odds(yes or least, no or least) if sum(yes + no) >= LEAST_LABEL_PROBABILITY else None


def _usage(reply: Any) -> tuple[int, int]:
    """Count the prompt's tokens, and those among them that were cached, as far as the server tells."""
    usage = reply.get("usage") or {}
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    return int(usage.get("prompt_tokens") or 0), int(cached or (reply.get("timings") or {}).get("cache_n") or 0)
