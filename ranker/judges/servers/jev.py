"""The Jev protocol: one state and many yes/no questions ("nouls") in a request, and a probability for each.

OpenAI's decisions are the same under other names.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from memory_index.base import Deadline
from ranker.backends.http import Connection, RefusedError, run_parallel
from ranker.errors import ModelError
from ranker.judges import Prompts, Task, Verdict
from ranker.judges.servers import log_odds
from ranker.judges.servers.llama_server import LlamaServer

ENDINGS = ("/systemone", "/decisions", "/classifier")
_OPENAI = "api.openai.com"
_SERVICES = {"api.typesafe.ai": "jev-latest", "openrouter.ai": "~typesafe/jev-latest", _OPENAI: "gpt-6-luna"}
_MAX_QUESTIONS = 100
# With a state of at most 16,384 bytes, a request is under the strictest limit, 32K tokens, at two bytes a token.
_QUESTION_BYTES = 44_000
_AT_ONCE = 4
_CERTAIN = 1e-4  # answers may be rounded to 0 or 1


class Jev:
    answers_all_at_once = True

    def __init__(self, connection: Connection, deadline: Deadline) -> None:
        self._connection, server = connection, connection.server
        self._routing = None if server.host in _SERVICES else _routing(connection, deadline)
        self.model = (self._routing or {}).get("model") or server.model or _SERVICES.get(server.host, "jev-latest")

    def ask(self, task: Task, state: str, candidates: Sequence[str], deadline: Deadline) -> Verdict:
        questions = {f"m{at}": f"{task.question}\n\n{task.candidate}:\n{text}" for at, text in enumerate(candidates)}
        jobs = [partial(self._send, state, batch, deadline) for batch in _batches(questions)]
        replies = [reply for reply in run_parallel(jobs, _AT_ONCE) if reply]
        nouls = {name: noul for answered, _ in replies for name, noul in answered.items()}
        answers = [nouls.get(name) for name in questions]
        scores = [None if noul is None else log_odds([noul + _CERTAIN], [1 - noul + _CERTAIN]) for noul in answers]
        prompts = Prompts(state, state, list(questions.values()), list(answers))
        decoded = sum(tokens for _, tokens in replies)
        undecided = list(nouls.values()).count(None)
        return Verdict(scores, 0, decoded, undecided=undecided, prompts=lambda: prompts)

    def _send(self, state: str, questions: dict[str, str], deadline: Deadline) -> tuple[dict[str, float | None], int]:
        server, refused = self._connection.server, set[str]()
        ask = partial(self._connection.ask, server.path, deadline, query=self._routing)
        if server.host == _OPENAI:
            listed = [{"type": "predicate", "name": name, "instructions": text} for name, text in questions.items()]
            reply = ask({"model": self.model, "input": state, "questions": listed})
            answers = {answer.get("name"): answer for answer in reply["answers"]}
            field = "probability"
            refused = {name for name, answer in answers.items() if answer.get("type") == "refusal"}
        else:
            asked = {name: {"type": "noul", "instructions": text} for name, text in questions.items()}
            reply = ask({"model": self.model, "state": state, "questions": asked})
            answers, field = reply["answers"], "noul"
        nouls: dict[str, Any] = {name: (answers.get(name) or {}).get(field) for name in questions.keys() - refused}
        if not all(type(noul) in (int, float) and 0 <= noul <= 1 for noul in nouls.values()):
            raise ModelError(f"{server.origin} did not answer every question with a number from 0 to 1.")
        return dict.fromkeys(questions) | nouls, int((reply.get("usage") or {}).get("input_tokens") or 0)


def _routing(connection: Connection, deadline: Deadline) -> dict[str, str] | None:
    """Find out whether the server is a llama.cpp router, which needs a model's own name and must not load another."""
    root, props = connection.server.path.rpartition("/")[0].removesuffix("/v1"), None
    with suppress(RefusedError):
        props = connection.ask(f"{root}/props", deadline)
    is_router = isinstance(props, dict) and props.get("role") == "router"
    return LlamaServer(connection, root, {"role": "router"}, deadline).routing if is_router else None


def _batches(questions: dict[str, str]) -> Iterator[dict[str, str]]:
    batch: dict[str, str] = {}
    size = 0
    for name, text in questions.items():
        if batch and (len(batch) == _MAX_QUESTIONS or size + len(text.encode()) > _QUESTION_BYTES):
            yield batch
            batch, size = {}, 0
        batch[name] = text
        size += len(text.encode())
    if batch:
        yield batch
