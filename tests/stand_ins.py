"""A judge and an embedder with known opinions, behind the real interfaces."""

import re

import numpy as np

from memory_index.base import Run
from memory_index.sources import Sources
from ranker import pipeline
from ranker.hub.spec import catalogue
from ranker.judges import Verdict, checks
from ranker.judges.policy import PATIENT
from ranker.request import Request
from ranker.settings.config import load_settings
from ranker.state import Kind, State
from ranker.workspace import Workspace

CANARIES = {(state, relevant) for state, relevant, _ in checks.PAIRS}


class StandInJudge:
    """Scores a candidate by `opinion(text)`. `asked` holds each state with its candidates, canaries apart."""

    def __init__(self, opinion, family="reranker", knows_canaries=True):
        self.name, self.profile = "stand-in", catalogue().families[family]
        self.identity = f"stand-in {knows_canaries}"
        self.opinion, self.knows_canaries, self.asked = opinion, knows_canaries, []

    def score(self, state, candidates, deadline=None, task=None):
        if any(state == known for known, _ in CANARIES):
            return Verdict(
                [3.0 if ((state, text) in CANARIES) == self.knows_canaries else -3.0 for text in candidates], 1, 1
            )
        self.asked.append((state, list(candidates)))
        return Verdict([self.opinion(text) for text in candidates], 1, 200)

    def close(self):
        pass


def listed_in(prompt):
    """The cards in a prompt of the list readout."""
    return re.findall(r"^\d+\. (.*)", prompt.rpartition("</state>")[2], re.MULTILINE)


def digits_for(prompt, opinion):
    """Answer such a prompt as it asks, with `opinion(card)`, and rightly for the canaries."""
    right = next((note for state, note in CANARIES if f"<state>\n{state}\n" in prompt), None)
    digits = (9 * (card == right) if right else opinion(card) for card in listed_in(prompt))
    return "\n".join(f"{number}: {digit}" for number, digit in enumerate(digits, 1))


class StandInEmbedder:
    """Each of `topics` is a string of words that mean the same. Any other word means nothing."""

    name = identity = "stand-in"

    def __init__(self, *topics):
        self.topics, self.width = [set(topic.split()) for topic in topics], len(topics) + 1
        self.passages, self.encoded_tokens = [], 0

    def embed(self, texts, role):
        self.passages += texts if role == "passage" else []
        each = (re.findall(r"\w+", text.lower()) for text in texts)
        return np.array([[*(sum(word in topic for word in words) for topic in self.topics), 0.1] for words in each])

    def close(self):
        pass


def workspace_with(judge=None, embedder=None, **settings):
    named = {"judge": "a/stand-in" if judge else "none", "embedder": "a/stand-in" if embedder else "none"}
    return Workspace(load_settings().overridden(**named | settings).config, lambda *_: embedder, lambda *_: judge)


def report_on(folder, state, judge=None, embedder=None, run=None, strategy=None, **request):
    """Rank through the pipeline, and return all that it found out. `state` may be a message."""
    state = State.from_text(state, Kind.COLD) if isinstance(state, str) else state
    with workspace_with(judge, embedder, strategy=strategy) as workspace:
        return pipeline.rank(workspace, Request(state, Sources((folder,)), PATIENT, **request), run or Run())
