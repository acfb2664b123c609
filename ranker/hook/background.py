"""The detached process that finishes an index, so that nobody waits for it.

It works only while its ticket, a file, holds its own name. So a newer process, `index` or `uninstall` ends it without
a signal, which could reach whichever process has its id by then.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from memory_index.base import Deadline, Run
from memory_index.sources import Sources
from ranker import storage
from ranker.settings.config import Settings

MOST_MINUTES = 15
_POLL_SECONDS = 0.1
_SECONDS_TO_STOP = 10
_NICENESS = 10  # at 19 a busy machine could starve it while it holds a database
_KEPT_FILES = 400


def start(
    settings: Settings, sources: Sources, readies_judge: bool = False, seconds: float = 60 * MOST_MINUTES
) -> bool:
    """Start it in place of any that works on these folders. Return False if it may not or cannot run."""
    if not settings.config.background:
        return False
    ticket, name = _ticket(sources), storage.time_name()
    command = [sys.executable, "-X", "utf8", "-P", "-m", __name__, str(ticket), name, str(seconds)]
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.IDLE_PRIORITY_CLASS
    with suppress(OSError), tempfile.TemporaryFile() as job:
        pickle.dump((settings, sources, readies_judge), job)
        job.seek(0)
        storage.write_atomically(ticket, name, durable=False)
        storage.keep_newest(_folder(), _KEPT_FILES)
        # It holds none of the host's pipes, or the host would wait for it.
        null = subprocess.DEVNULL
        subprocess.Popen(command, stdin=job, stdout=null, stderr=null, start_new_session=True, creationflags=flags)
        return True
    return False


def stop(sources: Sources) -> None:
    """Have the one for these folders end, without waiting for that."""
    with suppress(OSError):
        os.truncate(_ticket(sources), 0)


def stop_all() -> None:
    tickets = list(_folder().glob("*.v1"))
    for ticket in tickets:
        with suppress(OSError):
            os.truncate(ticket, 0)
    for ticket in tickets:
        _is_free(ticket, _SECONDS_TO_STOP)


def is_running(sources: Sources) -> bool:
    return _ticket(sources).exists() and not _is_free(_ticket(sources), 0)


def _is_free(ticket: Path, seconds: float) -> bool:
    from filelock import FileLock

    with suppress(OSError), FileLock(ticket.with_suffix(".lock"), seconds):
        return True
    return False


def _folder() -> Path:
    return storage.cache() / "background"


def _ticket(sources: Sources) -> Path:
    return _folder() / f"{storage.name_for(sources.identity)}.v1"


def _is_wanted(ticket: Path, name: str) -> bool:
    with suppress(OSError):
        return ticket.read_bytes() == name.encode() and Path(__file__).exists()  # the package may be uninstalled
    return False


def _exit_when_over(ticket: Path, name: str, deadline: Deadline) -> None:
    """End the process whatever it is doing. Its work is saved in small steps."""
    while _is_wanted(ticket, name) and not deadline.passed:
        time.sleep(_POLL_SECONDS)
    os._exit(0)


def _lower_priority() -> None:
    if sys.platform != "win32":
        os.nice(_NICENESS)
    with suppress(OSError):  # Linux may share the time among sessions first, and this one has its own
        Path("/proc/self/autogroup").write_text(str(_NICENESS))


def main() -> None:
    _lower_priority()
    ticket = Path(sys.argv[1])
    name = sys.argv[2]
    deadline = Deadline.after(float(sys.argv[3]))
    threading.Thread(target=_exit_when_over, args=(ticket, name, deadline), daemon=True).start()
    from filelock import FileLock

    with FileLock(ticket.with_suffix(".lock")):
        if _is_wanted(ticket, name):
            from ranker.indexing import finish

            settings, sources, readies_judge = pickle.load(sys.stdin.buffer)  # from a file without a name
            finish(settings, sources, readies_judge, Run(deadline))


if __name__ == "__main__":
    main()
