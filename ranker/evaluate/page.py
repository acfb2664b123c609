"""A report as one HTML page that needs no network and runs no script."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from memory_index.base import MemhintError
from memory_index.base.text import one_line, printable
from memory_index.redaction import redact
from memory_index.sources import base_of, is_note_name
from ranker import storage
from ranker.evaluate.metrics import DEPTHS, interval
from ranker.evaluate.plain import MISSES, ranker_name, scored_groups
from ranker.evaluate.run import Comparison
from ranker.state import Kind

_COLOURS = ("#8a8f98", "#c98a2b", "#8e6bbf", "#2f9e8f", "#2b6fd6", "#d1495b", "#3d9a3d", "#b3559b")
_STATE_CHARACTERS = 400
_SHOWN_NOTES = 3


def require_page_name(path: Path) -> None:
    if is_note_name(path.name) or path.suffix == ".jsonl" or path.is_dir():
        raise MemhintError(f"{path} is no name for a page. Give one that ends in .html.")


def write_page(path: Path, title: str, report: dict[str, Any], comparison: Comparison) -> None:
    arms = report["arms"]
    groups = {name: {arm: arms[arm]["groups"][name] for arm in arms} for name in next(iter(arms.values()))["groups"]}
    if is_replay := "checkpoints" in report:
        groups = scored_groups(arms)
    elif len(groups) > 1:
        groups = {"Overall": {name: arm["overall"] for name, arm in arms.items()}} | groups
    templates = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    templates.filters |= {
        "printable": printable,
        "interval": interval,
        "named": ranker_name if is_replay else printable,
    }
    page = templates.from_string(Path(__file__).with_name("page.html.jinja").read_text(encoding="utf-8")).render(
        title=title,
        report=report,
        is_replay=is_replay,
        misses=MISSES,
        groups=groups,
        depths=DEPTHS,
        colours={name: _COLOURS[at % len(_COLOURS)] for at, name in enumerate(arms)},
        stages={name: _stage_seconds(comparison, name) for name in arms},
        cases=[_case(comparison, at, report) for at in range(len(comparison.cases))],
    )
    try:
        storage.write_atomically(path, page)
    except OSError as error:
        raise MemhintError(f"Cannot write {path}: {error.strerror}.") from error


def _stage_seconds(comparison: Comparison, arm: str) -> dict[str, float]:
    done = [outcome for outcome in comparison.outcomes[arm] if outcome]
    judge = sum(outcome.judge_seconds for outcome in done) / max(len(done), 1)
    return {"search": sum(outcome.seconds for outcome in done) / max(len(done), 1) - judge, "judge": judge}


def _case(comparison: Comparison, at: int, report: dict[str, Any]) -> dict[str, Any]:
    (collection, case), outcome = comparison.cases[at], comparison.best(at)
    folders = list(map(base_of, collection.sources.folders))
    checkpoint: dict[str, Any] = next(iter(report.get("checkpoints", [])[at : at + 1]), {})
    asked = "subagent" if case.state.is_delegated else "message"
    descriptions = {result.path: result.description for result in reversed(outcome.results)}

    def note(key: str) -> dict[str, Any]:
        inside = (Path(key).relative_to(folder) for folder in folders if folder in Path(key).parents)
        return {
            "name": str(next(inside, key)),
            "about": descriptions.get(str(folders[0] / key), ""),
            "is_hit": key in case.relevant and key in outcome.hinted,
            "is_hinted": key in outcome.hinted,
            "is_newer": key in checkpoint.get("written_later", []),
        }

    return {
        "label": f"{case.date:%Y-%m-%d %H:%M}" if collection.is_own else case.id,
        "about": f"{case.state.kind if case.state.kind is not Kind.COLD else asked}, {case.labels}",
        "state": one_line(redact(case.state.text, case.state.source)[-_STATE_CHARACTERS:], _STATE_CHARACTERS),
        "ranked": [note(key) for key in dict.fromkeys([*outcome.hinted, *outcome.notes[:_SHOWN_NOTES]])],
        "delivered": [note(key) for key in case.hinted],
        "read": [note(key) for key in case.relevant],
    }
