"""An OpenAI-compatible chat endpoint with log-probabilities, such as vLLM's or SGLang's."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from memory_index.base.deadline import Deadline
from ranker.backends.http import Connection, RefusedError, run_parallel
from ranker.errors import ModelError
from ranker.judges import Prompts, Verdict
from ranker.judges.servers import log_odds
from ranker.judges.servers.llama_server import LlamaServer
from ranker.judges.wording import Task
from ranker.llama.template import SLOT

_AT_ONCE = 8
_ALTERNATIVES = 20  # the most that such servers give
_NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}


class Chat:
    def __init__(self, connection: Connection, base: str, llama: LlamaServer | None, deadline: Deadline) -> None:
        self._connection, self._base, self._llama = connection, base, llama
        self._options: dict[str, Any] = _NO_THINKING
        self.parameters = llama.parameters if llama else None
        self.model = llama.model if llama else connection.address.model or self._only_model(deadline)

    def ask(self, task: Task, state: str, candidates: Sequence[str], deadline: Deadline) -> Verdict:
        head, question, tail = task.yes_no.split(SLOT)
        shared = head + state + question
        # llama-server caches by slot, so requests side by side would each evaluate the prefix, and evict the others'.
        pinned = {"id_slot": self._llama.choose_slot(deadline)} if self._llama and self._llama.slots > 1 else {}
        jobs = [partial(self._complete, shared + text + tail, pinned, deadline) for text in candidates]
        # The first goes alone, and fills the server's prefix cache for the rest.
        replies = run_parallel(jobs[:1], 1) + run_parallel(jobs[1:], 1 if self._llama else _AT_ONCE)
        answers = [self._alternatives(reply) if reply else None for reply in replies]
        scores = [None if answer is None else _score(answer) for answer in answers]
        if any(answers) and all(score is None for score in scores):
            raise ModelError(f"{self.model} answers neither yes nor no. It may be thinking first: turn that off.")
        usage = [_usage(reply) for reply in replies if reply]
        prefix_tokens = min((cached for _, cached in usage[1:]), default=0)
        prompts = Prompts(state, shared, [text + tail for text in candidates], list(answers))
        return Verdict(scores, prefix_tokens, sum(sent - cached for sent, cached in usage), prompts=lambda: prompts)

    def _complete(self, prompt: str, pinned: dict[str, int], deadline: Deadline) -> Any:
        request = {"model": self.model, "messages": [{"role": "user", "content": prompt}], "max_tokens": 1}
        reading = {"temperature": 0, "logprobs": True, "top_logprobs": _ALTERNATIVES}
        body = request | reading | pinned | self._options
        try:
            if self._llama:
                return self._llama.ask("/v1/chat/completions", deadline, body)
            return self._connection.ask(f"{self._base}/chat/completions", deadline, body)
        except RefusedError as error:
            if not any(name in error.body for name in self._options):
                raise
        self._options = {}  # a strict server refuses a field that it does not know
        return self._complete(prompt, pinned, deadline)

    def _alternatives(self, reply: Any) -> list[dict[str, Any]]:
        content = (reply["choices"][0].get("logprobs") or {}).get("content")
        if not content or not content[0].get("top_logprobs"):
            raise ModelError(f"{self._connection.address.origin} gives no log-probabilities, which a judge needs.")
        return [{"token": one["token"], "logprob": one["logprob"]} for one in content[0]["top_logprobs"]]

    def _only_model(self, deadline: Deadline) -> str:
        names = [str(model["id"]) for model in self._connection.ask(f"{self._base}/models", deadline)["data"]]
        if len(names) != 1:
            url = self._connection.address.origin + self._base
            raise ModelError(f"{url} has {len(names)} models. Name one as {url}#MODEL: {', '.join(names[:8])}")
        return names[0]


def _score(alternatives: list[dict[str, Any]]) -> float | None:
    """None if neither label is among them. One that is missing is at most as likely as the last one listed."""
    probabilities = [(str(one["token"]).strip().lower(), math.exp(min(one["logprob"], 0))) for one in alternatives]
    yes, no = ([probability for token, probability in probabilities if token == label] for label in ("yes", "no"))
    least = [min(probability for _, probability in probabilities)]
    return log_odds(yes or least, no or least) if yes or no else None


def _usage(reply: Any) -> tuple[int, int]:
    """The prompt's tokens, and those among them that were cached, as far as the server tells."""
    usage = reply.get("usage") or {}
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    return int(usage.get("prompt_tokens") or 0), int(cached or (reply.get("timings") or {}).get("cache_n") or 0)
