"""The real hosts, run headless against a model server on loopback."""

import json
import os
import queue
import shutil
import socket
import subprocess
import threading
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import httpx2
import pytest
from helpers import eventually, write

from memory_index.parse.hint_text import OPENING

HOSTS = Path(__file__).parent / "hosts"
AIR = "How do I moor the zeppelin at the mast in a storm?"
SEA = "The submarine ballast tank valve leaks during a dive."
NOTES = {
    "air.md": "# Mooring\nMoor the zeppelin at the mast before a storm.\n",
    "sea.md": "# Ballast\nThe submarine ballast tank valve leaks in a deep dive.\n",
}
# Enough for a slow test machine. The tests of deadlines set their own.
PATIENT = 'embedder = "none"\njudge = "none"\ndeadline_cold = 60\ndeadline_compaction = 60\n'


def require(found, what):
    if not found:
        message = f"needs {what}: see 'Development' in docs/architecture.md"
        pytest.fail(message) if os.environ.get("CI") else pytest.skip(message)
    return str(found)


def pi_command():
    node = require(shutil.which("node", path=f"{HOSTS / 'node/bin'}{os.pathsep}{os.environ['PATH']}"), "Node")
    version = subprocess.check_output([node, "--version"], text=True).lstrip("v").split(".")
    require([int(part) for part in version[:2]] >= [22, 19], "Node 22.19 or newer")
    return [node, require(next(HOSTS.glob("node_modules/.bin/pi"), None), "Pi")]


def claude_command(is_old=False):
    folder = HOSTS / "node_modules/claude-code-without-mods" if is_old else HOSTS
    return [require(next(folder.glob("node_modules/@anthropic-ai/claude-code-*/claude"), None), "Claude Code")]


def codex_command():
    return [require(next(HOSTS.glob("node_modules/@openai/codex-*/vendor/*/bin/codex"), None), "Codex")]


def opencode_command(line):
    builds = HOSTS.glob(f"node_modules/{'opencode' if line == 1 else '@opencode/cli'}-*-*/bin/opencode")
    return [require(min(builds, key=lambda path: len(str(path)), default=None), f"OpenCode {line}")]


def hints(request):
    """Each hint in a request's body, as the JSON text from its first line to its last."""
    return [part.partition("</memhint>")[0] for part in json.dumps(request).split(OPENING)[1:]]


def hinted(request):
    """The notes that the request's newest hint names."""
    return [name for name in NOTES for hint in hints(request)[-1:] if name in hint]


def assert_each_extends_the_last(requests):
    def plain(request):
        # Claude Code moves its cache marker to the newest message, and spells only that one's text as a list.
        messages = json.loads(
            json.dumps(request["messages"]), object_hook=lambda d: {k: v for k, v in d.items() if k != "cache_control"}
        )
        as_parts = (
            m | {"content": [{"type": "text", "text": m["content"]}]} if isinstance(m.get("content"), str) else m
            for m in messages
        )
        return list(as_parts)

    assert len(requests) > 1
    for earlier, later in pairwise(requests):
        assert plain(later)[: len(earlier["messages"])] == plain(earlier)
        assert later["tools"] == earlier["tools"]


def host_environment():
    kept = {name: value for name, value in os.environ.items() if name.startswith(("MEMHINT_", "HF_", "OMP_"))}
    return {"HOME": os.environ["HOME"], "PATH": os.defpath} | kept


def only_loopback(server):
    """Whatever a host would send elsewhere, the mock gets, and refuses."""
    return {"HTTPS_PROXY": server.url, "HTTP_PROXY": server.url, "NO_PROXY": "127.0.0.1"}


