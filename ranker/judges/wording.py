"""What a judge is asked, in words.

Every prompt has the form `head, state, question | candidate, tail`. All that is left of the bar is shared by the
branches, so the question comes before the candidate.
"""

from dataclasses import dataclass

from ranker.llama.template import SLOT

# Raise this when a prompt changes, so that cached scores are not reused.
PROMPT_VERSION = 1
YES, NO = ("Yes", "yes"), ("No", "no")


@dataclass(frozen=True)
class Task:
    opening: str
    question: str
    candidate: str  # what a candidate is called
    search: str  # the same request, as a reranker takes it

    @property
    def yes_no(self) -> str:
        return f"{self.opening}\n\n{SLOT}\n\n{self.question} Answer only Yes or No.\n\n{self.candidate}:\n{SLOT}"

    @property
    def reranker(self) -> str:
        """The wording around the instruction is what Qwen3-Reranker was trained on."""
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
)

LIKELIHOOD = f"Current task:\n{SLOT}\n\nThe project note that helps with this task:{SLOT}"
