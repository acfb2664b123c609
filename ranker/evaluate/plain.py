"""A replay's figures in a user's words, for the terminal and the page alike."""

from typing import Any

from memory_index.base.text import counted
from ranker.evaluate.arms import NO_JUDGE
from ranker.evaluate.metrics import FEWEST_TO_TELL, case_metrics, is_gain
from ranker.evaluate.run import Comparison
from ranker.settings.config import Strategy

TUNED = "tuned"
# In the order of showing: those that test the ranking come first.
_GROUPS = {
    "unhinted": "Without a hint",
    "shadow": "In shadow mode, where the hint was not shown",
    "hinted": "After a hint, which causes reads and so flatters memhint",
    "feedback": "Your feedback",
}
MISSES = {"read_but_missed": "Often read, but missed by memhint", "hinted_but_ignored": "Often hinted, but not read"}
_FAIR = ("unhinted", "shadow")
_RULES = {"most-read": "most read", "last-read": "last read", "recent": "newest"}


def ranker_name(arm: str) -> str:
    strategy, _, judge = arm.partition(":")
    if judge:
        return "memhint + judge" if strategy == Strategy.CASCADE else "judge alone"
    return (_RULES | {NO_JUDGE: "memhint", TUNED: "memhint, tuned"})[arm]


def scored_groups(arms: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Give each arm's figures under each group's heading. A group in which no note was read has none to show."""
    names = sorted(arms, key=_RULES.__contains__)  # memhint's own come first
    groups = {title: {name: arms[name]["groups"].get(group, {}) for name in names} for group, title in _GROUPS.items()}
    return {title: own for title, own in groups.items() if any("hit@3" in arm for arm in own.values())}


def verdict(comparison: Comparison) -> str:
    """Say whether memhint predicts the agent's own reads better than the best of the simple rules."""
    fair = {at: case for at, (_, case) in enumerate(comparison.cases) if case.labels in _FAIR and case.relevant}
    if not fair:
        return (
            "No verdict: that needs sessions in which the agent read a note without a hint, and there are none. "
            "Those from before the install count, and so do those in shadow mode."
        )

    def hits(arm: str) -> list[float]:
        # As in a hook, search stands in for a judge that did not answer.
        outcomes = ((comparison.outcomes[arm][at] or comparison.outcomes[NO_JUDGE][at], fair[at]) for at in fair)
        return [case_metrics(case.relevant, one.notes if one else [], [])["hit@3"] for one, case in outcomes]

    own = hits([arm for arm in comparison.outcomes if arm != TUNED][-1])  # a tuning was fitted on these very sessions
    rule = max(_RULES, key=lambda name: sum(hits(name)))
    gains = [mine - theirs for mine, theirs in zip(own, hits(rule), strict=True)]
    if len(fair) < FEWEST_TO_TELL:
        opening = f"Too few cases to tell: {len(fair)}, and a verdict needs {FEWEST_TO_TELL}."
    elif is_gain([gains]):
        opening = "memhint beats simple rules on your sessions."
    elif is_gain([[-gain for gain in gains]]):
        opening = "A simple rule beats memhint on your sessions."
    else:
        opening = "No clear winner: the difference from a simple rule could be chance."
    return (
        f"{opening} Where the agent read notes without a hint, memhint had one of them in its top 3 in "
        f"{sum(own):g} of {counted(len(fair), 'case')}. The best simple rule, the {_RULES[rule]} notes, had one in "
        f"{sum(hits(rule)):g}."
    )
