"""llama-server's own API, which takes token ids and so lets the prefix be evaluated exactly once."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any

from memory_index.base import Deadline
from ranker.backends.http import NO_THINKING, Connection, RefusedError
from ranker.errors import ModelError, OutOfTimeError
from ranker.judges import Prompts, Task, Verdict, label_tokens, seam
from ranker.judges.servers import log_odds
from ranker.llama.model import SLOT, chat_messages, up_to_the_answer
from ranker.llama.readouts import LEAST_LABEL_PROBABILITY

# A hybrid cannot cut its cache back. The server saves a checkpoint this many tokens before a prompt's end, so a first
# request with as many tokens after the prefix puts one exactly where every branch begins.
_CHECKPOINT_TOKENS = 4
_LABEL_BIAS = 50  # the same for every label: it lifts them above all other tokens, and keeps their ratio


class LlamaServer:
    """What the server says of itself. Nothing here evaluates a token."""

    def __init__(self, connection: Connection, root: str, props: dict[str, Any], deadline: Deadline) -> None:
        self._connection, self._root = connection, root
        self.routing: dict[str, str] = {}
        listed = self.ask("/v1/models", deadline)["data"]
        if props.get("role") == "router":
            name = connection.server.model or self._only_loaded(listed)
            # Loading another model than the agent's might unload that one.
            self.routing = {"model": name, "autoload": str(connection.server.may_load).lower()}
            props = self.ask("/props", deadline)
            listed = [model for model in self.ask("/v1/models", deadline)["data"] if model["id"] == name] or [{}]
        self.model = self.routing.get("model") or PureWindowsPath(props.get("model_path") or listed[0]["id"]).name
        self.parameters: int | None = (listed[0].get("meta") or {}).get("n_params")
        self.slots = int(props["total_slots"])

    def ask(self, path: str, deadline: Deadline, body: dict[str, Any] | None = None) -> Any:
        if body and self.routing:
            body = body | {"model": self.routing["model"]}
        return self._connection.ask(self._root + path, deadline, body, self.routing)

    def choose_slot(self, deadline: Deadline) -> int:
        """Choose the slot that memhint used last, else an unused one, else the one that has rested longest."""

        def cost(slot: dict[str, Any]) -> tuple[bool, bool, int, int]:
            last = slot.get("params") or {}
            is_ours = last.get("n_predict") == 1 and last.get("n_probs", 0) > 0
            return bool(slot["is_processing"]), not is_ours, slot.get("id_task", -1), -slot["id"]

        with suppress(RefusedError):  # the server may have that page turned off
            return int(min(self.ask("/slots", deadline), key=cost)["id"]) if self.slots > 1 else 0
        return self.slots - 1

    def _only_loaded(self, listed: list[dict[str, Any]]) -> str:
        loaded = [model["id"] for model in listed if model["status"]["value"] in ("loaded", "sleeping")]
        if len(loaded) != 1:
            origin = self._connection.server.origin
            raise ModelError(f"{origin} has {len(loaded)} models loaded. Load one, and name it as {origin}#MODEL.")
        return str(loaded[0])


def find_llama_server(connection: Connection, root: str, deadline: Deadline) -> LlamaServer | None:
    try:
        props = connection.ask(f"{root}/props", deadline)
    except RefusedError as error:
        if error.status == 503:  # still loading its model
            raise
        return None
    is_one = isinstance(props, dict) and ("total_slots" in props or props.get("role") == "router")
    return LlamaServer(connection, root, props, deadline) if is_one else None


@dataclass(frozen=True)
class _Frame:
    """A task's own text, around the state and the candidate."""

    texts: list[str]
    tokens: list[list[int]]
    yes: list[int]
    no: list[int]
    spacer: str
    breaks: str  # the opening of the question, which is tokenised with the state


