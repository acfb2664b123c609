"""A model server on loopback that speaks each host's protocol, and keeps the requests."""

import json
from contextlib import contextmanager
from itertools import count

from helpers import loopback_server

LONG_ANSWER = "Understood, and it is all in hand. " * 12
# How Claude Code, Codex and OpenCode 2 ask for a summary. The others ask without tools.
ASKS_FOR_A_SUMMARY = (
    "TEXT ONLY",
    "CONTEXT CHECKPOINT COMPACTION",
    "You MUST summarize",
    "existing checkpoint",
)
ASKS_FOR_A_TITLE = ("title generator", "You name conversations")
FREE_TIER = "Error from provider (Console): OpenCode's free tier can only be used from within OpenCode"


class ModelServer:
    """Answers from `script`, whose steps may have `read` (a path), `call`, `calls`, `tokens` or `overflow`.

    A judge's list goes to `rate`, which gives a step too, perhaps with a `status` or `is_cut_off`, and is kept in
    `ratings`. With a `plan` of "go" or "free", it refuses what OpenCode's own service does.
    """

    def __init__(self, summary):
        self.requests, self.summary_requests, self.script, self.summary = [], [], [], summary
        self.on_request, self.on_summary = lambda body: None, lambda: None
        self.script_for = lambda body: self.script
        self.ratings, self.rate, self._numbers = [], None, count(1)
        self.plan, self.about_models, self.sessions = None, {}, set()

    @property
    def provider(self):
        """As Pi is told of this server."""
        cost = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0)
        about = {"contextWindow": 32768, "maxTokens": 2048, "input": ["text"], "cost": cost}
        models = [{"id": name} | about | self.about_models for name in ("mock", "cheap")]
        return {"baseUrl": f"{self.url}/v1", "api": "openai-completions", "apiKey": "x", "models": models}

    @staticmethod
    def prompt_of(body):
        content = body["messages"][-1]["content"]
        return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)

    def handle(self, request):
        body = json.loads(request.rfile.read(int(request.headers.get("Content-Length", 0))) or "{}")
        is_claude, is_codex = "/messages" in request.path, "/responses" in request.path
        if is_codex:
            body["messages"] = body.pop("input")
            body.setdefault("tools", body["messages"][0].get("tools"))  # where a model in code mode gets them
        if "messages" not in body or "count_tokens" in request.path:
            return request.reply({"input_tokens": 10})
        last = json.dumps(body["messages"][-1])
        self.sessions.add(request.headers["x-opencode-session"])
        if any(map(json.dumps(body["messages"][0]).count, ASKS_FOR_A_TITLE)):
            step = {"text": "A title"}
        elif "NUMBER: DIGIT" in last:
            self.ratings.append((body, request.headers["Authorization"]))
            if "status" in (step := self._refusal(request, body) or self.rate(self.prompt_of(body))):
                error = step.get("error") or {"message": "Wrong key sk-123" * (step["status"] in (401, 403))}
                return request.reply({"type": "error", "error": error}, step["status"])
        elif not body.get("tools") or any(map(last.count, ASKS_FOR_A_SUMMARY)):
            self.on_summary()
            self.summary_requests.append(body)
            step = {"text": f"<summary>{self.summary}</summary>" if is_claude else self.summary}
        else:
            self.requests.append(body)
            self.on_request(body)
            step = {"text": LONG_ANSWER} | (script.pop(0) if (script := self.script_for(body)) else {})
        if step.get("overflow"):
            message = (
                "prompt is too long: 210000 tokens > 200000 maximum"
                if is_claude
                else "exceeds the available context size"
            )
            return request.reply({"type": "error", "error": {"type": "invalid_request_error", "message": message}}, 400)
        if is_claude and not body.get("stream"):
            content, usage = [{"type": "text", "text": step["text"]}], {"input_tokens": 100, "output_tokens": 5}
            message = {"type": "message", "role": "assistant", "content": content, "usage": usage}
            if step.get("is_cut_off"):
                message |= {"stop_reason": "max_tokens", "usage": usage | {"output_tokens": body["max_tokens"]}}
            return request.reply(message, headers={"Content-Type": "application/json"})
        speak = _anthropic if is_claude else _responses if is_codex else _openai
        events = speak(step, f"call_{next(self._numbers)}", body)
        return request.reply("".join(events).encode(), headers={"Content-Type": "text/event-stream"})

    def _refusal(self, request, body):
        if self.plan == "go" and not request.headers["x-opencode-session"]:
            return {"status": 400, "error": {"type": "MissingSessionID", "message": "Missing x-opencode-session"}}
        if self.plan == "free" and not body.get("tools"):
            return {"status": 403, "error": {"type": "FreeTierError", "message": FREE_TIER}}
        return None


