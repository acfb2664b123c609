"""Cases for what the suites lack: terse and vague requests, small memories, habits that mislead, other languages.

They put the requests in requests.toml to the example notes, each in several situations.
"""

import random
import shutil
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from memory_index.sources import Sources
from ranker import storage
from ranker.evaluate.suite import Case, Collection
from ranker.state import Kind, State
from ranker.state.past import NO_PAST, Change, Past, PastRead, Remark
from ranker.state.query import Query

WRITTEN = "written"
REQUESTS = tomllib.loads((Path(__file__).parent / "requests.toml").read_text(encoding="utf-8"))
NOW = datetime(2025, 6, 11, 12, tzinfo=UTC)
LOGGED_DAYS = 6
SUMMARIES = (
    "## Goal\nFix: {done}.\n\n## Progress\n### Done\n- [x] {done}: fixed.\n\n### In Progress\n- [ ] {open}\n",
    "## Next Steps\n1. {open}\n\n## Done\n- {done}, which is merged.\n- Wrote that up.\n",
    "Pending Tasks:\n- {open}\n\nProblem Solving:\nWe solved this: {done}.\n",
)


def written_notes() -> Collection:
    """Copy the example notes, with a log for each of the last days."""
    folder = storage.cache() / WRITTEN
    shutil.copytree(Path(__file__).parents[1] / "examples/memory", folder, dirs_exist_ok=True)
    for ago in range(1, LOGGED_DAYS + 1):
        (folder / _log(ago)).write_text(f"Tidied shelf {ago} of the storeroom, for ticket #{4000 + 111 * ago}.\n")
    return Collection(WRITTEN, Sources((folder.resolve(),)), [])


def written_cases(memory: Path) -> Iterator[tuple[Case, Past]]:
    chance, plain = random.Random(0), REQUESTS["plain"]

    def other(*notes: str) -> str:
        return chance.choice([str(name) for name in plain if name not in notes])

    def habit(note: str, days: range) -> Past:
        return Past(tuple(PastRead(_ago(day), str(day), str(memory / note)) for day in days))

    for note, requests in plain.items():
        for text in requests:
            yield _case(text, note), NO_PAST
            yield _case(text, note), habit(other(note), range(1, chance.choice([2, 4, 30])))
        done = other(note)
        summary = chance.choice(SUMMARIES).format(open=requests[-1], done=plain[done][-1])
        yield _case(summary, note, Kind.COMPACTION), chance.choice([NO_PAST, habit(other(note, done), range(1, 30))])
    for text in REQUESTS["unrelated"] + REQUESTS["uncovered"]:
        yield _case(text), NO_PAST
        yield _case(text), Past(changes=(Change(_ago(0.1), (str(memory / other()),)),))
    for text in REQUESTS["vague"]:
        yield _case(text), NO_PAST
        yield _case(text), habit(other(), range(200, 210))
        yield _case(text, note := other()), habit(note, range(1, chance.randrange(2, 6)))
    for text in REQUESTS["vague_summaries"]:
        yield _case(text, kind=Kind.COMPACTION), NO_PAST
        case, source = _case(text, note := other(), Kind.COMPACTION), str(memory / "source.py")
        yield replace(case, state=replace(case.state, notes_read=(str(memory / note),))), NO_PAST
        together = Past(changes=(Change(_ago(40), (str(memory / note),), (source,)),))
        yield replace(case, state=replace(case.state, files=(source,))), together
    for ago in range(1, LOGGED_DAYS + 1):
        day = NOW - timedelta(ago)
        for text in (f"what did we get done {ago} days ago?", f"go on from {day:%B} {day.day}", f"#{4000 + 111 * ago}"):
            yield _case(text, _log(ago)), NO_PAST
        yield _case(f"have a look at {(note := other())}", note), NO_PAST


def feedback_cases(memory: Path) -> Iterator[tuple[Case, Past]]:
    """Put each request again, after the user has asked for another note than the one that matches."""
    chance, plain = random.Random(0), REQUESTS["plain"]
    for note, requests in plain.items():
        for text in requests:
            case = _case(text, wanted := chance.choice([name for name in plain if name != note]))
            remark = Remark(_ago(1), Query(case.state).term_ids, (str(memory / wanted),), (str(memory / note),))
            yield case, Past(remarks=(remark,))


def translated_cases() -> Iterator[tuple[Case, Past]]:
    return ((_case(text, note), NO_PAST) for note, texts in REQUESTS["translated"].items() for text in texts)


def _case(text: str, note: str = "", kind: Kind = Kind.COLD) -> Case:
    return Case(f"{text} {note}", State.from_text(text, kind), {note: 2} if note else {}, WRITTEN, date=NOW)


def _log(ago: int) -> str:
    return f"log/{NOW - timedelta(ago):%Y-%m-%d}.md"


def _ago(days: float) -> float:
    return (NOW - timedelta(days)).timestamp()
