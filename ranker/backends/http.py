"""JSON requests to a server that the user named, within a deadline and without showing its key."""

import json
import os
import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from memory_index.base import Deadline
from ranker.backends.circuit_breaker import CircuitBreaker
from ranker.backends.replies import REFUSAL_CHARACTERS, explain
from ranker.errors import ModelError, OutOfTimeError
from ranker.hub.spec import CHAT, GENERAL_KEY, Server
from ranker.llama.model import chat_messages

if TYPE_CHECKING:
    from httpx2 import Response

T = TypeVar("T")

# A service's own key goes to that service alone.
_SERVICE_KEYS = {"api.typesafe.ai": "TYPESAFE_API_KEY", "openrouter.ai": "OPENROUTER_API_KEY"}
_RETRIES = 2
_CONNECT_SECONDS = 5
MAX_REPLY_BYTES = 8 * 2**20
_THINKING_TOKENS = 1500
_ADVICE = {401: "Put its key in {key}.", 402: "The account has no credit.", 403: "Put its key in {key}."}
# vLLM and llama-server obey the first; Ollama and LM Studio drop it in silence, and obey the second.
NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}, "reasoning_effort": "none"}
# Fields that a strict server may refuse, each with the words by which its refusal is known.
_OPTIONAL = {
    "chat_template_kwargs": "chat_template_kwargs",
    "reasoning_effort": "reasoning",
    "temperature": "temperature",
    "max_tokens": r"max_completion_tokens\S* instead",  # Ollama would ignore that one, so it cannot go first
}


class RefusedError(ModelError):
    def __init__(self, message: str, status: int, body: str) -> None:
        super().__init__(message)
        self.status = status
        self.body = body


def key_for(host: str) -> tuple[str, str]:
    """Name the variable that holds a host's key, and read the key."""
    name = _SERVICE_KEYS.get(host, GENERAL_KEY)
    return name, (os.environ.get(name) or os.environ.get(GENERAL_KEY, "")).strip()


class Connection:
    def __init__(self, server: Server) -> None:
        from ranker import network  # slow to import, and most runs ask no server

        self.server = server
        self._key_name, self._key = key_for(server.host)
        if not (self._key.isascii() and self._key.isprintable()):
            raise ModelError(f"{self._key_name} holds characters that no key has.")
        self._breakers: dict[str, CircuitBreaker] = {}
        headers = {"Accept-Encoding": "gzip"} | ({"Authorization": f"Bearer {self._key}"} if self._key else {})
        use_proxy = not server.is_local  # what is meant for this machine must not go out
        self._client = network.open_client(server.origin, use_proxy, headers=headers, auth=server.login)

    def close(self) -> None:
        self._client.close()

    def ask(self, path: str, deadline: Deadline, body: object = None, query: dict[str, str] | None = None) -> Any:
        """POST the body, or GET without one. A busy server is tried again, if the deadline has room for its pause."""
        from ranker.network import with_retries

        reply = with_retries(lambda: self._send(path, deadline, body, query), _RETRIES, deadline)
        if not reply.is_success:
            raise self._refusal(reply)
        try:
            return json.loads(reply.content)
        except (ValueError, RecursionError):
            raise RefusedError(f"{self.server.origin}{path} did not answer in JSON.", 200, "") from None

    def _send(self, path: str, deadline: Deadline, body: object, query: dict[str, str] | None) -> "Response":
        import httpx2

        def request(ends: Deadline) -> "Response":
            # A server may close a kept connection just as it is used again, as a llama.cpp router often does.
            with suppress(httpx2.RemoteProtocolError, httpx2.ReadError, httpx2.WriteError):
                return self._exchange(path, ends, body, query)
            return self._exchange(path, ends, body, query)

        if path not in self._breakers:
            self._breakers[path] = CircuitBreaker(self.server.origin, f"{path} {self.server.model}")
        with self._breakers[path].waiting(deadline) as seconds:
            try:
                # httpx2 limits each read, not their sum, so a server that drips bytes would outlast the deadline.
                return _in_background(lambda: request(Deadline.after(seconds))).result(seconds)
            except (httpx2.ReadTimeout, httpx2.WriteTimeout):
                raise TimeoutError from None
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                # Later errors may quote the headers, and so the key.
                why = error if isinstance(error, httpx2.ConnectError | httpx2.ProxyError) else type(error).__name__
                raise ModelError(f"No connection to {self.server.origin} ({why}).") from None

    def _exchange(self, path: str, ends: Deadline, body: object, query: dict[str, str] | None) -> "Response":
        import httpx2

        if not (seconds := ends.remaining):
            raise TimeoutError
        timeout = httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS))
        content = bytearray()
        method = "GET" if body is None else "POST"
        with self._client.stream(method, path, json=body, params=query, timeout=timeout) as reply:
            # Packed twice, or more tightly, a single read could unpack to gigabytes.
            if reply.headers.get("content-encoding", "").lower() not in ("", "identity", "gzip", "deflate"):
                raise ModelError(f"{self.server.origin} packed its answer in a way that was not asked for.")
            for chunk in reply.iter_bytes():
                if len(content) + len(chunk) > MAX_REPLY_BYTES:
                    raise ModelError(f"{self.server.origin} answered with more than {MAX_REPLY_BYTES >> 20} MB.")
                if ends.passed:  # nobody waits for it any more
                    raise TimeoutError
                content += chunk
            reply.headers.pop("content-encoding", None)  # it is unpacked by now
            return httpx2.Response(reply.status_code, headers=reply.headers, content=bytes(content))

    def _refusal(self, reply: "Response") -> RefusedError:
        body = reply.content[:REFUSAL_CHARACTERS].decode(errors="replace")
        body = body.replace(self._key, "[key]") if self._key else body
        status = reply.status_code
        said = explain(body, _ADVICE.get(status, "").format(key=self._key_name))
        return RefusedError(f"{self.server.origin} answered {status}. {said}".strip(), status, body)


