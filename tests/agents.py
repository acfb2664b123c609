"""The real hosts, run headless against a model server on loopback."""

import json
import os
import queue
import shutil
import subprocess
import threading
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import pytest
from helpers import loopback_server, write

from memory_index.parse.hint_text import OPENING

HOSTS = Path(__file__).parent / "hosts"
AIR = "How do I moor the zeppelin at the mast in a storm?"
SEA = "The submarine ballast tank valve leaks during a dive."
NOTES = {
    "air.md": "# Mooring\nMoor the zeppelin at the mast before a storm.\n",
    "sea.md": "# Ballast\nThe submarine ballast tank valve leaks in a deep dive.\n",
}
LONG_ANSWER = "Understood, and it is all in hand. " * 12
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


def claude_command():
    return [require(next(HOSTS.glob("node_modules/@anthropic-ai/claude-code-*/claude"), None), "Claude Code")]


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
            m | {"content": [{"type": "text", "text": m["content"]}]} if isinstance(m["content"], str) else m
            for m in messages
        )
        return list(as_parts)

    assert len(requests) > 1
    for earlier, later in pairwise(requests):
        assert plain(later)[: len(earlier["messages"])] == plain(earlier)
        assert later["tools"] == earlier["tools"]


class ModelServer:
    """Answers from `script`, whose steps may have `read` (a path), `tokens` (to report) or `overflow`.

    A judge's list goes to `rate`, which gives a step too, perhaps with a `status`, and is kept in `ratings`.
    """

    def __init__(self):
        self.requests, self.summary_requests, self.script = [], [], []
        self.summary = f"## Goal\n{SEA}"
        self.on_request, self.on_summary = lambda body: None, lambda: None
        self.ratings, self.rate = [], None

    @property
    def provider(self):
        """As Pi is told of this server."""
        cost = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0)
        about = {"contextWindow": 32768, "maxTokens": 2048, "input": ["text"], "cost": cost}
        models = [{"id": name} | about for name in ("mock", "cheap")]
        return {"baseUrl": f"{self.url}/v1", "api": "openai-completions", "apiKey": "x", "models": models}

    @staticmethod
    def prompt_of(body):
        content = body["messages"][-1]["content"]
        return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)

    def handle(self, request):
        body = json.loads(request.rfile.read(int(request.headers.get("Content-Length", 0))) or "{}")
        is_claude = "/messages" in request.path
        if "messages" not in body or "count_tokens" in request.path:
            return request.reply({"input_tokens": 10})
        if "NUMBER: DIGIT" in json.dumps(body["messages"][-1]):
            self.ratings.append((body, request.headers["Authorization"]))
            if "status" in (step := self.rate(self.prompt_of(body))):
                return request.reply(
                    {"error": {"message": "Wrong key sk-123" * (step["status"] == 401)}}, step["status"]
                )
        elif "TEXT ONLY" in json.dumps(body["messages"][-1]) or not body.get("tools"):
            self.on_summary()
            self.summary_requests.append(body)
            step = {"text": f"<summary>{self.summary}</summary>" if is_claude else self.summary}
        else:
            self.requests.append(body)
            self.on_request(body)
            step = {"text": LONG_ANSWER} | (self.script.pop(0) if self.script else {})
        if step.get("overflow"):
            message = (
                "prompt is too long: 210000 tokens > 200000 maximum"
                if is_claude
                else "exceeds the available context size"
            )
            return request.reply({"type": "error", "error": {"type": "invalid_request_error", "message": message}}, 400)
        events = (_anthropic if is_claude else _openai)(step, f"call_{len(self.requests)}_{len(self.summary_requests)}")
        return request.reply("".join(events).encode(), headers={"Content-Type": "text/event-stream"})


def _openai(step, name):
    delta = {"role": "assistant", "content": step["text"]}
    if "read" in step:
        call = {"name": "read", "arguments": json.dumps({"path": step["read"]})}
        delta["tool_calls"] = [{"index": 0, "id": name, "type": "function", "function": call}]
    usage = {"prompt_tokens": step.get("tokens", 100), "completion_tokens": 5}
    end = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if "read" in step else "stop"}
    for chunk in ({"choices": [{"index": 0, "delta": delta}]}, {"choices": [end], "usage": usage}):
        yield f"data: {json.dumps(chunk)}\n\n"
    yield "data: [DONE]\n\n"


def _anthropic(step, name):
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step["text"]}
    if "read" in step:
        block = {"type": "tool_use", "id": name, "name": "Read", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"file_path": step["read"]})}
    usage = {"input_tokens": step.get("tokens", 100), "output_tokens": 5}
    message = {"id": name, "type": "message", "role": "assistant", "model": "claude-sonnet-4-5", "content": []}
    for kind, fields in {
        "message_start": {"message": message | {"usage": usage}},
        "content_block_start": {"index": 0, "content_block": block},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": "tool_use" if "read" in step else "end_turn"}, "usage": usage},
        "message_stop": {},
    }.items():
        yield f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n"


@contextmanager
def model_server():
    server = ModelServer()
    with loopback_server(server.handle) as server.url:
        yield server


class Agent:
    """A host that speaks JSON lines. Its PATH lacks memhint's environment."""

    def __init__(self, command, env):
        kept = {name: value for name, value in os.environ.items() if name.startswith(("MEMHINT_", "HF_", "OMP_"))}
        env = {"HOME": os.environ["HOME"], "PATH": os.defpath} | kept | env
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

    @property
    def notices(self):
        return [event["message"] for event in self.events if event.get("method") == "notify"]


class Claude(Agent):
    def __init__(self, server, *flags, env=None):
        streams = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        env = (env or {}) | {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": server.url, "DISABLE_AUTOUPDATER": "1"}
        command = [*claude_command(), "-p", *streams, "--model", "claude-sonnet-4-5", "--allowedTools", "Read", *flags]
        super().__init__(command, env | {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"})

    def say(self, text):
        self.send({"type": "user", "message": {"role": "user", "content": text}})
        return self.wait_for(type="result")
