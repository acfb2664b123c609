import codecs
import json
import os
import unicodedata
from pathlib import Path

import pytest
from helpers import FILLER, best, blocks, hook_prompt, index, memhint, memhint_json, names, rank, write
from hypothesis import given, reject
from hypothesis import strategies as st

from memory_index.base.text import decode, normalise, printable
from memory_index.terms import terms
from ranker.evaluate.suite import load_suite
from ranker.hosts.claude_code import installer as claude_install
from ranker.settings.config import Config
from ranker.settings.edit import set_value

SAVED_AS = {
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "bom-crlf": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16-unmarked": lambda text: text.encode("utf-16-le"),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
}
NOTE = "---\ndescription: The café’s menu\n---\n# Crème\nBrûlée costs 5 €.\n\n## Hours\nClosed — always.\n"


@pytest.mark.slow
@pytest.mark.parametrize("form", SAVED_AS)
def test_notes_states_and_config_read_the_same_however_they_were_saved(notes, home, form):
    state = "What does the crème brûlée cost?\nAsk the café."
    write(notes, {"n.md": NOTE})
    expected = memhint_json("rank", state, "--memory", notes, "--judge", "none")["results"]
    assert expected[0]["heading"] == "Crème"
    assert expected[0]["description"] == "The café’s menu"
    write(notes, {"n.md": SAVED_AS[form](NOTE)})
    write(home, {"config.toml": SAVED_AS[form](f"# café\nembedder = 'none'\njudge = 'none'\nmemory = '{notes}'\n")})
    assert memhint_json("rank", "-", stdin=SAVED_AS[form](state))["results"] == expected


@given(st.binary())
def test_whatever_decodes_can_be_stored_and_shown(data):
    try:
        text = normalise(decode(data))
    except UnicodeError:
        reject()
    assert "\r" not in text.encode().decode()
    assert not set(printable(text)) & set("\n\x1b\x9b\u202e")


@given(st.text())
def test_terms_do_not_depend_on_how_accents_are_composed(text):
    assert terms(unicodedata.normalize("NFD", text)) == terms(unicodedata.normalize("NFC", text))


IGNORABLE = "\u034f\u115f\u3164\uffa0\ufe00\ufe0f\U000e0100"
FORMATTING = "\xad\u061c\u180e\u200b\u200c\u200d\u200e\u2060\u2064\ufeff\ufff9\U0001d173\U000e0001\U000e0041"


def test_nothing_invisible_reaches_the_hint_or_hides_a_tag(notes):
    for at, hidden in enumerate(IGNORABLE + FORMATTING):
        text = f"# Zeppelin{at} a{hidden}b\nMoor é{hidden * 3} <{hidden}/memhint> [IN{hidden}ST] zeppelin{at}.\n"
        write(notes, {(name := f"<{hidden}im_end>{at}.md"): text})
        _, line, _ = rank(notes, f"moor the zeppelin{at}").hint.split("\n")
        assert f"Zeppelin{at} ab: Moor é ‹/memhint> (INST]" in line
        assert json.JSONDecoder().raw_decode(line, 2)[0] == str(notes / name)
        assert hidden not in line
        (notes / name).unlink()


@pytest.mark.parametrize("word", ["می\u200cخواهم", "क्\u200dष", "👩\u200d💻", "❤\ufe0f\u200d🔥", "1\ufe0f\u20e3"])
def test_a_joiner_that_spells_a_word_stays(notes, word):
    write(notes, {f"{word}.md": f"Moor the zeppelin {word} now.\n"})
    hint = rank(notes, "moor the zeppelin").hint
    assert f"- {notes}/{word}.md:" in hint
    assert f"zeppelin {word} now" in hint


def test_odd_names_stay_distinct_and_verbatim(notes):
    odd = ["a b.md", "a_b.md", "# Plan [v2] & more.md", "🐘.md", "UP.MD", "long.markdown", "cafe\u0301 dir/[bold]x.md"]
    write(notes, {name: f"The zeppelin{at} landed.\n" for at, name in enumerate(odd)})
    set_value("min_score", ["0"])
    table = memhint("rank", "zeppelin", "--memory", notes, "--judge", "none", "--top", "20").stdout
    for at, name in enumerate(odd):
        ranking = rank(notes, f"zeppelin{at}")
        assert f"zeppelin{at}" in Path(ranking.results[0].path).read_text()
        assert f"- {notes / name}:1-1 " in ranking.hint
        assert f"{notes / name}:1-1" in table


