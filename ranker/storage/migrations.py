"""The steps from one version of a stored format to the next. `versioned.py` has their order."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from memory_index.redaction import redact, redact_all, without_login
from ranker import storage

Document = dict[str, Any]

_OLD_DEFAULT, _NEW_DEFAULT = 0.5, 0.3  # the default `min_score`, before and since a score is a chance
_OLD_SHARPNESS = 0.27  # the log-odds that one unit of a tuning's weights was worth


def redact_record(record: Document) -> Document:
    """Redact a run or its feedback. The other fields are names, paths and numbers."""
    texts = {key: record[key] for key in record.keys() & {"state", "hint", "results", "problem", "warnings"}}
    return record | dict(redact_all(texts, record.get("state", "")))


def redact_bundle(run: Document) -> Document:
    if "text" not in run:  # it did not finish
        return run
    given, state = run["text"], run.get("state")
    if state:
        state = state | redact_all({key: state[key] for key in ("summary", "turns", "raw")}, given, state["raw"])
    settings = {key: without_login(value) if key == "describer" else value for key, value in run["settings"].items()}
    ranking = redact_all(run["ranking"], given)
    return run | {"text": redact(given), "state": state, "settings": settings, "ranking": ranking}


def redact_bundles_texts(folder: Path) -> None:
    texts = {path: path.read_text("utf-8", "replace") for path in [*folder.glob("*.txt"), *folder.glob("prompts.json")]}
    given = texts.get(folder / "input.txt", "")
    # The input names the secrets that the other files only repeat, so it goes last.
    for path in sorted(texts, key=lambda path: path.name == "input.txt"):
        safe = redact(without_login(texts[path]) if path.name == "report.txt" else texts[path], given)
        if path.suffix == ".json":
            with suppress(ValueError):
                safe = json.dumps(redact_all(json.loads(texts[path]), given), indent=1, ensure_ascii=False)
        if safe != texts[path]:
            storage.write_atomically(path, safe)


def forget_judge(tunings: Document) -> Document:
    """Drop the trust that was fitted for a judge which read passages. It reads cards now, and `tune` measures that."""
    adopted = [{key: one[key] for key in one if key not in ("judge", "judge_trust")} for one in tunings["adopted"]]
    return tunings | {"adopted": adopted}


def min_score_as_chance(settings: Any) -> None:
    """Convert a table's `min_score` in place. Its odds keep their ratio to the default's, so 0 and 1 stay."""
    if settings.get("strategy") == "descriptions":  # whose scores were chances already
        return
    old = settings.get("min_score")
    if isinstance(old, int | float | str) and not isinstance(old, bool):
        with suppress(ValueError):
            if 0 < (old := float(old)) < 1:
                odds = old / (1 - old) * _NEW_DEFAULT / (1 - _NEW_DEFAULT) * (1 - _OLD_DEFAULT) / _OLD_DEFAULT
                settings["min_score"] = round(odds / (1 + odds), 3)


def config_in_chances(config: Any) -> None:
    """Convert a config file in place. It may be tomlkit's document, which keeps the comments."""
    projects = config.get("projects")
    for table in (config, *(projects.values() if isinstance(projects, dict) else ())):
        if isinstance(table, dict):
            min_score_as_chance(table)


def tunings_in_chances(tunings: Document) -> Document:
    return tunings | {"adopted": list(map(_tuning_in_chances, tunings["adopted"]))}


def bundle_in_chances(run: Document) -> Document:
    if "text" not in run:
        return run
    settings = dict(run["settings"])
    min_score_as_chance(settings)
    return run | {"settings": settings, "tuning": _tuning_in_chances(run["tuning"])}


def _tuning_in_chances(tuning: Document) -> Document:
    """A judge's weights were in log-odds already, and stay."""
    converted = tuning | {key: round(tuning[key] * _OLD_SHARPNESS, 3) for key in ("often", "lately") if key in tuning}
    min_score_as_chance(converted)
    return converted
