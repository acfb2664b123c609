"""A server's URL to a judge: which protocol it speaks, how much it is shown, and how far it is believed."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

from memory_index.base import Deadline
from memory_index.base.text import opening_and_end, without_markers
from ranker.backends.http import Connection, RefusedError
from ranker.errors import ModelError
from ranker.hub.spec import CHAT, Server, catalogue
from ranker.judges import PROMPT_VERSION, Task, Verdict
from ranker.judges.servers import jev
from ranker.judges.servers.llama_server import Completions, LlamaServer, find_llama_server
from ranker.judges.servers.openai import Chat

_BYTES_PER_TOKEN = 4
_PROBE_SECONDS = 10
_HALVINGS = 5
_TOO_LONG = re.compile(r"max_tokens_exceeded|exceed_context_size|context[ _]length|too long|too many tokens", re.I)


class ServerJudge:
    def __init__(self, server: Server, deadline: Deadline) -> None:
        self.server = server
        self._connection = Connection(server)
        self.llama: LlamaServer | None = None
        try:
            with self._expecting_the_protocol():
                self._backend, readout = self._connect(Deadline.after(min(deadline.remaining, _PROBE_SECONDS)))
        except BaseException:
            self.close()
            raise
        model, parameters = self._backend.model, self._backend.parameters
        # A server that does not tell its model's size is believed, as long as it passes the canaries.
        family = catalogue().family(parameters, readout == "reranker")
        self.profile = replace(catalogue().families[family], readout=readout, rounds=readout == "noul")
        self.name = f"{model} at {server.origin}"
        self.identity = f"{server.url} {model} {parameters} {readout} {PROMPT_VERSION} {self.profile.state_tokens}"

    def close(self) -> None:
        self._connection.close()

    def score(self, state: str, candidates: Sequence[str], deadline: Deadline, task: Task) -> Verdict:
        state, sizes = without_markers(state), task.limits(self.profile)
        room = min(len(state.encode()), sizes.state_tokens * _BYTES_PER_TOKEN)
        limit = (sizes.note_tokens + 32) * _BYTES_PER_TOKEN  # an excerpt, and the lines that name it
        cut = (without_markers(text).strip().encode()[:limit].decode(errors="ignore") for text in candidates)
        shown = [text or "(empty)" for text in cut]
        halvings = 0
        while True:
            fitted = opening_and_end(state, room >> halvings)
            try:
                with self._expecting_the_protocol():
                    return replace(self._backend.ask(task, fitted, shown, deadline), state_was_cut=fitted != state)
            except RefusedError as error:
                halvings += 1
                if error.status not in (400, 413, 422) or not _TOO_LONG.search(error.body) or halvings > _HALVINGS:
                    raise

    def _connect(
        self, deadline: Deadline
    ) -> tuple[jev.Jev | Chat | Completions, Literal["reranker", "yes-no", "noul"]]:
        path = self.server.path
        if path.endswith(jev.ENDINGS):
            return jev.Jev(self._connection), "noul"
        base = self.server.api_base
        self.llama = find_llama_server(self._connection, base.removesuffix("/v1"), deadline)
        if not self.llama or path.endswith(CHAT):
            return Chat(self._connection, self.llama, deadline), "yes-no"
        is_reranker = bool(re.search("qwen3.*rerank", self.llama.model.lower()))
        return Completions(self.llama, is_reranker), "reranker" if is_reranker else "yes-no"

    @contextmanager
    def _expecting_the_protocol(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
            raise ModelError(f"{self.server.origin} does not answer as its protocol says.") from error