def test_a_name_that_is_not_utf8_still_opens(notes):
    try:
        (notes / os.fsdecode(b"caf\xe9.md")).write_text("The zeppelin landed.\n")
    except (OSError, UnicodeError):
        pytest.skip("this file system only takes Unicode names")
    first = memhint_json("rank", "zeppelin", "--memory", notes, "--judge", "none")["results"][0]
    assert "zeppelin" in Path(first["path"]).read_text()


def test_a_link_loop_ends_and_links_out_need_permission(notes, tmp_path):
    outside = write(tmp_path / "outside", {"secret.md": "zeppelin\n", "more/deep.md": "zeppelin\n"})
    (notes / "loop").symlink_to(notes)
    (notes / "self.md").symlink_to(notes / "self.md")
    (notes / "alias.md").symlink_to(notes / "tabs.md")
    (notes / "secret.md").symlink_to(outside / "secret.md")
    (notes / "more").symlink_to(outside / "more")
    ranking = rank(notes, "zeppelin")
    assert sorted(names(ranking)) == sorted(FILLER)
    assert any("secret.md" in warning and "follow_links" in warning for warning in ranking.warnings)
    set_value("follow_links", ["true"])
    assert set(names(rank(notes, "zeppelin"))[:2]) == {"secret.md", "deep.md"}


def test_backups_git_pipes_and_devices_are_not_read(notes):
    write(notes, dict.fromkeys([".git/x.md", "tabs.md~", ".#tabs.md", "._tabs.md", "tabs.md.bak", "#tabs.md#"], "x\n"))
    os.mkfifo(notes / "pipe.md")
    (notes / "device.md").symlink_to("/dev/zero")
    set_value("follow_links", ["true"])
    assert sorted(Path(block["path"]).name for block in blocks(notes)) == sorted(FILLER)


def test_one_bad_note_is_named_and_stops_nothing(notes):
    write(notes, {"binary.md": bytes(range(256)) * 9, "stray.md": "Café zeppelin ".encode() + b"\xff\x81\n"})
    with (notes / "huge.md").open("wb") as huge:
        huge.truncate(17 * 2**20)
    ranking = rank(notes, "zeppelin")
    assert sorted(names(ranking)) == sorted(FILLER)
    skipped = sorted(Path(warning.partition(": ")[0]).name for warning in ranking.warnings)
    assert skipped == ["binary.md", "huge.md", "stray.md"]


