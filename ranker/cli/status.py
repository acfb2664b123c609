"""`memhint status` and `memhint doctor`: two views of the same checks."""

import re
from dataclasses import asdict
from itertools import islice
from statistics import median
from typing import Any

import typer

from memory_index.base import Run
from memory_index.base.text import counted
from ranker.cli.history import outcome_of, run_cells, run_table
from ranker.cli.options import Json
from ranker.cli.streams import USUAL_WIDTH, print_json, print_table, short_path, table, terminal_width, wrapped
from ranker.health import MUCH_TO_MEND, examine
from ranker.health.survey import STEPS, Facts, Finding, next_step
from ranker.hosts import HOSTS
from ranker.records import history

_SCREEN_LINES = 23  # and one for the prompt
_SHOWN_RUNS, _SHOWN_FOLDERS, _STEP_LINES = 5, 3, 4
_RUN_FIELDS = ("time", "host", "trigger", "outcome", "shadow", "seconds", "hinted")
_DOCTORS_RUNS = 8
_DOCTORS_RUN_FIELDS = ("time", "host", "kind", "cwd", "outcome", "judge", "problem", "warnings", "seconds")
_COMMAND = re.compile(r" Run: (memhint [^`,]*)\Z")
_WORST_FIRST = ("problem", "note", "ok")
_FOR_DOCTOR = ("fix_host", "add_notes", "fix_model", "fix_run", "fix_notes")  # unless their message has a command


def doctor(as_json: Json = False) -> None:
    """Check the hooks, folders, index and models, and show the last hook runs. Exits 1 if there is a problem.

    \b
      memhint doctor --json
    """
    findings = examine(is_thorough=True).findings
    last = list(islice(history.runs(Run()), _DOCTORS_RUNS))[::-1]
    if as_json:
        runs = [{name: getattr(run, name) for name in _DOCTORS_RUN_FIELDS} for run in last]
        print_json({"findings": list(map(asdict, findings)), "runs": runs})
    else:
        width = terminal_width()
        print_table([(one.status, one.topic, " ".join(one.message.split())) for one in findings], width=width)
        print("\nLast hook runs:" if last else "\nNo hook run is recorded.")
        print_table([(*run_cells(run), f"{outcome_of(run)}. {run.problem or ''}") for run in last], width=width)
    if any(finding.status == "problem" for finding in findings):
        raise typer.Exit(1)


def status(as_json: Json = False) -> None:
    """Show whether memhint works here, whether the agent reads its hints, and the step that would help most.

    It loads no judge and contacts no server. `doctor` tries those too.

    \b
      memhint status
    """
    facts = examine(is_thorough=False)
    step = next_step(facts.findings)
    verdict = STEPS[step.step] if step and step.step else None
    hosts = [finding for finding in facts.findings if finding.topic in (*HOSTS, "hooks")]
    if as_json:
        print_json({"working": not verdict, "hosts": list(map(asdict, hosts))} | _as_json(facts, step))
        return
    width = terminal_width() or USUAL_WIDTH
    headline = f"memhint {verdict or ('is working' if facts.runs else 'is set up')}."
    top = [headline, "", *table(_summary(facts, hosts, width), width=width, is_cut=True)]
    end = ["", *_step_lines(step, facts.findings, width)]
    room = _SCREEN_LINES - len(top) - len(end) - 2
    shown = facts.runs[: max(0, min(_SHOWN_RUNS, room))]
    runs = ["", *run_table(shown, facts.read, width)] if shown else []
    print(*top, *runs, *end, sep="\n")


def _as_json(facts: Facts, step: Finding | None) -> dict[str, Any]:
    return {
        "folders": _folders(facts),
        "notes": facts.notes,
        "index": facts.index,
        "to_mend": facts.to_mend,
        "judge": facts.judge,
        "runs": [
            {name: getattr(run, name) for name in _RUN_FIELDS} | {"read": facts.read.get(run.id)}
            for run in facts.runs[:_SHOWN_RUNS]
        ],
        "next": step and _spelled(step),
    }


def _spelled(step: Finding) -> dict[str, Any]:
    """Take the command out of a finding's message."""
    message, command = step.message, "memhint doctor" if step.step in _FOR_DOCTOR else None
    if found := _COMMAND.search(message):
        message, command = message[: found.start()], found[1]
    about = f"{step.topic}: " if step.topic in (*HOSTS, "hooks", "config") else ""
    return {"step": step.step, "message": about + " ".join(message.split()), "command": command}


def _folders(facts: Facts) -> list[str]:
    return list(map(str, facts.sources.folders)) if facts.sources else []


def _summary(facts: Facts, hosts: list[Finding], width: int) -> list[tuple[str, str]]:
    if not facts.config:
        return [("Config", "cannot be read, so nothing else was checked")]
    folders = [short_path(folder, width - len("Folders  ")) for folder in _folders(facts)]
    if len(folders) > _SHOWN_FOLDERS:
        folders[_SHOWN_FOLDERS - 1 :] = [f"and {len(folders) - _SHOWN_FOLDERS + 1} more, which `doctor` lists"]
    rows = {
        "Hosts": [_hosts(hosts)],
        "Folders": folders or ["none found"],
        "Index": [f"{facts.index}, with {counted(facts.notes, 'note')}"] if facts.notes else [],
        "Notes": [f"{facts.to_mend:,} things to mend. See: memhint check"] if facts.to_mend >= MUCH_TO_MEND else [],
        "Judge": [facts.judge_in_words],
        "Hints": _hints(facts) if facts.config.history else ["unknown, as the setting `history` is off"],
    }
    return [("" if at else name, line) for name, lines in rows.items() for at, line in enumerate(lines)]


def _hosts(findings: list[Finding]) -> str:
    worst: dict[str, str] = {}
    for finding in sorted(findings, key=lambda one: _WORST_FIRST.index(one.status)):
        worst.setdefault(finding.topic, finding.status)
    named = (host if status == "ok" else f"{host} ({status})" for host, status in worst.items() if host != "hooks")
    return ", ".join(named) or "none"


def _hints(facts: Facts) -> list[str]:
    if not facts.runs:
        return ["none yet in this project"]
    given = sum(bool(run.hinted) and not run.shadow for run in facts.runs)
    seconds = [run.seconds for run in facts.runs]
    waits = f"Usual wait {median(seconds):.1f} s, longest {max(seconds):.1f} s."
    lines = [f"{given} in {counted(len(facts.runs), 'run')}. {waits}"]
    if known := len(facts.read):
        rest = f"; unknown for {given - known} more" if given > known else ""
        lines.append(f"The agent read a hinted note after {sum(map(bool, facts.read.values()))} of {known}{rest}.")
    elif given:
        why = "no transcript tells yet" if facts.config and facts.config.context else "`context` is off"
        lines.append(f"Whether the agent read them is unknown: {why}.")
    return lines


def _step_lines(step: Finding | None, findings: list[Finding], width: int) -> list[str]:
    if not step:
        remarks = sum(finding.status != "ok" for finding in findings)
        if remarks:
            return [f"Next: nothing urgent, but `memhint doctor` has {counted(remarks, 'remark')}."]
        return ["Next: nothing to do."]
    spelled = _spelled(step)
    # The command is never broken, so that it can be pasted.
    command = [f"  {line}" for line in wrapped(spelled["command"], None)] if spelled["command"] else []
    return [*wrapped(f"Next: {spelled['message']}", width, _STEP_LINES), *command]
