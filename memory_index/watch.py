"""Runs a job whenever the notes may have changed."""

import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from watchdog.events import FileSystemEvent, FileSystemEventHandler
from watchdog.observers import Observer

_SETTLE_SECONDS = 0.3
# Watchers die silently and miss network drives, so the job also runs on a clock.
_POLL_SECONDS = 30
_CHANGES = {"created", "deleted", "modified", "moved"}


class _Alarm(FileSystemEventHandler):
    def __init__(self) -> None:
        self.ringing = threading.Event()

    def on_any_event(self, event: FileSystemEvent) -> None:
        if event.event_type in _CHANGES:
            self.ringing.set()


def watch(folders: Iterable[Path], job: Callable[[], None], warn: Callable[[str], None]) -> None:
    """Run the job now and after every change, until interrupted."""
    alarm = _Alarm()
    observer = Observer()
    observer.start()
    try:
        for folder in folders:
            try:
                observer.schedule(alarm, str(folder if folder.is_dir() else folder.parent), recursive=folder.is_dir())
            except OSError as error:
                warn(f"Cannot watch {folder} ({error.strerror}); it is checked every {_POLL_SECONDS} s instead.")
        while True:
            alarm.ringing.clear()
            job()
            alarm.ringing.wait(_POLL_SECONDS)
            time.sleep(_SETTLE_SECONDS)  # editors save in several steps
    finally:
        observer.stop()
        observer.join()
