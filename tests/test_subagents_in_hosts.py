"""Subagents in the real hosts, shown by their requests at the model server."""

import json
import re
import threading
from pathlib import Path

import pytest
from agents import AIR, BUILDS, SEA, Codex, hints, start
from helpers import eventually, memhint, memhint_json, recorded, write
from stand_ins import digits_for

from ranker.settings.edit import set_value

pytestmark = pytest.mark.slow

PARENT = "Split up the work on the condensed typeface of the dashboard."
TASKS = {"air": AIR, "sea": SEA, "lunch": "When does the canteen close on holidays?"}
CODEX_V1 = "codex-v1"  # a model outside its catalogue gets the older tools for subagents
EVERY_BUILD = [*BUILDS, CODEX_V1]
# What a host makes anew for each session and subagent.
CHANCE = re.compile(
    r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|\b[\da-f]{16,64}\b|ses_\w+|call_\d+|duration_ms\D{1,3}\d+"
    r"|nickname\W+[\w ]+|(?<=<id>: )\w+|_at_unix_ms\W+\d+|create_time\W+[\d.]+|cc_version=\S+"
    r"|(?i:chunk.id\W+\w+|wall.time\D+[\d.e-]+)"
    r"|\\n\\n<system-reminder>\\n<total_tokens>[^<]+</total_tokens>\\n</system-reminder>"  # on the last report
)


def spawn(build, name, task, is_fork=False):
    if build == "codex":
        return "collaboration.spawn_agent", {"task_name": name, "message": task, "fork_turns": ("none", "all")[is_fork]}
    if build == CODEX_V1:
        return "multi_agent_v1.spawn_agent", {"message": task, "fork_context": is_fork}
    given = {"description": "A part", "prompt": task}
    if build.startswith("claude"):
        return "Agent", given | ({"subagent_type": "fork"} if is_fork else {"run_in_background": False})
    return (
        ("task", given | {"subagent_type": "general"})
        if build == "opencode-1"
        else ("subagent", given | {"agent": "general"})
    )


def without_chance(request):
    return CHANCE.sub("", json.dumps(request | {"client_metadata": None}))  # whose keys Codex shuffles


def named(request):
    return [re.findall(r"(\w+)\.md:", hint) for hint in hints(request)]


class Team:
    """A parent that takes these steps and then starts a subagent for each task, which takes its own steps."""

    def __init__(self, build, server, tasks, first=(), steps=None):
        self.build, self.server, self.tasks = build, server, tasks
        self.requests = {name: [] for name in [PARENT, *tasks]}
        self.scripts = {name: list((steps or {}).get(name, [])) for name in tasks}
        self.scripts[PARENT] = [*first, {"calls": [spawn(build, *one) for one in tasks.items()]}]
        self.lengths = {name: len(script) + 1 for name, script in self.scripts.items()}
        self.parent_is_done = threading.Event()
        server.script_for = self.script_for

    def script_for(self, body):
        text = json.dumps(body["messages"])
        name = PARENT if PARENT in text else next(name for name, task in self.tasks.items() if task in text)
        self.requests[name].append(body)
        if len(self.requests[PARENT]) == self.lengths[PARENT]:
            self.parent_is_done.set()
        if name != PARENT and self.build.startswith("codex"):  # its parent does not wait, so reports would race it
            self.parent_is_done.wait(120)
        return self.scripts[name]

    def run(self, env=None):
        with opened(self.build, self.server, env) as agent:
            agent.say(PARENT)
            eventually(lambda: all(len(self.requests[name]) >= length for name, length in self.lengths.items()), 120)
        return self


def opened(build, server, env=None):
    if build == CODEX_V1:
        return Codex(server, env=env)
    return start(build, server, env={"WITH_SUBAGENTS": "1"} | (env or {}))


def permit(rule, tool):
    settings = Path.home() / ".claude/settings.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"permissions": {rule: [tool]}}))


@pytest.fixture(autouse=True)
def installed(build, memory):
    memhint("install", "codex" if build == CODEX_V1 else BUILDS[build].host)


@pytest.mark.parametrize("build", EVERY_BUILD)
def test_three_at_once_each_get_their_own_hint_and_the_parents_requests_stay_as_they_were(build, server, memory):
    def work():
        first = [{"read": str(memory / "air.md")}]
        steps = {name: [{"read": str(memory / "sea.md")}] for name in TASKS}
        return Team(build, server, TASKS, first, steps).run().requests

    hinted = work()
    assert {name: named(hinted[name][0]) for name in TASKS} == {name: [[name]] for name in TASKS}
    assert hints(hinted["sea"][1]) == hints(hinted["sea"][0])
    assert [named(request) for request in hinted[PARENT]] == [[["fonts"]]] * 3

    runs = {run["state"].splitlines()[-1]: run for run in memhint_json("log")["runs"]}
    assert {state: (run["trigger"], run["read"]) for state, run in runs.items()} == {
        PARENT: ("cold", []),
        AIR: ("subagent", []),
        SEA: ("subagent", [str(memory / "sea.md")]),
        TASKS["lunch"]: ("subagent", []),
    }
    assert len({run["session"] for run in runs.values()}) == 1
    parent, *tasks = memhint_json("replay")["checkpoints"]
    assert (parent["subagent"], parent["read"]) == (False, [str(memory / "air.md")])
    for task in tasks:  # as the hook ranked it, and so with its parent's read
        run = next(run for run in runs.values() if run["results"][0]["path"] in task["delivered"])
        assert (task["subagent"], task["read"]) == (True, [str(memory / "sea.md")])
        assert task["results"][0]["score"] == pytest.approx(run["results"][0]["score"], abs=1e-3)
    assert len(tasks) == 3

    memhint("log", "--clear")
    set_value("subagents", ["false"])
    set_value("context", ["false"])  # or the first session's reads would change the parent's own hint
    plain = work()
    assert [hints(plain[name][0]) for name in TASKS] == [[]] * 3
    assert list(map(without_chance, plain[PARENT])) == list(map(without_chance, hinted[PARENT]))


