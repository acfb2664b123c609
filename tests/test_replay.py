"""Transcripts to checkpoints, figures, suites and pages."""

import json
import os
import re
import shutil
import subprocess
import tracemalloc
from html.parser import HTMLParser
from pathlib import Path

import pytest
from agents import AIR, SEA, require
from helpers import memhint, memhint_json, write
from hypothesis import given
from hypothesis import strategies as st
from transcripts import HOSTS, ClaudeTranscript, PiTranscript

from memory_index.base import Run
from ranker.evaluate.checkpoints import checkpoints_of
from ranker.hosts.discovery import read_transcript
from ranker.settings.config import Config
from ranker.transcripts.events import call_of
from ranker.transcripts.reads import files_read


def found(path):
    """Each checkpoint's kind and the names of the files read."""
    return [
        (one.state.kind, [Path(read).name for read in one.read])
        for one in checkpoints_of("", read_transcript(path, Run()), Config())
    ]


def session(host, memory, day=0):
    log = host(day).say("hi").say("Hello.", "assistant").say(AIR).read(memory / "air.md").read("README.md")
    log.read(memory / "tabs.md", is_error=True).say(f"{SEA} {SEA}").compact(SEA).hint(
        memory / "sea.md", memory / "fonts.md"
    )
    return log.say("go on").run(f"cd {memory} && cat sea.md gone.md")


@pytest.mark.slow
@pytest.mark.parametrize("host", HOSTS)
def test_each_checkpoint_has_its_ranking_and_the_notes_read_and_hinted_ones_stand_apart(host, memory, tmp_path):
    os.utime(memory / "air.md", (0, 0))
    report = memhint_json("replay", session(host, memory).save(tmp_path / "t.jsonl"))
    cold, compaction = report["checkpoints"]
    assert [(one["kind"], one["group"], one["read"]) for one in (cold, compaction)] == [
        ("cold", "unhinted", [str(memory / "air.md")]),
        ("compaction", "hinted", [str(memory / "sea.md")]),
    ]
    assert cold["results"] == memhint_json("rank", AIR)["results"]
    assert [one["read"][0] in one["written_later"] for one in (cold, compaction)] == [False, True]
    assert list(report["arms"]) == ["most-read", "last-read", "recent", "cascade"]
    assert "overall" not in report["arms"]["cascade"]
    assert {name: one["hit@1"]["mean"] for name, one in report["arms"]["cascade"]["groups"].items()} == {
        "hinted": compaction["results"][0]["path"] in compaction["read"],
        "unhinted": 1,
    }
    assert compaction["read"][0] in [result["path"] for result in compaction["results"] if result["hinted"]]


@pytest.mark.parametrize("host", HOSTS)
def test_an_abandoned_branch_does_not_count_and_a_fork_counts_once(host, memory, tmp_path):
    log = host().say(AIR).read(memory / "air.md")
    back = log.leaf
    log.save(tmp_path / "logs/original.jsonl")
    log.say("wrong turn").read(memory / "tabs.md").compact("abandoned").leaf = back
    log.say("again").read(memory / "sea.md").save(tmp_path / "logs/deeper/fork.jsonl")
    write(tmp_path, {"logs/other.jsonl": '{"level": "info"}\n'})
    report = memhint_json("replay", tmp_path / "logs")
    assert [[Path(path).name for path in one["read"]] for one in report["checkpoints"]] == [["air.md", "sea.md"]]
    assert "other.jsonl is not a Pi, Claude Code or Codex transcript" in report["warnings"][0]
    assert "not a Pi, Claude Code or Codex" in memhint("replay", tmp_path / "logs/other.jsonl", status=1).stderr


def test_a_note_is_recognised_however_its_path_is_spelled(memory, tmp_path):
    write(memory, {"café.md": "Menu.\n"})
    (tmp_path / "link").symlink_to(memory)
    log = (
        PiTranscript(cwd=memory).say(AIR).read("cafe\u0301.md").read(tmp_path / "link/air.md").read("@../notes/sea.md")
    )
    (checkpoint,) = memhint_json("replay", log.save(tmp_path / "t.jsonl"))["checkpoints"]
    assert checkpoint["read"] == [str(memory / name) for name in ("café.md", "air.md", "sea.md")]


