"""One-line descriptions of blocks, written by a local model or by an OpenAI-compatible server."""

from difflib import SequenceMatcher
from pathlib import Path

from memory_index.base import NO_DEADLINE, Progress
from memory_index.base.text import without_markers
from memory_index.parse.descriptions import shorten
from ranker.backends.http import ChatClient, Connection
from ranker.errors import ModelError
from ranker.hub.fetch import fetch
from ranker.hub.spec import ModelSource, Server
from ranker.llama.context import Layout
from ranker.llama.fork import Forker
from ranker.llama.loading import open_model
from ranker.llama.model import SLOT, render_chat

_INSTRUCTION = (
    "Describe the following section of a project note in one sentence of at most 25 words: "
    "what it holds, and when it is needed. Reply with that sentence only.\n\n"
)
# Small models copy the note unless they have seen what an answer looks like.
_EXAMPLE = [
    _INSTRUCTION + "Cache > Expiry\nKeys in the price cache live for 300 s. After editing prices by hand, run "
    "`make flush-prices`, or the shop shows old prices until the keys expire.",
    "How long cached prices live and how to flush them; needed when the shop shows stale prices after an edit.",
]
_ECHO_WORDS = 5
_NOTE_TOKENS = 384
_ANSWER_TOKENS = 48


def first_line(answer: str) -> str:
    """Take the answer's first line. It is empty if the model only echoed the example, so the extracted one stays."""
    line = shorten(answer.rpartition("</think>")[2].strip().split("\n")[0].strip("\"'*#> "))
    echo = SequenceMatcher(None, line.split(), _EXAMPLE[1].split()).find_longest_match()
    return "" if echo.size >= _ECHO_WORDS else line


class LocalDescriber:
    def __init__(self, spec: ModelSource | Path, device: str, progress: Progress) -> None:
        self._model = model = open_model(fetch(spec, "unless-failed-lately", progress), device)
        try:
            if model.is_encoder or model.has_rank_head:
                raise ModelError(f"{spec.name} cannot write text, so it cannot describe notes.")
            prompt = render_chat(model, [*_EXAMPLE, _INSTRUCTION + SLOT])
            head, self._tail = map(model.tokenise_markup, prompt.split(SLOT))
            self._head = model.with_bos(head)
            self._room = min(_NOTE_TOKENS, model.context_length - len(self._head) - len(self._tail) - _ANSWER_TOKENS)
            if self._room < _ANSWER_TOKENS:
                raise ModelError(f"{spec.name} reads only {model.context_length} tokens, too few to describe a note.")
        except ModelError:
            model.close()
            raise
        self._forker = Forker(model, Layout(wave=1))

    def answer(self, section: str) -> str:
        prompt = self._head + self._model.tokenise(section)[: self._room] + self._tail
        written: list[int] = []
        for token in self._forker.generate(prompt, _ANSWER_TOKENS):
            written.append(token)
            if "\n" in self._model.detokenise(written).lstrip():
                break
        return self._model.detokenise(written)

    def close(self) -> None:
        self._forker.close()
        self._model.close()


class ServerDescriber:
    def __init__(self, server: Server) -> None:
        self._connection = Connection(server)
        self._chat: ChatClient | None = None

    def answer(self, section: str) -> str:
        # The server parses chat markers wherever they stand.
        turns = [*_EXAMPLE, _INSTRUCTION + without_markers(section)]
        try:
            self._chat = self._chat or ChatClient(self._connection, NO_DEADLINE)
            reply = self._chat.complete(turns, NO_DEADLINE, None, max_tokens=2 * _ANSWER_TOKENS)
            return str(reply["choices"][0]["message"]["content"] or "")
        except (LookupError, TypeError) as error:
            origin = self._connection.server.origin
            raise ModelError(f"{origin} does not answer as an OpenAI-compatible server does.") from error

    def close(self) -> None:
        self._connection.close()
