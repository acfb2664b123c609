"""A server's URL to a judge: which protocol it speaks, how much it is shown, and how far it is believed."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from memory_index.base import Deadline
from memory_index.base.text import opening_and_end
from ranker import storage
from ranker.backends.http import Connection, RefusedError
from ranker.errors import ModelError
from ranker.hub.spec import CHAT, ReadoutName, Server, catalogue, parameters_in
from ranker.judges import PROMPT_VERSION, Task, Verdict
from ranker.judges.listing import Listing
from ranker.judges.remote import BYTES_PER_TOKEN, Backend, ask_in_time
from ranker.judges.servers import jev
from ranker.judges.servers.llama_server import Completions, LlamaServer, find_llama_server
from ranker.judges.servers.openai import Chat, NoProbabilitiesError

_PROBE_SECONDS = 10
_HALVINGS = 5
_TOO_LONG = re.compile(r"max_tokens_exceeded|exceed_context_size|context[ _]length|too long|too many tokens", re.I)
_READOUT_HOLDS_SECONDS = 7 * 24 * 3600  # the server may be upgraded
# Ollama cuts a prompt to its context, 4,096 tokens by default, and does not say so.
_OLLAMA_STATE_TOKENS = 2000


class ServerJudge:
    def __init__(self, server: Server, deadline: Deadline) -> None:
        self.server = server
        self._connection = Connection(server)
        self.llama: LlamaServer | None = None
        self._ollama_model = ""
        probing = deadline if server.may_load else Deadline.after(min(deadline.remaining, _PROBE_SECONDS))
        try:
            with self._expecting_the_protocol():
                protocol, readout = self._connect(probing)
                parameters = self.llama.parameters if self.llama else self._ask_ollama(protocol, probing)
        except BaseException:
            self.close()
            raise
        self._backend: Backend = protocol
        # A model of unknown size is taken to be large, as long as it passes the canaries.
        family = catalogue().family(parameters or parameters_in(protocol.model), readout == "reranker")
        self.profile = replace(catalogue().families[family], readout=readout)
        self.name = f"{protocol.model} at {server.origin}"
        self._model_id = f"{server.origin}{server.path} {protocol.model} {family}"
        if storage.about_models("readouts").get(self._model_id, _READOUT_HOLDS_SECONDS):
            self._use_list()

    @property
    def identity(self) -> str:
        return f"{self._model_id} {self.profile.readout} {PROMPT_VERSION} {self.profile.state_tokens}"

    def close(self) -> None:
        self._connection.close()

    def wake(self, deadline: Deadline) -> None:
        """Have Ollama load the model, which it drops after five idle minutes."""
        if self._ollama_model:
            with suppress(ModelError):
                asked = {"model": self._ollama_model, "stream": False}
                self._connection.ask(f"{self.server.api_base.removesuffix('/v1')}/api/generate", deadline, asked)

    def score(self, state: str, candidates: Sequence[str], deadline: Deadline, task: Task) -> Verdict:
        fitted = opening_and_end(state, _OLLAMA_STATE_TOKENS * BYTES_PER_TOKEN) if self._ollama_model else state
        halvings = 0
        while True:
            # These are near and often on a CPU, and they write a single token for a yes or a no.
            only_reads = bool(self.llama or self._ollama_model) and self.profile.readout != "list"
            try:
                with self._expecting_the_protocol():
                    verdict = ask_in_time(self, self._backend, fitted, candidates, deadline, task, only_reads)
                return replace(verdict, state_was_cut=verdict.state_was_cut or fitted != state)
            except NoProbabilitiesError:
                storage.about_models("readouts").set(self._model_id, "list")
                self._use_list()
            except RefusedError as error:
                halvings += 1
                if error.status not in (400, 413, 422) or not _TOO_LONG.search(error.body) or halvings > _HALVINGS:
                    raise
                sent = min(len(fitted.encode()), task.limits(self.profile).state_tokens * BYTES_PER_TOKEN)
                fitted = opening_and_end(state, sent // 2)

    def _connect(self, deadline: Deadline) -> tuple[jev.Jev | Chat | Completions, ReadoutName]:
        path = self.server.path
        if path.endswith(jev.ENDINGS):
            return jev.Jev(self._connection, deadline), "noul"
        self.llama = find_llama_server(self._connection, self.server.api_base.removesuffix("/v1"), deadline)
        if not self.llama or path.endswith(CHAT):
            return Chat(self._connection, self.llama, deadline), "yes-no"
        is_reranker = bool(re.search("qwen3.*rerank", self.llama.model.lower()))
        return Completions(self.llama, is_reranker), "reranker" if is_reranker else "yes-no"

    def _ask_ollama(self, protocol: jev.Jev | Chat | Completions, deadline: Deadline) -> int | None:
        """Find out whether the server is Ollama, and if so count its model's parameters. This loads nothing."""
        root = self.server.api_base.removesuffix("/v1")
        with suppress(RefusedError, LookupError, TypeError):
            if isinstance(protocol, Chat) and self._connection.ask(f"{root}/api/version", deadline)["version"]:
                self._ollama_model = protocol.model
                about = self._connection.ask(f"{root}/api/show", deadline, {"model": protocol.model})
                return int(about["model_info"]["general.parameter_count"])
        return None

    def _use_list(self) -> None:
        if isinstance(self._backend, Chat):
            self._backend = Listing(self._backend.complete)
            self.profile = replace(self.profile, readout="list")

    @contextmanager
    def _expecting_the_protocol(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
            raise ModelError(f"{self.server.origin} does not answer as its protocol says.") from error
