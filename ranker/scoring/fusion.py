"""The topic and the context to one relevance for each note, and to the scores that decide the hint."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from memory_index.base.arrays import Floats, Ints
from memory_index.base.text import path_key, real_path
from ranker.hub.spec import catalogue, read_data
from ranker.scoring.context import CONTEXT_SIGNALS, Basis, Situation, Votes
from ranker.scoring.languages import across_languages
from ranker.scoring.prior import Tuning
from ranker.scoring.retrieve import POOL_NOTES, Search
from ranker.scoring.signals import SIGNALS, Pool
from ranker.scoring.topic import Topic, match_topic
from ranker.scoring.verdicts import JudgeWeights
from ranker.state import Kind, intent
from ranker.state.days import day_of

KEYWORDS = "keywords"  # the name of the weights for a ranking without an embedder
_NOMINEES = 16  # of each signal
_FITS = 0.5  # the default bar
_ASIDE = 0.1  # of its weight, for a signal that knows only the notes, where the text decides
_ENOUGH_VOTES = 0.6  # of the signals that know the agent, for the context to decide the hint
_WORTH_SAYING = 2.0  # the gain that a signal needs to be given as the reason
_SHORT_REQUEST = 200  # characters
# In units of relevance:
_OUTSIDE_POOL_LAG = 30.0
_FADE = 3.0
_UNHINTED_LAG = 2.5  # at which no score reaches the default bar
_TIE_BREAK = 0.3
_CLEAR_LEAD, _LARGE_LEAD = 2.0, 3.0  # of the best match over the fifth


@dataclass(frozen=True)
class Weights:
    signals: dict[str, float]
    confidence: dict[str, float]  # of its features, with an intercept that puts the fitted bar at a score of 0.5
    context: dict[str, float]  # of each signal's vote, against one that is spread evenly over a full pool
    sharpness: float  # the log-odds of being opened that one unit of relevance is worth
    chance_bar: float  # the chance of being opened at which a note scores 0.5
    judges: dict[str, JudgeWeights]  # of those that were measured, by name


@dataclass(frozen=True)
class Fused:
    """The notes that may be hinted. The pool comes first, and then the rest in the first pass's order."""

    search: Search
    weights: Weights
    notes: Ints  # (notes,): numbers in the snapshot
    relevance: Floats  # (notes,): only its differences mean anything
    parts: dict[str, Floats] = field(default_factory=dict)  # (pool,): what each signal added to it
    confidence: float = 0  # that some note fits the topic
    chance: float | None = None  # that the leader is opened next; None unless the context decides the hint
    reasons: dict[int, str] = field(default_factory=dict)  # for the notes that the context has brought forward
    matching: frozenset[int] = frozenset()  # the notes of which some part answers the state
    unmet: int | None = None  # the best note that the text alone would hint, and that the agent has not read
    is_requested: bool = False  # the user's message itself refers to a note

    def score(self, lag: Floats | float) -> Floats:
        """Score a note that is this far behind the leader in relevance."""
        if self.chance is None:
            return self.confidence * fade(lag)
        chance = self.chance * np.exp(-self.weights.sharpness * np.asarray(lag))
        return np.asarray(chance / (chance + self.weights.chance_bar))

    @property
    def may_hint(self) -> bool:
        return self.search.query.has_topic or self.chance is not None


def choose_weights(search: Search, fitted: dict[str, Any] | None = None) -> Weights:
    """Take the weights for the embedder that ran from `fitted`, or else from the shipped `models/fusion.toml`."""
    fitted = fitted or read_data("fusion.toml")
    signals, confidence = fitted[KEYWORDS]["signals"], fitted[KEYWORDS]["silence"]
    if search.dense:
        # Standardised signals carry over to an embedder that has no table. The scale of its cosines does not.
        own = fitted.get(search.dense.embedder, {})
        signals = signals | fitted[catalogue().default_embedder]["signals"] | own.get("signals", {})
        confidence = own.get("silence", confidence)
    context = fitted.get("context") or read_data("fusion.toml")["context"]
    judges = {name: JudgeWeights(**table) for name, table in fitted.get("judges", {}).items()}
    return Weights(signals, confidence, context["signals"], context["sharpness"], context["chance_bar"], judges)


