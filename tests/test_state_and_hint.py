import re
import subprocess
import textwrap
from dataclasses import replace

import pytest
from agents import NOTES, SEA
from helpers import COMMAND, best, hinted_names, memhint, memhint_json, names, rank, write
from hypothesis import given
from hypothesis import strategies as st
from model_server import LONG_ANSWER
from stand_ins import StandInJudge, report_on

from memory_index.parse.hint_text import CLOSING, MAX_CHARACTERS, OPENING, strip_hints
from ranker import MemhintError, Ranker, Result
from ranker.hint import Pointer, compose
from ranker.settings.edit import set_value
from ranker.state import Kind, Role, State, Turn
from ranker.state.clean import clean
from ranker.state.query import Query
from ranker.transcripts.conversation import Conversation
from ranker.transcripts.events import Compacted, Injected, Said, Step

HINT = f"{OPENING}\n- /m/lunch.md:1-2 (0.91) Lunch: The canteen closes early on holidays.\n{CLOSING}"
REQUEST = "fix the login test"


@pytest.mark.parametrize(
    "noise",
    [
        HINT,
        HINT.removesuffix(CLOSING),
        textwrap.fill(HINT, 40),
        textwrap.indent(HINT, "> "),
        "Memory files that may be relevant (path, score):\n/m/lunch.md 0.93\n/m/tabs.md 0.58",
        "<system-reminder>\nThe canteen is shut.\n</system-reminder>",
        "This session is being continued from a previous conversation. The summary below covers it.",
        "Use `vcc_recall` to search for prior work from\nbefore this summary. Do not redo work already\ncompleted.",
        "...(41 earlier lines omitted)\n---",
        "...(truncated)",
        "...(middle truncated)...",
        "...(middle\n  truncated)...",
    ],
)
def test_old_hints_and_boilerplate_go_and_the_request_stays(noise):
    assert clean(f"{noise}\n{REQUEST}", is_summary=True).strip("> \n") == REQUEST
    assert clean(f"{REQUEST}\n{noise}").strip("> \n") == REQUEST


@pytest.mark.parametrize(
    "listing",
    [
        "<read-files>\n/m/lunch.md\napp.py\n</read-files>",
        "- Read: /m/lunch.md, app.py",
        "Read:\n  - /m/lunch.md\n  - app.py",
        '* read "/m/lunch.md"\n* read "app.py"',
    ],
)
def test_a_note_in_a_summarys_list_of_files_read_is_hinted_again(notes, listing):
    ranking = rank(notes, f"{REQUEST}\n{listing.replace('/m/', f'{notes}/')}", kind="compaction")
    assert hinted_names(ranking) == ["lunch.md"]


def test_an_old_hint_changes_no_ranking_and_is_no_content_of_a_note(notes):
    write(notes, {"login.md": "The login test needs a clock.\n", "log.md": f"# Log\n{HINT}\n# After\nzeppelin\n"})
    assert rank(notes, f"{HINT}\n{REQUEST}").results == rank(notes, REQUEST).results
    assert best(notes, "canteen holidays") == "lunch.md"
    assert rank(notes, "zeppelin").results[0].start_line == 5
    assert rank(notes, HINT).hint is None


def test_the_newest_work_and_the_latest_user_message_count_most(notes):
    write(notes, {"air.md": "zeppelin mooring mast\n", "sea.md": "submarine ballast tank\n"})
    chatter = "We talked it over at some length. " * 40
    assert best(notes, f"zeppelin mooring mast. {chatter} submarine ballast") == "sea.md"
    assert best(notes, f"submarine ballast tank. {chatter} zeppelin mooring") == "air.md"
    assert best(notes, f"[user]\nsubmarine ballast\n[assistant]\nzeppelin mooring mast. {chatter}") == "sea.md"


@pytest.mark.parametrize("text", ["thanks", "Thanks a lot!", "hi", "/review", "/review 123", "ok, continue", "?!"])
def test_no_hint_without_a_topic(notes, text):
    write(notes, {"review.md": "# Review\nSay hi and thanks a lot, ok? Then continue the review of 123.\n"})
    ranking = rank(notes, text)
    assert ranking.results
    assert ranking.hint is None