def test_claude_codes_parallel_calls_count_and_its_subagents_do_not(tmp_path):
    log = ClaudeTranscript().say(AIR).say("Looking.", "assistant")
    shared = log.leaf
    log.read("a.md").leaf = shared
    log.read("b.md").say("Done.", "assistant").read("c.md")
    for entry in log.entries[-2:]:
        entry["isSidechain"] = True
    assert found(log.save(tmp_path / "t.jsonl")) == [("cold", ["a.md", "b.md"])]
    assert found(ClaudeTranscript().say("<command-name>/clear</command-name>").save(tmp_path / "t.jsonl")) == []


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-8", "\n\n")])
def test_a_transcript_may_be_saved_otherwise_lack_links_and_end_in_half_a_line(host, encoding, newline, tmp_path):
    log = host().say(AIR).read("café.md").add(type="from the future").compact(SEA).run("head -5 b.md")
    wanted = [("cold", ["café.md"]), ("compaction", ["b.md"])]
    assert found(log.save(tmp_path / "t.jsonl", encoding, newline)) == wanted
    log.entries = [
        {key: entry[key] for key in entry if not re.search("(?i)^id|parent|uuid", key)} for entry in log.entries
    ]
    path = log.save(tmp_path / "t.jsonl", encoding, newline)
    path.write_bytes(path.read_bytes()[:-31])
    assert found(path) == wanted


@pytest.mark.slow
@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_transcript_that_is_no_longer_utf8_is_named(host, encoding, memory, tmp_path):
    path = host().say(f"café {AIR}").read("a.md").save(tmp_path / "logs/t.jsonl", encoding)
    assert re.search(r"t\.jsonl.*UTF-8", memhint("replay", path.parent).stderr)


ANY = st.recursive(
    st.none()
    | st.integers()
    | st.sampled_from(["message", "user", "assistant", "compaction", "toolCall", "0-1", "\0"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["type", "message", "role", "content", "id", "parentId", "uuid", "summary", "timestamp"]),
            inner,
        )
    ),
)


@given(st.lists(ANY.map(json.dumps).map(str.encode) | st.binary(max_size=30), max_size=6))
def test_any_lines_before_a_session_leave_it_readable(tmp_path, lines):
    path = PiTranscript(1).say(AIR).read("a.md").save(tmp_path / "t.jsonl")
    path.write_bytes(b"\n".join([b" " * 2000, *lines, path.read_bytes()]))
    assert found(path) == [("cold", ["a.md"])]


@pytest.mark.parametrize(
    ("command", "read"),
    [
        ("cat a.md b.md | head -n 3", ["a.md", "b.md"]),
        ("cd notes; sed -n '1,9p' \"a b.md\" 2>/dev/null && tail < c.md", ["notes/a b.md", "notes/c.md"]),
        ("LC_ALL=C /bin/cat notes/*.md", ["notes/x.md"]),
        ("for f in a.md b.md; do cat $f; done", ["a.md", "b.md"]),
        ("cat > a.md <<'EOF'\ncat b.md\nEOF\nhead c.md >> d.md", ["c.md"]),
        ("sed -i s/x/y/ a.md; grep -n cat b.md; ls c.md; echo 'cat d.md'; git add e.md", []),
        ("cat 'a.md", []),
        (r"cat a\ b.md c\(1\).md; awk -i inplace 1 d.md", ["a b.md", "c(1).md"]),
        ("bash -lc 'cd notes && cat a.md'", ["notes/a.md"]),
        pytest.param("sh -c " * 3000 + "ls a.md", [], id="shells within shells"),
    ],
)
def test_reads_through_the_shell(command, read):
    project = write(Path.cwd(), {"notes/x.md": "x"})
    paths = files_read(call_of("", "Bash", {"command": command}), str(project))
    assert [path for path in paths if path.endswith(".md")] == [str(project / name) for name in read]


@given(st.text("cat d.m*;|&<>'\"\\\n$(){}-~\0for in", max_size=40))
def test_no_command_line_raises(command):
    assert all(map(os.path.isabs, files_read(call_of("", "bash", {"command": command}), str(Path.cwd()))))


