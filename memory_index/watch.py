"""Learns of changes to the notes: from the system at once, and from a full check in case its events are lost."""

import os
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer

from memory_index.base import Closing, MemhintError, Run
from memory_index.sources import NoteFile, Sources, base_of, scan

CHECK_SECONDS = 30  # watchers die silently, and miss network drives
_MOST_WATCHED = 16  # folders; each takes one of the 128 inotify instances that Linux gives a user
_CHANGES: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileDeletedEvent, events.FileModifiedEvent, events.FileMovedEvent),
    *(events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent),
]


class Watcher(events.FileSystemEventHandler, Closing):
    def __init__(self, sources: Sources) -> None:
        self.unwatched: dict[Path, str] = {}  # each with the reason
        self._sources = sources
        self._expected: set[NoteFile] | None = None
        self._news, self._closed = threading.Event(), threading.Event()
        self._places: dict[Path, bool] = {}  # and whether all below it is watched too
        for folder in sources.folders:
            place = (base_of(folder) if base_of(folder).is_dir() else folder.parent).resolve()
            self._places[place] = self._places.get(place) or folder.is_dir()
        self._observer = Observer()
        self._observer.start()
        for number, (place, is_recursive) in enumerate(self._places.items()):
            try:
                if number >= _MOST_WATCHED:
                    raise OSError(0, "there are too many folders")
                self._observer.schedule(self, str(place), recursive=is_recursive, event_filter=_CHANGES)
            except OSError as error:
                self.unwatched[place] = str(error.strerror)
        threading.Thread(target=self._check_on_a_clock, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._observer.stop()
        self._observer.join()

    @property
    def has_news(self) -> bool:
        return self._news.is_set()

    def wait(self) -> None:
        """Return at the next change, or when a full check is due."""
        self._news.wait(CHECK_SECONDS)

    def forget(self) -> None:
        """Call this before looking at the notes, so that no change falls between the two."""
        self._expected = None
        self._news.clear()

    def expect(self, files: Collection[NoteFile]) -> bool:
        """Have the full check compare with these. Tell whether a change to any of them would be reported at once."""
        self._expected = set(files)
        places = tuple(os.path.join(place, "") for place in self._places)  # noqa: PTH118 - ends with a separator
        return not self.unwatched and all(file.signature and file.real.startswith(places) for file in files)

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        self._news.set()

    def _check_on_a_clock(self) -> None:
        while not self._closed.wait(CHECK_SECONDS):
            if (expected := self._expected) is None or self.has_news:
                continue
            with suppress(MemhintError):
                if set(scan(self._sources, Run())) == expected:
                    continue
            self._news.set()