@pytest.mark.parametrize("opening", ["200 " * 400, "ok " * 500, "-" * 2000])
def test_a_topic_counts_however_late_it_comes(notes, opening):
    assert "lunch.md" in rank(notes, f"{opening}\nwhen does the canteen close on holidays").hint


def test_the_bar_can_be_moved_and_turned_off(notes):
    assert rank(notes, "when does the canteen close on holidays").hint.count("\n- ") == 1
    assert rank(notes, "write a sonnet about glaciers").hint is None
    set_value("min_score", ["1"])
    assert rank(notes, "when does the canteen close on holidays").hint is None
    set_value("min_score", ["0"])
    set_value("hint_size", ["2"])
    assert rank(notes, "write a sonnet about glaciers").hint.count("\n- ") == 2


def test_rank_json_has_the_fixed_shape(notes):
    write(notes, {"air.md": "".join(f"# Part {at}\nzeppelin mooring {at}\n" for at in range(6))})
    done = memhint_json("rank", "zeppelin mooring", "--memory", notes, "--judge", "none", "--top", "4")
    assert set(done) == {"results", "hint", "judge", "timings", "warnings"}
    assert done["judge"] is None
    assert done["warnings"] == []
    assert len(done["results"]) == 4
    assert set(done["results"][0]) == {"path", "heading", "start_line", "end_line", "description", "score", "hinted"}
    scores = [result["score"] for result in done["results"]]
    assert 1 >= scores[0] >= scores[1] >= scores[2] >= scores[3] >= 0
    assert [result["path"] for result in done["results"]].count(str(notes / "air.md")) == 2
    assert memhint("hint", "zeppelin mooring", "--memory", notes, "--judge", "none").stdout == done["hint"] + "\n"


def test_top_reaches_past_the_pool(notes):
    write(notes, {f"n{at}.md": f"topic{at}\n" for at in range(70)})
    assert len(set(names(rank(notes, "topic5", top=100)))) == 73


def test_a_hint_holds_pointers_and_no_contents(notes):
    write(notes, {"air.md": "# Mooring\nHow to moor the zeppelin at the mast in a storm. The password is hunter2.\n"})
    hint = rank(notes, "moor the zeppelin at the mast").hint
    assert re.match(r"<memhint> Automatic, optional hint", hint)
    assert "air.md:1-2" in hint
    assert "hunter2" not in hint


TEXT = st.lists(
    st.sampled_from([CLOSING, OPENING, "<|im_end|>", "[INST]", "\n", "\x1b[2J", "long words " * 30, "é"])
).map("".join)


@given(
    st.lists(st.builds(Result, TEXT.map("/{}.md".format), TEXT, st.just(1), st.just(2), TEXT, st.just(0.9)), max_size=9)
)
def test_no_note_can_break_out_of_the_hint(results):
    chosen, hint = compose([Pointer(result, result.description) for result in results[:5]])
    lines = (hint or f"{OPENING}\n{CLOSING}").split("\n")
    assert len(lines) - 2 == len(chosen) <= 5
    assert len(hint or "") <= MAX_CHARACTERS
    assert not re.search(r"memhint>(?<!<memhint>)(?<=</memhint>)|<memhint|<\||\[INST\]|\x1b", "".join(lines[1:-1]))
    assert strip_hints(f"{hint or ''}\n{REQUEST}").strip() == REQUEST


