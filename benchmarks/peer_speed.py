"""memsearch beside memhint on one folder: the time to index, the time from a new process to an answer, and memory.

    pip install "memsearch[local]"
    python benchmarks/peer_speed.py NOTES QUERY

Both use all-MiniLM-L6-v2 through their own commands, and memhint has no judge. Needs a POSIX system.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from ranker import storage

ROUNDS = 3  # after one that is not counted, in which the models are downloaded


def cost(command: list[str], place: str) -> tuple[float, float]:
    """Give a command's seconds, and the peak MB of its largest process."""
    began, environment = time.perf_counter(), os.environ | {"MEMHINT_HOME": place}
    with subprocess.Popen(command, cwd=place, env=environment, stdout=subprocess.PIPE) as process:
        printed = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    if status or ("index" not in command and b".md" not in printed):
        raise RuntimeError(f"{command} failed, or found no note")
    return time.perf_counter() - began, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("notes", type=Path)
    parser.add_argument("query")
    arguments = parser.parse_args()
    notes, peer = str(arguments.notes.resolve()), shutil.which("memsearch") or sys.exit("memsearch is not installed.")
    os.environ["MEMHINT_MODELS"] = str(storage.models())
    own, local = [sys.executable, "-m", "ranker"], ["--provider", "local", "--milvus-uri", "peer.db"]
    commands = {
        ("index", "memhint"): [*own, "index", "--memory", notes],
        ("index", "memsearch"): [peer, "index", notes, *local],
        ("answer", "memhint"): [*own, "rank", arguments.query, "--memory", notes, "--judge", "none"],
        ("answer", "memsearch"): [peer, "search", arguments.query, *local],
    }
    costs = defaultdict(list)
    for _ in range(ROUNDS + 1):
        with tempfile.TemporaryDirectory() as place:
            for name, command in commands.items():
                costs[name].append(cost(command, place))
    for job in ("index", "answer"):
        for at, unit in enumerate(("s", "MB")):
            ours, theirs = (
                statistics.median(one[at] for one in costs[job, tool][1:]) for tool in ("memhint", "memsearch")
            )
            print(f"{job}: memsearch {theirs:.1f} {unit}, memhint {ours:.1f} {unit}, ratio {theirs / ours:.1f}")


if __name__ == "__main__":
    main()
