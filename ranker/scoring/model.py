"""The model: a row for each note in the pool and one for "no note", a column for each feature, and one softmax."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from memory_index.base.arrays import Floats, sigmoid
from ranker.hub.spec import read_data
from ranker.scoring.columns import Columns, columns_of
from ranker.scoring.context import CONTEXT, SIGNALS
from ranker.scoring.pool import Pool
from ranker.scoring.set_aside import set_aside
from ranker.tuning import JudgeWeights

NO_NOTE = -1  # its row
# The weights that are not fitted. No other column can outweigh these.
RULES = {"set_aside": -30.0, "small_talk": 30.0, "judge_says_no": 30.0}
IN_LOG_ODDS = {"prior": 1.0, "successor": 1.0}
KEYWORDS, EMBEDDINGS, COSINES = "keywords", "embeddings", "cosines"  # the sets of weights


@dataclass(frozen=True)
class Table:
    pool: Pool
    columns: Columns  # each (pool + 1,)
    weights: dict[str, float]
    lift: float  # the softmax shares out one chance, but several notes may help at once
    strong_judge: JudgeWeights

    @cached_property
    def parts(self) -> Columns:
        return {name: self.weights.get(name, 0) * values for name, values in self.columns.items()}

    @cached_property
    def totals(self) -> Floats:
        return np.asarray(np.sum(list(self.parts.values()), axis=0))

    @cached_property
    def scores(self) -> Floats:
        """Give the chance that each note helps: (pool,)."""
        return sigmoid(self.lift + self.totals[:NO_NOTE] - np.logaddexp.reduce(self.totals))

    @cached_property
    def order(self) -> list[int]:
        return list(np.argsort(-self.totals[:NO_NOTE], kind="stable").tolist())

    @property
    def ranked_numbers(self) -> list[int]:
        return [*self.pool.numbers[self.order].tolist(), *self.pool.rest]

    @cached_property
    def _averages(self) -> dict[str, float]:
        kept = np.flatnonzero(self.columns["set_aside"][:NO_NOTE] == 0)
        return {name: float(part[kept].mean()) for name, part in self.parts.items()}

    def lead_of(self, row: int) -> dict[str, float]:
        """Give what each column adds to this note, over its average among those that are not set aside."""
        leads = {name: float(part[row]) - self._averages[name] for name, part in self.parts.items()}
        return {name: lead for name, lead in leads.items() if abs(lead) > 1e-9}

    def weakest(self, row: int) -> str:
        """Name the column in which this note loses most to the best row, or for the best note, to "no note"."""
        rival = NO_NOTE if row == self.order[0] else self.order[0]
        losses = {name: part[rival] - part[row] for name, part in self.parts.items()}
        return max(losses, key=losses.__getitem__)

    def reason(self, row: int) -> str:
        """Give the context's reason for a note, if that has done more for it than the text."""
        number, leads = int(self.pool.numbers[row]), self.lead_of(row)
        voted = {name: cast[number].reason for name, cast in self.pool.votes.items() if number in cast}
        context = sum(lead for name, lead in leads.items() if name in CONTEXT or name in SIGNALS)
        text = sum(leads.values()) - context - leads.get("judge", 0)
        if "cited" in voted or not voted or context <= max(text, 0):
            return voted.get("cited", "")
        return voted[max(voted, key=lambda name: leads.get(name, 0))]

    def with_columns(self, **columns: Floats) -> "Table":
        return replace(self, columns=self.columns | columns)

    def neutral(self, added: Floats) -> float:
        """Compute the offset for "no note" that keeps its probability the same when these are added to the notes."""
        totals = self.totals[:NO_NOTE]
        return float(np.logaddexp.reduce(totals + added) - np.logaddexp.reduce(totals)) if added.any() else 0

    def halves(self) -> Columns:
        """Sum the fitted parts of the totals: those of the context, and all the others."""
        halves: Columns = {"topic": np.zeros(len(self.totals)), "context": np.zeros(len(self.totals))}
        for name in (name for name in self.parts if name not in RULES):
            halves["context" if name in CONTEXT else "topic"] += self.parts[name]
        return halves


def tabulate(pool: Pool, fitted: dict[str, Any] | None = None) -> Table:
    """Fill the table. Its weights are the `fitted` ones for the columns at hand, or else the shipped ones."""
    columns, scale = columns_of(pool), pool.situation.tuning.context
    kind = COSINES if "plain_cosine" in columns else EMBEDDINGS if "meaning" in columns else KEYWORDS
    own = (fitted or read_data("fusion.toml"))[kind]
    judge = JudgeWeights(**own["strong_judge"], is_rating=True)
    weights = {name: weight * (scale if name in CONTEXT else 1) for name, weight in own["weights"].items()}
    prior = columns.pop("prior")[:NO_NOTE]
    table = Table(pool, columns, weights | RULES | IN_LOG_ODDS, own["lift"], judge)
    # Reads can teach which notes come first, but not whether any is needed.
    table = table.with_columns(prior=np.append(prior, table.neutral(prior)))
    marks, inherited = set_aside(pool, table.totals[:NO_NOTE])
    return table.with_columns(set_aside=np.append(marks, 0), successor=np.append(inherited, 0))
