"""How the verdicts of a judge that has been measured are weighed against the search."""

from dataclasses import dataclass

import numpy as np

from memory_index.base.arrays import Floats, Ints

SHORTLIST = 20
_CHANCE_BAR = 0.08  # the chance of being opened at which a note scores 0.5


@dataclass(frozen=True)
class JudgeWeights:
    topic: float  # a strong judge sees the topic for itself, but knows nothing of the past
    context: float
    verdict: float  # log-odds for each unit of its raw score
    bar: float  # the raw score at which the shortlist as a whole is as likely to be needed as not


@dataclass(frozen=True)
class Shortlist:
    """What is known of the leading notes, best first by the search. Each array is (notes,)."""

    topic: Floats  # log-odds, as is context
    context: Floats
    said: Floats  # the judge's raw scores, and their mean for a note that it did not score
    confidence: float  # the search's, that any note fits

    def only(self, places: Ints) -> "Shortlist":
        return Shortlist(self.topic[places], self.context[places], self.said[places], self.confidence)

    def log_odds(self, weights: JudgeWeights) -> Floats:
        """Compute the log-odds of each note against none being needed: the search's chance, moved by the verdict."""
        searched = weights.topic * self.topic + weights.context * self.context
        # A short list is filled up, or every note of a small memory would be likely.
        filled = np.pad(searched[:SHORTLIST], (0, max(0, SHORTLIST - len(searched))), constant_values=searched.min())
        chances = searched - np.logaddexp.reduce(filled) + np.log(max(self.confidence, 1e-9))
        return np.asarray(chances + weights.verdict * (self.said - weights.bar))

    def scores(self, weights: JudgeWeights) -> Floats:
        log_odds = self.log_odds(weights)
        chances = np.exp(np.minimum(log_odds - np.logaddexp.reduce(log_odds[:SHORTLIST], initial=0), 0))
        return np.asarray(chances / (chances + _CHANCE_BAR))
