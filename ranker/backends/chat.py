"""An OpenAI-compatible chat endpoint, as the describer and the judge ask it."""

from typing import Any

from memory_index.base.deadline import Deadline
from ranker.backends.http import Connection, RefusedError
from ranker.errors import ModelError
from ranker.hub.spec import CHAT
from ranker.llama.template import chat_messages

NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}


class ChatClient:
    def __init__(
        self, connection: Connection, deadline: Deadline, model: str = "", query: dict[str, str] | None = None
    ) -> None:
        self._connection, self._query = connection, query
        self._options: dict[str, Any] = NO_THINKING
        self.model = model or connection.server.model or self._only_model(deadline)

    def complete(self, turns: list[str], deadline: Deadline, **fields: object) -> Any:
        """Send the turns, with thinking off where the server knows that option, and return its whole reply."""
        body = {"model": self.model, "messages": chat_messages(turns), "temperature": 0} | fields
        options = self._options
        try:
            return self._connection.ask(self._connection.server.api_base + CHAT, deadline, body | options, self._query)
        except RefusedError as error:
            if not any(name in error.body for name in options):
                raise
        self._options = {}  # a strict server refuses a field that it does not know
        return self.complete(turns, deadline, **fields)

    def _only_model(self, deadline: Deadline) -> str:
        server = self._connection.server
        names = [str(model["id"]) for model in self._connection.ask(f"{server.api_base}/models", deadline)["data"]]
        if len(names) != 1:
            url = server.origin + server.api_base
            raise ModelError(f"{url} has {len(names)} models. Name one as {url}#MODEL: {', '.join(names[:8])}")
        return names[0]
