"""One narrow interface: a state and many candidates in, one number for each out.

A yes/no prompt has the form `head, state, question | candidate, tail`. All that is left of the bar is shared by the
branches, so the question comes before the candidate.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from memory_index.base import Deadline
from ranker.errors import ModelError, OutOfTimeError
from ranker.hub.spec import Profile, catalogue
from ranker.llama.model import SLOT

# Raise this when a prompt changes, so that cached scores are not reused.
PROMPT_VERSION = 3
# With fewer scores than this, a verdict says too little about the order to be used.
FEWEST_JUDGED = 3
WORTH_WAITING_FOR = 5  # as many as a hint can name


@dataclass(frozen=True)
class Task:
    opening: str
    question: str
    candidate: str  # what a candidate is called
    search: str  # the same request, as a reranker takes it
    rating: str  # and as a model takes it that rates a whole list
    state_tokens: int | None = None  # for every judge, in place of its family's limit

    def limits(self, profile: Profile) -> Profile:
        if not self.state_tokens:
            return profile
        return replace(profile, state_tokens=self.state_tokens, note_tokens=catalogue().families["large"].note_tokens)

    @property
    def yes_no(self) -> str:
        return f"{self.opening}\n\n{SLOT}\n\n{self.question} Answer only Yes or No.\n\n{self.candidate}:\n{SLOT}"

    @property
    def reranker(self) -> str:
        """Wrap the instruction in the wording that Qwen3-Reranker was trained on."""
        return (
            "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct "
            'provided. Note that the answer can only be "yes" or "no".<|im_end|>\n<|im_start|>user\n'
            f"<Instruct>: {self.search}\n"
            f"<Query>:{SLOT}\n<Document>:{SLOT}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"
        )


NOTES = Task(
    opening="A coding agent keeps notes in its memory. This is the agent's current state, with the newest work last:",
    question="Would reading the following note help the agent with what it is doing now?",
    candidate="Note",
    search="Given the current state of a coding agent, retrieve the notes that help with its current task",
    rating="Would reading each of these notes help the agent with what it is doing now? Often none would.",
)

# The strategy in which the judge decides alone, on every block's description.
DESCRIPTIONS = replace(NOTES, state_tokens=8192)


def label_tokens(
    name: str, tokenise: Callable[[str], list[int]], tail: str, is_reranker: bool
) -> tuple[list[int], list[int]]:
    """Find the first tokens of yes and of no, as they are spelled after the prompt's tail."""
    before = tokenise(tail)

    def first_tokens(word: str) -> set[int]:
        answered = (tokenise(tail + spelling) for spelling in ([word] if is_reranker else [word.title(), word]))
        return {tokens[len(before)] for tokens in answered if tokens[: len(before)] == before != tokens}

    yes, no = first_tokens("yes"), first_tokens("no")
    if not yes or not no or yes & no:
        raise ModelError(f"{name} has no distinct tokens for yes and no after its chat template.")
    return sorted(yes), sorted(no)


def seam(tokenise: Callable[[str], list[int]], question: str, tokens: list[int]) -> tuple[str, int]:
    """Find the line breaks that open a question, and count their tokens. They are tokenised with the state before them.

    Qwen makes one token of a closing `.` and the breaks after it, and has hardly ever seen them apart.
    """
    breaks = question[: len(question) - len(question.lstrip("\n"))]
    own = tokenise(breaks) if breaks else []
    return (breaks, len(own)) if tokens[: len(own)] == own else ("", 0)


@dataclass(frozen=True)
class Prompts:
    """Exactly what a judge was shown, and what it said."""

    state: str  # as it was cut to fit
    prefix: str
    branches: list[str]
    answers: list[object]


@dataclass(frozen=True)
class Verdict:
    scores: list[float | None]  # higher is more relevant; None where the deadline came first, or it would not say
    prefix_tokens: int
    decoded_tokens: int
    state_was_cut: bool = False
    undecided: int = 0  # candidates for which it answered neither yes nor no, or gave no digit
    is_listed: bool = False  # it answered with digits
    is_cut_off: bool = False  # an answer ended at its token limit
    prompts: Callable[[], Prompts] | None = field(default=None, compare=False)  # valid until the judge is closed


class Judge(Protocol):
    name: str
    profile: Profile

    @property
    def identity(self) -> str:
        """Give a name that is the same only for judges that give the same scores."""

    def score(self, state: str, candidates: Sequence[str], deadline: Deadline, task: Task) -> Verdict: ...

    def close(self) -> None: ...


def too_slow(name: str) -> OutOfTimeError:
    return OutOfTimeError(f"the deadline left {name} too little time. Allow more, or use a faster judge.")