def test_memory_does_not_grow_with_a_transcripts_output_and_a_huge_line_is_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr("ranker.transcripts.branches.MAX_LINE_BYTES", 2**20)
    log = PiTranscript().say(AIR).run("yes", "y" * 5_000_000)
    for _ in range(300):
        log.run("make", "x" * 100_000)
    path, run = log.read("a.md").save(tmp_path / "t.jsonl"), Run()
    tracemalloc.start()
    (checkpoint,) = checkpoints_of("", read_transcript(path, run), Config())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(checkpoint.read) == 1
    assert peak < path.stat().st_size / 5
    assert "line 4: skipped" in run.warnings[0]


def test_by_default_it_reads_this_projects_sessions_and_baselines_know_only_the_past(memory):
    project, home = Path.cwd(), Path.home()
    assert "no transcript" in memhint("replay").stderr
    for day, cwd in enumerate([project, project / "src", project, Path(f"{project}-other")]):
        if day % 2:
            host, folder = PiTranscript, home / ".pi/agent/sessions" / f"-{str(cwd).replace('/', '-')}--"
        else:
            host, folder = ClaudeTranscript, home / ".claude/projects" / re.sub(r"\W|_", "-", str(cwd))
        host(day, cwd).say(AIR).read(memory / "tabs.md").save(folder / f"{day}.jsonl")
    report = memhint_json("replay")
    assert report["arms"]["most-read"]["groups"]["unhinted"]["hit@1"]["mean"] == pytest.approx(2 / 3)
    assert report["read_but_missed"] == [{"path": str(memory / "tabs.md"), "times": 3, "of": 3}]
    assert report["hinted_but_ignored"] == []  # memhint never ran in these sessions
    assert re.search(r"3 first messages.*Without a hint.*most read.*Often read", memhint("replay").stdout, re.DOTALL)


@pytest.mark.slow
def test_an_exported_suite_gives_eval_the_same_figures(memory, tmp_path):
    path = session(PiTranscript, memory).save(tmp_path / "t.jsonl")
    replayed = memhint_json("replay", path, "--export", tmp_path / "suite")["arms"]["cascade"]["groups"]
    evaluated = memhint_json("eval", tmp_path / "suite")["arms"]["cascade"]["groups"]
    assert {name: one["ndcg@5"] for name, one in replayed.items()} == {
        name: one["ndcg@5"] for name, one in evaluated.items()
    }
    assert "not an empty folder" in memhint("replay", path, "--export", tmp_path / "suite", status=1).stderr
    assert "never writes there" in memhint("replay", path, "--export", memory / "suite", status=1).stderr
    assert "no name for a page" in memhint("replay", path, "--html", memory / "air.md", status=1).stderr


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


@pytest.mark.slow
@pytest.mark.parametrize("command", ["replay", "eval"])
def test_in_a_real_browser_markup_in_notes_and_states_stays_text(memory, tmp_path, command):
    name, script = '"><img src=x onerror=alert(1)>.md', "</td><script>document.title='taken'</script><b>bold</b>"
    write(memory, {name: f'---\ndescription: "{script}"\n---\nMoor the zeppelin at the mast in a storm.\n'})
    source = PiTranscript().say(f"<iframe src=x></iframe> {AIR}").read(memory / name).save(tmp_path / "t.jsonl")
    if command == "eval":
        memhint("replay", source, "--export", source := tmp_path / "suite")
    memhint(command, source, "--html", tmp_path / "page.html")
    browser = require(next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None), "Chromium")
    quiet = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-sync"]
    quiet += ["--disable-component-update", *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else [])]
    flags = ["--headless", *quiet, f"--user-data-dir={tmp_path / 'browser'}", "--dump-dom"]
    page = Page(subprocess.check_output([browser, *flags, (tmp_path / "page.html").as_uri()], text=True, timeout=120))
    assert all(text in page.text for text in (name, script, "<iframe src=x>", f"memhint {command}", "Hit rate by k"))
    assert not page.tags & {"script", "img", "b", "iframe", "link"}
    assert not page.attributes & {"src", "href", "onerror"}