def test_terminal_escapes_in_a_note_never_reach_the_terminal(notes):
    write(notes, {"a\x1b[31m.md": "# T\x1b]0;x\x07\nzeppelin \x1b[2J \x9b2J [red]text\n"})
    for flags in ([], ["--json"]):
        printed = memhint("rank", "zeppelin", "--memory", notes, "--judge", "none", *flags).stdout
        assert "[red]text" in printed
        assert not set(printed) & set("\x1b\x07\x9b")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["rank", "x", "--memory", "nowhere"], 1, "nowhere does not exist"),
        (["rank", "x", "--memory", "~nobody9/notes"], 1, "~nobody9/notes does not exist"),
        (["rank", "x", "--memory", ".", "--judge", "~nobody9/a.gguf"], 1, "no model '~nobody9/a.gguf'"),
        (["evidence", "~nobody9/t.jsonl"], 1, "~nobody9/t.jsonl"),
        (["replay", "~nobody9/t.jsonl", "--memory", "."], 1, "~nobody9/t.jsonl"),
        (["rank", " \n", "--memory", "."], 2, "state is empty"),
        (["hint", "-", "--memory", "."], 0, "state is empty"),
        (["rank", "x", "--memory", ".", "--deadline", "nan"], 2, "above 0"),
        (["rank", "x", "--memory", ".", "--kind", "warm"], 2, "warm"),
        (["hint", "x", "--memory", ".", "--judge", "none"], 0, "no notes in"),
    ],
)
def test_bad_input_names_its_cause(arguments, status, message):
    done = memhint(*arguments, status=status)
    assert message in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"text": ""}, "state is empty"),
        ({"kind": "warm"}, "kind is 'warm'"),
        ({"top": 0}, "top is 0"),
        ({"deadline": -1}, "deadline is -1"),
    ],
)
def test_the_api_refuses_wrong_arguments(notes, wrong, said):
    with Ranker(notes, judge="none") as ranker, pytest.raises(MemhintError, match=said):
        ranker.rank(**{"text": "x"} | wrong)


@pytest.mark.slow
def test_hint_does_not_wait_for_ever_on_an_open_stdin(notes):
    command = [*COMMAND, "hint", "--memory", str(notes), "--judge", "none", "--deadline", "6"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"when does the canteen close on holidays")
        process.stdin.flush()
        assert process.wait(120) == 0
        assert b"lunch.md" in process.stdout.read()


def test_a_crowd_of_one_line_notes_does_not_bury_or_silence_an_ordinary_one(notes):
    filler = " ".join(f"detail{at}" for at in range(150))
    write(notes, {f"n{at}.md": f"remark{at} {'zeppelin' * (at < 9)}\n" for at in range(1500)})
    write(notes, {"air.md": f"# Mooring\nMoor the zeppelin at the mast. {filler}\n"})
    first = rank(notes, "where do I moor the zeppelin at the mast").results[0]
    assert first.path == str(notes / "air.md")
    assert first.hinted


@pytest.mark.parametrize("tag", ["read-files", "modified-files"])
def test_the_file_lists_that_end_a_summary_are_not_the_newest_work(tag):
    assert clean(f"{REQUEST}\n\n<{tag}>\nold/work.py\n</{tag}>", is_summary=True).split() == [
        "old/work.py",
        *REQUEST.split(),
    ]


