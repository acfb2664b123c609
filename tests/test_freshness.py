import json
import os
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest
from helpers import COMMAND, FILLER, best, blocks, index, memhint, memhint_json, names, rank, write
from stand_ins import StandInJudge, report_on

from memory_index import corpus
from memory_index.base import Deadline, Run
from memory_index.index import Index
from memory_index.sources import Sources
from ranker import Ranker


def taken(notes, tmp_path, run=None):
    with Index(Sources((notes,)), tmp_path / "index").snapshot(run or Run()) as snapshot:
        return snapshot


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
        return taken(notes, tmp_path).changes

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


def test_a_note_deleted_while_scoring_is_not_in_the_hint(notes):
    def fond_of_zeppelins(text):
        (notes / "gone.md").unlink(missing_ok=True)
        return 5.0 if "zeppelin" in text else len(text) / 100

    ranking = report_on(write(notes, {"gone.md": "zeppelin\n"}), "zeppelin", StandInJudge(fond_of_zeppelins)).ranking
    assert ranking.judge.judged == 4
    assert "gone.md" not in (ranking.hint or "") + "".join(names(ranking))


@pytest.mark.parametrize("error", [FileNotFoundError("model.gguf"), sqlite3.OperationalError("a judge's own")])
def test_a_fault_outside_the_index_is_not_blamed_on_it_or_tried_twice(notes, error):
    def failing(text):
        raise error

    judge, run = StandInJudge(failing), Run()
    with pytest.raises(type(error)):
        report_on(notes, "canteen", judge, run=run)
    assert len(judge.asked) == 1
    assert run.warnings == []


@pytest.mark.slow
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
    assert "1 file indexed, 1 removed" in memhint("index", "--memory", notes).stdout


def test_an_unusable_cache_folder_still_ranks(notes, home):
    (home / "cache").write_text("a file where the folder should be")
    ranking = rank(notes, "canteen")
    assert names(ranking)[0] == "lunch.md"
    assert "in memory" in ranking.warnings[0]


def test_past_the_deadline_stale_notes_are_left_out_and_it_says_so(notes, tmp_path):
    time.sleep(0.1)
    taken(notes, tmp_path)
    write(notes, {"tabs.md": "\n\nmoved down\n"})
    found = taken(notes, tmp_path, run := Run(Deadline.after(0)))
    assert [file.name for file in found.corpus.files] == ["fonts.md", "lunch.md"]
    assert "2 of 3 notes" in run.warnings[0]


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
    write(notes, {"log.md": "word " * 1_000_000})
    always_a_second = Run(Deadline(1, lambda: 0))
    assert taken(notes, tmp_path, always_a_second).changes.files_read == 3
    assert "log.md, which is very large" in always_a_second.problem


def test_a_journal_is_indexed_over_several_runs_and_a_new_line_costs_only_its_own_passage(notes, tmp_path, monkeypatch):
    journal = "".join(f"## Day {day}\n{f'Entry {day} was written down at length. ' * 12}\n" for day in range(600))
    write(notes, {"journal.md": journal})
    packed, own = [], corpus.terms
    monkeypatch.setattr(corpus, "terms", lambda text: packed.append(text) or own(text))
    runs = []
    while not runs or runs[-1].problem:  # time passes only while passages are packed
        runs.append(Run(Deadline(len(packed) / 100 + 3, lambda: len(packed) / 100)))
        assert len(taken(notes, tmp_path, runs[-1]).corpus.files) == 4
        assert len(runs) < 10
    assert "journal.md" in runs[0].problem
    assert len(packed) == len(set(packed))
    packed.clear()
    write(notes, {"journal.md": f"{journal}The zeppelin landed.\n"})
    taken(notes, tmp_path, Run())
    assert ["zeppelin" in text for text in packed] == [True]


def test_a_slow_note_is_named_and_not_parsed_while_an_agent_waits(notes, tmp_path):
    write(notes, {"slow.md": "## Part\nText.\n" * 45_000})
    run = Run(Deadline(4, lambda: 0))
    assert len(taken(notes, tmp_path, run).changes.indexed) == 3
    assert "slow.md" in run.problem