class Agent:
    """A host that speaks JSON lines. Its PATH lacks memhint's environment."""

    def __init__(self, command, env):
        env = host_environment() | env
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env)
        self.events, self._lines = [], queue.Queue()
        threading.Thread(target=lambda: [self._lines.put(line) for line in self.process.stdout], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stdin.close()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()

    def send(self, message):
        self.process.stdin.write(json.dumps(message) + "\n")
        self.process.stdin.flush()

    def wait_for(self, **fields):
        while True:
            self.events.append(event := json.loads(self._lines.get(timeout=180)))
            if fields.items() <= event.items():
                return event


def pi_environment(server):
    settings = {"compaction": {"reserveTokens": 4096, "keepRecentTokens": 150}, "retry": {"enabled": False}}
    if (file := Path.home() / ".pi/agent/settings.json").exists():
        settings["packages"] = json.loads(file.read_text()).get("packages", [])
    files = {"models.json": {"providers": {"mock": server.provider}}, "settings.json": settings}
    write(Path.home() / ".pi/agent", {name: json.dumps(content) for name, content in files.items()})
    return {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"}


class Pi(Agent):
    def __init__(self, server, *flags, env=None):
        command = [*pi_command(), "--provider", "mock", "--model", "mock", "--mode", "rpc", *map(str, flags)]
        super().__init__([*command, "-e", str(HOSTS / "pi_test_extension.js")], pi_environment(server) | (env or {}))

    def call(self, command, **fields):
        self.send({"type": command} | fields)
        reply = self.wait_for(type="response", command=command)
        assert reply["success"], reply
        return reply.get("data")

    def say(self, text):
        self.call("prompt", message=text)
        self.wait_for(type="agent_settled")

    def compact(self):
        self.call("compact")

    @property
    def notices(self):
        return [event["message"] for event in self.events if event.get("method") == "notify"]


def claude_environment(server):
    offline = {"DISABLE_AUTOUPDATER": "1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    return offline | {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": server.url}


class Claude(Agent):
    def __init__(self, server, *flags, env=None, is_old=False):
        streams = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        command = [*claude_command(is_old), "-p", *streams, "--model", "claude-sonnet-4-5", "--allowedTools", "Read"]
        super().__init__([*command, *flags], claude_environment(server) | (env or {}))

    def say(self, text):
        self.send({"type": "user", "message": {"role": "user", "content": text}})
        return self.wait_for(type="result")

    def compact(self):
        self.say("/compact")

    @property
    def notices(self):
        return [event["text"] for event in self.events if event.get("subtype") == "ui_log"]


CODE_MODE = "gpt-6.2-sol"  # like nearly all of Codex's catalogue, it calls tools only from scripts
CODEX_SETTINGS = """model_provider = "mock"
model_auto_compact_token_limit = 50000
approval_policy = "never"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {apps = false, remote_plugin = false, daemon_auto_start = false, daemon_updates = false}
"""


class Codex(Agent):
    """It approves the hooks that it finds, as a user would in the dialog, unless told not to."""

    def __init__(self, server, thread=None, env=None, approves=True, model="mock"):
        provider = f'model_providers.mock={{name="mock", base_url="{server.url}/v1", wire_api="responses"}}'
        settings = [provider, f'model="{model}"', *CODEX_SETTINGS.splitlines()]
        flags = [word for setting in settings for word in ("-c", setting)]
        super().__init__([*codex_command(), *flags, "app-server"], only_loopback(server) | (env or {}))
        self.call("initialize", clientInfo={"name": "test", "version": "1"})
        self.send({"method": "initialized"})
        if approves:
            trusted = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in self.hooks()}
            self.call("config/value/write", keyPath="hooks.state", value=trusted, mergeStrategy="upsert")
        self.enter(*(["resume", thread] if thread else ["start"]))

    def enter(self, how, thread=None):
        self.thread = self.call(f"thread/{how}", threadId=thread, cwd=str(Path.cwd()))["thread"]["id"]

    def hooks(self):
        return self.call("hooks/list", cwds=[str(Path.cwd())])["data"][0]["hooks"]

    def call(self, method, **params):
        self.send({"id": method, "method": method, "params": params})
        reply = self.wait_for(id=method)
        assert "result" in reply, reply
        return reply["result"]

    def say(self, text):
        self.call("turn/start", threadId=self.thread, input=[{"type": "text", "text": text}])
        turn = self.wait_for(method="turn/completed")["params"]["turn"]
        assert turn["status"] == "completed", turn
        return turn["id"]

    def compact(self):
        self.call("thread/compact/start", threadId=self.thread)
        self.wait_for(method="turn/completed")

    @property
    def notices(self):
        runs = (event["params"]["run"] for event in self.events if event.get("method") == "hook/completed")
        return [entry["text"] for run in runs for entry in run["entries"] if entry["kind"] != "context"]


class OpenCode(Agent):
    """Either line, through its HTTP server."""

    def __init__(self, server, line, session=None, env=None):
        models = {name: {"limit": {"context": 50000, "output": 2000}} for name in ("mock", "cheap")}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{server.url}/v1", "apiKey": "x"}}
        settings = {"provider": {"mock": provider | {"models": models}}, "model": "mock/mock", "share": "disabled"}
        settings["permission"] = {"external_directory": "allow"}
        write(Path.home(), {".config/opencode/opencode.json": json.dumps(settings)})
        offline = dict.fromkeys(("OPENCODE_DISABLE_AUTOUPDATE", "OPENCODE_DISABLE_MODELS_FETCH"), "1")
        offline |= only_loopback(server) | {"npm_config_offline": "true", "OPENCODE_SERVER_PASSWORD": "test"}
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [*opencode_command(line), "serve", "--hostname", "127.0.0.1", "--port", str(port)]
        super().__init__(command, offline | (env or {}))
        while "listening" not in self._lines.get(timeout=180):
            pass
        url = f"http://127.0.0.1:{port}" + ("" if line == 1 else "/api")
        self.line, self.http = line, httpx2.Client(base_url=url, auth=("opencode", "test"), timeout=180)
        if line == 2:  # it listens before it has taken over the sessions of version 1
            eventually(self.has_migrated)
        self.session = session or self.post("/session")["id"]

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        super().__exit__()

    def post(self, path, **fields):
        reply = self.http.post(path, json=fields)
        assert reply.is_success, reply.text
        answer = reply.json() if reply.content else None
        return answer.get("data", answer) if isinstance(answer, dict) else answer

    def has_migrated(self):
        progress = self.http.get("/experimental/migration/v1").raise_for_status().json()
        assert progress["status"] != "error", progress
        return progress["status"] == "completed"

    def say(self, text):
        if self.line == 1:
            return self.post(f"/session/{self.session}/message", parts=[{"type": "text", "text": text}])["info"][
                "parentID"
            ]
        asked = self.post(f"/session/{self.session}/prompt", text=text)
        self.post(f"/experimental/session/{self.session}/wait")
        return asked["id"]

    def compact(self):
        if self.line == 1:
            self.post(f"/session/{self.session}/summarize", providerID="mock", modelID="mock")
        else:
            self.post(f"/session/{self.session}/compact")
            self.post(f"/experimental/session/{self.session}/wait")

    def fork(self):
        self.session = self.post(f"/session/{self.session}/fork")["id"]

    def undo(self, message):
        self.post(f"/session/{self.session}/revert" + ("" if self.line == 1 else "/stage"), messageID=message)


@dataclass(frozen=True)
class Build:
    host: str
    start: Callable  # with the server, the agent whose session it resumes or None, and `env`
    full: int  # tokens that make it compact


def _claude(is_old):
    def start(server, last, env):
        return Claude(server, "--autocompact", "100k", *["--continue"] * bool(last), env=env, is_old=is_old)

    return Build("claude-code", start, 95000)


def _opencode(line):
    return Build("opencode", lambda server, last, env: OpenCode(server, line, last and last.session, env), 60000)


BUILDS = {
    "pi": Build("pi", lambda server, last, env: Pi(server, *["--continue"] * bool(last), env=env), 30000),
    "claude-code": _claude(is_old=False),
    "claude-code-without-mods": _claude(is_old=True),
    "codex": Build("codex", lambda server, last, env: Codex(server, last and last.thread, env, model=CODE_MODE), 60000),
    "opencode-1": _opencode(1),
    "opencode-2": _opencode(2),
}


def start(build, server, resumes=None, env=None):
    return BUILDS[build].start(server, resumes, env)