def _in_background(work: Callable[[], T]) -> Future[T]:
    """Run on a daemon thread, where an executor's would keep the process from ending."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return result


def run_parallel(jobs: Sequence[Callable[[], T]], at_once: int) -> list[T | None]:
    """Run the jobs in order. One that runs out of time gives None, and any other error ends them all."""
    results: list[T | None] = [None] * len(jobs)
    pending = iter(list(enumerate(jobs)))

    def work() -> None:
        try:
            with suppress(OutOfTimeError):
                for at, job in pending:
                    results[at] = job()
        finally:
            list(pending)  # so that the other threads find nothing left

    for worker in [_in_background(work) for _ in range(at_once)]:
        worker.result()
    return results


class ChatClient:
    """An OpenAI-compatible chat endpoint, as the describer and the judge ask it."""

    def __init__(self, connection: Connection, deadline: Deadline, model: str = "") -> None:
        self._connection = connection
        self._refused: set[str] = set()
        self.model = model or connection.server.model or self._only_model(deadline)

    def complete(
        self, turns: list[str], deadline: Deadline, query: dict[str, str] | None, max_tokens: int, **fields: object
    ) -> Any:
        """Send the turns, with thinking off where the server allows that, and return its whole reply."""
        wanted = NO_THINKING | {"temperature": 0, "max_tokens": max_tokens}
        options = {name: value for name, value in wanted.items() if name not in self._refused}
        body = {"model": self.model, "messages": chat_messages(turns)} | fields | options
        if "max_tokens" not in options:  # this limit counts the thinking too, and to reach it may be an error
            body["max_completion_tokens"] = max_tokens + _THINKING_TOKENS
        try:
            return self._connection.ask(self._connection.server.api_base + CHAT, deadline, body, query)
        except RefusedError as error:
            refused = [name for name in options if re.search(_OPTIONAL[name], error.body.lower())]
            if error.status not in (400, 422) or not refused:
                raise
        self._refused.add(refused[0])
        return self.complete(turns, deadline, query, max_tokens, **fields)

    def _only_model(self, deadline: Deadline) -> str:
        server = self._connection.server
        names = [str(model["id"]) for model in self._connection.ask(f"{server.api_base}/models", deadline)["data"]]
        if len(names) != 1:
            url = server.origin + server.api_base
            raise ModelError(f"{url} has {len(names)} models. Name one as {url}#MODEL: {', '.join(names[:8])}")
        return names[0]