def fuse(situation: Situation, weights: Weights, tuning: Tuning) -> Fused:
    pool, votes, rest = choose_pool(situation, tuning)
    if not len(pool.notes):
        return Fused(situation.search, weights, rest, np.zeros(0))
    topic = topic_of(situation, pool, weights)
    fused = blend(situation, topic, votes, weights, tuning)
    relevance = np.pad(fused.relevance, (0, len(rest)), constant_values=topic.relevance.min() - _OUTSIDE_POOL_LAG)
    return replace(fused, notes=np.concatenate([pool.notes, rest]), relevance=relevance)


def blend(situation: Situation, topic: Topic, votes: dict[str, Votes], weights: Weights, tuning: Tuning) -> Fused:
    """Add the context to the pool's topical relevance, as far as the topic allows."""
    search, query, pool = situation.search, situation.search.query, topic.pool
    shares = vote_shares(pool.notes, votes)
    lag = topic.relevance.max() - topic.relevance  # (pool,), as is every array here
    fits = (topic.confidence * fade(lag) >= _FITS) & query.has_topic
    familiar = sum((shares[name] for name in shares if _knows_the_agent(name)), np.zeros(len(lag)))
    is_informed = familiar.sum() * min(tuning.context, 1) >= _ENOUGH_VOTES and not query.is_small_talk
    unmet = next((at for at in np.argsort(lag, kind="stable") if fits[at] and not familiar[at]), None)

    topic_leads = fits.any() and (not is_informed or _is_plain(situation, lag))
    context_decides = is_informed and not topic_leads

    # The votes add up to a gain, which multiplies a note's odds.
    gains = {name: POOL_NOTES * tuning.context * weights.context[name] * share for name, share in shares.items()}
    gains |= {name: _ASIDE * gains[name] for name in gains if not (context_decides or _knows_the_agent(name))}
    gain = sum(gains.values(), np.zeros(len(lag)))
    lifts = {name: own / np.maximum(gain, 1e-9) * np.log1p(gain) / weights.sharpness for name, own in gains.items()}
    priors = {name: signal.score(pool) for name, signal in SIGNALS.items() if signal.is_prior}
    lifts |= {name: values for name, values in priors.items() if values is not None}
    wanted = lift = sum(lifts.values(), np.zeros(len(lag)))

    chance = None
    if topic_leads:  # so the context only breaks ties, and orders the notes that will not be hinted
        lift = np.minimum(lift, np.maximum(_TIE_BREAK, lag - _UNHINTED_LAG))
        lift = np.where(np.isin(pool.notes, list(situation.requested)), np.maximum(lift, lag), lift)
    elif context_decides:
        least = 0.0
        if fits.any() and _lead(lag) > _LARGE_LEAD:  # it leads and is hinted, whatever the agent has read before
            lift = np.where(lag == 0, np.maximum(lift, np.where(lag > 0, lift - lag, 0).max() + _TIE_BREAK), lift)
            least = weights.chance_bar
        chance = max(_leaders_chance(lag, lift, weights), least)

    is_match = (lag < _UNHINTED_LAG) & (not context_decides or fits.any())
    reasons = _reasons(pool.notes, np.flatnonzero(~is_match | context_decides), votes, gains) | situation.requested
    numbered = {note for note in situation.cited if not day_of(search.corpus.files[note].name)}
    return Fused(
        search,
        weights,
        notes=pool.notes,
        relevance=topic.relevance + lift,
        parts=topic.parts | {name: own * np.minimum(lift / np.maximum(wanted, 1e-9), 1) for name, own in lifts.items()},
        confidence=topic.confidence,
        chance=chance,
        reasons=reasons,
        matching=frozenset(pool.notes[is_match].tolist()).difference(situation.cited) | numbered,
        unmet=None if unmet is None else int(pool.notes[unmet]),
        is_requested=bool(situation.requested),
    )