class Completions:
    answers_all_at_once = False

    def __init__(self, server: LlamaServer, is_reranker: bool) -> None:
        self.model = server.model
        self._server = server
        self._is_reranker = is_reranker
        self._frames: dict[Task, _Frame] = {}

    def ask(self, task: Task, state: str, candidates: Sequence[str], deadline: Deadline) -> Verdict:
        if task not in self._frames:
            self._frames[task] = self._frame(task, deadline)
        frame = self._frames[task]
        head, question, tail = frame.tokens
        prefix = head + self._tokenise(frame.spacer + state + frame.breaks, deadline, markup=False) + question
        scores: list[float | None] = [None] * len(candidates)
        answers: list[object] = []
        evaluated = 0
        with suppress(OutOfTimeError):
            slot = self._server.choose_slot(deadline)
            # Only a request that names no slot makes the server move that slot's old prompt to its cache in RAM.
            first_slot = slot if self._server.slots > 1 else -1
            primed = self._complete(prefix + tail[-1:] * _CHECKPOINT_TOKENS, frame, first_slot, deadline)
            evaluated += primed["timings"]["prompt_n"]
            for at, candidate in enumerate(candidates):
                branch = self._tokenise(frame.spacer + candidate, deadline, markup=False) + tail
                reply = self._complete(prefix + branch, frame, slot, deadline)
                evaluated += reply["timings"]["prompt_n"]
                labels = reply["completion_probabilities"][0]["top_probs"]
                answers.append(labels)
                scores[at] = _score({label["id"]: float(label["prob"]) for label in labels}, frame)
        shared = frame.texts[0] + frame.spacer + state + frame.texts[1]
        prompts = Prompts(state, shared, [frame.spacer + text + frame.texts[2] for text in candidates], answers)
        undecided = scores[: len(answers)].count(None)
        return Verdict(scores, len(prefix), evaluated, undecided=undecided, prompts=lambda: prompts)

    def _complete(self, prompt: list[int], frame: _Frame, slot: int, deadline: Deadline) -> Any:
        labels = sorted(frame.yes + frame.no)
        request = {"prompt": prompt, "id_slot": slot, "cache_prompt": True, "n_predict": 1}
        read = len(labels) + 1  # and the likeliest other token
        reading = {"samplers": ["top_k"], "top_k": read, "n_probs": read, "post_sampling_probs": True}
        bias = {"logit_bias": [[token, _LABEL_BIAS] for token in labels], "mirostat": 0}
        wanted = {"response_fields": ["timings", "completion_probabilities"]}
        return self._server.ask("/completion", deadline, request | reading | bias | wanted)

    def _frame(self, task: Task, deadline: Deadline) -> _Frame:
        def render(turns: list[str]) -> str:
            return str(
                self._server.ask("/apply-template", deadline, {"messages": chat_messages(turns)} | NO_THINKING)[
                    "prompt"
                ]
            )

        prompt = task.reranker if self._is_reranker else up_to_the_answer(render, [task.yes_no])
        texts = prompt.split(SLOT)
        if len(texts) != 3:
            raise ModelError(f"The chat template of {self.model} drops or repeats the user's text.")
        head, question, tail = (self._tokenise(text, deadline) for text in texts)
        opening = self._server.ask("/tokenize", deadline, {"content": "", "add_special": True})["tokens"][:1]
        yes, no = label_tokens(self.model, lambda text: self._tokenise(text, deadline), texts[2], self._is_reranker)
        if not tail:
            raise ModelError(f"The chat template of {self.model} does not open an answer.")
        head = head if head[:1] == opening else opening + head
        breaks, moved = seam(lambda text: self._tokenise(text, deadline), texts[1], question)
        return _Frame(texts, [head, question[moved:], tail], yes, no, " " if self._is_reranker else "", breaks)

    def _tokenise(self, text: str, deadline: Deadline, markup: bool = True) -> list[int]:
        return list(self._server.ask("/tokenize", deadline, {"content": text, "parse_special": markup})["tokens"])


def _score(probabilities: dict[int, float], frame: _Frame) -> float | None:
    """Return None if the model, but for the bias, was about to say something else."""
    yes, no = ([probabilities.get(token, 0) for token in side] for side in (frame.yes, frame.no))
    other = sum(share for token, share in probabilities.items() if token not in frame.yes + frame.no)
    return log_odds(yes, no) if sum(yes + no) >= LEAST_LABEL_PROBABILITY * other * math.exp(_LABEL_BIAS) else None
