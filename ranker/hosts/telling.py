"""Which problems the user has been told of."""

from ranker import storage
from ranker.hosts.job import Answer

_REMEMBERED = 50


def is_news(host: str, answer: Answer) -> bool:
    """A problem is told once, and again only if it comes back after a run without any."""
    memo = storage.Memo(storage.cache() / "told.json")
    told = memo.get(host) or []
    if answer.problem is None:
        if told and answer.outcome in ("hinted", "silent"):
            memo.set(host, None)
        return False
    if answer.problem not in told:
        memo.set(host, [*told[-_REMEMBERED:], answer.problem])
    return answer.problem not in told
