"""Ranking across languages, where keywords and cosines do not mean what the fitted weights take them to."""

from dataclasses import replace

from memory_index.base.arrays import sigmoid
from memory_index.languages import languages_of
from ranker.scoring.retrieve import Dense
from ranker.scoring.topic import Topic

# For each embedder that is trusted across languages, the cosine that earns a hint with no word in common.
_TRANSLATED_COSINE = {"multilingual-minilm-l12": 0.44}
_SLOPE = 30
_MEANING_ALONE = 6  # times its weight, when it stands in for the keyword signals too
_UNMATCHED_SHARE = 0.1  # of the confidence
_UNMATCHED_LAG = 6.0  # in units of relevance
_SAMPLE_CHARACTERS, _SAMPLE_PASSAGES = 1000, 4


def across_languages(topic: Topic) -> Topic:
    search = topic.pool.search
    if not search.dense:
        return topic
    leader = int(topic.pool.notes[topic.relevance.argmax()])
    passages = note.passages[:_SAMPLE_PASSAGES] if (note := search.snapshot.note(leader)) else []
    written = languages_of("\n".join(passage.text for passage in passages))
    asked = languages_of(search.query.text[-_SAMPLE_CHARACTERS:])
    if not (asked or written):
        return topic
    if (bar := _TRANSLATED_COSINE.get(search.dense.embedder)) is None:
        return _by_keywords(topic, leader)
    return topic if asked & written else _by_meaning(topic, search.dense, bar)


def _by_keywords(topic: Topic, leader: int) -> Topic:
    """To an English embedder any two texts in another language look alike, so a hint needs a word in common."""
    matches = topic.pool.search.keywords.notes
    if not matches[leader]:
        return replace(topic, confidence=topic.confidence * _UNMATCHED_SHARE)
    meaning = topic.parts["meaning"] - _UNMATCHED_LAG * (matches[topic.pool.notes] == 0)
    return replace(topic, parts=topic.parts | {"meaning": meaning})


def _by_meaning(topic: Topic, dense: Dense, bar: float) -> Topic:
    """A request shares few words with its translation, so let the embedder decide where it is the surer."""
    alone = replace(topic, parts=topic.parts | {"meaning": topic.parts["meaning"] * _MEANING_ALONE})
    cosine = topic.pool.search.corpus.best_per_note(dense.cosines)[topic.pool.notes[alone.relevance.argmax()]]
    confidence = float(sigmoid(_SLOPE * (cosine - bar)))
    return replace(alone, confidence=confidence) if confidence > topic.confidence else topic
