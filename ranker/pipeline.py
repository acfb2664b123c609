"""One ranking from start to end. Every command, hook, API call and evaluation comes through here."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from memory_index.base import Run, Share
from ranker.context import deleted_files, gather
from ranker.occasions import Occasion
from ranker.records import remarks_on, wants_bundles
from ranker.records.tuning import stored_tuning
from ranker.request import Request
from ranker.results import Ranking
from ranker.scoring.context import Situation
from ranker.scoring.explain import Report
from ranker.scoring.model import Table, tabulate
from ranker.scoring.pointers import GoneFiles, ScoredBlock, best_blocks, hint_for, leading_notes
from ranker.scoring.pool import choose_pool
from ranker.scoring.rerank import Judged, by_descriptions, rerank
from ranker.search.retrieve import retrieve
from ranker.settings.config import MAX_POINTERS, Config, Strategy
from ranker.state.past import NO_PAST, Past
from ranker.state.query import weigh
from ranker.tuning import Tuning
from ranker.workspace import Workspace

SURE = 0.5  # the score of a note that clearly fits
LATER_THRESHOLD = 0.6  # for a pointer in mid-task; docs/results.md has the precision that it gives


def rank(workspace: Workspace, request: Request, run: Run) -> Report:
    config, caller = workspace.config, request.caller
    query, is_later = weigh(request.state, run), request.occasion is Occasion.LATER
    tuning = request.tuning or stored_tuning(request.sources, run)

    # 1. Catch up with the project's past, and with the notes on disk.
    with run.timing("total"):
        past = _past_of(request, config, run)
    with run.timing("total"), workspace.snapshot(request.sources, run, query.term_weights) as snapshot:
        # 2. Search every passage, and fill the model's table for a pool of the likeliest notes.
        with run.timing("search"):
            embedder = workspace.embedder(caller, run) if snapshot.corpus.files else None
            share = Share.SEARCH_BEFORE_NAMED_JUDGE if config.judge_is_named else 1
            search = retrieve(snapshot, query, embedder, run.within(share), request.embeds_all)
            situation = Situation(search, past, request.asked_at, tuning, is_later)
            searched = tabulate(choose_pool(situation), request.weights)

        # 3. Let a judge add its verdicts on the leaders.
        with run.timing("judge"):
            judged = _ask_the_judge(workspace, request, searched, tuning, run)

        # 4. Point to the best blocks that score enough, and say why.
        table, verdicts = (judged.table, judged.verdicts) if judged else (None, None)
        depth = max(MAX_POINTERS, request.top, request.depth)
        notes = (judged and judged.notes) or leading_notes(table or searched, depth, verdicts.raw if verdicts else None)
        blocks = best_blocks(notes, search, config.split)
        is_sure = _is_sure(blocks, searched)
        size = config.hint_size if is_sure or request.occasion is Occasion.START else 0
        threshold = max(tuning.threshold(config), LATER_THRESHOLD * is_later)
        with _gone_files(request, config, run) as gone:
            blocks, hint = hint_for(blocks, search, size, threshold, gone)

    results = [block.result for block in blocks[: request.top]]
    ranking = Ranking(results, hint, judged.run if judged else None, run.timings, run.warnings)
    report = Report(ranking, blocks, searched, judged, config, tuning, threshold, is_sure)
    if request.mode and wants_bundles():
        from ranker.records import debug

        debug.write_ranking(request, past, report, run)
    return report


def _past_of(request: Request, config: Config, run: Run) -> Past:
    past = request.past
    if isinstance(past, Path):
        past = replace(gather(past, config, run.within(Share.CONTEXT)), remarks=remarks_on(past, run))
    known = past if config.uses_context else replace(NO_PAST, remarks=past.remarks)
    return known.before(request.asked_at, request.session)


@contextmanager
def _gone_files(request: Request, config: Config, run: Run) -> Iterator[GoneFiles]:
    if not isinstance(request.past, Path) or not config.uses_context:
        yield lambda path, note: []
        return
    with deleted_files(request.past, run.within(Share.DELETED_FILES)) as deleted:
        yield lambda path, note: list(deleted.cited_by(path, note))


def _ask_the_judge(workspace: Workspace, request: Request, table: Table, tuning: Tuning, run: Run) -> Judged | None:
    config, caller, query = workspace.config, request.caller, table.pool.search.query
    # No agent waits for a verdict on a greeting, or on a message with neither a topic nor a context.
    may_hint = not query.is_small_talk and (query.has_topic or table.scores.max(initial=0) >= tuning.threshold(config))
    if not table.order or not request.is_judged or (caller.is_waiting and not may_hint):
        return None
    off = tuning.switched_off if caller.is_waiting and not caller.insists else ()
    judge = workspace.judge(caller, run, off)
    if config.strategy is Strategy.CASCADE:
        return rerank(table, judge, tuning.proofs.get(judge.judge.name), run) if judge else None
    if not (judged := by_descriptions(table, judge, config.split, run) if judge else None):
        run.notify("The descriptions strategy needs a judge, so this ranking is by search instead.")
    return judged


def _is_sure(blocks: list[ScoredBlock], table: Table) -> bool:
    """Tell whether the request is a task of its own that a note clearly fits, and no chore or matter of habit."""
    query = table.pool.search.query
    fits = any(block.result.score >= SURE and not block.note.reason for block in blocks)
    return bool(table.pool.votes["cited"] or (fits and (query.pasted or not query.is_routine)))
