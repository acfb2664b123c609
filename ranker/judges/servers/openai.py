"""An OpenAI-compatible chat endpoint with log-probabilities, such as vLLM's or SGLang's."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from memory_index.base import Deadline
from ranker.backends.http import ChatClient, Connection, run_parallel
from ranker.errors import ModelError
from ranker.judges import Prompts, Task, Verdict
from ranker.judges.servers import log_odds
from ranker.judges.servers.llama_server import LlamaServer
from ranker.llama.model import SLOT

_AT_ONCE = 8
_ALTERNATIVES = 20  # the most that such servers give


class Chat:
    def __init__(self, connection: Connection, llama: LlamaServer | None, deadline: Deadline) -> None:
        self._origin, self._llama = connection.server.origin, llama
        self._client = ChatClient(connection, deadline, llama.model if llama else "")
        self.model, self.parameters = self._client.model, llama.parameters if llama else None

    def ask(self, task: Task, state: str, candidates: Sequence[str], deadline: Deadline) -> Verdict:
        head, question, tail = task.yes_no.split(SLOT)
        shared = head + state + question
        # llama-server caches by slot, so requests side by side would each evaluate the prefix, and evict the others'.
        pinned = {"id_slot": self._llama.choose_slot(deadline)} if self._llama and self._llama.slots > 1 else {}
        fields = {"max_tokens": 1, "logprobs": True, "top_logprobs": _ALTERNATIVES} | pinned
        routing = self._llama.routing if self._llama else None
        jobs = [
            partial(self._client.complete, [shared + text + tail], deadline, routing, **fields) for text in candidates
        ]
        # The first goes alone, and fills the server's prefix cache for the rest.
        replies = run_parallel(jobs[:1], 1) + run_parallel(jobs[1:], 1 if self._llama else _AT_ONCE)
        answers = [self._alternatives(reply) if reply else None for reply in replies]
        scores = [None if answer is None else _score(answer) for answer in answers]
        if any(answers) and all(score is None for score in scores):
            raise ModelError(f"{self.model} answers neither yes nor no. It may be thinking first: turn that off.")
        usage = [_usage(reply) for reply in replies if reply]
        prefix_tokens = min((cached for _, cached in usage[1:]), default=0)
        prompts = Prompts(state, shared, [text + tail for text in candidates], list(answers))
        decoded, undecided = sum(sent - cached for sent, cached in usage), scores.count(None) - answers.count(None)
        return Verdict(scores, prefix_tokens, decoded, undecided=undecided, prompts=lambda: prompts)

    def _alternatives(self, reply: Any) -> list[dict[str, Any]]:
        content = (reply["choices"][0].get("logprobs") or {}).get("content")
        if not content or not content[0].get("top_logprobs"):
            raise ModelError(f"{self._origin} gives no log-probabilities, which a judge needs.")
        return [{"token": one["token"], "logprob": one["logprob"]} for one in content[0]["top_logprobs"]]


def _score(alternatives: list[dict[str, Any]]) -> float | None:
    """Return None if neither label is among them. One that is missing is at most as likely as the last one listed."""
    probabilities = [(str(one["token"]).strip().lower(), math.exp(min(one["logprob"], 0))) for one in alternatives]
    yes, no = ([probability for token, probability in probabilities if token == label] for label in ("yes", "no"))
    least = [min(probability for _, probability in probabilities)]
    return log_odds(yes or least, no or least) if yes or no else None


def _usage(reply: Any) -> tuple[int, int]:
    """Count the prompt's tokens, and those among them that were cached, as far as the server tells."""
    usage = reply.get("usage") or {}
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    return int(usage.get("prompt_tokens") or 0), int(cached or (reply.get("timings") or {}).get("cache_n") or 0)
