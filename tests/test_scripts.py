"""The scripts in `benchmarks/` that a reader of the manual is told to run."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from agents import AIR, SEA, require
from helpers import ROOT
from transcripts import EVERY_HOST, TODAY, keep

pytestmark = pytest.mark.slow


def script(name, *arguments, under=()):
    command = [*under, sys.executable, ROOT / "benchmarks" / name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_suite_is_built_from_the_users_unhinted_sessions_in_every_host(memory, tmp_path):
    for day, host in enumerate(EVERY_HOST):
        keep(host(TODAY - 20 + day).say(AIR).read(memory / "air.md"))
    keep(EVERY_HOST[0](TODAY - 2).say(f"{SEA} See sea.md").read(memory / "sea.md"))
    keep(EVERY_HOST[0](TODAY - 1).say(SEA).hint(memory / "sea.md").read(memory / "sea.md"))
    printed = script("own_sessions.py", tmp_path / "suite", Path.cwd())
    cases = map(json.loads, (tmp_path / "suite/1-project/cases.jsonl").read_text().splitlines())
    assert [(case["named"], case["popular"]) for case in cases] == [([], ["air.md"])] * 5 + [(["sea.md"], [])]
    rows = [line.split() for line in printed.partition("Real sessions, all cases")[2].splitlines()[2:]]
    ndcg = {row[0]: float(row[2]) for row in reversed(rows) if row[1:2] == ["all"]}
    assert ndcg["random"] < ndcg["most-read"] < ndcg["bm25"] == ndcg["cascade"] == 1


def test_a_short_run_of_seeded_faults_breaks_no_promise(real_models):
    unshare = ["unshare", "--map-root-user", "--mount"]
    mounts = subprocess.run(f"{' '.join(unshare)} mount -t tmpfs tmpfs .", shell=True, capture_output=True)
    require(not mounts.returncode, "Linux, and a namespace to mount a disk in")
    assert "0 of 30 faults" in script("faults.py", "--count", "30", under=unshare)
