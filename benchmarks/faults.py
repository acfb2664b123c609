"""Seeded faults against the real commands, on Linux: kills, races, a full disk, damaged files and a bad server.

    unshare --map-root-user --mount python benchmarks/faults.py --count 1000

After each fault it checks that no prompt was blocked, no hint repeated, no process left and nothing of the user's lost,
and that the next session gets its hint. `unshare` lets it mount the small disk that it fills.
"""

import argparse
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from watched_home import TARGETS, Home

FAULTS_PER_HOME = 30
PLAN = [
    *((fault, target) for fault in ("kill", "race", "full disk", "damage") for target in TARGETS),
    *((fault, target) for fault in ("server hangs", "server floods") for target in ("hook", "install", "tune")),
    *(("server floods", "index"), ("kill", "hook"), ("kill", "indexer"), ("damage", "hook")),
]
_PROTOCOLS = ("", "/after-the-probes/v1#big", "/after-the-probes/v1/systemone")


class BadServer(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_error(404) if "after-the-probes" in self.path else self.do_POST()

    def do_POST(self) -> None:
        with suppress(OSError):
            if "hangs" in self.path:
                self.rfile.read()  # until the client gives up
                return
            self.send_response(200)
            self.end_headers()
            while True:
                self.wfile.write(b"[" * 2**20)

    def log_message(self, *_: object, **__: object) -> None:
        pass


def kill(home: Home, target: str, chance: random.Random) -> None:
    """Kill the command, its worker or the background indexer. A run that ends too soon for that is made again."""
    seconds = home.usual_seconds[target]
    while True:
        process = home.start(target)
        if target == "indexer":
            home.finish(process)  # the hook that starts it
        time.sleep(seconds := seconds * chance.random())
        with suppress(IndexError, ProcessLookupError):
            os.kill(chance.choice(home.processes()), signal.SIGKILL)
            break
        home.finish(process)
        home.begin_session(chance)
        home.remember()
    home.finish(process)


def race(home: Home, target: str, chance: random.Random) -> None:
    for process in [home.start(one) for one in (target, target, chance.choice(["hook", "index", "indexer"]))]:
        home.finish(process)


def full_disk(home: Home, target: str, chance: random.Random) -> None:
    ballast = home.root / "disk/ballast"
    with ballast.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(ballast).free - chance.choice([0, 0, 4096, 65536]))
    home.finish(home.start(target))
    if target == "hook":
        home.go_on()
    home.wait_for_all()
    ballast.unlink()


def damage(home: Home, target: str, chance: random.Random) -> None:
    """Cut or overwrite one of memhint's own files, with each kind as likely as another."""
    kinds: dict[str, list[Path]] = {}
    for path in sorted(home.own.glob("*/**/*")):
        if path.is_file() and path.stat().st_size:
            kinds.setdefault(f"{path.parent.name} {re.sub(r'[0-9a-f-]{8,}', '', path.name)}", []).append(path)
    path = chance.choice(kinds[chance.choice(sorted(kinds))])
    at, junk = chance.randrange(len(data := path.read_bytes())), chance.choice([bytes(8192), chance.randbytes(300)])
    path.write_bytes(data[:at] + (junk + data[at + len(junk) :] if chance.random() < 0.7 else b""))
    home.remember()  # this loss is not memhint's doing
    home.finish(home.start(target))


def bad_server(url: str, home: Home, target: str, chance: random.Random) -> None:
    # A new name each time, or memhint would remember the server and leave it alone.
    spec = f"{url}/{home.session}{chance.choice(_PROTOCOLS)}"
    flags = {"install": ["--project"], "tune": ["--minutes", "0.05"]}.get(target, [])
    home.finish(home.start(target, *flags, "--describe" if target == "index" else "--judge", spec))


@contextmanager
def small_disk() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as root:
        (disk := Path(root, "disk")).mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk], check=True)
        try:
            yield Path(root)
        finally:
            subprocess.run(["umount", "--lazy", disk], check=True)


@dataclass(frozen=True)
class Trial:
    seed: int
    fault: str
    target: str
    breaches: list[str]


def run(seeds: range, url: str) -> Iterator[Trial]:
    """Try each seed. Every other home has the embedder."""
    faults: dict[str, Callable[[Home, str, random.Random], None]]
    faults = {"kill": kill, "race": race, "full disk": full_disk, "damage": damage}
    faults |= {f"server {how}": partial(bad_server, f"{url}/{how}") for how in ("hangs", "floods")}
    for first in seeds[::FAULTS_PER_HOME]:
        with small_disk() as root:
            home = Home(root, "none" if first // FAULTS_PER_HOME % 2 else "default")
            for seed in range(first, min(first + FAULTS_PER_HOME, seeds.stop)):
                # Each home has its own order, so that a fault meets what any other has left behind.
                fault, target = random.Random(first).sample(PLAN, len(PLAN))[seed % len(PLAN)]
                home.begin_session(chance := random.Random(seed))
                home.remember()
                faults[fault](home, target, chance)
                if target == "hook":
                    home.go_on()
                # A hook that is killed has no hint to give, and a server's fault leaves it only a short deadline.
                must_hint = target == "hook" and fault in ("race", "full disk", "damage")
                yield Trial(seed, fault, target, home.check(must_hint))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--first", type=int, default=0, help=f"the first seed, a multiple of {FAULTS_PER_HOME}")
    parser.add_argument("--count", type=int, default=1000)
    options, tried, failed = parser.parse_args(), Counter[str](), 0
    with ThreadingHTTPServer(("127.0.0.1", 0), BadServer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for trial in run(range(options.first, options.first + options.count), f"http://127.0.0.1:{server.server_port}"):
            tried[trial.fault] += 1
            failed += bool(trial.breaches)
            for breach in trial.breaches:
                print(f"Seed {trial.seed}, {trial.fault} in {trial.target}: {breach}", flush=True)
    print(f"{failed} of {tried.total()} faults broke a promise: {dict(sorted(tried.items()))}.")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