def choose_pool(situation: Situation, tuning: Tuning) -> tuple[Pool, dict[str, Votes], Ints]:
    """Part the notes into the pool and the rest. Those that the agent can still see are in neither."""
    search = situation.search
    visible = {path_key(real_path(path)) for path in search.query.state.visible}
    notes = np.argsort(-search.note_scores, kind="stable")
    if visible:
        notes = notes[[path_key(search.corpus.files[note].real) not in visible for note in notes]]
    every = Pool(search, tuning, situation.asked_at, notes, np.zeros(len(notes)))
    votes = {name: cast for name, signal in CONTEXT_SIGNALS.items() if len(notes) and (cast := signal.votes(situation))}
    is_chosen = np.arange(len(notes)) < POOL_NOTES
    if len(notes) > POOL_NOTES:
        nominating = [signal.score(every) for signal in SIGNALS.values() if signal.nominates]
        for values in (*nominating, *vote_shares(notes, votes).values()):
            if values is not None:
                best = np.argsort(-values, kind="stable")[:_NOMINEES]
                is_chosen[best[values[best] > 0]] = True
    return replace(every, notes=notes[is_chosen], relevance=every.relevance[is_chosen]), votes, notes[~is_chosen]


def vote_shares(notes: Ints, votes: dict[str, Votes]) -> dict[str, Floats]:
    numbers = notes.tolist()
    return {name: np.array([cast[at].share if at in cast else 0 for at in numbers]) for name, cast in votes.items()}


def topic_of(situation: Situation, pool: Pool, weights: Weights) -> Topic:
    topic = across_languages(match_topic(pool, weights.signals, weights.confidence))
    if not situation.cited:
        return topic
    # A note that the request cites by its day or its number matches as well as any, though keywords cannot see that.
    lead = _UNHINTED_LAG if situation.search.query.is_routine else 0
    behind = np.isin(pool.notes, list(situation.cited)) * (topic.relevance.max() + lead - topic.relevance)
    return replace(topic, parts=topic.parts | {"cited": behind})


def fade(lag: Floats | float) -> Floats:
    """Compute the share of the leader's score that is left this far behind it in relevance."""
    return np.asarray(np.exp(-np.asarray(lag) / _FADE))


def _knows_the_agent(signal: str) -> bool:
    return CONTEXT_SIGNALS[signal].basis is not Basis.NOTES


def _lead(lag: Floats) -> float:
    return float(np.sort(lag)[:5][-1]) if len(lag) > 1 else math.inf


def _is_plain(situation: Situation, lag: Floats) -> bool:
    """Tell whether the user's message says what it is about. A long one matches many notes, so one must stand out."""
    query = situation.search.query
    if situation.state.kind is not Kind.COLD:
        return False
    if query.quotes:
        return True
    is_vague = query.is_routine or intent.points_elsewhere(query.asked)
    return not is_vague and (len(query.asked) <= _SHORT_REQUEST or _lead(lag) > _CLEAR_LEAD)


def _leaders_chance(lag: Floats, lift: Floats, weights: Weights) -> float:
    """Compute the chance that the leader is opened next. A small pool is filled up, or every note would be likely."""
    odds = np.exp(weights.sharpness * (lift - lag))
    filling = max(POOL_NOTES - len(lag), 0) * math.exp(-weights.sharpness * lag.max())
    return float(odds.max() / (odds.sum() + filling))


def _reasons(notes: Ints, places: Ints, votes: dict[str, Votes], gains: dict[str, Floats]) -> dict[int, str]:
    reasons = {}
    for at in places.tolist() if gains else ():
        gain, name = max((own[at], name) for name, own in gains.items())
        if gain >= _WORTH_SAYING and (reason := votes[name][int(notes[at])].reason):
            reasons[int(notes[at])] = reason
    return reasons