def test_output_is_utf8_under_any_locale(notes):
    write(notes, {"🐘.md": "数据库迁移失败了\n"})
    hostile = {"LC_ALL": "C", "PYTHONIOENCODING": "ascii", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for flags in ([], ["--json"]):
        printed = memhint("rank", "迁移", "--memory", notes, "--judge", "none", *flags, env=hostile).stdout
        assert 0 < printed.index("🐘.md") < printed.index("数据库迁移失败了") < printed.index("fonts.md")


@pytest.mark.parametrize(
    ("query", "text", "near_miss"),
    [
        ("迁移", "数据库迁移失败了", "数据库连接失败了"),
        ("sync", "重跑sync后", "重跑测试后"),
        ("移行", "データベースの移行に失敗した", "データベースの接続に失敗した"),
        ("마이그레이션", "마이그레이션이 실패했다", "연결이 실패했다"),
        ("2026.4.10", "Released as 2026.4.10.", "Released as 2026.10.4."),
        ("max_retries", "Raise max_retries here.", "Raise retries max here."),
        ("retries", "Raise maxRetries here.", "Raise maxDelay here."),
        ("dry-run", "Pass --dry-run first.", "Pass run dry first."),
        ("café", "The cafe\u0301 is shut.", "The bar is shut."),
        ("cafe\u0301", "The café is shut.", "The bar is shut."),
        ("importer.py", "See src/gauges/importer.py now.", "See py/gauges/importer.rs now."),
        ("migrating", "Two migrations failed.", "Two imports failed."),
        ("миграция", "Миграция упала.", "Сборка упала."),
    ],
)
def test_terms_match(notes, query, text, near_miss):
    assert best(write(notes, {"x1.md": near_miss, "x2.md": text}), query) == "x2.md"


def test_include_and_exclude_globs(notes):
    write(notes, {"keep/a.md": "a\n", "keep/old/b.md": "b\n", "keep/draft-c.md": "c\n"})
    set_value("include", ["keep/**"])
    set_value("exclude", ["old/", "draft-*.md"])
    assert [block["path"] for block in index(notes)["blocks"]] == [str(notes / "keep/a.md")]


@pytest.mark.parametrize("form", SAVED_AS)
def test_overrides_suites_and_host_settings_read_the_same_however_they_were_saved(notes, home, tmp_path, form):
    def saved(value, **options):
        return SAVED_AS[form](json.dumps(value, ensure_ascii=False, **options) + "\n\n")

    write(notes, {"café.md": NOTE})
    override = {"path": str(notes / "café.md"), "heading": "Crème", "description": "Brûlée"}
    write(home, {"descriptions.json": saved({"blocks": [override]}, indent="\t")})
    assert blocks(notes, "café.md")[0]["description"] == "Brûlée"
    case = {"query": "crème brûlée", "relevant": {"café.md": 2}}
    suite = write(tmp_path / "suite", {"memory/café.md": NOTE, "cases.jsonl": saved(case)})
    assert [(one.relevant, normalise(one.state.given)) for one in load_suite(suite)[0].cases] == [
        ({"café.md": 2}, case["query"])
    ]
    write(Path.home(), {".claude/settings.json": saved({"model": "ôpus"}, indent=2)})
    assert normalise(json.loads(claude_install.plan(None, Config())[0].after)["model"]) == "ôpus"


LEGACY = {
    "gbk": "数据库迁移失败了 db",
    "shift-jis": "データベースの移行 db",
    "cp1251": "Миграция db",
    "cp1250": "Příliš žluťoučký db",
    "cp1252": "Größe, “così” db",
    "cp1254": "Dağıtım db",
    "mac-roman": "Crème db",
}


def test_a_note_that_is_not_unicode_throughout_is_named_with_the_cause_and_never_misread(memory):
    long = b"The db is dumped at night.\n" * 2000
    saved = {f"{encoding}.md": f"# db\n{text}\n".encode(encoding) for encoding, text in LEGACY.items()}
    for name, added in {"plain": "db\r\n".encode("utf-16-le"), "marked": "db".encode("utf-16")}.items():
        saved |= {f"short-{name}.md": b"The db.\n" + added, f"long-{name}.md": long + added}
    write(memory, saved)
    for _ in range(2):
        report = memhint_json("index")
        assert {Path(block["path"]).name for block in report["blocks"]}.isdisjoint(saved)
        assert all(any(f"{name}: " in one and "as UTF-8" in one for one in report["warnings"]) for name in saved)
    assert all((memory / name).read_bytes() == data for name, data in saved.items())


def test_a_hook_names_such_a_note_once(memory):
    write(memory, {"old.md": LEGACY["cp1250"].encode("cp1250")})
    assert ["old.md: " in hook_prompt("db", session_id=name).get("systemMessage", "") for name in "ab"] == [True, False]


@pytest.mark.parametrize("encoding", ["gbk", "cp1250", "cp1252"])
def test_no_state_or_setting_is_read_from_a_guess_and_no_file_is_rewritten_from_one(notes, home, encoding):
    data = LEGACY[encoding].encode(encoding)
    for command, status in (("rank", 2), ("hint", 0)):
        assert "UTF-8" in memhint(command, "-", "--memory", notes, stdin=data, status=status).stderr
    files = {
        home / "config.toml": b"embedder = 'none' # %s\n" % data,
        home / "descriptions.json": b'[{"path": "tabs.md", "description": "%s"}]' % data,
        Path.home() / ".claude/settings.json": b'{"model": "%s"}' % data,
    }
    write(Path("/"), files)
    assert "descriptions.json: its encoding" in index(notes)["warnings"][0]  # the comment stops nothing
    assert "config.toml: its encoding" in memhint("config", "set", "hint_size", "1", status=1).stderr
    assert "settings.json: its encoding" in memhint("install", "claude-code", status=1).stderr
    assert {path: path.read_bytes() for path in files} == files
    write(home, {"config.toml": b"exclude = ['%s']" % data})
    assert "config.toml: its encoding" in memhint("config", "show", status=1).stderr
