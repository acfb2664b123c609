"""Waits for a change to the notes, or for the time to check them in case an event was lost."""

import threading
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer

from memory_index.base import Closing
from memory_index.sources import Sources, base_of

CHECK_SECONDS = 30  # watchers die silently, and miss network drives
_MOST_WATCHED = 16  # folders; each takes one of the 128 inotify instances that Linux gives a user
_CHANGES: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileDeletedEvent, events.FileModifiedEvent, events.FileMovedEvent),
    *(events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent),
]


class Watcher(events.FileSystemEventHandler, Closing):
    def __init__(self, sources: Sources) -> None:
        self.unwatched: dict[Path, str] = {}  # each with the reason
        self._news = threading.Event()
        places: dict[Path, bool] = {}  # and whether all below it is watched too
        for folder in sources.folders:
            place = (base_of(folder) if base_of(folder).is_dir() else folder.parent).resolve()
            places[place] = places.get(place) or folder.is_dir()
        self._observer = Observer()
        self._observer.start()
        for number, (place, is_recursive) in enumerate(places.items()):
            try:
                if number >= _MOST_WATCHED:
                    raise OSError(0, "there are too many folders")
                self._observer.schedule(self, str(place), recursive=is_recursive, event_filter=_CHANGES)
            except OSError as error:
                self.unwatched[place] = str(error.strerror)

    def close(self) -> None:
        self._observer.stop()
        self._observer.join()

    def wait(self) -> None:
        """Return at the next change, or when a full check is due."""
        self._news.wait(CHECK_SECONDS)

    def forget(self) -> None:
        """Call this before looking at the notes, so that no change falls between the two."""
        self._news.clear()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        self._news.set()
