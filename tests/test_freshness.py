import json
import os
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest
from helpers import COMMAND, FILLER, best, blocks, index, memhint, memhint_json, names, rank, write

from memory_index.base.deadline import Deadline
from memory_index.index import Index
from memory_index.sources import Sources
from ranker import Ranker
from ranker.judges.local import LocalJudge
from ranker.settings.edit import set_value


def index_file(home):
    (path,) = (home / "cache" / "indexes").glob("*.sqlite")
    return path


def test_each_query_sees_adds_edits_renames_and_deletes(notes):
    with Ranker(memory=[notes], judge="none") as ranker:

        def first(text):
            return ranker.rank(text).results[0]

        assert names(ranker.rank("zeppelin")) == sorted(FILLER)
        write(notes, {"deep/er/a.md": "zeppelin\n"})
        assert first("zeppelin").path == str(notes / "deep/er/a.md")
        write(notes, {"deep/er/a.md": "\n\nsubmarine\n"})
        assert first("submarine").start_line == 3
        (notes / "deep/er/a.md").rename(notes / "deep/b.md")
        assert first("submarine").path == str(notes / "deep/b.md")
        (notes / "deep/b.md").unlink()
        assert names(ranker.rank("submarine")) == sorted(FILLER)


def test_an_edit_that_keeps_size_and_date_is_seen(notes):
    path = write(notes, {"n.md": "zeppelin\n"}) / "n.md"
    time.sleep(0.1)
    before = path.stat()
    index(notes)
    path.write_text("airplane\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert best(notes, "airplane") == "n.md"


def test_only_changed_notes_are_read_and_an_emptied_one_goes(notes, tmp_path):
    def refresh():
        time.sleep(0.1)
        return Index(Sources((notes,)), tmp_path / "index").use(lambda opened: opened.changes, [])

    assert refresh().files_read == 3
    assert refresh().files_read == 0
    (notes / "tabs.md").touch()
    assert (changes := refresh()).files_read == 1
    assert not changes.indexed
    (notes / "tabs.md").write_text("")
    assert refresh().indexed == {str(notes / "tabs.md")}
    assert [block["heading"] for block in blocks(notes)] == ["Fonts", "Lunch"]


def test_editing_a_table_of_contents_changes_the_notes_that_it_lists(notes):
    for remark in ("zeppelin", "submarine"):
        write(notes, {"MEMORY.md": f"- [Tabs](tabs.md) — {remark}\n"})
        assert blocks(notes, "tabs.md")[0]["description"] == remark
    (notes / "MEMORY.md").unlink()
    assert blocks(notes, "tabs.md")[0]["description"] == "Indent with four spaces everywhere."


def test_a_note_deleted_while_scoring_is_not_in_the_hint(notes, tiny, monkeypatch):
    write(notes, {"gone.md": "zeppelin\n"})
    set_value("min_score", ["0"])
    assert "gone.md" in rank(notes, "zeppelin", judge=tiny()).hint
    score = LocalJudge.score
    monkeypatch.setattr(LocalJudge, "score", lambda *given: ((notes / "gone.md").unlink(), score(*given))[1])
    ranking = rank(notes, "zeppelin", judge=tiny())
    assert ranking.judge.judged == 4
    assert "gone.md" not in ranking.hint + "".join(names(ranking))


def test_eight_processes_start_at_once_with_no_index(notes):
    write(notes, {f"n{at}.md": f"# Note {at}\nAbout topic{at} and zeppelins.\n" for at in range(200)})
    command = [*COMMAND, "rank", "topic7 zeppelin", "--memory", str(notes), "--judge", "none", "--json"]
    running = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(8)]
    outputs = [json.loads(process.communicate(timeout=300)[0]) for process in running]
    assert all((output["results"], output["warnings"]) == (outputs[0]["results"], []) for output in outputs)
    assert outputs[0]["results"][0]["path"].endswith("n7.md")


def alter(statement):
    def damage(path):
        with closing(sqlite3.connect(path)) as db, db:
            db.execute(statement)

    return damage


DAMAGE = {
    "garbage": lambda path: path.write_bytes(b"not a database" * 500),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:9000]),
    "emptied": lambda path: path.write_bytes(b""),
    "zeroed-pages": lambda path: path.write_bytes(path.read_bytes()[:4096].ljust(path.stat().st_size, b"\0")),
    "other-version": alter("PRAGMA user_version = 999"),
    "lost-table": alter("DROP TABLE terms"),
    "bad-postings": alter("UPDATE terms SET postings = x'00'"),
    "bad-body": alter("UPDATE bodies SET body = '{'"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_index_is_rebuilt_with_one_message(notes, home, damage):
    time.sleep(0.1)
    expected = rank(notes, "canteen")
    DAMAGE[damage](index_file(home))
    rebuilt = rank(notes, "canteen")
    assert rebuilt.results == expected.results
    assert ["rebuilt" in warning for warning in rebuilt.warnings] == [True]
    assert rank(notes, "canteen").warnings == []


def test_index_reports_what_was_stale(notes):
    assert [memhint_json("index", "--memory", notes)["changed"] for _ in range(2)] == [3, 0]
    write(notes, {"tabs.md": "changed\n"})
    (notes / "lunch.md").unlink()
    assert "1 files indexed, 1 removed" in memhint("index", "--memory", notes).stdout


def test_an_unusable_cache_folder_still_ranks(notes, home):
    (home / "cache").write_text("a file where the folder should be")
    ranking = rank(notes, "canteen")
    assert names(ranking)[0] == "lunch.md"
    assert "in memory" in ranking.warnings[0]


def test_past_the_deadline_stale_notes_are_left_out_and_it_says_so(notes, tmp_path):
    time.sleep(0.1)
    kept, warnings = Index(Sources((notes,)), tmp_path / "index"), []
    kept.use(lambda _: None, [])
    write(notes, {"tabs.md": "\n\nmoved down\n"})
    found = kept.use(lambda opened: [file.name for file in opened.corpus.files], warnings, Deadline.after(0))
    assert found == ["fonts.md", "lunch.md"]
    assert "2 of 3 notes" in warnings[0]


def test_watch_indexes_ahead_of_time(notes):
    with subprocess.Popen([*COMMAND, "watch", "--memory", str(notes)], stderr=subprocess.PIPE, text=True) as watcher:
        try:
            assert "3 notes" in watcher.stderr.readline()
            write(notes.parent, {"outside/new.md": "zeppelin\n"})
            (notes.parent / "outside").rename(notes / "nested")
            assert "4 notes" in watcher.stderr.readline()
        finally:
            watcher.terminate()
    assert watcher.returncode == 0
    assert index(notes)["changed"] == 0


def test_a_note_too_big_for_the_deadline_waits_and_holds_up_no_other(notes, tmp_path):
    class OneSecond(Deadline):
        remaining = 1

        def share(self, fraction):
            return self

    write(notes, {"log.md": "word " * 1_000_000})
    warnings = []
    changes = Index(Sources((notes,)), tmp_path / "index").use(lambda opened: opened.changes, warnings, OneSecond(0))
    assert changes.files_read == 3
    assert "3 of 4 notes" in warnings[0]
