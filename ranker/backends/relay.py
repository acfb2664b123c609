"""Questions for the agent's own model. The host puts them to it, with credentials that memhint never sees."""

import queue
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from memory_index.base import Deadline
from ranker.backends.circuit_breaker import CircuitBreaker
from ranker.backends.replies import Completion, explain
from ranker.errors import ModelError
from ranker.hub.spec import Server, parse_spec


@dataclass(frozen=True)
class AgentModel:
    provider: str
    id: str
    url: str

    @property
    def server(self) -> Server | None:
        return spec if isinstance(spec := parse_spec(self.url), Server) else None

    @property
    def is_self_hosted(self) -> bool:
        """Tell whether it may run in a single slot, where any other request displaces the agent's conversation."""
        return bool(self.server and self.server.is_local) or self.url.lower().startswith("http://")


@dataclass
class Relay:
    """A question has `id`, `prompt`, `model`, `max_tokens` and `seconds`.

    A reply has `id`, and `error` or `text`. With a text, the host may tell its `tokens`, and that it `is_cut_off`.
    """

    model: AgentModel
    send: Callable[[dict[str, Any]], None]
    replies: "queue.Queue[dict[str, Any]]" = field(default_factory=queue.Queue)
    _asked: int = 0
    _breakers: dict[str, CircuitBreaker] = field(default_factory=dict)  # by model

    def complete(self, model: str, prompt: str, max_tokens: int, deadline: Deadline) -> Completion:
        self._asked += 1
        provider = self.model.provider
        question = {"id": self._asked, "prompt": prompt, "model": model, "max_tokens": max_tokens}
        if model not in self._breakers:
            self._breakers[model] = CircuitBreaker(provider, model)
        with self._breakers[model].waiting(deadline) as seconds:
            self.send(question | {"seconds": seconds})
            reply = self._reply(Deadline.after(seconds))
        if "error" not in reply:
            return Completion(
                str(reply.get("text") or ""), int(reply.get("tokens") or 0), bool(reply.get("is_cut_off"))
            )
        error = str(reply["error"])
        is_refused = re.search(r"\b40[13]\b", error)
        instead = "it refused the credentials" if is_refused else None
        raise ModelError(f"{provider} failed: {explain(error, instead)}")

    def _reply(self, ends: Deadline) -> dict[str, Any]:
        with suppress(queue.Empty):
            while (reply := self.replies.get(timeout=ends.remaining)).get("id", self._asked) != self._asked:
                pass  # it answers a question that was given up
            return reply
        raise TimeoutError
