"""Ranking across languages, where keywords and cosines do not mean what the fitted weights take them to."""

from dataclasses import replace

import numpy as np

from memory_index.base.arrays import sigmoid
from memory_index.languages import languages_of
from ranker.scoring.fusion import Fused
from ranker.scoring.retrieve import Dense

# For each embedder that is trusted across languages, the cosine that earns a hint with no word in common.
_TRANSLATED_COSINE = {"multilingual-minilm-l12": 0.44}
_SLOPE = 30
_MEANING_ALONE = 6  # times its weight, when it stands in for the keyword signals too
_UNMATCHED_SHARE = 0.1  # of the confidence
_UNMATCHED_LAG = 6.0  # in units of relevance
_SAMPLE_CHARACTERS, _SAMPLE_PASSAGES = 1000, 4


def across_languages(fused: Fused) -> Fused:
    search = fused.search
    if not search.dense or "meaning" not in fused.parts:
        return fused
    leader = int(fused.notes[fused.relevance.argmax()])
    passages = note.passages[:_SAMPLE_PASSAGES] if (note := search.snapshot.note(leader)) else []
    written = languages_of("\n".join(passage.text for passage in passages))
    asked = languages_of(search.query.text[-_SAMPLE_CHARACTERS:])
    if not (asked or written):
        return fused
    if (bar := _TRANSLATED_COSINE.get(search.dense.embedder)) is None:
        return _by_keywords(fused, leader)
    return fused if asked & written else _by_meaning(fused, search.dense, bar)


def _by_keywords(fused: Fused, leader: int) -> Fused:
    """To an English embedder any two texts in another language look alike, so a hint needs a word in common."""
    matches = fused.search.keywords.notes
    if not matches[leader]:
        return replace(fused, confidence=fused.confidence * _UNMATCHED_SHARE)
    return replace(fused, relevance=fused.relevance - _UNMATCHED_LAG * (matches[fused.notes] == 0))


def _by_meaning(fused: Fused, dense: Dense, bar: float) -> Fused:
    """A request shares few words with its translation, so let the embedder decide where it is the surer."""
    meaning = fused.parts["meaning"] * _MEANING_ALONE  # (pool,)
    gain = meaning - fused.parts["meaning"]
    relevance = fused.relevance + np.pad(gain, (0, len(fused.notes) - len(gain)), constant_values=gain.min())
    cosine = fused.search.corpus.best_per_note(dense.cosines)[fused.notes[relevance.argmax()]]
    confidence = float(sigmoid(_SLOPE * (cosine - bar)))
    if confidence > fused.confidence:
        return replace(fused, relevance=relevance, parts=fused.parts | {"meaning": meaning}, confidence=confidence)
    return fused
