"""What is kept for the user: the history, tunings and debug bundles."""

import os
from itertools import islice
from pathlib import Path

from memory_index.base import Run
from memory_index.base.text import real_path
from ranker import storage
from ranker.state import Kind, State
from ranker.state.past import Remark

_REMARKS = 50  # the newest, since every hint reads them


def wants_bundles() -> bool:
    return os.environ.get("MEMHINT_DEBUG", "0") not in ("", "0")


def remarks_on(project: Path, run: Run) -> tuple[Remark, ...]:
    """List what the user has said of this project's hints, oldest first."""
    if not (storage.home() / "history/feedback").is_dir():  # as for most, who then need none of these imports
        return ()
    from ranker.records import history
    from ranker.state.query import Query

    newest = islice((entry for entry in history.feedback(run) if entry.project == str(project)), _REMARKS)
    return tuple(
        Remark(
            entry.at,
            Query(State.from_text(entry.state, Kind(entry.kind))).term_ids,
            wanted=tuple(map(real_path, entry.wanted)),
            wrong=tuple(map(real_path, entry.wrong)),
        )
        for entry in reversed(list(newest))
    )