@pytest.mark.parametrize("build", ["claude-code", "codex", CODEX_V1])
def test_a_fork_has_its_parents_hint_and_no_second(build, server):
    server.script = [{"calls": [spawn(build, "sea", SEA, is_fork=True)]}]
    with opened(build, server) as agent:
        agent.say(PARENT)
        eventually(lambda: len(server.requests) >= 3)
    assert any(SEA in json.dumps(request["messages"][-1]) for request in server.requests)
    assert {str(named(request)) for request in server.requests} == {"[['fonts']]"}
    assert len(recorded()) == len(memhint_json("replay")["checkpoints"]) == 1


@pytest.mark.parametrize("build", ["claude-code", "claude-code-without-mods", "codex", "opencode-2"])
def test_a_subagent_starts_although_the_ranker_crashes_and_no_model_hears_of_it(build, server, sabotage):
    Team(build, server, {"sea": SEA}).run(sabotage("os.abort()"))
    assert [(run.trigger, run.outcome) for run in recorded()] == [("cold", "failed"), ("subagent", "failed")]
    assert not re.search("<memhint>|memhint doctor", json.dumps(server.requests))


@pytest.mark.parametrize("build", ["claude-code", "opencode-1", "opencode-2"])
def test_the_agents_model_judges_for_a_subagent_unless_it_is_on_the_agents_own_server(build, server):
    server.rate = lambda prompt: {"text": digits_for(prompt, lambda card: 9 * card.startswith("sea.md"))}
    set_value("judge", ["agent"])
    team = Team(build, server, {"sea": SEA}).run()
    assert named(team.requests["sea"][0]) == [["sea"]]
    assert [(run.trigger, bool(run.judge)) for run in recorded()] == [("cold", True), ("subagent", False)]


@pytest.mark.parametrize("build", ["claude-code", "claude-code-without-mods"])
@pytest.mark.parametrize("rule", ["ask", "deny"])
def test_the_hint_grants_no_permission(build, server, rule):
    permit(rule, "Agent" if rule == "ask" else "Agent(general-purpose)")
    server.script = [{"calls": [spawn(build, "sea", SEA)]}]
    with opened(build, server) as agent:
        agent.say(PARENT)
    assert [PARENT in json.dumps(request) for request in server.requests] == [True, True]


@pytest.mark.parametrize("build", ["claude-code"])
def test_each_agent_of_a_workflow_gets_its_own_hint(build, server):
    permit("allow", "Workflow")
    agents = ", ".join(f"agent({json.dumps(task)})" for task in TASKS.values())
    script = f'export const meta = {{name: "parts", description: "Parts"}};\nawait Promise.all([{agents}]);'
    server.script = [{"call": ("Workflow", {"script": script})}]
    with start(build, server) as agent:
        agent.say(PARENT)
        eventually(lambda: len(server.requests) >= 5)
    own = [request for request in server.requests if "fonts.md" not in json.dumps(request)]
    assert sorted((name, named(one)) for name, task in TASKS.items() for one in own if task in json.dumps(one)) == [
        (name, [[name]]) for name in sorted(TASKS)
    ]


@pytest.mark.parametrize("build", ["codex"])
def test_an_encrypted_task_is_ranked_by_its_name(build, server):
    team = Team(build, server, {"submarine_ballast_valve": "gAAAAABp" + "Zx-9_k" * 40 + "=="}).run()
    assert named(team.requests["submarine_ballast_valve"][0]) == [["sea"]]
    assert recorded()[-1].state == "submarine ballast valve"


@pytest.mark.parametrize("build", EVERY_BUILD)
def test_a_tool_call_that_starts_no_subagent_runs_no_memhint_process(build, server, memory, tmp_path):
    noted = f"open({str(started := tmp_path / 'started')!r}, 'a').write('.')"
    env = {"PYTHONPATH": str(write(tmp_path / "counter", {"sitecustomize.py": noted}))}
    counts, server.script = [], [{"read": str(memory / name)} for name in ("air.md", "sea.md")]
    server.on_request = lambda body: counts.append(started.stat().st_size)
    with opened(build, server, env) as agent:
        agent.say(PARENT)
    assert counts == [counts[0]] * 3
