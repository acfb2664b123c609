"""Fit the weights in models/fusion.toml.

    python benchmarks/fit_weights.py SUITE SESSIONS [--held-out DIR] [--write]

SUITE has labelled requests, and SESSIONS the cases, moments and recorded verdicts of real sessions. The cases in
written_cases.py count too. --held-out saves the weights that were fitted without each project, for
`memhint eval --weights`. --write saves those fitted on everything in models/.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit
from resize import few_notes, narrowed, padded, with_padding
from written_cases import WRITTEN, feedback_cases, translated_cases, written_cases, written_notes

from memory_index.base import Run
from memory_index.index import Snapshot
from ranker.evaluate.arms import Pinned, pin
from ranker.evaluate.fit import Example, fit, grades_of
from ranker.evaluate.suite import FOREIGN, STARTS, Case, Collection, load_suite, with_foreign_states
from ranker.hub.spec import data_path
from ranker.occasions import Occasion
from ranker.scoring.context import Situation
from ranker.scoring.model import COSINES, EMBEDDINGS, IN_LOG_ODDS, KEYWORDS, RULES, Table, tabulate
from ranker.scoring.pool import choose_pool
from ranker.scoring.rerank import Verdicts, with_verdicts
from ranker.search.retrieve import Search, retrieve
from ranker.settings.config import Config
from ranker.state import Kind
from ranker.state.past import NO_PAST, Past, Remark
from ranker.state.query import Query
from ranker.tuning import JudgeWeights
from ranker.workspace import Workspace

FOREIGN_STATES = 10
MULTILINGUAL = "multilingual-minilm-l12"
HEADER = "# Written by benchmarks/fit_weights.py. docs/architecture.md explains the columns.\n"
# For each kind of example: how much it counts for the order, and for the scores, and its labels' shortfall.
# Agents open only some of the notes that would help, and the suite's requests were written for one or two.
KINDS = {
    "starts": (0.5, 1, 0),
    "starts without a past": (0.1, 0.2, 0),
    "cases": (1, 1, 0.3),
    "suite": (0.5, 1, 0.6),
    "suite, five notes": (0, 0.15, 0.5),
    "suite, padded": (0, 0.3, 0.6),
    WRITTEN: (0.25, 0.6, 0),
    f"{WRITTEN}, five notes": (0.1, 0.3, 0),
    "feedback": (0.5, 1, 0),
    "translated": (0.5, 1, 0),
    "later": (0, 1, 0),
}
SPREAD = 2.0  # of the prior on a weight
# These few are fitted afterwards, each on the examples of one kind, so that they cannot move the others.
ADDED = {
    "feedback": ("feedback",),
    "translated": ("translated", "translated_meaning"),
    "later": ("later", "later_size"),
}
OF_COSINES = ("plain_request", "plain_cosine", *ADDED["translated"])
# The recorded verdicts and the grades come from one model. Any other judge will agree less, so its scores are lowered.
JUDGE_DISCOUNT = 0.3  # in log-odds
RATINGS = JudgeWeights(1, 1, 0, 0, is_rating=True)


@dataclass(frozen=True)
class Labelled:
    kind: str
    project: str
    case: Case
    names: list[str]  # of the table's notes
    table: Table

    def example(self, weights: dict[str, float], lift: float) -> Example:
        case, (of_order, of_scores, shortfall) = self.case, KINDS[self.kind]
        table = replace(self.table, weights=weights | {"set_aside": RULES["set_aside"]}, lift=lift)
        unknown = {name for name, mark in zip(self.names, table.columns["set_aside"], strict=False) if mark}
        unknown |= case.known if case.moment else set()
        grades = grades_of(self.names, dict.fromkeys(case.opened, 1.0) | case.relevant, unknown)
        is_silenced = table.columns["small_talk"].any()  # whatever the weights
        return Example(table, grades, of_order, of_scores * (not is_silenced), shortfall)

    @property
    def verdicts(self) -> Verdicts:
        digits = np.array([self.case.verdicts.get(name, np.nan) for name in self.names], float)
        return Verdicts(digits, digits)


def labelled(kind: str, pinned: Pinned, case: Case, past: Past, search: Search) -> Labelled:
    table = tabulate(choose_pool(Situation(search, past, case.at, is_later=case.occasion is Occasion.LATER)))
    names = [pinned.collection.key(search.corpus.files[number]) for number in table.pool.numbers]
    return Labelled(kind, pinned.collection.project, case, names, table)


def searched(pinned: Pinned, case: Case, notes: Snapshot | None = None) -> Search:
    return retrieve(notes or pinned.notes, Query(case.state), pinned.cached_embedder, Run())


def whole_and_narrowed(kind: str, pinned: Pinned, case: Case, past: Past) -> Iterator[Labelled]:
    yield labelled(kind, pinned, case, past, searched(pinned, case))
    few = narrowed(pinned.notes, few_notes(pinned.notes.corpus.files, case))
    yield labelled(f"{kind}, five notes", pinned, case, past, searched(pinned, case, few))


def of_suite(pinned: Pinned) -> Iterator[Labelled]:
    for case in pinned.collection.cases:
        yield from whole_and_narrowed("suite", pinned, case, NO_PAST)


def of_padded(collections: list[Collection], everything: Pinned) -> Iterator[Labelled]:
    for collection in collections:
        pinned = replace(everything, collection=collection, notes=padded(everything.notes, collection))
        yield from (
            labelled("suite, padded", pinned, case, NO_PAST, searched(pinned, case)) for case in collection.cases
        )


def of_written(pinned: Pinned) -> Iterator[Labelled]:
    for case, past in written_cases(pinned.collection.memory):
        yield from whole_and_narrowed(WRITTEN, pinned, case, past)
    for case, past in feedback_cases(pinned.collection.memory):
        yield labelled("feedback", pinned, case, past, searched(pinned, case))


def of_translated(pinned: Pinned) -> Iterator[Labelled]:
    return (labelled("translated", pinned, case, past, searched(pinned, case)) for case, past in translated_cases())


def of_cases(pinned: Pinned) -> Iterator[Labelled]:
    for case in pinned.collection.cases:
        yield labelled("cases", pinned, case, pinned.collection.past_of(case), searched(pinned, case))


def of_starts(pinned: Pinned) -> Iterator[Labelled]:
    """Also simulate a user who says of every start which notes it needed, and that a best match did not help."""
    collection, remarks = pinned.collection, list[tuple[str | None, Remark]]()
    paths = {collection.key(file): file.real for file in pinned.notes.corpus.files}
    for case in sorted((case for case in collection.cases if case.moment in STARTS), key=lambda case: case.at):
        search, past = searched(pinned, case), collection.past_of(case)
        yield (start := labelled("starts", pinned, case, past, search))
        yield labelled("starts without a past", pinned, case, NO_PAST, search)
        earlier = tuple(remark for session, remark in remarks if session != case.session)
        yield labelled("feedback", pinned, case, replace(past, remarks=earlier), search)
        wanted = tuple(paths[name] for name, grade in case.relevant.items() if grade > 1 and name in paths)
        wrong = tuple(paths[name] for name in start.names[:1] if name not in case.relevant.keys() | case.known)
        remarks.append((case.session, Remark(case.at, search.query.term_ids, wanted, wrong)))


def of_later_messages(pinned: Pinned) -> Iterator[Labelled]:
    for case in pinned.collection.cases:
        if case.moment == "message":
            yield labelled("later", pinned, case, pinned.collection.past_of(case), searched(pinned, case))


def collect(
    workspace: Workspace, collections: Iterable[Collection], make: Callable[[Pinned], Iterator[Labelled]]
) -> Iterator[Labelled]:
    for collection in collections:
        with pin(workspace, collection, run := Run()) as pinned:
            if run.problem:
                raise SystemExit(run.problem)
            yield from (one for one in make(pinned) if one.names)


def gather(suite: Path, sessions: Path, embedder: str) -> list[Labelled]:
    requests = with_foreign_states(with_foreign_states(load_suite(suite), FOREIGN_STATES), FOREIGN_STATES, Kind.COLD)
    with Workspace(Config(embedder=embedder)) as workspace, Workspace(Config(embedder=MULTILINGUAL)) as multilingual:
        return [
            *collect(workspace, requests, of_suite),
            *collect(workspace, [with_padding(requests)], partial(of_padded, requests)),
            *collect(workspace, [written_notes()], of_written),
            *collect(multilingual, [written_notes()] * (embedder != "none"), of_translated),
            *collect(workspace, load_suite(sessions), of_cases),
            *collect(workspace, load_suite(sessions, moments=True), of_starts),
            *collect(workspace, load_suite(sessions, moments=True), of_later_messages),
        ]


def fit_model(examples: list[Labelled], lacking: Iterable[str] = ()) -> dict[str, Any]:
    """Fit one set of weights, for tables that lack these columns."""
    main = [one for one in examples if one.kind not in ADDED]
    unfitted = {*lacking, *RULES, *IN_LOG_ODDS, *(name for names in ADDED.values() for name in names)}
    names = [name for name in dict.fromkeys(name for one in main for name in one.table.columns) if name not in unfitted]
    fitted = fit(balanced(main, {}, 0), columns(main), dict.fromkeys(names, (0, SPREAD)), fits_lift=True)
    weights, lift = fitted.weights, fitted.lift
    for kind, added in ADDED.items():
        own, prior = [one for one in examples if one.kind == kind], dict.fromkeys(added, (0, 10 * SPREAD))
        if own and not set(added) & set(lacking):
            weights |= fit(balanced(own, weights, lift), columns(own), prior).weights
    judge = {name: value for name, value in asdict(fit_judge(main, weights, lift)).items() if name != "is_rating"}
    return {"lift": round(lift, 3), "weights": rounded(weights), "strong_judge": rounded(judge)}


def fit_judge(examples: list[Labelled], weights: dict[str, float], lift: float) -> JudgeWeights:
    judged = [one for one in examples if one.kind in ("starts", "cases") and not np.isnan(one.verdicts.raw).all()]
    plain, features = balanced(judged, weights, lift), []
    for one, example in zip(judged, plain, strict=True):
        own = with_verdicts(example.table, one.verdicts, RATINGS).columns
        said = {"verdict": own["judge"], "overall": own["judge_overall"], "bar": own["no_note"]}
        features.append(example.table.halves() | said)
    # The cases' digits are for whether a note will be opened. They can teach an order, but not the chance of helping.
    plain = [
        replace(own, of_scores=own.of_scores * (one.kind == "starts")) for one, own in zip(judged, plain, strict=True)
    ]
    prior = {"topic": (1, SPREAD), "context": (1, SPREAD)} | dict.fromkeys(
        ("verdict", "overall", "bar"), (0, 10 * SPREAD)
    )
    fitted = fit(plain, features, prior, fits_lift=True)
    topic, context, verdict, overall, bar = fitted.weights.values()
    return JudgeWeights(topic, context, verdict, bar / verdict, overall, fitted.lift - lift - JUDGE_DISCOUNT)


def balanced(examples: list[Labelled], weights: dict[str, float], lift: float) -> list[Example]:
    """For the order, every project counts alike among the examples of a kind."""
    sizes, made = Counter((one.kind, one.project) for one in examples), []
    for one in examples:
        share = np.mean([size for (kind, _), size in sizes.items() if kind == one.kind]) / sizes[one.kind, one.project]
        example = one.example(weights, lift)
        made.append(replace(example, of_order=example.of_order * float(share)))
    return made


def columns(examples: list[Labelled]) -> list[dict[str, Any]]:
    return [one.table.columns for one in examples]


def rounded(weights: dict[str, float]) -> dict[str, float]:
    return {name: round(weight, 3) for name, weight in weights.items()}


def without(project: str, examples: list[Labelled]) -> list[Labelled]:
    """Leave out both the project's notes, and its states where they were put to other collections."""

    def is_its(one: Labelled) -> bool:  # one suite may hold a part of another's project, as NAME-PART
        shorter, longer = sorted([f"{one.project}-", f"{project}-"])
        return longer.startswith(shorter)

    states = {one.case.state.given for one in examples if is_its(one) and one.case.labels != FOREIGN}
    return [
        one
        for one in examples
        if not is_its(one) and (one.case.labels != FOREIGN or one.case.state.given not in states)
    ]


def save(path: Path, embedded: list[Labelled], plain: list[Labelled]) -> None:
    sets = {COSINES: fit_model(embedded), EMBEDDINGS: fit_model(embedded, OF_COSINES), KEYWORDS: fit_model(plain)}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(HEADER + tomlkit.dumps({"version": 2, **sets}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("sessions", type=Path)
    parser.add_argument("--held-out", type=Path)
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    embedded, plain = (gather(arguments.suite, arguments.sessions, embedder) for embedder in ("default", "none"))
    if arguments.write:
        save(data_path("fusion.toml"), embedded, plain)
    for project in sorted({one.project for one in plain} - {WRITTEN}) if arguments.held_out else ():
        save(arguments.held_out / f"{project}.toml", without(project, embedded), without(project, plain))


if __name__ == "__main__":
    main()
