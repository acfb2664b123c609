"""How many of the notes that agents opened lie in folders that memhint takes with no flag?

    python benchmarks/folder_coverage.py SUITE

Each collection becomes a git repository. With transcripts, a case has those of the other sessions, up to its date.
Without any, the real `install` runs, and then the command that it prints for the folders that it offers.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import chdir, suppress
from datetime import UTC, datetime
from pathlib import Path

from memory_index.base import NoMemoryError, Run
from memory_index.sources import scan
from ranker.evaluate.suite import Case, Collection, load_suite
from ranker.folders import find_sources
from ranker.settings.config import load_settings

COLUMNS = ("found", "with transcripts", "found or offered")


def as_saved(name: str) -> str:
    return name.replace(".mdc.md", ".mdc")


def lay_out(collection: Collection, project: Path) -> None:
    shutil.copytree(collection.memory, project, copy_function=lambda one, to: shutil.copyfile(one, as_saved(to)))
    for command in (["init", "-q"], ["add", "-A"]):
        subprocess.run(["git", *command], cwd=project, check=True)


def write_transcripts(collection: Collection, case: Case, project: Path) -> None:
    shutil.rmtree(folder := Path.home() / ".claude/projects" / re.sub(r"\W|_", "-", str(project)), ignore_errors=True)
    folder.mkdir(parents=True)
    sessions = defaultdict(list)
    for number, read in enumerate(collection.past_of(case).reads):
        path = project / as_saved(os.path.relpath(read.note, collection.memory.resolve()))
        use = {"type": "tool_use", "id": str(number), "name": "Read", "input": {"file_path": str(path)}}
        at = datetime.fromtimestamp(read.at, UTC).isoformat()
        entry = {"type": "assistant", "cwd": str(project), "sessionId": read.session, "timestamp": at}
        sessions[read.session].append(json.dumps(entry | {"message": {"content": [use]}}) + "\n")
    for number, lines in enumerate(sessions.values()):
        (folder / f"{case.at}-{number}.jsonl").write_text("".join(lines))


def included(project: Path) -> set[str]:
    with suppress(NoMemoryError):
        return {os.path.relpath(file.path, project) for file in scan(find_sources(load_settings(project)), Run())}
    return set()


def memhint(*arguments: str) -> str:
    command = [sys.executable, "-m", "ranker", *arguments]
    return subprocess.run(command, input="", capture_output=True, text=True, check=True).stdout


def count(collection: Collection, work: Path) -> Counter[str]:
    os.environ.update(HOME=str(work / "user"), MEMHINT_HOME=str(work), CLAUDE_CONFIG_DIR=str(work / "user/.claude"))
    (work / "config.toml").write_text("embedder = 'none'\njudge = 'none'\n")
    lay_out(collection, project := work / "project")
    found = included(project)
    with chdir(project):
        if command := re.search("some of them: memhint (.*)", memhint("install", "claude-code")):
            memhint(*shlex.split(command[1]))
        offered = included(project)
        memhint("config", "set", "--project", "add_memory")
    counts: Counter[str] = Counter()
    for case in filter(lambda case: case.relevant, collection.cases):
        write_transcripts(collection, case, project)
        labels = set(map(as_saved, case.relevant))
        counts["labels"] += len(labels)
        for column, notes in zip(COLUMNS, (found, included(project), offered), strict=True):
            counts[column] += len(labels & notes)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    projects: dict[str, Counter[str]] = defaultdict(Counter)
    for collection in load_suite(parser.parse_args().suite):
        with tempfile.TemporaryDirectory() as name:
            projects[collection.project] += count(collection, Path(name).resolve())
    rows = {name: [own[column] / own["labels"] for column in COLUMNS] for name, own in projects.items()}
    rows["mean of projects"] = [statistics.mean(column) for column in zip(*rows.values(), strict=True)]
    total = sum(projects.values(), Counter[str]())
    rows[f"all {total['labels']} labels"] = [total[column] / total["labels"] for column in COLUMNS]
    print(" " * 20, *(f"{column:>18}" for column in COLUMNS))
    for name, shares in rows.items():
        print(f"{name:20}", *(f"{share:18.1%}" for share in shares))


if __name__ == "__main__":
    main()