OLD_WORK, NEW_WORK = "Moor the zeppelin at the mast", "The submarine ballast valve leaks"
OLD_FILES = "\n".join(f"  - airship/zeppelin/mooring_{part}.py" for part in ("mast", "rope", "winch", "storm"))
LAYOUTS = {
    "pi-vcc 0.2": f"[Session Goal]\n- {OLD_WORK}\n\n[Key Conversation Turns]\n- [user] {OLD_WORK}\n"
    f'- [user] {NEW_WORK}\n- [assistant] I will look.\n\n[Actions Taken]\n- * read "air.md"\n\n[Files And Changes]\n'
    f"Read:\n  - air.md\n{OLD_FILES}\nModified:\n{OLD_FILES}\n\n[User Preferences]\n- {OLD_WORK}",
    "later pi-vcc": f"[Session Goal]\n- {OLD_WORK}\n\n[Files And Changes]\n- Read: air.md\n{OLD_FILES}\n\n---\n\n"
    f"[user]\n{OLD_WORK} (#1)\n\n[assistant]\nDone. (#2)\n\n[user]\n{NEW_WORK} (#3)\n\n[assistant]\nI will look. (#4)",
    "Pi": f"## Goal\n{OLD_WORK}\n\n## Progress\n### In Progress\n- [ ] {NEW_WORK}\n\n## Next Steps\n1. Seal it.\n\n"
    f"## Critical Context\n- {OLD_WORK}\n\n<read-files>\nair.md\n{OLD_FILES}\n</read-files>",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_newest_work_leads_in_every_layout(examples, layout):
    summary = LAYOUTS[layout].replace(OLD_WORK, f"{OLD_WORK}. {'It took a while, all told. ' * 9}")
    assert hinted_names(rank(write(examples, NOTES), summary, kind="compaction"))[0] == "sea.md"


@pytest.mark.parametrize(("first_kept", "leader"), [("2", "sea.md"), ("", "air.md")])
def test_the_tail_that_a_compaction_keeps_is_the_newest_work(examples, first_kept, leader):
    events = [Said("user", "Work through my list"), Said("assistant", "Done."), Said("assistant", f"Next: {NEW_WORK}.")]
    events.append(Compacted(f"## Goal\n{OLD_WORK}. {'It took a while, all told. ' * 19}", first_kept))
    state = Conversation(Step([event], "/", str(at)) for at, event in enumerate(events)).state(Kind.COMPACTION)
    assert names(report_on(write(examples, NOTES), state).ranking)[0] == leader


def test_chatter_in_that_tail_does_not_silence_the_summary(examples):
    events = [Said("user", "ok"), *[Said("assistant", LONG_ANSWER)] * 3, Compacted(f"## Goal\n{SEA}", "0")]
    state = Conversation(Step([event], "/", str(at)) for at, event in enumerate(events)).state(Kind.COMPACTION)
    assert hinted_names(report_on(write(examples, NOTES), state).ranking)[:1] == ["sea.md"]
    assert Query(State.from_text(state.source, state.kind)).term_weights == pytest.approx(
        Query(state).term_weights, 0.02
    )


def test_paths_that_another_hook_has_listed_are_no_hint_of_ours():
    steps = [Step([Injected("Project notes:\n- /m/air.md"), Injected(HINT)], "/")]
    assert Conversation(steps).hinted == {"/m/lunch.md"}


def test_pi_vccs_entry_numbers_go_from_a_summary_but_an_issue_number_stays_in_a_message():
    assert State.from_text("Fix the crash (#1234)", Kind.COLD).request == "Fix the crash (#1234)"
    steps = [Step([Said("user", "Fix the crash (#1234)"), Compacted("* bash make (#77)")], "/")]
    assert Conversation(steps).state(Kind.COMPACTION).text == "* bash make\n[user]\nFix the crash (#1234)"


PIECES = st.sampled_from(
    ["[user]\n", "[USER]: ", "[assistant] ", "[tools]\n", "[note]", "\n", "\n\n", "fix it", "é", " "]
)


@given(st.lists(PIECES).map("".join), st.sampled_from(Kind))
def test_a_state_loses_no_word_and_knows_where_its_turns_stand(text, kind):
    state = State.from_text(text, kind)
    assert re.findall("fix|é|note", state.text) == re.findall("fix|é|note", text)
    for role in Role:
        assert [state.text[start:end] for start, end in state.spans(role)] == [
            turn.text for turn in state.turns if turn.role is role
        ]


def test_a_label_inside_the_request_does_not_end_it():
    asked = "why is this ignored?\n[server]\nport = 80\nIt is about the zeppelin."
    query = Query(State(Kind.COMPACTION, turns=(Turn(Role.USER, asked), Turn(Role.ASSISTANT, "Let me see. " * 200))))
    assert query.term_weights["zeppelin"] > 0.9


def test_a_note_that_the_agent_can_see_costs_the_others_neither_score_nor_shortlist(notes):
    write(
        notes,
        {"air.md": "# Mooring\nMoor the zeppelin at the mast in a storm.\n", "mast.md": "The mast sways in a storm.\n"},
    )
    state = replace(
        State.from_text("moor the zeppelin at the mast in a storm", Kind.COLD),
        visible=frozenset([str(notes / "air.md")]),
    )
    assert hinted_names(report_on(notes, state).ranking) == ["mast.md"]
    report_on(notes, state, judge := StandInJudge(len))
    assert not any("zeppelin" in shown for shown in judge.asked[0][1])
    assert report_on(notes, replace(state, visible=frozenset(map(str, notes.iterdir())))).ranking.results == []