def _calls(step, name):
    calls = step.get("calls") or [step["call"]] if {"call", "calls"} & step.keys() else []
    return [(f"{name}0{number}", tool, given) for number, (tool, given) in enumerate(calls)]


def _openai(step, name, body):
    delta = {"role": "assistant", "content": step["text"]}
    if "read" in step:
        read = next(tool["function"] for tool in body["tools"] if tool["function"]["name"] == "read")
        step = step | {"call": ("read", {read["parameters"]["required"][0]: step["read"]})}
    if calls := _calls(step, name):
        delta["tool_calls"] = [
            {"index": at, "id": own, "type": "function", "function": {"name": tool, "arguments": json.dumps(given)}}
            for at, (own, tool, given) in enumerate(calls)
        ]
    usage = {"prompt_tokens": step.get("tokens", 100), "completion_tokens": 5}
    reason = "length" if step.get("is_cut_off") else "tool_calls" if calls else "stop"
    end = {"index": 0, "delta": {}, "finish_reason": reason}
    for chunk in ({"choices": [{"index": 0, "delta": delta}]}, {"choices": [end], "usage": usage}):
        yield f"data: {json.dumps(chunk)}\n\n"
    yield "data: [DONE]\n\n"


def _anthropic(step, name, body):
    if "read" in step:
        step = step | {"call": ("Read", {"file_path": step["read"]})}
    calls = [
        (
            {"type": "tool_use", "id": own, "name": tool, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(given)},
        )
        for own, tool, given in _calls(step, name)
    ]
    usage = {"input_tokens": step.get("tokens", 100), "output_tokens": 5}
    message = {"id": name, "type": "message", "role": "assistant", "model": "claude-sonnet-4-5", "content": []}
    said = {"type": "text", "text": ""}, {"type": "text_delta", "text": step["text"]}
    yield _event("message_start", message=message | {"usage": usage})
    for index, (block, delta) in enumerate(calls or [said]):
        yield _event("content_block_start", index=index, content_block=block)
        yield _event("content_block_delta", index=index, delta=delta)
        yield _event("content_block_stop", index=index)
    yield _event("message_delta", delta={"stop_reason": "tool_use" if calls else "end_turn"}, usage=usage)
    yield _event("message_stop")


def _responses(step, name, body):
    if "read" in step:
        step = step | {"call": ("exec_command", {"cmd": f"cat {step['read']}", "login": False})}
    items = []
    for own, tool, given in _calls(step, name):
        space, _, tool = tool.rpartition(".")
        if body["messages"][0]["type"] == "additional_tools" and not space:
            script = f"text(await tools.{tool}({json.dumps(given)}))"
            item = {"type": "custom_tool_call", "name": "exec", "input": script}
        else:
            item = {"type": "function_call", "namespace": space or None, "name": tool, "arguments": json.dumps(given)}
        items.append(item | {"call_id": own, "id": own})
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step["text"]}]}
    tokens = step.get("tokens", 100)
    usage = {"input_tokens": tokens, "output_tokens": 5, "total_tokens": tokens + 5}
    yield _event("response.created", response={"id": name})
    yield from (_event("response.output_item.done", item=item) for item in items or [said | {"id": name}])
    yield _event("response.completed", response={"id": name, "usage": usage})


def _event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n"


@contextmanager
def model_server(summary):
    server = ModelServer(summary)
    with loopback_server(server.handle) as server.url:
        yield server
