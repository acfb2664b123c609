"""Debug bundles: a folder for each run, with all that it read and decided."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memory_index.base import Code, MemhintError, Run
from memory_index.base.text import counted, printable
from memory_index.redaction import redact, redact_all
from ranker import storage
from ranker.occasions import Occasion
from ranker.settings.config import Config
from ranker.state import State
from ranker.state.past import NO_PAST, Past
from ranker.storage import versioned
from ranker.storage.versioned import Format

if TYPE_CHECKING:
    from ranker.judges import Prompts
    from ranker.request import Request
    from ranker.scoring.explain import Report

KEPT_BUNDLES = 50
_RUN = "run.json"
_PROMPTS = "prompts.json"


@dataclass(frozen=True)
class Bundle:
    """What it takes to run a ranking again."""

    text: str
    kind: str
    top: int
    asked_at: float
    agent_is_waiting: bool
    in_context: list[str]
    folders: list[str]
    settings: dict[str, Any]  # those that were not at their default
    tuning: dict[str, Any]
    ranking: dict[str, Any]
    state: State | None = None  # without it, the state is read from the text
    past: Past = NO_PAST
    was_cut_short: bool = False  # by its deadline
    occasion: Occasion = Occasion.START


def folder() -> Path:
    return storage.home() / "debug"


def write(mode: str, trigger: str, report: Iterable[str], files: dict[str, str]) -> Path | None:
    """Write a bundle, without its secrets, if possible: debugging must not change a run."""
    given = files.get("input.txt", "")
    with suppress(OSError, MemhintError):
        bundle = folder() / f"{storage.time_name()}-{mode}-{''.join(filter(str.isalnum, trigger))[:20]}"
        versioned.write(bundle / _RUN, {}, Format.BUNDLE)  # the version of all its files
        for name, text in ({"report.txt": "".join(f"{printable(line)}\n" for line in report)} | files).items():
            safe = text if name == _PROMPTS else redact(text, given)  # JSON is redacted before it is written out
            storage.write_atomically(bundle / name, safe, durable=False)
        storage.keep_newest(folder(), KEPT_BUNDLES)
        return bundle
    return None


def settings_lines(config: Config) -> list[str]:
    return ["", "Settings", *(f"  {key} = {json.dumps(value)}" for key, value in config.shareable().items())]


def prompt_files(prompts: "Prompts | None") -> dict[str, str]:
    if prompts is None:
        return {}
    asked = [{"branch": text, "answer": said} for text, said in zip(prompts.branches, prompts.answers, strict=False)]
    exchange = json.dumps(redact_all({"prefix": prompts.prefix, "branches": asked}), indent=1, ensure_ascii=False)
    return {"fitted-state.txt": prompts.state, _PROMPTS: exchange}


def write_ranking(request: "Request", past: Past, report: "Report", run: Run) -> None:
    state, judged, given = request.state.redacted(), report.judged, request.state.source
    files = {"input.txt": given, "state.txt": state.text, "hint.txt": report.ranking.hint or ""}
    files |= prompt_files(judged.prompts() if judged and judged.prompts else None)
    if bundle := write(request.mode or "", request.trigger or state.kind, _describe(request, report), files):
        again = Bundle(
            text=state.source,
            kind=state.kind,
            top=request.top,
            asked_at=request.asked_at,
            agent_is_waiting=request.caller.is_waiting,
            in_context=sorted(state.visible),
            folders=list(map(str, request.sources.folders)),
            settings=report.config.shareable(only_set=True),
            tuning=asdict(report.tuning),
            ranking=redact_all(asdict(report.ranking), given),
            state=replace(state, given=""),
            past=past,
            occasion=request.occasion,
            was_cut_short=run.noticed(Code.CUT_SHORT, Code.NOTES_PENDING, Code.VECTORS_PENDING),
        )
        with suppress(MemhintError):
            versioned.write(bundle / _RUN, asdict(again), Format.BUNDLE)


def read(name: Path) -> Bundle:
    """Find a bundle by its path, or by its name among the bundles."""
    place = next((place for place in (name, folder() / name) if place.exists()), None)
    if place is None:
        raise MemhintError(f"There is no bundle {name}. Runs with MEMHINT_DEBUG=1 leave theirs in {folder()}.")
    path = (place if place.is_dir() else place.parent) / _RUN
    if not path.exists() or "ranking" not in versioned.read(path, dict, Format.BUNDLE):
        raise MemhintError(f"{place} holds no finished ranking, so there is nothing to compare.")
    return versioned.read(path, Bundle, Format.BUNDLE)


def _describe(request: "Request", report: "Report") -> list[str]:
    state, ranking, threshold = request.state, report.ranking, report.threshold
    outcome = f"a hint of {counted(len(report.hinted), 'note')}" if report.hinted else "silent"
    lines = [
        f"Outcome: {outcome}, with the threshold at {threshold:g}",
        f"Memory: {', '.join(map(str, request.sources.folders))}",
        f"Sizes: input {len(state.source)} characters, cleaned {len(state.text)}, hint {len(ranking.hint or '')}",
        f"Judge: {asdict(ranking.judge) if ranking.judge else 'none'}",
        f"Seconds: {', '.join(f'{step} {seconds}' for step, seconds in ranking.timings.items())}",
        *(f"Warning: {warning}" for warning in ranking.warnings),
        "",
        "score  judge  decision   block, and each column's share",
    ]
    for result, reason in zip(ranking.results, report.reasons(), strict=True):
        decision = "hinted" if result.hinted else "too low" if result.score < threshold else "no room"
        judged = "-" if reason.judge is None else f"{reason.judge:.2f}"
        shares = " ".join(f"{name}={share:+.2f}" for name, share in reason.shares.items())
        place = f"{result.path}:{result.start_line}-{result.end_line}"
        lines.append(f"{result.score:5.3f} {judged:>6}  {decision:9}  {place}  {shares}")
    return [*lines, *settings_lines(report.config), f"  tuning = {report.tuning.without('reads')}"]
