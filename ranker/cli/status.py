"""`memhint status`: whether it works, whether it helps, and the next step, on one screen."""

from dataclasses import asdict
from statistics import median
from typing import Any

from ranker.cli.options import Json
from ranker.cli.runs import run_table
from ranker.cli.standing import Standing, Step, survey
from ranker.cli.streams import USUAL_WIDTH, counted, print_json, short_path, table, terminal_width, wrapped
from ranker.hosts.host import Finding

_SCREEN_LINES = 23  # and one for the prompt
_SHOWN_RUNS, _SHOWN_FOLDERS, _STEP_LINES = 5, 3, 4
_MUCH_TO_MEND = 5
_RUN_FIELDS = ("time", "host", "trigger", "outcome", "shadow", "seconds", "hinted")
_WORST_FIRST = ("problem", "note", "ok")


def status(as_json: Json = False) -> None:
    """Show whether memhint works here, whether the agent reads its hints, and the step that would help most.

    It loads no judge and contacts no server. `doctor` tries those too.

    \b
      memhint status
    """
    standing = survey()
    if as_json:
        print_json(_as_json(standing))
        return
    width = terminal_width() or USUAL_WIDTH
    top = [_headline(standing), "", *table(_facts(standing, width), width=width, most_lines=1)]
    end = ["", *_step_lines(standing.step, width)]
    shown = standing.runs[: max(0, min(_SHOWN_RUNS, _SCREEN_LINES - len(top) - len(end) - 2))]
    print("\n".join([*top, *(["", *run_table(shown, standing.read, width)] if shown else []), *end]))


def _as_json(standing: Standing) -> dict[str, Any]:
    step = standing.step
    return {
        "working": not (step and step.verdict),
        "hosts": list(map(asdict, standing.hosts)),
        "folders": list(map(str, standing.folders)),
        "notes": standing.notes,
        "index": standing.index,
        "to_mend": standing.to_mend,
        "judge": standing.judge,
        "runs": [
            {name: getattr(run, name) for name in _RUN_FIELDS} | {"read": standing.read.get(run.id)}
            for run in standing.runs[:_SHOWN_RUNS]
        ],
        "next": step and {"step": step.name, "message": step.message, "command": step.command},
    }


def _headline(standing: Standing) -> str:
    if standing.step and standing.step.verdict:
        return f"memhint {standing.step.verdict}."
    return "memhint is working." if standing.runs else "memhint is set up."


def _facts(standing: Standing, width: int) -> list[tuple[str, str]]:
    if not standing.config:
        return [("Config", "cannot be read, so nothing else was checked")]
    folders = [short_path(str(folder), width - len("Folders  ")) for folder in standing.folders]
    if len(folders) > _SHOWN_FOLDERS:
        folders[_SHOWN_FOLDERS - 1 :] = [f"and {len(folders) - _SHOWN_FOLDERS + 1} more, which `doctor` lists"]
    facts = {
        "Hosts": [_hosts(standing.hosts)],
        "Folders": folders or ["none found"],
        "Index": [f"{standing.index}, with {counted(standing.notes, 'note')}"] if standing.notes else [],
        "Notes": [f"{standing.to_mend:,} things to mend. See: memhint check"] * (standing.to_mend >= _MUCH_TO_MEND),
        "Judge": [standing.judge_in_words],
        "Hints": _hints(standing) if standing.config.history else ["unknown, as the setting `history` is off"],
    }
    return [("" if at else name, line) for name, lines in facts.items() for at, line in enumerate(lines)]


def _hosts(findings: list[Finding]) -> str:
    worst: dict[str, str] = {}
    for finding in sorted(findings, key=lambda one: _WORST_FIRST.index(one.status)):
        worst.setdefault(finding.topic, finding.status)
    named = (host if status == "ok" else f"{host} ({status})" for host, status in worst.items() if host != "hooks")
    return ", ".join(named) or "none"


def _hints(standing: Standing) -> list[str]:
    if not (runs := standing.runs):
        return ["none yet in this project"]
    given, seconds = sum(bool(run.hinted) and not run.shadow for run in runs), [run.seconds for run in runs]
    lines = [
        f"{given} in {counted(len(runs), 'run')}. Usual wait {median(seconds):.1f} s, longest {max(seconds):.1f} s."
    ]
    if known := len(standing.read):
        rest = f"; unknown for {given - known} more" if given > known else ""
        lines.append(f"The agent read a hinted note after {sum(map(bool, standing.read.values()))} of {known}{rest}.")
    elif given:
        why = "no transcript tells yet" if standing.config and standing.config.context else "`context` is off"
        lines.append(f"Whether the agent read them is unknown: {why}.")
    return lines


def _step_lines(step: Step | None, width: int) -> list[str]:
    if not step:
        return ["Next: nothing to do."]
    # The command is never broken, so that it can be pasted.
    command = [f"  {line}" for line in wrapped(step.command, None)] if step.command else []
    return [*wrapped(f"Next: {' '.join(step.message.split())}", width, _STEP_LINES), *command]
