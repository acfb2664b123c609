"""Whether a message names a topic, only asks for the next step, or is small talk."""

import re

from memory_index.languages import ENGLISH
from memory_index.terms import located_terms, terms
from ranker.state.days import without_days

_GREETING = r"hi|hiya|hello|hey|howdy|yo|morning|afternoon|evening|thanks?|thx|ty|cheers|appreciated?|(?:good)?bye"
_GO_ON = r"continue|proceed|resume|go|carry|next|继续"
_FILLER = r"there|you|a|lot|much|so|very|ok(?:ay)?|yes|yep|yeah|no|nope|sure|great|good|nice|cool|perfect|lgtm|please"
_PLEASANTRY = re.compile(rf"{_GREETING}|{_GO_ON}|{_FILLER}|on|ahead|\d+|你好|谢谢|好的")
_PRAISE = r"how (?:are|is it|s it)|(?:good|great|nice) (?:job|work|night)|well done|(?:sounds|looks) good"
_SMALL_TALK = re.compile(rf"\b(?:{_GREETING}|{_PRAISE})\b|你好|谢谢")
_CALL_TO_WORK = re.compile(rf"\b(?:{_GO_ON}|pick up|start(?:ed)?|begin|implement)\b|\d{{3}}")
_LONGEST = 1000  # characters of a chore or of small talk
# Whom a greeting is for, or what thanks are for, up to the end of the clause.
_ADDRESSED = re.compile(
    r"(?:\A\W*(?:hi|hello|hey|thanks|good (?:morning|afternoon|evening)) \w+"
    rf"|\b(?:thanks?|thx|ty|cheers)(?: (?:{_FILLER}))* for(?: [\w']+){{1,4}})(?= *(?:[^\w ]|\Z))(?![-_/]|\.\w)"
)
_SLASH_COMMAND = re.compile(r"\A/[\w:-]+(?=\s|\Z)")
_REFERENCE = re.compile(rf"{_SLASH_COMMAND.pattern}|https?://|#\d|\b(?:task|issue|ticket|story|pr) \d", re.IGNORECASE)
# What people say in any project, about any subject; and the chores, which a note may well be about.
_VAGUE = frozenset(
    terms(
        """back begin carry continue done everything explain finish fix get go going got happen hello help hey hi idea
        implement keep know last left like look make mean need next off ok okay pick problem ready resume see show
        something start task tell thanks thing time today try up use want work wrong yesterday"""
    )
)
_COURTESIES = _VAGUE.union(  # what may go with a greeting, as in "thanks, that really helped"
    terms(
        """again agent amazing awesome best brilliant buddy claude codex day everyone exactly excellent fantastic fine
        folks friend helpful hope job later love man mate night pi really saved soon sound super team tomorrow trick
        useful weekend well wonderful"""
    )
)
ROUTINE = _VAGUE.union(
    terms(
        """add amend branch bug build change check code commit diff error fail failure file format git issue lint log
        main merge open output pr pull push rebase request run stage status step test"""
    )
)
_LABELS = _VAGUE.union(terms("draft info misc miscellaneous new note random scratch stuff temp tmp todo untitled"))


def has_topic(text: str) -> bool:
    """Tell a request from small talk, from "let's get back to work" and from a slash command without words after it."""
    if all(map(_PLEASANTRY.fullmatch, _words(text))):
        return False
    return any(term not in _VAGUE for _, term in located_terms(_SLASH_COMMAND.sub("", text)))


def is_routine(text: str) -> bool:
    """Tell a chore or a vague request, such as "commit and push" or "why does this fail?", from a task."""
    return len(text) <= _LONGEST and _topic_terms(text) <= ROUTINE


def is_label(title: str) -> bool:
    """Tell a title such as "Notes" or "Misc, 2025-03-18" from one that names a topic."""
    return _topic_terms(title) <= _LABELS


def points_elsewhere(text: str) -> bool:
    """Tell whether the task is stated somewhere else: in a command, a ticket or a page."""
    return bool(_REFERENCE.search(text))


def is_small_talk(text: str) -> bool:
    """Tell a greeting, a thank-you or a bare reply from a request to work, however vague."""
    if len(text) > _LONGEST:
        return not has_topic(text)
    said = " ".join(_words(text))
    if _SLASH_COMMAND.match(text) or _CALL_TO_WORK.search(said):
        return False
    if _SMALL_TALK.search(said):
        return _topic_terms(_ADDRESSED.sub("", text.lower())) <= _COURTESIES
    is_foreign = not terms(text) and not ENGLISH.issuperset(said.split())  # its small talk has no terms
    return is_foreign or all(map(_PLEASANTRY.fullmatch, said.split()))


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", _SLASH_COMMAND.sub("", text).lower())


def _topic_terms(text: str) -> set[str]:
    words = dict.fromkeys(_words(without_days(text)))
    return set(terms(" ".join(word for word in words if not _PLEASANTRY.fullmatch(word))))
