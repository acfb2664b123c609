"""Memories of any size, made of sentences from the examples, and the real command on them. Needs a POSIX system."""

import json
import os
import random
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from workload import EXAMPLES

STATE = "The airship's mooring winch slips in a gale. How do I tension its brake?"
PLANTED = "# Mooring winch\nWhen the airship's winch slips in a gale, tension the brake band by a quarter turn.\n"


def write_notes(folder: Path, count: int) -> Path:
    text = " ".join(path.read_text(encoding="utf-8") for path in sorted(EXAMPLES.rglob("*.md")))
    sentences = re.findall(r"[A-Z][\w ,]{30,110}\.", text)
    for number in range(count):
        chance = random.Random(f"{number} of {count}")  # folders that shared notes would share their vectors too
        own = ["".join(chance.choices("bdfgklmnprstaeiou", k=7)) for _ in range(2)]
        first, second = (" ".join(chance.sample(sentences, size)) for size in (2, 1))
        body = f"# {own[0].title()}\n{first}\n\n## {own[1].title()}\n{second}\n"
        (folder / f"{number % 40}").mkdir(parents=True, exist_ok=True)
        name = "planted" if number == count // 2 else own[0]
        (folder / f"{number % 40}" / f"{name}.md").write_text(PLANTED if name == "planted" else body, encoding="utf-8")
    time.sleep(0.1)  # a note that is only just written is read again, whatever its dates say
    return folder


def run(*arguments: object) -> tuple[Any, float]:
    """What a Python process prints, and its peak memory in MB."""
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        printed = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return json.loads(printed or "null"), usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def hint(folder: Path, *flags: str) -> tuple[Any, float]:
    return run("-m", "ranker", "hint", STATE, "--memory", folder, "--judge", "none", "--json", *flags)
