"""The Jev protocol: one state and many yes/no questions ("nouls") in a request, and a probability for each."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from memory_index.base import Deadline
from ranker.backends.http import Connection, run_parallel
from ranker.errors import ModelError
from ranker.judges import Prompts, Task, Verdict
from ranker.judges.servers import log_odds

ENDINGS = ("/systemone", "/decisions", "/classifier")
_DEFAULT_MODELS = {"openrouter.ai": "~typesafe/jev-latest"}
_MAX_QUESTIONS = 100
# With a state of at most 16,384 bytes, a request is under the strictest limit, 32K tokens, at two bytes a token.
_QUESTION_BYTES = 44_000
_AT_ONCE = 4
_CERTAIN = 1e-4  # answers may be rounded to 0 or 1


class Jev:
    answers_all_at_once = True

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.model = connection.server.model or _DEFAULT_MODELS.get(connection.server.host, "jev-latest")

    def ask(self, task: Task, state: str, candidates: Sequence[str], deadline: Deadline) -> Verdict:
        questions = {f"m{at}": f"{task.question}\n\n{task.candidate}:\n{text}" for at, text in enumerate(candidates)}
        jobs = [partial(self._send, state, batch, deadline) for batch in _batches(questions)]
        replies = [reply for reply in run_parallel(jobs, _AT_ONCE) if reply]
        nouls = {name: noul for answered, _ in replies for name, noul in answered.items()}
        answers = [nouls.get(name) for name in questions]
        scores = [None if noul is None else log_odds([noul + _CERTAIN], [1 - noul + _CERTAIN]) for noul in answers]
        prompts = Prompts(state, state, list(questions.values()), list(answers))
        return Verdict(scores, 0, sum(tokens for _, tokens in replies), prompts=lambda: prompts)

    def _send(self, state: str, questions: dict[str, str], deadline: Deadline) -> tuple[dict[str, float], int]:
        asked = {name: {"type": "noul", "instructions": text} for name, text in questions.items()}
        server = self._connection.server
        reply = self._connection.ask(server.path, deadline, {"model": self.model, "state": state, "questions": asked})
        nouls: dict[str, Any] = {name: (reply["answers"].get(name) or {}).get("noul") for name in questions}
        if not all(type(noul) in (int, float) and 0 <= noul <= 1 for noul in nouls.values()):
            raise ModelError(f"{server.origin} did not answer every question with a number from 0 to 1.")
        return nouls, int((reply.get("usage") or {}).get("input_tokens") or 0)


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
