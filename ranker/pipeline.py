"""One ranking from start to end. Every command, hook, API call and evaluation comes through here."""

from memory_index.base import Run, Share
from ranker.hint import compose
from ranker.records import debug
from ranker.records.tuning import stored_tuning
from ranker.request import Request
from ranker.results import Ranking
from ranker.scoring.candidates import best_blocks, leading_notes
from ranker.scoring.explain import Report
from ranker.scoring.fusion import choose_weights, fuse
from ranker.scoring.languages import across_languages
from ranker.scoring.rerank import rerank
from ranker.scoring.retrieve import retrieve
from ranker.state.query import weigh
from ranker.workspace import Workspace


def rank(workspace: Workspace, request: Request, run: Run) -> Report:
    config, caller = workspace.config, request.caller
    query = weigh(request.state, run)
    tuning = request.tuning or stored_tuning(request.sources, run)

    # 1. Bring the index up to date with the notes on disk.
    with run.timing("total"), workspace.snapshot(request.sources, run, query.term_weights) as snapshot:
        # 2. Search every passage, and fuse the signals for a pool of the likeliest notes.
        with run.timing("search"):
            embedder = workspace.embedder(caller, run) if snapshot.corpus.files else None
            share = Share.SEARCH_BEFORE_NAMED_JUDGE if config.judge_is_named else 1
            search = retrieve(snapshot, query, embedder, run.within(share))
            fused = across_languages(fuse(search, choose_weights(search, request.weights), tuning, request.asked_at))

        # 3. Let a judge rerank the leaders. No agent waits for a verdict on a greeting.
        with run.timing("judge"):
            is_worth_judging = len(fused.notes) and (query.has_topic or not caller.is_waiting)
            judge = workspace.judge(caller, run) if is_worth_judging else None
            depth = max(request.top, request.depth) + (judge.judge.profile.shortlist if judge else 0)
            searched = leading_notes(fused, depth)
            judged = rerank(fused, searched, judge, config.strategy, tuning, run) if is_worth_judging else None

    # 4. Point to the best blocks that clear the bar.
    blocks = best_blocks(judged.notes if judged else searched, query)
    judge_run = judged.run if judged else None
    results = [block.result for block in blocks[: request.top]]
    results, hint = compose(results, config.hint_size, tuning.bar(config, judge_run))

    ranking = Ranking(results, hint, judge_run, run.timings, run.warnings)
    report = Report(ranking, blocks, fused, searched, judged, config, tuning)
    if request.mode and debug.is_wanted():
        debug.write_ranking(request, report, run)
    return report
