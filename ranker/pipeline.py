"""One ranking from start to end. Every command, hook, API call and evaluation comes through here."""

from pathlib import Path

from memory_index.base import Run, Share
from ranker.context import gather
from ranker.records import wants_bundles
from ranker.records.tuning import stored_tuning
from ranker.request import Request
from ranker.results import Ranking
from ranker.scoring.candidates import best_blocks, leading_notes
from ranker.scoring.context import Situation
from ranker.scoring.explain import Report
from ranker.scoring.fusion import choose_weights, fuse
from ranker.scoring.pointers import HINTABLE, SURE, hint_for, is_sure
from ranker.scoring.rerank import bar_for, rerank
from ranker.scoring.retrieve import retrieve
from ranker.scoring.verdicts import SHORTLIST
from ranker.state.past import NO_PAST
from ranker.state.query import weigh
from ranker.workspace import Workspace


def rank(workspace: Workspace, request: Request, run: Run) -> Report:
    config, caller = workspace.config, request.caller
    query = weigh(request.state, run)
    tuning = request.tuning or stored_tuning(request.sources, run)

    # 1. Catch up with the project's past, and with the notes on disk.
    with run.timing("total"):
        past = request.past
        past = gather(past, config, run.within(Share.CONTEXT)) if isinstance(past, Path) else past
        past = past.before(request.asked_at, request.session) if config.uses_context else NO_PAST
    with run.timing("total"), workspace.snapshot(request.sources, run, query.term_weights) as snapshot:
        # 2. Search every passage, and fuse the signals for a pool of the likeliest notes.
        with run.timing("search"):
            embedder = workspace.embedder(caller, run) if snapshot.corpus.files else None
            share = Share.SEARCH_BEFORE_NAMED_JUDGE if config.judge_is_named else 1
            search = retrieve(snapshot, query, embedder, run.within(share), request.embeds_all)
            fused = fuse(Situation(search, past, request.asked_at), choose_weights(search, request.weights), tuning)

        # 3. Let a judge rerank the leaders. No agent waits for a verdict on a greeting.
        with run.timing("judge"):
            is_worth_judging = len(fused.notes) and (fused.may_hint or not caller.is_waiting)
            off = tuning.switched_off if caller.is_waiting and not caller.insists else ()
            judge = workspace.judge(caller, run, off) if is_worth_judging else None
            depth = max(HINTABLE, request.top, request.depth) + (SHORTLIST if judge else 0)
            searched = leading_notes(fused, depth)
            judged = rerank(fused, searched, judge, config, tuning, run) if is_worth_judging else None

        # 4. Point to the best blocks that clear the bar, and say why.
        blocks = best_blocks(judged.notes if judged else searched, fused, config.split)
        size = config.hint_size if not request.must_be_sure or is_sure(blocks, fused) else 0
        bar = max(bar_for(judged, config, tuning), SURE if request.is_extra else 0)
        blocks, hint = hint_for(blocks, fused, size, bar)

    results = [block.result for block in blocks[: request.top]]
    ranking = Ranking(results, hint, judged.run if judged else None, run.timings, run.warnings)
    report = Report(ranking, blocks, fused, searched, judged, config, tuning)
    if request.mode and wants_bundles():
        from ranker.records import debug

        debug.write_ranking(request, past, report, run)
    return report
